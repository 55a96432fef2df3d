"""The weighted average that turns neighbours' deviations into a prediction."""

from typing import NamedTuple

from torch import Tensor


def weighted_average(weights: Tensor, deviations: Tensor) -> Tensor:
    """sum(w d) / sum(|w|), or NaN where nobody has weight. (..., K), (..., K) -> (...)."""
    return (weights * deviations).sum(dim=-1) / weights.abs().sum(dim=-1)


class Votes(NamedTuple):
    """The terms of one weighted average. (K,) each."""

    others: Tensor
    weights: Tensor
    ratings: Tensor
    contributions: Tensor

    @classmethod
    def of(cls, others: Tensor, weights: Tensor, deviations: Tensor, means: Tensor) -> "Votes":
        contributions = weights * deviations / weights.abs().sum()
        # Adding the mean back leaves rounding error in the rating's last digits.
        ratings = (deviations.double() + means[others]).round(decimals=5)
        return cls(others, weights, ratings, contributions)
