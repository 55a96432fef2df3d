"""Few ratings for each user leave more to gain from care, and a small set can afford it."""

from typing import NamedTuple

from torch import Tensor

from peerage.data.ratings import Ratings

SMALL = 200_000  # In ratings.
SPARSE = 25  # In ratings for each user or item.


class Effort(NamedTuple):
    k: int
    sweeps: int
    least_factors: int
    least_examples: int


def has_full_rows(*counts: Tensor) -> bool:
    """Whether the users and items that have ratings have many, on average. (U,), (I,)."""
    return bool(counts[0].sum() > SPARSE * sum(each.count_nonzero() for each in counts))


def effort_for(train: Ratings) -> Effort:
    if has_full_rows(*train.counts):
        return Effort(k=20, sweeps=6, least_factors=2, least_examples=32_000)
    if len(train) <= SMALL:
        return Effort(k=50, sweeps=16, least_factors=8, least_examples=64_000)
    return Effort(k=20, sweeps=8, least_factors=2, least_examples=32_000)
