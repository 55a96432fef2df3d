"""`learned` at work: predictions with their margins, and explanations."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from peerage.data.queries import Queries
from peerage.methods.base import Part, Prediction, vote_parts
from peerage.methods.learned.attributes import attribute_vectors
from peerage.methods.learned.features import PairFeatures
from peerage.methods.learned.latent import factor_rating
from peerage.methods.learned.network import ResidualNetwork
from peerage.methods.learned.posterior import as_design
from peerage.methods.learned.sources import NeighborFeatures, NeighborSource, SimilarUsers
from peerage.methods.learned.state import LearnedState

PAIRS_AT_ONCE = 2**15


@torch.no_grad()
def network_outputs(
    network: ResidualNetwork, features: PairFeatures, users: Tensor, items: Tensor, times: Tensor
) -> Tensor:
    """Each chunk of neighbours becomes votes at once, so few are in memory. (P,) each -> (P, 2)."""

    def vote(attend: nn.Module, source: NeighborSource, found: NeighborFeatures) -> list[Tensor]:
        return [attend(found.features, source.signals(found.entries))]

    votes = [
        features.reduce_neighbors(source, users, items, times, partial(vote, attend, source))[0]
        for attend, source in zip(network.attention, features.sources, strict=True)
    ]
    outputs = features.known.std.new_empty(len(users), 2)
    for pairs in users.argsort(stable=True).split(PAIRS_AT_ONCE):
        summary = features.summary(users[pairs], items[pairs])
        outputs[pairs] = network.head(*summary, [each[pairs] for each in votes])
    return outputs


@dataclass(frozen=True)
class LearnedPredictor:
    """The answer lies `state["network_weight"]` of the way from `bias` to the network's."""

    features: PairFeatures  # Its items are the modelled ones.
    network: ResidualNetwork
    state: LearnedState
    places: Tensor  # (I,), each item's place among the modelled ones
    attributes: Tensor | None  # (Q, A)
    cold_users: Tensor  # (Q,) bool: they have attributes and no rating
    needs_margins: bool = True

    @property
    def cold_items(self) -> Tensor:
        return self.state["cold_items"]

    @property
    def fallback_margin(self) -> float:
        return self.state["fallback_margin"]

    def for_queries(self, queries: Queries) -> Self:
        history, width = queries.history, len(self.state["modelled_items"])
        history = replace(history, columns=self.places[history.columns], n_columns=width)
        attributes, cold_users = described_users(self.state, queries)
        features = self.features
        if len(history.values):
            features = features.for_queries(replace(queries, history=history), attributes)
        return replace(self, features=features, attributes=attributes, cold_users=cold_users)

    def without_margins(self) -> Self:
        return replace(self, needs_margins=False)

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return self.predict_at(users, items, None)

    def predict_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Prediction:
        if self.attributes is None:
            values, margins = self._from_ratings(users, items, times)
            return Prediction(values, torch.ones_like(users, dtype=torch.bool), margins)
        rated, values = (
            ~self.cold_users[users],
            torch.stack(self._from_attributes(users, items)).sum(dim=0),
        )
        margins = torch.full_like(values, self.fallback_margin)
        if rated.any():
            values[rated], margins[rated] = self._from_ratings(
                users[rated], items[rated], None if times is None else times[rated]
            )
        return Prediction(values, torch.ones_like(rated), margins)

    def _from_attributes(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The overall mean, the item's offset, and what the user's attributes add. (P,) each."""
        known, latent, cold = self.features.known, self.features.latent, self.cold_items[items]
        assert self.attributes is not None and latent.attribute_weights is not None
        rows = torch.where(
            cold[:, None], self.state["cold_rows"][items], latent.items[self.places[items]]
        )
        people, places = users.unique(return_inverse=True)
        own = (self.attributes[people] @ latent.attribute_weights[0])[places]
        offsets = known.biases.item[self.places[items]] * ~cold
        return (
            known.biases.mean.expand_as(offsets),
            offsets,
            known.std * (own * as_design(rows)).sum(dim=1),
        )

    def _from_ratings(
        self, users: Tensor, items: Tensor, times: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The predictions and their margins. (P,) each."""
        features, state, known = self.features, self.state, self.features.known
        times = _unknown_times(users) if times is None else times
        cold = self.cold_items[items]
        warm, places = ~cold, self.places[items]
        baseline = known.biases.mean + known.biases.user[users] + known.biases.item[places] * warm
        values, margins = (
            torch.empty_like(baseline),
            torch.full_like(baseline, state["cold_margin"]),
        )
        if state["network_weight"] == 0 and not self.needs_margins:
            return baseline, margins
        rows = features.latent.users[users[cold]], state["cold_rows"][items[cold]]
        values[cold] = known.rating(factor_rating(*rows))
        if warm.any():
            outputs = network_outputs(
                self.network, features, users[warm], places[warm], times[warm]
            )
            values[warm], margins[warm] = outputs[:, 0], state["margin_ratio"] * outputs[:, 1]
        return torch.lerp(baseline, values, state["network_weight"]), margins

    @torch.no_grad()
    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        """The last part is whatever the others leave of the prediction."""
        if self.cold_users[user]:
            labels = "overall mean", "item's offset", "user's attributes"
            return list(
                map(Part, labels, (each.item() for each in self._from_attributes(user, item)))
            )
        features, biases, place = self.features, self.features.known.biases, self.places[item]
        parts, value = biases.explain(user, place), self.predict(user, item).values.item()
        if self.cold_items[item]:
            parts[-1], last = parts[-1]._replace(contribution=0.0), "item's metadata"
        else:
            taste = features.summary(user, place)[0] - biases.predict(user, place).values
            parts.append(Part("taste", self.state["network_weight"] * taste.item()))
            parts += [p for n in range(len(features.sources)) for p in self._votes(n, user, place)]
            last = "network's adjustment"
        return [*parts, Part(last, value - sum(part.contribution for part in parts))]

    def _votes(self, number: int, user: Tensor, place: Tensor) -> list[Part]:
        source = self.features.sources[number]
        *_, (_, entries, features) = source.neighbors(user, place, _unknown_times(user))
        signals, history = source.signals(entries), source.ratings.queries.history
        weights = self.network.attention[number].weights(features, signals)[:, 0]  # type: ignore[operator]
        shares = weights / (weights.sum(dim=1, keepdim=True) + 1)  # (SIGNALS, K)
        coefficients = self.state["network_weight"] * self.network.vote_coefficients(number)
        contributions, slots = coefficients @ (shares * signals[0, :, 1:].T), entries[0]
        if isinstance(source, SimilarUsers):
            side, others = "user", history.rows[slots]
        else:
            side, others = "item", self.state["modelled_items"][history.columns[slots]]
        ratings = history.values[slots].double().round(decimals=5)
        return vote_parts(source.label, side, others, shares.mean(0), ratings, contributions)


def described_users(state: LearnedState, queries: Queries) -> tuple[Tensor | None, Tensor]:
    """The queries' attribute vectors (Q, A), and which have those alone (Q,)."""
    if state["attributes"] is None:
        return None, torch.zeros_like(queries.users, dtype=torch.bool)
    vectors = attribute_vectors(state["attributes"], queries.attributes, queries.users.device)
    return vectors, vectors.any(dim=1) & (queries.history.counts == 0)


def _unknown_times(users: Tensor) -> Tensor:
    return torch.full_like(users, torch.nan, dtype=torch.float64)
