"""What a method must provide. Ids, fallbacks, clipping and saving are added outside it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.settings import Settings
from peerage.data.ratings import Ratings
from peerage.neighbors.blocks import padded_width

# The smallest block of work sets one user or item against all the others.
BYTES_PER_ROW = 64

# All that fitting learned, by name: tensors, and values that JSON can hold.
State = dict[str, Any]


def state_under(state: State, prefix: str) -> State:
    """The entries whose names start with the prefix, without it."""
    return {n.removeprefix(prefix): value for n, value in state.items() if n.startswith(prefix)}


class Prediction(NamedTuple):
    """(P,) each. Where a method found no evidence, its value is a baseline, such as a mean."""

    values: Tensor
    answered: Tensor
    margins: Tensor | None = None  # Half the width of each interval.

    @classmethod
    def each(cls, values: Tensor, answered: Tensor) -> list["Prediction"]:
        """One for each column. (P, K), (P, K)."""
        return [cls(*column) for column in zip(values.T, answered.T, strict=True)]


class Predictor(Protocol):
    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        """Predict for indices that have training ratings. (P,), (P,) -> (P,), (P,)."""
        ...


class Part(NamedTuple):
    """One term of a prediction. A vote names the other user or item, its weight and its rating."""

    part: str
    contribution: float
    user: int = -1
    item: int = -1
    weight: float = math.nan
    rating: float = math.nan


def vote_parts(
    label: str, side: str, others: Tensor, weights: Tensor, ratings: Tensor, contributions: Tensor
) -> list[Part]:
    """A part for each vote that has weight, the heaviest first. (K,) each."""
    order = weights.abs().argsort(descending=True, stable=True)[: weights.count_nonzero()]
    columns = (tensor[order].tolist() for tensor in (others, weights, ratings, contributions))
    return [
        Part(label, contribution, weight=weight, rating=rating, **{side: other})
        for other, weight, rating, contribution in zip(*columns, strict=True)
    ]


@runtime_checkable
class Timed(Protocol):
    def predict_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Prediction:
        """As `predict`, knowing when each rating is given: Unix seconds, or NaN."""
        ...


@runtime_checkable
class HasIntervals(Protocol):
    """Its predictions have margins."""

    @property
    def fallback_margin(self) -> float:
        """For the pairs that it is not asked about."""
        ...


@runtime_checkable
class HasColdItems(Protocol):
    @property
    def cold_items(self) -> Tensor:
        """The items with no training rating that it can predict even so. (I,) bool."""
        ...


@runtime_checkable
class Explainer(Protocol):
    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        """Parts that sum to one unclipped prediction. (1,), (1,)."""
        ...


@runtime_checkable
class HasNeighborhoods(Protocol):
    def neighborhoods(self, users: Tensor) -> Tensor:
        """The k users whom each sorted user heeds most, best first, then -1. (B,) -> (B, K)."""
        ...


@runtime_checkable
class SharesK(Protocol):
    """A method for which one pass can serve several values of its `k`."""

    k: int

    def fit_each(self, train: Ratings, ks: Sequence[int], runtime: Runtime) -> list[State]: ...

    def predict_each(
        self,
        train: Ratings,
        states: Mapping[int, State],
        users: Tensor,
        items: Tensor,
        runtime: Runtime,
    ) -> list[Prediction]:
        """For each k and its state."""
        ...


class Method(Settings):
    """Settings, and two steps. A fresh and a loaded model both come from `predictor`."""

    def least_memory(self, train: Ratings) -> float:
        """The smallest budget, in bytes, under which it can fit, predict and make lists."""
        return BYTES_PER_ROW * padded_width(max(train.n_users, train.n_items))

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        """Learn from the training ratings, cutting any validation data from them."""
        return {}

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> Predictor:
        raise NotImplementedError

    def fold_in(
        self, train: Ratings, state: State, users: Tensor, runtime: Runtime
    ) -> State | None:
        """The state with new `users` added, who are the last of `train`. None if it cannot be."""
        return None
