"""Few ratings for each user leave more to gain from care, and a small set can afford it."""

from typing import NamedTuple

from peerage.data.ratings import Ratings

SMALL, LARGE = 200_000, 3_000_000  # In ratings.
SPARSE = 25  # In ratings for each user or item.


class Effort(NamedTuple):
    k: int
    sweeps: int
    least_factors: int
    least_examples: int


def effort_for(train: Ratings) -> Effort:
    rows = sum(int(counts.count_nonzero()) for counts in train.counts)
    if len(train) <= min(SMALL, SPARSE * rows):
        return Effort(k=50, sweeps=16, least_factors=8, least_examples=64_000)
    return Effort(
        k=20, sweeps=10 if len(train) < LARGE else 8, least_factors=2, least_examples=32_000
    )
