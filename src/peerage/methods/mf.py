"""`mf`: matrix factorisation with user and item offsets."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Part, Prediction
from peerage.methods.bias import offset_parts
from peerage.methods.trained import NetworkState, Trained
from peerage.training.factors import Factors, standard_units
from peerage.training.network import initialized, restored

PAIRS_AT_ONCE = 8192


@dataclass(frozen=True)
class FactorPredictor:
    """Each row is an offset, then F factors."""

    network: Factors
    users: Tensor  # (Q, 1 + F)
    items: Tensor  # (I, 1 + F)

    @classmethod
    @torch.no_grad()
    def of(cls, network: Factors) -> Self:
        everything = torch.arange(len(network.items), device=network.items.device)
        return cls(network, network.users.detach(), network.item_rows(everything))

    def for_queries(self, queries: Queries) -> Self:
        return replace(self, users=self.network.solve_rows(queries.history, self.items))

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        batches = zip(users.split(PAIRS_AT_ONCE), items.split(PAIRS_AT_ONCE), strict=True)
        values = [
            self.network.rate(self.users.index_select(0, u), self.items.index_select(0, i))
            for u, i in batches
        ]
        return Prediction(torch.cat(values), torch.ones_like(users, dtype=torch.bool))

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        std, mean = self.network.std, self.network.mean
        own, other = self.users[user][0] * std, self.items[item][0]
        offsets = offset_parts(mean, own[0].item(), other[0].item() * std)
        return [*offsets, Part("taste", (own[1:] @ other[1:]).item())]


class MF(Trained):
    """Mean + offsets + the product of a user's and an item's factors."""

    usual_grid: ClassVar[Grid] = {"regularization": [0.7, 1.0, 1.4]}

    factors: PositiveInt = 31
    regularization: PositiveFloat = 1.0

    def fit(self, train: Ratings, runtime: Runtime) -> NetworkState:
        return self._train(initialized(lambda: self._network(train), runtime), train, runtime)

    def update(self, state: NetworkState, change: Change, runtime: Runtime) -> NetworkState:
        """The rows of the users, and then of the items, that have new ratings are solved again."""
        train, network = change.after, initialized(lambda: self._network(change.after), runtime)
        users, items = (
            change.by_user(state["network"]["users"]),
            change.by_item(state["network"]["items"]),
        )
        # In the new standard units, the other rows must predict what they did.
        mean, std = standard_units(change.before)
        users *= std / network.std
        items[:, 0] = (mean - network.mean + std * items[:, 0]) / network.std
        if change.changed.any():
            raters, rated = (
                train.users[change.changed].unique(),
                train.items[change.changed].unique(),
            )
            users[raters] = network.solve_rows(train.by_user.take(raters), items)
            items[rated] = network.solve_rows(train.by_user.transposed().take(rated), users)
        return {**state, "network": {"users": users, "items": items}}

    def predictor(self, train: Ratings, state: NetworkState, runtime: Runtime) -> FactorPredictor:
        return FactorPredictor.of(restored(lambda: self._network(train), state["network"], runtime))

    def _network(self, train: Ratings) -> Factors:
        return Factors(train, self.factors, self.regularization)
