"""Ratings in standard units, what `bias` leaves of them, and statistics of those residuals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows, sum_runs
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.bias import Biases

PRIOR_RATINGS = 3


@dataclass(frozen=True, eq=False)
class Standardized:
    """The histories of some queries. A standard unit is the training ratings' deviation."""

    queries: Queries
    biases: Biases
    std: Tensor  # ()

    @classmethod
    def of(cls, train: Ratings, biases: Biases) -> Self:
        std = train.values.double().std(correction=0).float()
        return cls(Queries.of_all_users(train), biases, torch.where(std > 0, std, 1))

    def for_queries(self, queries: Queries) -> Self:
        return replace(self, queries=queries, biases=self.biases.for_queries(queries))

    @cached_property
    def matrix(self) -> SparseRows:
        history = self.queries.history
        return history.with_values(self.standard(history.values))

    @cached_property
    def residuals(self) -> SparseRows:
        history = self.queries.history
        baseline = self.biases.predict(history.rows, history.columns).values
        return history.with_values((history.values - baseline) / self.std)

    def standard(self, ratings: Tensor) -> Tensor:
        return (ratings - self.biases.mean) / self.std

    def rating(self, standard: Tensor) -> Tensor:
        return self.biases.mean + self.std * standard


def row_statistics(residuals: SparseRows, offsets: Tensor, prior: Tensor, *marks: Tensor) -> Tensor:
    """Each row's activity, offset, deviation and skew, and its share of each mark. -> (R, 4 + M).

    A row's variance is shrunk toward `prior`, that of all the training residuals.
    """
    values, counts = residuals.values, residuals.counts
    powers = torch.stack([values.square(), values**3, *marks], dim=1)
    squares, cubes, *shares = sum_runs(powers, counts).T
    weight = counts + PRIOR_RATINGS
    std = ((squares + PRIOR_RATINGS * prior) / weight).sqrt()
    columns = [counts.log1p() / 2 - 2, offsets, std, (cubes / weight).tanh()]
    return torch.stack([*columns, *(3 * share / weight for share in shares)], dim=1)
