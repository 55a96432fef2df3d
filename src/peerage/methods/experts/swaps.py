"""Random search for N groups at once: swap one member, and keep the swap if the cost falls."""

from typing import Protocol

import torch
from torch import Tensor

from peerage.core.runtime import progress


class RunningCost(Protocol):
    """The cost of each of N groups, kept up to date as members come and go."""

    def start(self, members: Tensor) -> Tensor:
        """(N, K) -> (N,)."""
        ...

    def try_swap(self, leaving: Tensor, joining: Tensor) -> Tensor:
        """The costs if these swaps were made. (N,), (N,) -> (N,)."""
        ...

    def keep(self, accepted: Tensor) -> None:
        """Make the marked swaps of the last try. (N,) bool."""
        ...


def search_groups(
    cost: RunningCost, eligible: Tensor, size: int, swaps: int, generator: torch.Generator
) -> Tensor:
    """Pick `size` of M candidates for each group. (N, M) bool -> (N, size).

    Each group starts at random, and needs more than `size` eligible candidates.
    """
    count, device = len(eligible), eligible.device
    draws = torch.rand(eligible.shape, generator=generator, device=device)
    # Each row lists its members, then its eligible outsiders, then the rest.
    order = draws.masked_fill_(~eligible, 2).argsort(dim=1, stable=True)
    outsiders = eligible.sum(dim=1) - size
    groups = torch.arange(count, device=device)
    costs = cost.start(order[:, :size])
    for _ in progress(range(swaps), "searching for experts"):
        inside = torch.randint(size, (count,), generator=generator, device=device)
        outside = (
            size + torch.randint(2**31, (count,), generator=generator, device=device) % outsiders
        )
        leaving, joining = order[groups, inside], order[groups, outside]
        tried = cost.try_swap(leaving, joining)
        accepted = tried < costs
        cost.keep(accepted)
        costs = torch.minimum(tried, costs)
        order[groups, inside] = torch.where(accepted, joining, leaving)
        order[groups, outside] = torch.where(accepted, leaving, joining)
    return order[:, :size]
