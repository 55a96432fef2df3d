"""A genetic algorithm over bit strings, for N independent populations at once.

A genome's G bits are held as one integer, bit j being worth 2^j.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import progress, spans

# The cost of each individual, lower being better: numbers (n, P) of some populations -> (n, P).
Cost = Callable[[Tensor, slice], Tensor]

# Populations breed in fixed batches: scratch memory stays small, and no draw depends on a budget.
BATCH, BATCH_ON_A_CARD = 2048, 32_768
EPSILON = 1e-12
DRAW_LEVELS, BITS_PER_DRAW = 2**16, 6


def decode(genomes: Tensor, bits: int) -> Tensor:
    """sum(2^j b_j) / (2^G - 1), in [0, 1]. (...) -> (...).

    >>> decode(torch.tensor([0b01, 0b11]), 2)
    tensor([0.3333, 1.0000])
    """
    return genomes / (2**bits - 1)


def draws(shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Whole numbers below DRAW_LEVELS. One 64-bit draw serves four."""
    words = torch.empty(math.ceil(shape.numel() / 4), dtype=torch.int64, device=generator.device)
    quarters = words.random_(-(2**63), None, generator=generator).view(torch.int16)
    return quarters[: shape.numel()].view(shape).int().add_(DRAW_LEVELS // 2)


def scaled_fitness(costs: Tensor) -> Tensor:
    """X = 1 - (f - f_best) / (f_worst - f_best + epsilon). (N, P) -> (N, P).

    >>> scaled_fitness(torch.tensor([[2.0, 4.0, 3.0]]))
    tensor([[1.0000, 0.0000, 0.5000]])
    """
    best, worst = costs.amin(dim=-1, keepdim=True), costs.amax(dim=-1, keepdim=True)
    return (best - costs).div_(worst - best + EPSILON).add_(1)


def temperature(generation: int) -> float:
    """T_n = ln(1 + n)."""
    return math.log(1 + generation)


def selection_odds(costs: Tensor, sharpness: float) -> Tensor:
    """exp(-c (1 - X) / T_n), where `sharpness` is c / T_n. (N, P) -> (N, P)."""
    return scaled_fitness(costs).sub_(1).mul_(sharpness).exp_()


def select(genomes: Tensor, odds: Tensor, generator: torch.Generator) -> Tensor:
    """Draw P parents in proportion to their odds. (N, P), (N, P) -> (N, P)."""
    wheel = odds.cumsum(dim=-1)
    spins = (draws(odds.shape, generator) + 0.5).mul_(wheel[:, -1:] / DRAW_LEVELS)
    return genomes.gather(1, torch.searchsorted(wheel, spins))


def cross(parents: Tensor, bits: int, rate: float, generator: torch.Generator) -> Tensor:
    """Mate the first half with the second, swapping tails at one point. (N, P) -> (N, P)."""
    couples, odd = divmod(parents.size(1), 2)
    first, second, unmated = parents.split([couples, couples, odd], dim=1)
    cuts = 1 + draws(first.shape, generator) * (bits - 1) // DRAW_LEVELS
    swapped = ((first ^ second) >> cuts << cuts) * (
        draws(first.shape, generator) < rate * DRAW_LEVELS
    )
    return torch.cat([first ^ swapped, second ^ swapped, unmated], dim=1)


def flip_patterns(rate: float, device: torch.device) -> Tensor:
    """Which of BITS_PER_DRAW bits each draw flips, so that each flips alone at the rate."""
    patterns = torch.arange(2**BITS_PER_DRAW, device=device)
    flips = (patterns[:, None] >> torch.arange(BITS_PER_DRAW, device=device) & 1).sum(dim=1)
    chances = rate ** flips.double() * (1 - rate) ** (BITS_PER_DRAW - flips.double())
    middles = (torch.arange(DRAW_LEVELS, device=device) + 0.5).double() / DRAW_LEVELS
    return torch.bucketize(middles, chances.cumsum(0), out_int32=True)


def mutate(genomes: Tensor, bits: int, patterns: Tensor, generator: torch.Generator) -> Tensor:
    """Flip bits by `flip_patterns`. (...) -> (...)."""
    for first in range(0, bits, BITS_PER_DRAW):
        flips = patterns.index_select(0, draws(genomes.shape, generator).flatten())
        genomes = genomes ^ flips.view_as(genomes).mul_(2**first)
    return genomes & (2**bits - 1)


class Evolved(NamedTuple):
    best: Tensor  # (N,) the best number of each population
    history: Tensor  # (generations run + 1,) the mean of the populations' best costs


@dataclass(frozen=True)
class GeneticAlgorithm:
    """`sharpness` gives the selection pressure in generation n, counted from 1."""

    bits: int
    population: int
    generations: int
    crossover: float
    mutation: float
    sharpness: Callable[[int], float]
    stop_at: float = -math.inf

    def evolve(self, cost: Cost, count: int, generator: torch.Generator) -> Evolved:
        """Minimise over [0, 1]. A population stops once its best cost is `stop_at` or less."""
        device = generator.device
        batches = spans(count, BATCH if device.type == "cpu" else BATCH_ON_A_CARD)
        genomes = torch.empty(count, self.population, dtype=torch.int32, device=device)
        costs, patterns = (
            torch.empty_like(genomes, dtype=torch.float32),
            flip_patterns(self.mutation, device),
        )
        for batch in batches:
            genomes[batch] = draws(genomes[batch].shape, generator) % 2**self.bits
            costs[batch] = cost(decode(genomes[batch], self.bits), batch)
        lowest = costs.amin(dim=1, keepdim=True)
        history, running = [lowest.mean()], [lowest.new_ones((), dtype=torch.bool)]
        for generation in progress(range(1, self.generations + 1), "evolving"):
            # Stopped populations stand still. To leave the loop would mean waiting for a GPU.
            stopped = lowest <= self.stop_at
            running.append(~stopped.all())
            for batch in batches:
                odds = selection_odds(costs[batch], self.sharpness(generation))
                parents = select(genomes[batch], odds, generator)
                children = cross(parents, self.bits, self.crossover, generator)
                children = mutate(children, self.bits, patterns, generator)
                children[:, 0] = _fittest(genomes[batch], costs[batch])
                genomes[batch] = torch.where(stopped[batch], genomes[batch], children)
                costs[batch] = cost(decode(genomes[batch], self.bits), batch)
            lowest = costs.amin(dim=1, keepdim=True)
            history.append(lowest.mean())
        best = decode(_fittest(genomes, costs), self.bits)
        return Evolved(best, torch.stack(history)[torch.stack(running)])


def _fittest(genomes: Tensor, costs: Tensor) -> Tensor:
    """(N, P), (N, P) -> (N,)."""
    return genomes.gather(1, costs.argmin(dim=1, keepdim=True)).squeeze(1)
