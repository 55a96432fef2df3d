import math

import pytest
import torch

from peerage.methods.genetic.algorithm import (
    GeneticAlgorithm,
    cross,
    decode,
    flip_patterns,
    mutate,
    select,
    selection_odds,
)


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def algorithm(**changes):
    paper = {"bits": 12, "population": 72, "generations": 20, "crossover": 0.45, "mutation": 0.1}
    return GeneticAlgorithm(**paper | {"sharpness": lambda n: 1 / math.log(1 + n)} | changes)


def bits_of(genomes):
    return (genomes[..., None] >> torch.arange(12) & 1).bool()


def test_decoding_follows_the_papers_formula(generator):
    genomes = torch.randint(4096, (50,), generator=generator)
    expected = [
        sum(2**j * bit for j, bit in enumerate(row)) / 4095 for row in bits_of(genomes).tolist()
    ]
    assert decode(genomes, 12).tolist() == pytest.approx(expected)


def test_parents_are_drawn_with_the_papers_probabilities(generator):
    costs = [0.7, 0.9, 0.8, 0.75]
    odds = [math.exp(-(cost - 0.7) / (0.9 - 0.7) / math.log(1 + 3)) for cost in costs]
    genomes = torch.arange(4).repeat(20_000, 1)
    actual = selection_odds(torch.tensor(costs).repeat(20_000, 1), 1 / math.log(1 + 3))
    shares = select(genomes, actual, generator).flatten().bincount() / genomes.numel()
    assert shares.tolist() == pytest.approx([odd / sum(odds) for odd in odds], abs=0.006)


def test_crossover_swaps_tails_at_one_point(generator):
    parents = torch.tensor([0, 4095, 4095], dtype=torch.int32).repeat(10_000, 1)
    first, second, unmated = bits_of(cross(parents, 12, 0.45, generator)).unbind(dim=1)
    assert torch.equal(first, ~second) and unmated.all()
    assert (first.int().diff() >= 0).all()
    assert set(first.sum(dim=1).tolist()) == set(range(12))
    assert first.any(dim=1).float().mean() == pytest.approx(0.45, abs=0.015)


@pytest.mark.parametrize("rate", [0, 0.1, 1])
def test_every_bit_mutates_alone_at_the_rate(generator, rate):
    genomes = torch.zeros(30_000, dtype=torch.int32)
    flipped = bits_of(mutate(genomes, 11, flip_patterns(rate, "cpu"), generator)).float()
    together = flipped.T @ flipped / len(flipped)
    expected = torch.full((11, 11), float(rate**2)).fill_diagonal_(rate)
    torch.testing.assert_close(together[:11, :11], expected, atol=0.007, rtol=0)
    assert together[11, 11] == 0


def test_each_population_finds_its_own_optimum_and_never_loses_its_best(generator):
    targets = torch.rand(1500, generator=generator)

    def cost(numbers, batch):
        return (numbers - targets[batch, None]).abs()

    evolved = algorithm().evolve(cost, len(targets), generator)
    assert (evolved.best - targets).abs().max() < 0.01
    assert (evolved.history.diff() <= 0).all()
    assert evolved.history[-1] < evolved.history[0] / 10


def test_a_population_rests_once_it_is_good_enough():
    def evolve(offsets, **changes):
        def cost(numbers, batch):
            return (numbers - 0.3).abs() + offsets[batch, None]

        return algorithm(**changes).evolve(cost, 2, torch.Generator().manual_seed(0))

    offsets = torch.tensor([0.0, 1.0])
    start, stopped = evolve(offsets, generations=0), evolve(offsets, stop_at=0.5)
    assert stopped.best[0] == start.best[0] != evolve(offsets).best[0]
    assert abs(stopped.best[1] - 0.3) < abs(start.best[1] - 0.3)
    assert len(evolve(torch.zeros(2), stop_at=0.5).history) == 1
