"""Fit on each fold's training part, and score on its test part."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.data.splits import Fold
from peerage.evaluation.accuracy import mae, mae_per_user, miss_rate, mse, precision_recall_f1
from peerage.evaluation.details import fold_details, mae_with_weights_picked_on_test
from peerage.evaluation.ranking import ranking_scores
from peerage.evaluation.sharing import SharedFit
from peerage.model.fitted import Fitted, Source
from peerage.model.frames import prediction_frame
from peerage.model.model import Model, warn_if_mostly_unknown
from peerage.neighbors.rows import SparseRows

Scores = dict[str, float]
PREDICTION_COLUMNS = ["fold", "user", "item", "rating", "prediction", "source"]


@dataclass(frozen=True)
class Evaluation:
    folds: list[Scores]
    predictions: pd.DataFrame
    curves: pd.DataFrame  # Each fold's losses during training, for the methods that train.
    details: dict[str, Any]  # For reports.
    chosen: list[dict[str, Any]]  # Each fold's tuned settings.
    split_digest: str  # Equal for runs that trained and tested on the same ratings.

    @property
    def means(self) -> Scores:
        """Each score's mean over the folds that have it."""
        names = dict.fromkeys(name for fold in self.folds for name in fold)
        return {name: fmean(fold[name] for fold in self.folds if name in fold) for name in names}


@dataclass(frozen=True)
class Extras:
    """What to measure beyond accuracy."""

    ranking: bool = False  # top-10 lists
    list_lengths: Sequence[int] = ()  # Chung et al.'s measures of lists and neighbourhoods
    audit: bool = False  # PGA's error if its weights were picked on the test ratings


def evaluate(
    model: Model, folds: Iterable[Fold], *, shared_k: Sequence[int] = (), **extras: Any
) -> Evaluation:
    """Score a model on every fold. It is left fitted on the last. See `Extras` for the options.

    `shared_k` keeps the test predictions for those values of k for the next calls. It fits
    nothing that could be saved or asked for lists, and leaves the model as it was.
    """
    wanted, digest = Extras(**extras), hashlib.sha256()
    scores, frames, curves, details, chosen = [], [], [], [], []
    for number, (train, test) in enumerate(folds):
        fold = train.digest() + (test.digest() if test else "")
        digest.update(fold.encode())
        started = _clock(model.runtime)
        shared = SharedFit.of(model.method, train, fold, shared_k, model.runtime)
        fitted = shared or model.fit(train).fitted
        scores.append({"fit_seconds": _clock(model.runtime) - started})
        chosen += [model.chosen] * bool(model.chosen)
        curves += [{"fold": number, **row} for row in fitted.state.get("training", [])]
        if (agreement := fitted.state.get("sentiment_agreement")) is not None:
            scores[-1]["sentiment_agreement"] = agreement
        if test is not None:
            measured, frame, drawn = _test(fitted, test, wanted)
            scores[-1] = measured | scores[-1] | (shared.timings if shared else {})
            frame.insert(0, "fold", number)
            frames.append(frame)
            details.append(drawn)
    predictions = pd.concat(frames or [pd.DataFrame(columns=PREDICTION_COLUMNS)], ignore_index=True)
    split = digest.hexdigest()[:16]
    return Evaluation(scores, predictions, pd.DataFrame(curves), {"folds": details}, chosen, split)


def _test(
    fitted: Fitted, test: Ratings, wanted: Extras
) -> tuple[Scores, pd.DataFrame, dict[str, Any]]:
    started = _clock(fitted.runtime)
    times = None if test.timestamps is None else test.timestamps.to(fitted.runtime.device)
    answers = fitted.answer(*fitted.train.locate(test), times)
    seconds = _clock(fitted.runtime) - started
    warn_if_mostly_unknown(answers.sources)
    values, ratings = answers.values.cpu(), test.values.cpu()
    scores = _accuracy(fitted.train, test, values, answers.sources.cpu())
    if answers.bounds is not None:
        lower, upper = answers.bounds.cpu()
        scores["interval_coverage"] = (
            ((lower <= ratings) & (ratings <= upper)).double().mean().item()
        )
        scores["interval_width"] = (upper - lower).double().mean().item()
    if wanted.ranking:
        scores |= ranking_scores(fitted, test)
    if wanted.list_lengths:
        from peerage.evaluation.character import character

        scores |= character(fitted, wanted.list_lengths)
    errors = (values - ratings).abs()
    details = fold_details(fitted, test, errors)
    if wanted.audit:
        details["mae_picked_on_test"] = mae_with_weights_picked_on_test(fitted, test, errors)
    pairs = test.to_frame()
    frame = prediction_frame(pairs["user"], pairs["item"], answers)
    frame.insert(2, "rating", pairs["rating"])
    return scores | {"predict_seconds": seconds}, frame, details


def _accuracy(train: Ratings, test: Ratings, predictions: Tensor, sources: Tensor) -> Scores:
    train, ratings = train.to("cpu"), test.values.cpu()
    users, _ = train.locate(test)
    known = (users >= 0) & (train.counts[0][users] > 0)
    means = torch.where(known, SparseRows.by_user(train).means[users], train.values.mean())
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


def _clock(runtime: Runtime) -> float:
    if not runtime.on_cpu:
        torch.cuda.synchronize(runtime.device)
    return time.perf_counter()
