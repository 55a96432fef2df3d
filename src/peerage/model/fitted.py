"""A fitted method on indices, with the fallbacks and clipping that every method shares."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.methods.base import Method, Predictor, State
from peerage.methods.bias import Bias, Biases
from peerage.runtime import Runtime


class Source(IntEnum):
    """Who answered. The last three are answered by `bias`, from whichever id it knows."""

    method = 0
    no_neighbors = 1
    unknown_user = 2
    unknown_item = 3
    unknown_user_and_item = 4

    @property
    def label(self) -> str:
        return self.name if self is Source.method else f"fallback:{self.name}"


@dataclass(frozen=True, eq=False)
class Fitted:
    method: Method
    train: Ratings
    state: State
    runtime: Runtime

    @cached_property
    def predictor(self) -> Predictor:
        return self.method.predictor(self.train, self.state, self.runtime)

    @cached_property
    def biases(self) -> Biases:
        return Biases(**Bias().fit(self.train, self.runtime))

    def known(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Which indices have training ratings; -1 stands for an id outside the index."""
        user_counts, item_counts = self.train.counts
        return (users >= 0) & (user_counts[users] > 0), (items >= 0) & (item_counts[items] > 0)

    def predict(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """A rating on the scale, and its `Source`, for every pair. (P,), (P,) -> (P,), (P,)."""
        known_user, known_item = self.known(users, items)
        sources = torch.where(known_user, Source.unknown_item, Source.unknown_user)
        sources[~known_user & ~known_item] = Source.unknown_user_and_item
        values = self.train.values.new_empty(len(users))
        known = known_user & known_item
        if known.any():
            values[known], answered = self.predictor.predict(users[known], items[known])
            sources[known] = torch.where(answered, Source.method, Source.no_neighbors)
        if not known.all():
            biases = self.biases
            guess = biases.mean + biases.user[users] * known_user + biases.item[items] * known_item
            values = torch.where(known, values, guess)
        return values.clamp(*self.train.scale), sources
