"""What a method must provide. Ids, fallbacks, clipping and saving are added outside it."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

from torch import Tensor

from peerage.core.errors import NeedsRefit
from peerage.core.runtime import Runtime
from peerage.core.settings import Settings
from peerage.core.topk import padded_width
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.ranking import Ranker

# The smallest block of work sets one user or item against all the others.
BYTES_PER_ROW = 64

# All that fitting learned, by name: tensors, values that JSON can hold, and dicts of those.
# Each method gives its own a `TypedDict`.
State = Mapping[str, Any]
# For each setting, the values to try.
Grid = Mapping[str, Sequence[Any]]


class Prediction(NamedTuple):
    """(P,) each. Where a method found no evidence, its value is a baseline, such as a mean."""

    values: Tensor
    answered: Tensor
    margins: Tensor | None = None  # Half the width of each interval.


class Predictor(Protocol):
    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        """Predict for indices that have training ratings. (P,), (P,) -> (P,), (P,)."""
        ...


@runtime_checkable
class TakesQueries(Predictor, Protocol):
    """A predictor starts out with one query for each training user. This one can take others."""

    def for_queries(self, queries: Queries) -> Self:
        """A predictor whose user q is query q. It shares the model, and changes nothing of it."""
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
class SkipsMargins(Protocol):
    def without_margins(self) -> Predictor:
        """The same values, perhaps for less work. Lists have no intervals."""
        ...


@runtime_checkable
class HasColdItems(Protocol):
    @property
    def cold_items(self) -> Tensor:
        """The items with no training rating that it can predict even so. (I,) bool."""
        ...


@runtime_checkable
class HasColdUsers(TakesQueries, Protocol):
    @property
    def cold_users(self) -> Tensor:
        """The queries with no rating that it can predict for by their attributes. (Q,) bool."""
        ...


@runtime_checkable
class Explainer(Protocol):
    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        """Parts that sum to one unclipped prediction. (1,), (1,)."""
        ...


@runtime_checkable
class HasNeighborhoods(Protocol):
    def neighborhoods(self, users: Tensor) -> Tensor:
        """The k users who count most for each sorted user, best first, then -1. (B,) -> (B, K)."""
        ...


@runtime_checkable
class Audited(Protocol):
    """A method that can show what picking its weights on the test ratings would give."""

    def audit(self, train: Ratings, test: Ratings, runtime: Runtime) -> float:
        """The summed absolute error under that leak. It makes no predictions and no model."""
        ...


class Chart(NamedTuple):
    """What a report draws of one fit.

    A curve has a value for each step, a histogram a count for each equal bin of [0, 1], and bars a
    value for each label.
    """

    kind: Literal["curve", "histogram", "bars"]
    title: str
    x: str
    y: str
    values: Sequence[float]
    labels: Sequence[str] = ()


class Diagnostics(NamedTuple):
    charts: Sequence[Chart] = ()
    metrics: Mapping[str, float] = MappingProxyType({})
    losses: Sequence[Mapping[str, float | None]] = ()  # epoch, training_loss and validation_loss


class Method(Settings):
    """Settings, and how to fit them. A method defines `predictor`, `item_ranker` or both.

    A fresh and a loaded model are both built from the state that `fit` returned.
    """

    usual_grid: ClassVar[Grid] = {}  # What `tune=usual` tries.
    # Of a method that does both jobs: the settings that its lists do not depend on.
    rating_settings: ClassVar[frozenset[str]] = frozenset()

    @property
    def title(self) -> str:
        """Its name in a report."""
        return type(self).__name__

    @property
    def predicts_ratings(self) -> bool:
        return type(self).predictor is not Method.predictor

    @property
    def ranks_items(self) -> bool:
        return type(self).item_ranker is not Method.item_ranker

    def least_memory(self, train: Ratings) -> float:
        """The smallest budget, in bytes, under which it can fit, predict and make lists."""
        return BYTES_PER_ROW * padded_width(max(train.n_users, train.n_items))

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        """Learn from the training ratings, cutting any validation data from them."""
        return {}

    def fit_ranker(self, train: Ratings, runtime: Runtime) -> State:
        """The state for `item_ranker`. If the method also predicts, the first list calls this."""
        return self.fit(train, runtime)

    def refit(self, state: Any, before: Ratings, train: Ratings, runtime: Runtime) -> State:
        """As `fit`, given the state of a fit on `before`, which has most of these events."""
        return self.fit(train, runtime)

    def refit_ranker(self, state: Any, train: Ratings, runtime: Runtime) -> State:
        return self.fit_ranker(train, runtime)

    def update(self, state: Any, change: Change, runtime: Runtime) -> State:
        """The state for `change.after`, in far less time than a fit. It leaves `state` alone."""
        raise NeedsRefit(f"{type(self).__name__} cannot be updated, so it needs a refit")

    def update_ranker(self, state: Any, change: Change, runtime: Runtime) -> State:
        """As `update`, for what `fit_ranker` gave."""
        return self.update(state, change, runtime)

    def predictor(self, train: Ratings, state: Any, runtime: Runtime) -> Predictor:
        raise NotImplementedError

    def item_ranker(self, train: Ratings, state: Any, runtime: Runtime) -> Ranker:
        raise NotImplementedError

    def diagnostics(self, state: Any) -> Diagnostics:
        """What a run records of the fit, beyond its accuracy."""
        return Diagnostics()
