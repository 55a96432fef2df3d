"""`learned` at work: predictions with their margins, and explanations."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from peerage.learned.evidence import Evidence
from peerage.learned.latent import joined
from peerage.learned.network import Listener
from peerage.learned.panels import Ballots
from peerage.methods.base import Part, Prediction, vote_parts

PAIRS_AT_ONCE = 2**15
LABELS = {"users": "neighbor", "items": "similar item", "moments": "rated near in time"}


@torch.no_grad()
def listen(
    network: Listener, evidence: Evidence, users: Tensor, items: Tensor, times: Tensor
) -> Tensor:
    """The network's outputs, with ballots counted as they come. (P,) each -> (P, 2)."""

    def count(voter: nn.Module, ballots: Ballots) -> list[Tensor]:
        return [voter(ballots.features, evidence.signals_of(ballots.entries))]

    votes = [
        evidence.poll(name, users, items, times, partial(count, voter))[0]
        for name, voter in zip(evidence.panels, network.voters, strict=True)
    ]
    outputs = evidence.signals.new_empty(len(users), 2)
    for pairs in users.argsort(stable=True).split(PAIRS_AT_ONCE):
        summary = evidence.summary(users[pairs], items[pairs])
        outputs[pairs] = network.conclude(*summary, [counted[pairs] for counted in votes])
    return outputs


@dataclass(frozen=True)
class LearnedPredictor:
    """The answer lies `trust` of the way from `bias` to the network's."""

    evidence: Evidence
    network: Listener
    trust: float
    margin_ratio: float  # of the network's expected error
    cold_rows: Tensor  # (I, K)
    cold_items: Tensor  # (I,) bool: unrated, but described
    cold_margin: float
    fallback_margin: float

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return self.predict_at(users, items, None)

    def predict_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Prediction:
        known = self.evidence.known
        times = _unknown_times(users) if times is None else times
        cold, warm = self.cold_items[items], ~self.cold_items[items]
        values = known.spread.new_empty(len(users))
        margins = torch.full_like(values, self.cold_margin)
        rows = self.evidence.latent.users[users[cold]], self.cold_rows[items[cold]]
        values[cold] = known.rating(joined(*rows))
        if warm.any():
            outputs = listen(self.network, self.evidence, users[warm], items[warm], times[warm])
            values[warm], margins[warm] = outputs[:, 0], self.margin_ratio * outputs[:, 1]
        plain, answered = known.biases.predict(users, items)[:2]
        return Prediction(torch.lerp(plain, values, self.trust), answered, margins)

    @torch.no_grad()
    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        evidence, biases = self.evidence, self.evidence.known.biases
        parts, value = biases.explain(user, item), self.predict(user, item).values.item()
        last = "item's metadata"
        if not self.cold_items[item]:
            taste = evidence.summary(user, item)[0] - biases.predict(user, item).values
            parts.append(Part("taste", self.trust * taste.item()))
            parts += [p for n in range(len(evidence.panels)) for p in self._votes(n, user, item)]
            last = "network's adjustment"
        return [*parts, Part(last, value - sum(part.contribution for part in parts))]

    def _votes(self, number: int, user: Tensor, item: Tensor) -> list[Part]:
        name, panel = list(self.evidence.panels.items())[number]
        *_, (_, entries, features) = panel.ballots(user, item, _unknown_times(user))
        signals, train = self.evidence.signals_of(entries), self.evidence.known.train
        weights = self.network.voters[number].weights(features, signals)[:, 0]  # type: ignore[operator]
        shares = weights / (weights.sum(dim=1, keepdim=True) + 1)  # (SIGNALS, K)
        contributions = self.trust * self.network.gains(number) @ (shares * signals[0, :, 1:].T)
        side, others = ("user", train.users) if name == "users" else ("item", train.items)
        seats = entries[0]
        ratings = train.values[seats].double().round(decimals=5)
        return vote_parts(LABELS[name], side, others[seats], shares.mean(0), ratings, contributions)


def _unknown_times(users: Tensor) -> Tensor:
    return torch.full_like(users, torch.nan, dtype=torch.float64)
