"""`learned`: whose ratings count is fitted by gradient descent, on top of latent factors."""

from typing import ClassVar

import torch

from peerage.core.runtime import FLOAT, Runtime
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Diagnostics, Grid
from peerage.methods.bias import Bias
from peerage.methods.learned.cold_items import modelled_items, with_items
from peerage.methods.learned.features import PairFeatures
from peerage.methods.learned.fitting import EarlierFit, factor_count, fit_predictor
from peerage.methods.learned.latent import Latent
from peerage.methods.learned.network import ResidualNetwork
from peerage.methods.learned.predictor import LearnedPredictor, described_users
from peerage.methods.learned.ranking.ranker import LearnedRanker
from peerage.methods.learned.ranking.signals import Signal
from peerage.methods.learned.ranking.training import RankerState, fit_ranker, update_ranker
from peerage.methods.learned.settings import LearnedSettings
from peerage.methods.learned.standardized import Standardized
from peerage.methods.learned.state import LearnedState
from peerage.methods.learned.updating import update_predictor
from peerage.methods.trained import checkpoint_key
from peerage.training.network import restored

SIGNALS_BY_USE: dict[str, tuple[Signal, ...]] = {
    "time": ("sequence", "baskets", "recency", "trend"),
    "metadata": ("metadata",),
    "attributes": ("attributes",),
}


class Learned(LearnedSettings):
    """Predicts ratings and ranks items, each with a small network that learns what counts.

    A rating comes from latent factors, corrected by the votes of neighbours. A list comes from
    many signals, less any in `without_signals`.

    `use` lists side data, each used only where the ratings have it; `sentiment` and `encoder`
    download pretrained models. Predictions come with an interval that holds `coverage` of ratings.
    """

    usual_grid: ClassVar[Grid] = {"objective": ["squared", "absolute"]}
    rating_settings = frozenset(
        {
            "objective",
            "coverage",
            "k",
            "neighbors",
            "pool",
            "factors",
            "covariance",
            "sweeps",
            "epochs",
            "learning_rate",
        }
    )

    def least_memory(self, train: Ratings) -> float:
        """Each user and item has a covariance over its factors, and half as much in moments."""
        if train.is_implicit:
            return super().least_memory(train)
        rows, size = train.n_users + len(modelled_items(train)), 1 + factor_count(self, train)
        return max(super().least_memory(train), 1.5 * FLOAT * size**2 * rows)

    def fit(self, train: Ratings, runtime: Runtime) -> LearnedState:
        return fit_predictor(self, train, runtime)

    def refit(
        self, state: LearnedState, before: Ratings, train: Ratings, runtime: Runtime
    ) -> LearnedState:
        earlier = EarlierFit(before, state) if state["training"] else None
        return fit_predictor(self, train, runtime, earlier)

    def update(self, state: LearnedState, change: Change, runtime: Runtime) -> LearnedState:
        return update_predictor(self, state, change, runtime)

    def update_ranker(self, state: RankerState, change: Change, runtime: Runtime) -> RankerState:
        return update_ranker(state, change, runtime)

    def predictor(self, train: Ratings, state: LearnedState, runtime: Runtime) -> LearnedPredictor:
        items = state["modelled_items"]
        queries = Queries.of_all_users(with_items(train, items))
        known = Standardized(queries, Bias().predictor(train, state["bias"], runtime), state["std"])
        latent = Latent(**state["latent"])
        features = PairFeatures(
            self, known, train.scale, latent, state["gaussian"], state["k"], runtime
        )
        network = restored(lambda: ResidualNetwork.of(features), state["network"], runtime)
        places = torch.searchsorted(items, torch.arange(train.n_items, device=items.device))
        return LearnedPredictor(
            features,
            network,
            state,
            places.clamp_max(len(items) - 1),
            *described_users(state, queries),
        )

    def fit_ranker(self, train: Ratings, runtime: Runtime) -> RankerState:
        return self.refit_ranker(None, train, runtime)

    def refit_ranker(
        self, state: RankerState | None, train: Ratings, runtime: Runtime
    ) -> RankerState:
        unused = (
            signal for kind, own in SIGNALS_BY_USE.items() if kind not in self.use for signal in own
        )
        key = (
            f"ranker {checkpoint_key(self, train)} {train.split!r} {train.repeats} {train.relevant}"
        )
        return fit_ranker(train, {*self.without_signals, *unused}, self.cuts, runtime, key, state)

    def item_ranker(self, train: Ratings, state: RankerState, runtime: Runtime) -> LearnedRanker:
        return LearnedRanker(train, state, runtime)

    def diagnostics(self, state: LearnedState | RankerState) -> Diagnostics:
        return Diagnostics(losses=state["training"])
