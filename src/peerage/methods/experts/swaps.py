"""Random search for N groups at once: swap one member, and keep the swap if the cost falls."""

from typing import Protocol

import torch
from torch import Tensor

from peerage.core.runtime import progress, spans


class RunningCost(Protocol):
    """The cost of each of N groups, kept up to date as members come and go."""

    def start(self, members: Tensor) -> Tensor:
        """(N, K) -> (N,)."""
        ...

    def try_swaps(self, leaving: Tensor, joining: Tensor) -> Tensor:
        """The costs if any one of S swaps were made. (N, S), (N, S) -> (N, S)."""
        ...

    def keep(self, which: Tensor, accepted: Tensor) -> None:
        """Make one swap of the last try, in the marked groups. (N, 1), and (N, 1) bool."""
        ...


def search_groups(
    cost: RunningCost,
    eligible: Tensor,
    size: int,
    swaps: int,
    at_once: int,
    generator: torch.Generator,
) -> Tensor:
    """Pick `size` of M candidates for each group. (N, M) bool -> (N, size).

    Each group starts at random, and needs more than `size` eligible candidates. Of the `at_once`
    swaps that a step tries, only the best may be kept.
    """
    count, device = len(eligible), eligible.device
    draws = torch.rand(eligible.shape, generator=generator, device=device)
    # Each row lists its members, then its eligible outsiders, then the rest.
    order = draws.masked_fill_(~eligible, 2).argsort(dim=1, stable=True)
    outsiders = eligible.sum(dim=1, keepdim=True) - size
    costs = cost.start(order[:, :size])[:, None]
    for step in progress(spans(swaps, at_once), "searching for experts"):
        shape = count, step.stop - step.start
        inside = torch.randint(size, shape, generator=generator, device=device)
        outside = size + torch.randint(2**31, shape, generator=generator, device=device) % outsiders
        tried = cost.try_swaps(order.gather(1, inside), order.gather(1, outside))
        lowest, best = tried.min(dim=1, keepdim=True)
        accepted, costs = lowest < costs, torch.minimum(lowest, costs)
        cost.keep(best, accepted)
        places = torch.cat([inside.gather(1, best), outside.gather(1, best)], dim=1)
        pair = order.gather(1, places)
        order.scatter_(1, places, torch.where(accepted, pair.flip(1), pair))
    return order[:, :size]
