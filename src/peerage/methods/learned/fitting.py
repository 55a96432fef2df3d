"""Fit the rating predictor: examples from inner folds, the final features, and the network."""

from typing import NamedTuple

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.bias import fit_biases
from peerage.methods.learned import covariance
from peerage.methods.learned.attributes import attribute_vectors, fit_coding
from peerage.methods.learned.calibration import (
    conformal_quantile,
    margin_ratio,
    train_and_calibrate,
)
from peerage.methods.learned.cold_items import cold_rows, item_content, modelled_items, with_items
from peerage.methods.learned.effort import effort_for
from peerage.methods.learned.examples import OutOfFold, out_of_fold
from peerage.methods.learned.features import PairFeatures
from peerage.methods.learned.latent import Latent, affordable_factors, fit_latent
from peerage.methods.learned.network import ResidualNetwork
from peerage.methods.learned.settings import LearnedSettings
from peerage.methods.learned.standardized import Standardized
from peerage.methods.learned.state import CalibratedNetwork, Calibration, LearnedState
from peerage.methods.trained import checkpoint_key
from peerage.training.network import initialized, restored, weights_of

TOO_FEW_RATINGS = 200


class EarlierFit(NamedTuple):
    """A fit on most of the same ratings."""

    train: Ratings
    state: LearnedState

    def latent_for(self, modelled: Ratings) -> Latent | None:
        """Its factors, if they are of the same items."""
        ids = self.train.item_ids[self.state["modelled_items"].tolist()]
        return Latent(**self.state["latent"]) if ids.equals(modelled.item_ids) else None


def factor_count(settings: LearnedSettings, train: Ratings) -> int:
    rows = train.n_users + len(modelled_items(train))
    affordable = affordable_factors(len(train), rows, settings.factors)
    return min(settings.factors, max(effort_for(train).least_factors, affordable))


def fit_predictor(
    settings: LearnedSettings, train: Ratings, runtime: Runtime, earlier: EarlierFit | None = None
) -> LearnedState:
    """An earlier network and its calibration are kept, since they hold no user's or item's row."""
    items, factors, usual = modelled_items(train), factor_count(settings, train), effort_for(train)
    modelled = with_items(train, items)
    content_of = item_content(settings, train, items, runtime.device)
    content, kept = content_of(items), earlier.state if earlier else None
    dense = settings.covariance and covariance.suits(modelled.by_user)
    dense = dense if kept is None else kept["gaussian"] is not None
    dense &= len(items) <= covariance.MOST_ITEMS
    k = kept["k"] if kept else usual.k if settings.k == "auto" else settings.k
    sweeps = usual.sweeps if settings.sweeps == "auto" else settings.sweeps
    coding = fit_coding(train) if "attributes" in settings.use else None
    everyone = Queries.of_all_users(train).attributes
    attributes = None if coding is None else attribute_vectors(coding, everyone, runtime.device)

    def features_of(ratings: Ratings, start: Latent | None = None) -> PairFeatures:
        known = Standardized.of(ratings, fit_biases(ratings, runtime))
        offsets, residuals = known.biases.item / known.std, known.residuals.values
        latent = fit_latent(
            known.matrix, residuals, offsets, content, factors, sweeps, attributes, start
        )
        gaussian = covariance.fit_gaussian(known.matrix) if dense else None
        return PairFeatures(settings, known, ratings.scale, latent, gaussian, k, runtime)

    # The examples come first, so that only one set of features is in memory at a time.
    held, start = None, earlier.latent_for(modelled) if earlier else None
    if earlier is None and len(train) >= TOO_FEW_RATINGS:
        held, start = out_of_fold(modelled, features_of, content, runtime)
    features = features_of(modelled, start)
    known, biases = features.known, features.known.biases
    trained = kept or _trained(settings, train, features, held, runtime)
    network = restored(lambda: ResidualNetwork.of(features), trained["network"], runtime)
    return {
        **trained,
        "margin_ratio": margin_ratio(network, features, trained["mean_margin"]),
        **cold_rows(train, items, features.latent.items, content_of, runtime, content),
        "modelled_items": items,
        "bias": {"mean": biases.mean, "user": biases.user, "item": biases.item},
        "std": known.std,
        "latent": features.latent._asdict(),
        "gaussian": features.gaussian,
        "attributes": coding,
        "k": k,
    }


def _trained(
    settings: LearnedSettings,
    train: Ratings,
    features: PairFeatures,
    held: OutOfFold | None,
    runtime: Runtime,
) -> CalibratedNetwork:
    def margin_of(errors: Tensor) -> float:
        return conformal_quantile(errors.abs(), settings.coverage)

    network = initialized(lambda: ResidualNetwork.of(features), runtime)
    cold_margin = margin = margin_of(train.values - features.known.biases.mean)
    calibration = Calibration(network_weight=0.0, mean_margin=margin, training=[])
    if held is not None:
        key = checkpoint_key(settings, train)
        calibration = train_and_calibrate(network, held, train.scale, settings, runtime, key)
        guesses = held.as_new[:, 0].lerp(held.as_new[:, 1], calibration["network_weight"])
        cold_margin = margin_of(guesses.clamp(*train.scale) - held.examples.targets)
    return {
        **calibration,
        "network": weights_of(network),
        "cold_margin": cold_margin,
        "fallback_margin": margin,
    }
