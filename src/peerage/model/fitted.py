"""A fitted method on indices, with the fallbacks and clipping that every method shares."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods import method_name
from peerage.methods.base import (
    HasColdItems,
    HasColdUsers,
    HasIntervals,
    Method,
    Predictor,
    SkipsMargins,
    State,
    TakesQueries,
    Timed,
)
from peerage.methods.bias import Biases, fit_biases
from peerage.methods.ranking import Ranker, RanksByAttributes
from peerage.model.likeness import Likeness


class Source(IntEnum):
    """Who answered. The last three are answered by `bias`, from whichever id it knows."""

    method = 0
    no_neighbors = 1
    bias = 2  # The method cannot take a new profile.
    unknown_user = 3
    unknown_item = 4
    unknown_user_and_item = 5

    @property
    def label(self) -> str:
        return self.name if self is Source.method else f"fallback:{self.name}"


class Answers(NamedTuple):
    values: Tensor  # (P,)
    sources: Tensor  # (P,)
    bounds: Tensor | None  # (2, P), from a method that has intervals


class FittedRanker(NamedTuple):
    method: Method
    state: State
    built: Lazy[Ranker]  # Saving needs the state alone.

    @classmethod
    def of(cls, method: Method, train: Ratings, state: State, runtime: Runtime) -> Self:
        return cls(method, state, Lazy(partial(method.item_ranker, train, state, runtime)))

    @classmethod
    def fit(cls, method: Method, train: Ratings, runtime: Runtime) -> Self:
        return cls.of(method, train, method.fit_ranker(train, runtime), runtime)

    @property
    def ranker(self) -> Ranker:
        return self.built()

    @property
    def name(self) -> str:
        return method_name(type(self.method))


def predicts(method: Method, train: Ratings) -> bool:
    return method.predicts_ratings and not train.is_implicit


@dataclass(frozen=True, eq=False)
class Fitted:
    """It answers for `queries`, which are the training users until `for_queries` gives others.

    A "user" in any call is a row of those queries, or -1 for somebody of whom nothing is known.
    """

    method: Method
    train: Ratings
    state: State
    runtime: Runtime
    predictor: Predictor | None  # None if the method only ranks.
    ranker: Lazy[FittedRanker] | None  # The method's own, a borrowed one, or none.
    biases: Lazy[Biases]
    queries: Queries
    likeness: Likeness
    borrows: bool  # Whether the ranker is another method.
    withheld: SparseRows | None = None  # Q x I: more items that lists treat as rated
    source: Source = Source.method
    added: int = 0  # How many events updates have brought since the fit.

    @classmethod
    def fit(
        cls,
        method: Method,
        train: Ratings,
        runtime: Runtime,
        borrowed: Lazy[FittedRanker] | None = None,
    ) -> Self:
        fit = method.fit if predicts(method, train) else method.fit_ranker
        return cls.of(method, train, fit(train, runtime), runtime, borrowed)

    @classmethod
    def of(
        cls,
        method: Method,
        train: Ratings,
        state: State,
        runtime: Runtime,
        ranker: Lazy[FittedRanker] | None = None,
        predictor: Predictor | None = None,
        *,
        borrows: bool = True,
    ) -> Self:
        """With no `ranker`, a method that ranks has its own, from `state` if it only ranks."""
        if predictor is None and predicts(method, train):
            predictor = method.predictor(train, state, runtime)
        borrows = borrows and ranker is not None
        if predictor is None:
            ranker = Lazy(partial(FittedRanker.of, method, train, state, runtime))
        elif ranker is None and method.ranks_items:
            ranker = Lazy(partial(FittedRanker.fit, method, train, runtime))
        biases, queries = Lazy(partial(fit_biases, train, runtime)), Queries.of_all_users(train)
        likeness = Likeness(train, runtime)
        return cls(
            method, train, state, runtime, predictor, ranker, biases, queries, likeness, borrows
        )

    def for_queries(self, queries: Queries, withheld: SparseRows | None) -> Self:
        """The same model, answering for others. `bias` answers if the predictor cannot."""
        biases = Lazy(lambda: self.biases().for_queries(queries))
        fitted = replace(self, queries=queries, biases=biases, withheld=withheld)
        asked = len(queries.history.values) or (
            queries.attributes and isinstance(self.predictor, HasColdUsers)
        )
        if self.predictor is None or not asked:
            return fitted
        if isinstance(self.predictor, TakesQueries):
            return replace(fitted, predictor=self.predictor.for_queries(queries))
        return replace(fitted, predictor=biases(), source=Source.bias)

    def withholding(self, users: Tensor, items: Tensor) -> Self:
        """Keep these pairs off the lists too. (P,), (P,)."""
        train, width = self.train, self.train.n_items
        had = train.histories.pairs
        new = ~torch.isin(users * width + items, had.rows * width + had.columns)
        users, items = users[new], items[new]
        if (earlier := self.withheld) is not None:
            users, items = torch.cat([earlier.rows, users]), torch.cat([earlier.columns, items])
        withheld = SparseRows.marking(users, items, train.n_users, width)
        return replace(self, withheld=withheld if len(withheld.rows) else None)

    @property
    def rated_items(self) -> Tensor:
        """The items that have a training rating. (I,) bool."""
        return self.train.counts[1] > 0

    @property
    def uses_times(self) -> bool:
        """Whether the predictor can use the time at which a rating is given."""
        return isinstance(self.predictor, Timed) and self.train.timestamps is not None

    def has_events(self, users: Tensor) -> Tensor:
        return (users >= 0) & (self.queries.events.events.counts[users] > 0)

    def is_listed_for(self, users: Tensor, ranker: Ranker | None = None) -> Tensor:
        """Who gets a list of their own from a ranker, by default the model's. (B,) bool."""
        known = self.has_events(users)
        if not self.queries.attributes or self.ranker is None:
            return known
        if isinstance(ranker := ranker or self.ranker().ranker, RanksByAttributes):
            return known | ranker.knows_attributes(self.queries.take(users))
        return known

    def has_history(self, users: Tensor) -> Tensor:
        return (users >= 0) & (self.queries.history.counts[users] > 0)

    def known(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Which users and items the predictor can be asked about. (P,), (P,) -> (P,), (P,)."""
        predictable = self.train.counts[1][items] > 0
        if isinstance(self.predictor, HasColdItems):
            predictable |= self.predictor.cold_items[items]
        described = self.has_history(users)
        if self.queries.attributes and isinstance(self.predictor, HasColdUsers):
            described |= (users >= 0) & self.predictor.cold_users[users]
        return described, (items >= 0) & predictable

    def rating_predictor(self) -> Predictor:
        if self.predictor is None:
            name = type(self.method).__name__
            if self.train.is_implicit:
                raise PeerageError(
                    "the model learned from implicit feedback, such as clicks or purchases, so it "
                    "has no ratings to predict; use recommend, with candidates to score some items"
                )
            raise PeerageError(f"{name} ranks items and predicts no ratings; use recommend")
        return self.predictor

    def predict(
        self, users: Tensor, items: Tensor, times: Tensor | None = None, *, bounds: bool = True
    ) -> Answers:
        """A rating on the scale, and its `Source`, for every pair. (P,) each."""
        predictor, values = self.rating_predictor(), self.train.values.new_empty(len(users))
        known_user, known_item = self.known(users, items)
        sources = torch.where(known_user, Source.unknown_item, Source.unknown_user)
        sources.masked_fill_(~known_user & ~known_item, Source.unknown_user_and_item)
        margins = None
        if not bounds and isinstance(predictor, SkipsMargins):
            predictor = predictor.without_margins()
        elif bounds and isinstance(predictor, HasIntervals):
            margins = torch.full_like(values, predictor.fallback_margin)
        known = known_user & known_item
        if len(pairs := known.nonzero().squeeze(1)):
            if times is not None and isinstance(predictor, Timed):
                found = predictor.predict_at(users[pairs], items[pairs], times[pairs])
            else:
                found = predictor.predict(users[pairs], items[pairs])
            self._require_numbers(found.values)
            values[pairs] = found.values
            sources[pairs] = torch.where(found.answered, self.source, Source.no_neighbors)
            if margins is not None and found.margins is not None:
                margins[pairs] = found.margins
        if len(pairs) < len(users):
            biases = self.biases()
            guess = biases.mean + biases.user[users] * known_user + biases.item[items] * known_item
            values = torch.where(known, values, guess)
        values = values.clamp(*self.train.scale)
        if margins is None:
            return Answers(values, sources, None)
        ends = torch.stack([values - margins, values + margins])
        return Answers(values, sources, ends.clamp(*self.train.scale))

    def _require_numbers(self, values: Tensor) -> None:
        if count := int(values.isnan().sum()):
            name = type(self.method).__name__
            raise PeerageError(f"{name} predicted NaN for {count:,} of {len(values):,} pairs")
