"""One neighbour search can serve several values of k.

Neighbours are sorted, so the results for every smaller k are prefixes of those for the largest.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import Prediction, State
from peerage.neighbors.average import weighted_average
from peerage.neighbors.neighborhood import Average, Neighborhood


@runtime_checkable
class SharesK(Protocol):
    """A method that can fit and predict for several values of its `k` at once."""

    k: int

    def fit_each(self, train: Ratings, ks: Sequence[int], runtime: Runtime) -> Sequence[State]: ...

    def predict_each(
        self,
        train: Ratings,
        states: Mapping[int, Any],
        users: Tensor,
        items: Tensor,
        runtime: Runtime,
    ) -> list[Prediction]:
        """For each k and its state."""
        ...


@runtime_checkable
class SharesAudit(Protocol):
    def audit_each(
        self, train: Ratings, test: Ratings, ks: Sequence[int], runtime: Runtime
    ) -> list[float]: ...


def prefix_averages(ks: Sequence[int]) -> Average:
    """The weighted average over the first k neighbours, for each k. (C, k), (C, k) -> (C, K)."""

    def averages(weights: Tensor, values: Tensor) -> Tensor:
        return torch.stack([weighted_average(weights[:, :k], values[:, :k]) for k in ks], dim=1)

    return averages


def predict_for_each_k(
    neighborhood: Neighborhood, ks: Sequence[int], rows: Tensor, columns: Tensor
) -> list[Prediction]:
    """The neighbourhood sorts its neighbours, and has one ranking for all ks or one for each."""

    def work(own: Tensor) -> list[Tensor]:
        found = neighborhood.means.new_empty(len(own), len(ks))
        averages = neighborhood.averages(rows[own], columns[own], "predicting", prefix_averages(ks))
        for pairs, part in averages:
            found[pairs] = part.expand(-1, len(ks), -1).diagonal(dim1=1, dim2=2)
        return [found]

    (deviations,) = neighborhood.search.runtime.map_sharded(rows, work)
    return [Prediction(*neighborhood.ratings(rows, each)) for each in deviations.T]
