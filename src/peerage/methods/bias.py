"""`bias`: the overall mean, plus a regularised offset for each user and each item."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self, TypedDict

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Method, Part, Prediction


class BiasState(TypedDict):
    mean: Tensor  # ()
    user: Tensor  # (U,)
    item: Tensor  # (I,)


@dataclass(frozen=True)
class Biases:
    mean: Tensor
    user: Tensor
    item: Tensor
    user_shrinkage: float

    def for_queries(self, queries: Queries) -> Self:
        history = queries.history.with_values(queries.history.values - self.mean)
        offsets = _offsets(history, history.sums, self.item, self.user_shrinkage)
        return replace(self, user=offsets)

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        values = self.mean + self.user[users] + self.item[items]
        return Prediction(values, torch.ones_like(users, dtype=torch.bool))

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        return offset_parts(self.mean.item(), self.user[user].item(), self.item[item].item())


def offset_parts(mean: float, user: float, item: float) -> list[Part]:
    return [Part("overall mean", mean), Part("user's offset", user), Part("item's offset", item)]


class Bias(Method):
    """Mean + user offset + item offset, by alternating least squares.

    Each offset is shrunk as if it had that many further ratings with no residual.
    """

    usual_grid: ClassVar[Grid] = {"user_shrinkage": [2, 5, 15], "item_shrinkage": [2, 5, 15]}

    user_shrinkage: NonNegativeFloat = 5.0
    item_shrinkage: NonNegativeFloat = 5.0
    sweeps: PositiveInt = 15

    def fit(self, train: Ratings, runtime: Runtime) -> BiasState:
        return self.fit_offsets(train, train.values.double().mean().float())

    def update(self, state: BiasState, change: Change, runtime: Runtime) -> BiasState:
        return self.fit(change.after, runtime)

    def fit_offsets(self, train: Ratings, mean: Tensor) -> BiasState:
        by_user = train.by_user.with_values(train.values - mean)
        by_item = by_user.transposed()
        user, sums = mean.new_zeros(train.n_users), (by_user.sums, by_item.sums)
        for _ in range(self.sweeps):
            item = _offsets(by_item, sums[1], user, self.item_shrinkage)
            user = _offsets(by_user, sums[0], item, self.user_shrinkage)
        return {"mean": mean, "user": user, "item": item}

    def predictor(self, train: Ratings, state: BiasState, runtime: Runtime) -> Biases:
        return Biases(**state, user_shrinkage=self.user_shrinkage)


def fit_biases(train: Ratings, runtime: Runtime) -> Biases:
    """With the default settings, as fallbacks and other methods use them."""
    return Bias().predictor(train, Bias().fit(train, runtime), runtime)


def _offsets(matrix: SparseRows, sums: Tensor, column_offsets: Tensor, shrinkage: float) -> Tensor:
    """Each row's shrunk mean residual, 0 for an empty row. Its sums (R,), and (C,) -> (R,)."""
    explained = matrix.pattern_times(column_offsets[:, None], slice(0, matrix.n_rows))[:, 0]
    return ((sums - explained) / (matrix.counts + shrinkage)).nan_to_num()
