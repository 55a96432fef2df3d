"""Seeded ratings of any shape, with long tails like MovieLens's, to try methods at scale."""

import pandas as pd
import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.data.ratings import Ratings

# The item of rank r is drawn in proportion to (r + HEAD)^-TAIL.
HEAD, TAIL = 100, 1.3
ACTIVITY_SPREAD, MOST_DENSITY = 1.1, 0.25
TASTES, AT_ONCE = 8, 2**20
START, YEARS = 10**9, 15
YEAR = 365 * 86_400


def long_tailed(n_users: int, n_items: int, n_ratings: int, seed: int = 0) -> Ratings:
    """Half stars from offsets, tastes and noise. Every user and every item has a rating.

    >>> long_tailed(300, 200, 2000)
    Ratings(2,000 ratings, 300 users, 200 items, scale 0.5 to 5)
    """
    least, most = n_users + n_items, int(MOST_DENSITY * n_users * n_items)
    if not least <= n_ratings <= most:
        raise PeerageError(
            f"{n_ratings:,} ratings do not suit {n_users:,} users and {n_items:,} items: "
            f"the least is {least:,}, one for each, and the most {most:,}, a quarter of the pairs"
        )
    generator = torch.Generator().manual_seed(seed)
    pairs = _pairs(n_users, n_items, n_ratings, generator)
    users, items = pairs // n_items, pairs % n_items
    stars = _stars(users, items, n_users, n_items, generator)
    joined = torch.rand(n_users, generator=generator, dtype=torch.float64) * (YEARS - 1)
    later = torch.rand(n_ratings, generator=generator, dtype=torch.float64).pow_(4)
    times = later.add_(joined[users]).mul_(YEAR).add_(START).round_()
    notes = (f"synthetic, seed {seed}",)
    return Ratings(_ids(n_users), _ids(n_items), users, items, stars, times, (0.5, 5), notes=notes)


def _pairs(n_users: int, n_items: int, count: int, generator: torch.Generator) -> Tensor:
    """Distinct and sorted, as user * n_items + item. -> (count,)."""
    activity = (ACTIVITY_SPREAD * torch.randn(n_users, generator=generator)).exp()
    popularity = (torch.randperm(n_items, generator=generator) + HEAD).double() ** -TAIL

    def draw(odds: Tensor, size: int) -> Tensor:
        wheel = odds.double().cumsum(0)
        spins = torch.rand(size, generator=generator, dtype=torch.float64).mul_(wheel[-1])
        return torch.searchsorted(wheel, spins)

    of_users = torch.arange(n_users) * n_items + draw(popularity, n_users)
    of_items = draw(activity, n_items) * n_items + torch.arange(n_items)
    pairs = torch.cat([of_users, of_items]).sort().values.unique_consecutive()
    while missing := count - len(pairs):
        # A repeat is drawn again, and enough are drawn at once that few rounds are needed.
        size = missing + count // 10 + 100
        drawn = (draw(activity, size) * n_items + draw(popularity, size)).sort().values
        drawn = drawn.unique_consecutive()
        drawn = drawn[pairs[torch.searchsorted(pairs, drawn).clamp_max_(len(pairs) - 1)] != drawn]
        if len(drawn) > missing:
            drawn = drawn[torch.randperm(len(drawn), generator=generator)[:missing]]
        pairs = torch.cat([pairs, drawn]).sort().values
    return pairs


def _stars(
    users: Tensor, items: Tensor, n_users: int, n_items: int, generator: torch.Generator
) -> Tensor:
    """(N,), (N,) -> (N,)."""
    own, other = (
        0.42 * torch.randn(n, 1 + TASTES, generator=generator) for n in (n_users, n_items)
    )
    stars = 3.5 + 0.7 * torch.randn(len(users), generator=generator)
    for part, u, i in zip(*(t.split(AT_ONCE) for t in (stars, users, items)), strict=True):
        part += own[u, 0] + other[i, 0] + (own[u, 1:] * other[i, 1:]).sum(dim=1)
    return stars.mul_(2).round_().div_(2).clamp_(0.5, 5)


def _ids(count: int) -> pd.Index:
    """Whole numbers of one length, so that their text sorts as they do."""
    first = 10 ** len(str(count))
    return pd.Index(map(str, range(first, first + count)), dtype=object)
