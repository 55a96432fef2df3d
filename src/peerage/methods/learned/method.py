"""`learned`: whose ratings count is fitted by gradient descent, on top of latent factors."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.linalg import principal_components
from peerage.core.runtime import FLOAT, Runtime, evenly_spaced
from peerage.core.settings import Fraction
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Diagnostics, Grid, Method
from peerage.methods.bias import Bias, fit_biases
from peerage.methods.learned import covariance
from peerage.methods.learned.attributes import attribute_vectors, fit_coding
from peerage.methods.learned.calibration import (
    conformal_quantile,
    margin_ratio,
    train_and_calibrate,
)
from peerage.methods.learned.content import WordVectors, regress_rows
from peerage.methods.learned.effort import effort_for
from peerage.methods.learned.examples import OutOfFold, out_of_fold
from peerage.methods.learned.features import PairFeatures
from peerage.methods.learned.latent import Latent, affordable_factors, fit_latent
from peerage.methods.learned.network import ResidualNetwork
from peerage.methods.learned.online import changed_histories, with_more_items, with_new_ratings
from peerage.methods.learned.predictor import LearnedPredictor, described_users
from peerage.methods.learned.ranking.ranker import LearnedRanker
from peerage.methods.learned.ranking.signals import Signal
from peerage.methods.learned.ranking.training import RankerState, fit_ranker, update_ranker
from peerage.methods.learned.standardized import Standardized
from peerage.methods.learned.state import CalibratedNetwork, Calibration, ColdState, LearnedState
from peerage.methods.trained import checkpoint_key
from peerage.text import CLASSIFIER
from peerage.text.items import NEUTRAL_SENTIMENT, item_sentiment, metadata_embeddings
from peerage.training.network import initialized, restored, weights_of

TOO_FEW_RATINGS = 200
TEXT_DIMENSIONS = 64
# At least this many unrated items are modelled, and else as many as there are rated ones.
UNRATED_ITEMS = 1000
BYTES_PER_DESCRIBED_ITEM = 8000
SIGNALS_BY_USE: dict[str, tuple[Signal, ...]] = {
    "time": ("sequence", "baskets", "recency", "trend"),
    "metadata": ("metadata",),
    "attributes": ("attributes",),
}

# From some items (R,) to what is known of them apart from their ratings (R, C).
Content = Callable[[Tensor], Tensor]


class Learned(Method):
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

    use: tuple[Literal["time", "metadata", "attributes", "sentiment"], ...] = (
        "time",
        "metadata",
        "attributes",
    )
    objective: Literal["squared", "absolute"] = "squared"
    coverage: Fraction = 0.9
    k: Annotated[int, Field(ge=1, le=200)] | Literal["auto"] = "auto"
    neighbors: bool = True
    pool: PositiveInt | None = 400_000
    factors: NonNegativeInt = 32
    covariance: bool = True
    sweeps: PositiveInt | Literal["auto"] = "auto"
    epochs: PositiveInt = 4
    learning_rate: PositiveFloat = 0.02
    encoder: str | None = None
    sentiment_model: str = CLASSIFIER
    reviews_per_item: PositiveInt = 20
    cuts: PositiveInt = 8
    without_signals: tuple[Signal, ...] = ()

    def least_memory(self, train: Ratings) -> float:
        """Each user and item has a covariance over its factors, and the next one beside it."""
        if train.is_implicit:
            return super().least_memory(train)
        rows = train.n_users + len(_modelled_items(train))
        return max(super().least_memory(train), 2 * FLOAT * (1 + self._factors(train)) ** 2 * rows)

    def fit(self, train: Ratings, runtime: Runtime) -> LearnedState:
        return self._fit(train, runtime, None)

    def refit(self, state: LearnedState, train: Ratings, runtime: Runtime) -> LearnedState:
        """The network and its calibration are kept, since they hold no user's or item's row."""
        return self._fit(train, runtime, state if state["training"] else None)

    def _fit(self, train: Ratings, runtime: Runtime, earlier: LearnedState | None) -> LearnedState:
        items, factors = _modelled_items(train), self._factors(train)
        modelled, content_of = _with_items(train, items), self._content(train, items, runtime)
        content, dense = content_of(items), self.covariance and covariance.suits(modelled.by_user)
        dense = dense if earlier is None else earlier["gaussian"] is not None
        dense &= len(items) <= covariance.MOST_ITEMS
        usual, coding = effort_for(train), fit_coding(train) if "attributes" in self.use else None
        k = earlier["k"] if earlier else usual.k if self.k == "auto" else self.k
        sweeps = usual.sweeps if self.sweeps == "auto" else self.sweeps
        everyone = Queries.of_all_users(train).attributes
        attributes = None if coding is None else attribute_vectors(coding, everyone, runtime.device)

        def features_of(ratings: Ratings) -> PairFeatures:
            known = Standardized.of(ratings, fit_biases(ratings, runtime))
            offsets, residuals = known.biases.item / known.std, known.residuals.values
            latent = fit_latent(
                known.matrix, residuals, offsets, content, factors, sweeps, attributes
            )
            gaussian = covariance.fit_gaussian(known.matrix) if dense else None
            return self._features(known, ratings.scale, latent, gaussian, k, runtime)

        # The examples come first, so that only one set of features is in memory at a time.
        trains = earlier is None and len(train) >= TOO_FEW_RATINGS
        held = out_of_fold(modelled, features_of, content, runtime) if trains else None
        features = features_of(modelled)
        known, biases = features.known, features.known.biases
        trained = earlier or self._trained(train, features, held, runtime)
        network = restored(lambda: _network(features), trained["network"], runtime)
        return {
            **trained,
            "margin_ratio": margin_ratio(network, features, trained["mean_margin"]),
            **self._cold(train, items, features.latent, content_of, runtime, content),
            "modelled_items": items,
            "bias": {"mean": biases.mean, "user": biases.user, "item": biases.item},
            "std": known.std,
            "latent": features.latent._asdict(),
            "gaussian": features.gaussian,
            "attributes": coding,
            "k": k,
        }

    def _trained(
        self, train: Ratings, features: PairFeatures, held: OutOfFold | None, runtime: Runtime
    ) -> CalibratedNetwork:
        network = initialized(lambda: _network(features), runtime)
        margin = conformal_quantile(
            (train.values - features.known.biases.mean).abs(), self.coverage
        )
        calibration = Calibration(network_weight=0.0, mean_margin=margin, training=[])
        cold_margin = margin
        if held is not None:
            calibration = train_and_calibrate(
                network,
                held,
                train.scale,
                2 if self.objective == "squared" else 1,
                self.coverage,
                self.epochs,
                self.learning_rate,
                runtime,
                checkpoint_key(self, train),
            )
            guesses = held.as_new[:, 0].lerp(held.as_new[:, 1], calibration["network_weight"])
            errors = (guesses.clamp(*train.scale) - held.examples.targets).abs()
            cold_margin = conformal_quantile(errors, self.coverage)
        return {
            **calibration,
            "network": weights_of(network),
            "cold_margin": cold_margin,
            "fallback_margin": margin,
        }

    def update(self, state: LearnedState, change: Change, runtime: Runtime) -> LearnedState:
        """The offsets and factors take in the change. The network and the intervals are kept."""
        train, old = change.after, state["modelled_items"]
        items = torch.cat([old, train.counts[1].nonzero().squeeze(1)]).unique()
        modelled, latent = _with_items(train, items), Latent(**state["latent"])
        cold = ColdState(
            cold_items=change.by_item(state["cold_items"]),
            cold_rows=change.by_item(state["cold_rows"]),
        )
        usual = latent.items.mean(dim=0)
        priors = torch.where(cold["cold_items"][items, None], cold["cold_rows"][items], usual)
        latent = with_more_items(latent, old, items, priors)
        # The factors are in units around the fitted mean.
        bias = Bias().fit_offsets(modelled, state["bias"]["mean"])
        matrix = modelled.by_user.with_values((modelled.values - bias["mean"]) / state["std"])
        users = change.by_user(latent.users)
        variances = change.by_user(latent.user_variances, latent.user_variances.amax(dim=0))
        if change.changed.any():
            raters, histories, is_new = changed_histories(matrix, change.changed)
            attributes = described_users(state, Queries.of_all_users(train).take(raters))[0]
            latent = with_new_ratings(latent, histories, is_new, attributes)
            users[raters], variances[raters] = latent.users, latent.user_variances
        latent = latent._replace(users=users, user_variances=variances)
        cold["cold_items"] &= train.counts[1] == 0
        if train.item_table is not change.before.item_table:
            cold = self._cold(train, items, latent, self._content(train, items, runtime), runtime)
        gaussian = state["gaussian"]
        if gaussian is not None and len(items) > len(old):
            gaussian = (
                covariance.fit_gaussian(matrix) if len(items) <= covariance.MOST_ITEMS else None
            )
        return {
            **state,
            **cold,
            "modelled_items": items,
            "bias": bias,
            "latent": latent._asdict(),
            "gaussian": gaussian,
        }

    def update_ranker(self, state: RankerState, change: Change, runtime: Runtime) -> RankerState:
        return update_ranker(state, change, runtime)

    def predictor(self, train: Ratings, state: LearnedState, runtime: Runtime) -> LearnedPredictor:
        items = state["modelled_items"]
        queries = Queries.of_all_users(_with_items(train, items))
        known = Standardized(queries, Bias().predictor(train, state["bias"], runtime), state["std"])
        latent = Latent(**state["latent"])
        features = self._features(
            known, train.scale, latent, state["gaussian"], state["k"], runtime
        )
        network = restored(lambda: _network(features), state["network"], runtime)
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

    def _factors(self, train: Ratings) -> int:
        rows = train.n_users + len(_modelled_items(train))
        return min(
            self.factors,
            max(
                effort_for(train).least_factors, affordable_factors(len(train), rows, self.factors)
            ),
        )

    def _features(
        self,
        known: Standardized,
        scale: tuple[float, float],
        latent: Latent,
        gaussian: Tensor | None,
        k: int,
        runtime: Runtime,
    ) -> PairFeatures:
        k = k if self.neighbors else 0
        return PairFeatures(
            known, scale, latent, gaussian, k, self.pool, runtime, timed="time" in self.use
        )

    def _content(self, train: Ratings, modelled: Tensor, runtime: Runtime) -> Content:
        parts, table, device = (
            [train.values.new_zeros(train.n_items, 0)],
            train.item_table,
            runtime.device,
        )
        if self.encoder:
            embeddings = metadata_embeddings(train, self.encoder, device)
            parts.append(principal_components(embeddings, TEXT_DIMENSIONS) / TEXT_DIMENSIONS**0.5)
        if "sentiment" in self.use:
            found = item_sentiment(train, self.sentiment_model, self.reviews_per_item, device)
            parts.append(4 * (found.scores[:, None] - NEUTRAL_SENTIMENT))
        from_models = torch.cat(parts, dim=1)
        if "metadata" not in self.use or table is None:
            return lambda items: from_models[items]
        words = WordVectors(table.iloc[modelled.tolist()], device)
        return lambda items: torch.cat([words(table.iloc[items.tolist()]), from_models[items]], 1)

    def _cold(
        self,
        train: Ratings,
        modelled: Tensor,
        latent: Latent,
        content_of: Content,
        runtime: Runtime,
        content: Tensor | None = None,
    ) -> ColdState:
        """Rows for the unrated items. `content` is that of the `modelled` ones, if at hand."""
        content = content_of(modelled) if content is None else content
        regression = regress_rows(content, latent.items, train.counts[1][modelled])
        unrated = train.counts[1] == 0
        rows, cold = latent.items.new_zeros(train.n_items, latent.items.size(1)), unrated.clone()
        size = runtime.block_size(BYTES_PER_DESCRIBED_ITEM, cache_mb=32)
        for items in unrated.nonzero().squeeze(1).split(size) if unrated.any() else ():
            own = content_of(items)
            rows[items], cold[items] = regression(own), own.any(dim=1)
        return {"cold_items": cold, "cold_rows": rows}


def _modelled_items(train: Ratings) -> Tensor:
    """All the rated items and a sample of the others, so a large item table costs little. (M,)."""
    rated, unrated = (
        mask.nonzero().squeeze(1) for mask in (train.counts[1] > 0, train.counts[1] == 0)
    )
    return torch.cat([rated, evenly_spaced(unrated, max(len(rated), UNRATED_ITEMS))]).sort().values


def _with_items(train: Ratings, items: Tensor) -> Ratings:
    if len(items) == train.n_items:
        return train
    return train.reindexed(train.user_ids, train.item_ids[items.tolist()])


def _network(features: PairFeatures) -> ResidualNetwork:
    sizes = [source.n_features for source in features.sources]
    return ResidualNetwork(sizes, features.known.std.item())
