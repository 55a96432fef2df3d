"""Fit on each fold's training part, and score on its test part."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import Fold
from peerage.evaluation.accuracy import mae, mae_per_user, miss_rate, mse, precision_recall_f1
from peerage.evaluation.beyond_accuracy import beyond_accuracy
from peerage.evaluation.details import errors_by_activity, mae_picked_on_test
from peerage.evaluation.ranking import ranking_metrics
from peerage.evaluation.sharing import SharedPass
from peerage.methods.base import Audited
from peerage.model.fitted import Fitted, Source
from peerage.model.frames import prediction_frame
from peerage.model.list_quality import LENGTH, SAMPLED_USERS
from peerage.model.model import Model, warn_if_mostly_unknown
from peerage.model.profiles import for_profiles

Metrics = dict[str, float]
PREDICTION_COLUMNS = ["fold", "user", "item", "rating", "prediction", "source"]


@dataclass(frozen=True)
class Evaluation:
    folds: list[Metrics]
    predictions: pd.DataFrame
    curves: pd.DataFrame  # Each fold's losses during training, for the methods that train.
    details: dict[str, Any]  # For reports.
    chosen: list[dict[str, Any]]  # Each fold's tuned settings.
    split_digest: str  # Equal for runs that trained and tested on the same ratings.

    @property
    def means(self) -> Metrics:
        """Each score's mean over the folds that have it."""
        names = dict.fromkeys(name for fold in self.folds for name in fold)
        return {name: fmean(fold[name] for fold in self.folds if name in fold) for name in names}


@dataclass(frozen=True)
class Extras:
    """What to measure beyond accuracy."""

    ranking: bool = False  # lists
    cutoffs: Sequence[int] = (LENGTH,)
    ranked_users: int | Literal["all"] = SAMPLED_USERS
    list_lengths: Sequence[int] = ()  # coverage and diversity, and measures of neighbourhoods
    audit: bool = (
        False  # the error if weights were picked on the test ratings, from a method that can
    )


def evaluate(
    model: Model, folds: Iterable[Fold], *, shared_k: Sequence[int] = (), **extras: Any
) -> Evaluation:
    """Score a model on every fold. It is left fitted on the last. See `Extras` for the options.

    `shared_k` keeps the test predictions for those values of k for the next calls. It fits
    nothing that could be saved or asked for lists, and leaves the model as it was.
    """
    wanted, digest, runtime = Extras(**extras), hashlib.sha256(), model.runtime
    results, frames, curves, details, chosen = [], [], [], [], []
    for number, (train, test) in enumerate(folds):
        fold = train.digest() + (test.digest() if test else "")
        digest.update(fold.encode())
        model.require_suited(train)
        started, profiles = runtime.clock(), None if test is None else test.profiles
        shared = SharedPass.of(
            model.method, train, fold, () if profiles is not None else shared_k, runtime
        )
        fitted = shared.fit() if shared else model.fit(train).fitted
        metrics = {"fit_seconds": runtime.clock() - started}
        diagnostics = fitted.method.diagnostics(fitted.state)
        curves += [{"fold": number, **row} for row in diagnostics.losses]
        if test is not None:
            if profiles is not None:
                fitted = _with_profiles(fitted, profiles)
            drawn = {"density": int(train.activity[0].sum()) / (train.n_users * train.n_items)}
            details.append(drawn | {"charts": [chart._asdict() for chart in diagnostics.charts]})
            if fitted.predictor is not None and len(test):
                audited = (
                    fitted.method if wanted.audit and isinstance(fitted.method, Audited) else None
                )
                measured, frame, drawn = _test_ratings(
                    fitted, test, audited and (shared or audited)
                )
                metrics, details[-1] = measured | metrics, details[-1] | drawn
                frames.append(frame.assign(fold=number)[["fold", *frame]])
            metrics |= _test_lists(fitted, test, wanted)
        results.append(metrics | dict(diagnostics.metrics) | (shared.timings if shared else {}))
        chosen += [model.chosen] * bool(model.chosen)
    predictions = pd.concat(frames or [pd.DataFrame(columns=PREDICTION_COLUMNS)], ignore_index=True)
    split = digest.hexdigest()[:16]
    return Evaluation(results, predictions, pd.DataFrame(curves), {"folds": details}, chosen, split)


def _with_profiles(fitted: Fitted, profiles: Ratings) -> Fitted:
    """The model, answering for new users who share its index."""
    users = torch.full_like(fitted.queries.users, -1)
    items = torch.arange(fitted.train.n_items, device=users.device)
    return for_profiles(fitted, profiles, users, items)


def _test_ratings(
    fitted: Fitted, test: Ratings, audited: Audited | None
) -> tuple[Metrics, pd.DataFrame, dict[str, Any]]:
    started = fitted.runtime.clock()
    times = None if test.timestamps is None else test.timestamps.to(fitted.runtime.device)
    answers = fitted.predict(*fitted.train.locate(test), times)
    seconds = fitted.runtime.clock() - started
    if test.user_ids is not fitted.train.user_ids:  # Another file may have its columns swapped.
        warn_if_mostly_unknown(answers.sources)
    values, ratings = answers.values.cpu(), test.values.cpu()
    metrics = _accuracy(fitted.train, test, values, answers.sources.cpu())
    if answers.bounds is not None:
        lower, upper = answers.bounds.cpu()
        inside = (lower <= ratings) & (ratings <= upper)
        metrics["interval_coverage"] = inside.double().mean().item()
        metrics["interval_width"] = (upper - lower).double().mean().item()
    errors = (values - ratings).abs()
    details = errors_by_activity(fitted.train, test, errors)
    if audited is not None:
        details["mae_picked_on_test"] = mae_picked_on_test(fitted, audited, test, errors)
    pairs = test.to_frame()
    frame = prediction_frame(pairs["user"], pairs["item"], answers)
    frame.insert(2, "rating", pairs["rating"])
    return metrics | {"predict_seconds": seconds}, frame, details


def _test_lists(fitted: Fitted, test: Ratings, wanted: Extras) -> Metrics:
    """A method that only ranks is always measured by its lists."""
    metrics: Metrics = {}
    if wanted.ranking or fitted.predictor is None:
        if fitted.ranker is not None and fitted.predictor is not None:
            started = fitted.runtime.clock()
            fitted.ranker()
            metrics["rank_seconds"] = fitted.runtime.clock() - started
        most = test.n_users if wanted.ranked_users == "all" else wanted.ranked_users
        metrics |= ranking_metrics(fitted, test, wanted.cutoffs, most)
    if wanted.list_lengths:
        metrics |= beyond_accuracy(fitted, wanted.list_lengths)
    return metrics


def _accuracy(train: Ratings, test: Ratings, predictions: Tensor, sources: Tensor) -> Metrics:
    train, ratings = train.to("cpu"), test.values.cpu()
    users, _ = train.locate(test)
    known = (users >= 0) & (train.counts[0][users] > 0)
    means = torch.where(known, train.by_user.means[users], train.values.mean())
    above_mean = precision_recall_f1(predictions > means, ratings > means)
    squared = mse(predictions, ratings)
    scores = {
        "mae": mae(predictions, ratings),
        "rmse": squared.sqrt(),
        "mse": squared,
        **precision_recall_f1(predictions >= train.relevant, ratings >= train.relevant),
        "mae_per_user": mae_per_user(predictions, ratings, test.users.cpu()),
        "miss_rate": miss_rate(sources == Source.method),
        "precision_user_mean": above_mean["precision"],
        "recall_user_mean": above_mean["recall"],
    }
    return {name: score.item() for name, score in scores.items()}
