"""A genetic algorithm over bit strings, for N independent populations at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.runtime import progress, spans

# The cost of each individual, lower being better: numbers (n, P) of some populations -> (n, P).
Cost = Callable[[Tensor, slice], Tensor]

# Populations breed in fixed batches: scratch memory stays small, and no draw depends on a budget.
BATCH = 1024
EPSILON = 1e-12


def decode(genomes: Tensor) -> Tensor:
    """sum(2^j b_j) / (2^G - 1), in [0, 1]. (..., G) bool -> (...).

    >>> decode(torch.tensor([[True, False], [True, True]]))
    tensor([0.3333, 1.0000])
    """
    bits = genomes.size(-1)
    places = 2.0 ** torch.arange(bits, device=genomes.device)
    return genomes.view(torch.uint8).float() @ places / (2**bits - 1)


def coin_flips(shape: torch.Size, chance: float, generator: torch.Generator) -> Tensor:
    """True with the chance, to within 2^-16. One 64-bit draw serves four flips."""
    if chance >= 1:
        return torch.ones(shape, dtype=torch.bool, device=generator.device)
    draws = torch.empty(math.ceil(shape.numel() / 4), dtype=torch.int64, device=generator.device)
    quarters = draws.random_(-(2**63), None, generator=generator).view(torch.int16)
    return quarters[: shape.numel()].view(shape) < int(chance * 2**16) - 2**15


def selection_odds(costs: Tensor, sharpness: float) -> Tensor:
    """exp(-sharpness (1 - X)), where X is 1 for the best and 0 for the worst. (N, P) -> (N, P)."""
    best, worst = costs.amin(dim=-1, keepdim=True), costs.amax(dim=-1, keepdim=True)
    return torch.exp(-sharpness * (costs - best) / (worst - best + EPSILON))


def select(genomes: Tensor, odds: Tensor, generator: torch.Generator) -> Tensor:
    """Draw P parents in proportion to their odds. (N, P, G), (N, P) -> (N, P, G)."""
    count, size, _ = genomes.shape
    wheel = odds.cumsum(dim=-1)
    spins = torch.rand(odds.shape, generator=generator, device=odds.device) * wheel[:, -1:]
    chosen = torch.searchsorted(wheel, spins).clamp_max_(size - 1)
    chosen += size * torch.arange(count, device=odds.device)[:, None]
    return genomes.flatten(0, 1).index_select(0, chosen.flatten()).view_as(genomes)


def cross(parents: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Mate the first half with the second, swapping tails at one point. (N, P, G) -> (N, P, G)."""
    count, size, bits = parents.shape
    couples, device = size // 2, parents.device
    cuts = torch.randint(1, bits, (count, couples), generator=generator, device=device)
    cuts.masked_fill_(~coin_flips(cuts.shape, rate, generator), bits)
    tails = torch.ones(bits + 1, bits, dtype=torch.bool, device=device).triu()
    first, second, unmated = parents.split([couples, couples, size % 2], dim=1)
    swapped = (first ^ second) & tails.index_select(0, cuts.flatten()).view_as(first)
    return torch.cat([first ^ swapped, second ^ swapped, unmated], dim=1)


def mutate(genomes: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Flip each bit with probability `rate`. (..., G) -> (..., G)."""
    return genomes ^ coin_flips(genomes.shape, rate, generator)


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
        """Minimise over [0, 1]. A population rests once its best cost is `stop_at` or less."""
        batches = spans(count, BATCH)
        shape = (count, self.population, self.bits)
        genomes = torch.empty(shape, dtype=torch.bool, device=generator.device)
        costs = torch.empty(shape[:2], device=generator.device)
        for batch in batches:
            genomes[batch] = coin_flips(genomes[batch].shape, 0.5, generator)
            costs[batch] = cost(decode(genomes[batch]), batch)
        history = [costs.amin(dim=1).mean()]
        for generation in progress(range(1, self.generations + 1), "evolving"):
            resting = costs.amin(dim=1) <= self.stop_at
            if resting.all():
                break
            for batch in batches:
                children = self._breed(genomes[batch], costs[batch], generation, generator)
                kept = resting[batch].nonzero().squeeze(1)
                children[kept] = genomes[batch][kept]
                genomes[batch], costs[batch] = children, cost(decode(children), batch)
            history.append(costs.amin(dim=1).mean())
        return Evolved(decode(_fittest(genomes, costs)), torch.stack(history))

    def _breed(
        self, genomes: Tensor, costs: Tensor, generation: int, generator: torch.Generator
    ) -> Tensor:
        parents = select(genomes, selection_odds(costs, self.sharpness(generation)), generator)
        children = mutate(cross(parents, self.crossover, generator), self.mutation, generator)
        children[:, 0] = _fittest(genomes, costs)
        return children


def _fittest(genomes: Tensor, costs: Tensor) -> Tensor:
    """(N, P, G), (N, P) -> (N, G)."""
    return genomes[torch.arange(len(genomes), device=genomes.device), costs.argmin(dim=1)]
