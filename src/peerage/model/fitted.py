"""A fitted method on indices, with the fallbacks and clipping that every method shares."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import HasColdItems, HasIntervals, Method, Predictor, State, Timed
from peerage.methods.bias import Bias, Biases
from peerage.model.would_try import WouldTry
from peerage.neighbors.rows import SparseRows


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


@dataclass(frozen=True, eq=False)
class Fitted:
    method: Method
    train: Ratings
    state: State
    runtime: Runtime
    withheld: Tensor | None = None  # (2, M): more users and items that lists treat as rated
    parent: "Fitted | None" = None  # The model that new profiles were added to.
    stand_in: bool = False

    @cached_property
    def by_user(self) -> SparseRows:
        return SparseRows.by_user(self.train)

    @cached_property
    def rated(self) -> SparseRows:
        """The training pairs, and the withheld ones."""
        if self.withheld is None:
            return self.by_user
        train = self.train
        users, items = torch.cat([torch.stack([train.users, train.items]), self.withheld], dim=1)
        users, order = users.sort(stable=True)
        return SparseRows(users, items[order], torch.ones_like(users), train.n_users, train.n_items)

    @cached_property
    def answerable(self) -> Tensor:
        """The items that lists offer by default: those with a rating. (I,) bool."""
        return self.train.counts[1] > 0

    @cached_property
    def would_try(self) -> WouldTry:
        return self.parent.would_try if self.parent else WouldTry(self.train, self.runtime)

    def withholding(self, users: Tensor, items: Tensor) -> "Fitted":
        rated, width = self.rated, self.train.n_items
        pairs = (users * width + items)[(users >= 0) & (items >= 0)]
        pairs = pairs[~torch.isin(pairs, rated.rows * width + rated.columns)]
        earlier = [] if self.withheld is None else [self.withheld]
        withheld = torch.cat([*earlier, torch.stack([pairs // width, pairs % width])], dim=1)
        return replace(self, withheld=withheld) if len(pairs) else self

    @cached_property
    def predictor(self) -> Predictor:
        return self.method.predictor(self.train, self.state, self.runtime)

    @cached_property
    def biases(self) -> Biases:
        return Biases(**Bias().fit(self.train, self.runtime))

    @cached_property
    def _predictable_items(self) -> Tensor:
        cold = self.predictor.cold_items if isinstance(self.predictor, HasColdItems) else False
        return self.answerable | cold

    def known_users(self, users: Tensor) -> Tensor:
        return (users >= 0) & (self.train.counts[0][users] > 0)

    def known(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Which indices the method can be asked about; -1 stands for an id outside the index."""
        return self.known_users(users), (items >= 0) & self._predictable_items[items]

    def predict(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """A rating on the scale, and its `Source`, for every pair. (P,), (P,) -> (P,), (P,)."""
        return self.answer(users, items)[:2]

    def answer(self, users: Tensor, items: Tensor, times: Tensor | None = None) -> Answers:
        known_user, known_item = self.known(users, items)
        sources = torch.where(known_user, Source.unknown_item, Source.unknown_user)
        sources[~known_user & ~known_item] = Source.unknown_user_and_item
        predictor, values = self.predictor, self.train.values.new_empty(len(users))
        margins = None
        if isinstance(predictor, HasIntervals):
            margins = torch.full_like(values, predictor.fallback_margin)
        known = known_user & known_item
        if known.any():
            if times is not None and isinstance(predictor, Timed):
                found = predictor.predict_at(users[known], items[known], times[known])
            else:
                found = predictor.predict(users[known], items[known])
            own = Source.bias if self.stand_in else Source.method
            values[known] = found.values
            sources[known] = torch.where(found.answered, own, Source.no_neighbors)
            if margins is not None and found.margins is not None:
                margins[known] = found.margins
        if not known.all():
            biases = self.biases
            guess = biases.mean + biases.user[users] * known_user + biases.item[items] * known_item
            values = torch.where(known, values, guess)
        values = values.clamp(*self.train.scale)
        if margins is None:
            return Answers(values, sources, None)
        bounds = torch.stack([values - margins, values + margins]).clamp(*self.train.scale)
        return Answers(values, sources, bounds)
