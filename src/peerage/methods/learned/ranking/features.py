"""The network's inputs for each candidate of each query. None depends on the other candidates."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.cooccurrence import inverse_root
from peerage.methods.learned.ranking.rating import RatingSignal
from peerage.methods.learned.ranking.segments import Segments
from peerage.methods.learned.ranking.signals import Signal
from peerage.methods.learned.ranking.similar_users import POWERS, SimilarUsers
from peerage.methods.learned.ranking.slots import Slots
from peerage.methods.learned.ranking.statistics import PERIODS, Trend, item_statistics
from peerage.methods.learned.ranking.sums import HistorySums
from peerage.methods.learned.ranking.tables import TablesState
from peerage.methods.learned.ranking.weighting import WeightedHistories

# A signal is also given as log(1 + this times the signal), since most candidates' are small.
LOG_SCALE = 100
LOW_SHARE = 0.25
SPECTRUM_WEIGHTINGS = {"all", "liked", "fast", "slow"}
# A candidate's score is multiplied by (1 - s^3)^this, where s is the share of its likeness to the
# history that is to disliked items. The likeness counts against at least this much to others.
DISLIKE_POWER, LEAST_LIKENESS = 7, 0.05


class Inputs(NamedTuple):
    """For B queries with C candidates each. The first S features are the signals' logarithms."""

    candidates: Tensor  # (B, F, C)
    users: Tensor  # (B, U)
    offsets: Tensor  # (B, C), added to the logarithm of the score
    names: list[str]  # Of the signals. The first are those of `HistorySums`, in its order.


def write_logarithms(candidates: Tensor, count: int) -> None:
    """Make the first `count` features the logarithms of the next `count`. (B, F, C)."""
    signals = candidates[:, count : 2 * count]
    torch.abs(signals, out=candidates[:, :count]).mul_(LOG_SCALE).log1p_().copysign_(signals)


class Features:
    def __init__(
        self, train: Ratings, state: TablesState, signals: Collection[Signal], runtime: Runtime
    ) -> None:
        self._train, self._state, self._signals = train, state, signals
        self.sums, times = HistorySums(state, signals, train.n_items), train.histories.times
        self._users = SimilarUsers(train, runtime) if "users" in signals else None
        self._trend = Trend(train, times) if "trend" in signals and times is not None else None
        self._rating = RatingSignal(state["rating"], train.n_items) if "rating" in state else None
        self.segments = Segments(state["segments"], train) if "segments" in state else None
        self._damping = inverse_root(train.activity[1])
        statistics = item_statistics(train, signals, self._trend)
        if "spectrum" in signals:
            self._lengths = state["eigenvectors"].norm(dim=1).clamp_min(1e-6)
            statistics["length in the spectrum"] = self._lengths.log()
        if self._rating is not None:
            statistics["rating offset"] = self._rating.rows[:, 0]
        self._statistics = torch.stack(list(statistics.values()), dim=1)

    def history(self, queries: Queries) -> WeightedHistories:
        return WeightedHistories.of(queries.events, self._train, self._signals)

    def __call__(self, queries: Queries, history: WeightedHistories, items: Tensor) -> Inputs:
        """For the candidates `items` (B, C)."""
        slots, pairs = Slots(items, self._train.n_items), history.pairs
        terms, likeness = self.sums(history, slots)
        signals = {" ".join(term): sums for term, sums in terms.items()}
        others = list(embedding(items, self._statistics).unbind(2))
        users = [pairs.counts.float().log1p(), history.kept.events.counts.float().log1p()]
        users += pairs.with_values(history.shares("all")).times(self._statistics)[:, :3].unbind(1)
        users.append(self.sums.typical_highest(pairs))
        if "recency" in self._signals:
            steps = history.kept.steps.float()
            users.append(
                torch.segment_reduce(
                    steps, "max", lengths=history.kept.events.counts, unsafe=True, initial=0
                ).log1p()
            )
        if "ease" in self._signals and "rating" in self._signals:
            signals["ease disliked"] = self.sums.of_disliked(history, items)
        if self._users is not None:
            shares = self._users(pairs, queries.users, slots)
            signals |= {f"users {power}": each for power, each in zip(POWERS, shares, strict=True)}
        if "spectrum" in self._signals:
            others += self._spectrum(history, items)
        if "metadata" in self._state:
            vectors = self._state["metadata"]
            tastes = [
                history.weighted(w).times(vectors) for w in ("all", "fast") if w in history.weights
            ]
            others += _products(tastes, vectors, items).unbind(1)
        if self._trend is not None and history.latest is not None:
            others += self._around_own_time(self._trend, history, history.latest, items)
            users.append(self._trend.periods(history.latest) / PERIODS)
        offsets = torch.zeros_like(others[0])
        if "attributes" in self._signals:
            others.append(
                offsets if self.segments is None else self.segments.log_lifts(queries, items)
            )
        if self._rating is not None:
            rows = self._rating.users(queries.history)
            against = self.sums.likeness(history.disliked, slots)
            share = against / (against + likeness + LEAST_LIKENESS)
            others += [self._rating.predictions(rows, items)]
            users += [
                rows[:, 0],
                pairs.with_values(history.shares("all") * history.weights["liked"]).sums,
            ]
            offsets = DISLIKE_POWER * torch.log1p(-(share**3))
        candidates = torch.stack([*signals.values(), *signals.values(), *others], dim=1)
        write_logarithms(candidates, len(signals))
        return Inputs(candidates, torch.stack(users, dim=1), offsets, list(signals))

    def _spectrum(self, history: WeightedHistories, items: Tensor) -> tuple[Tensor, ...]:
        """Each candidate's cosine with the history, under several low-pass filters of the graph."""
        values, vectors = self._state["eigenvalues"], self._state["eigenvectors"]
        weightings = [name for name in history.weights if name in SPECTRUM_WEIGHTINGS]
        tastes = {name: history.weighted(name, self._damping).times(vectors) for name in weightings}
        low = torch.arange(len(values), device=values.device) < LOW_SHARE * len(values)
        tastes |= {"low": tastes["all"] * low, "squared": tastes["all"] * values.square()}
        tastes["undamped"] = history.weighted("all").times(vectors)
        tastes["directions"] = history.weighted("all", 1 / self._lengths).times(vectors)
        products = _products(list(tastes.values()), vectors, items)
        return (products / self._lengths[items][:, None]).unbind(1)

    def _around_own_time(
        self, trend: Trend, history: WeightedHistories, latest: Tensor, items: Tensor
    ) -> list[Tensor]:
        """Popularity in the period of the user's last event, and in their mean period."""
        kept = history.kept
        assert kept.times is not None
        usual = kept.events.with_values(trend.periods(kept.times).float()).means.round().long()
        return [*trend.at(items, trend.periods(latest)).unbind(2), trend.at(items, usual)[..., 0]]


def _products(tastes: list[Tensor], vectors: Tensor, items: Tensor) -> Tensor:
    """Each taste's direction times each candidate. T of (B, D), (I, D), (B, C) -> (B, T, C)."""
    return normalize(torch.stack(tastes, dim=1), dim=2) @ embedding(items, vectors).mT
