"""Fit on each fold's training part, and score on its test part."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import pandas as pd
import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import Fold
from peerage.evaluation.accuracy import mae, mae_per_user, miss_rate, mse, precision_recall_f1
from peerage.evaluation.ranking import ranking_scores
from peerage.model.fitted import Source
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
    split_digest: str  # Equal for runs that trained and tested on the same ratings.

    @property
    def means(self) -> Scores:
        """Each score's mean over the folds that have it."""
        names = dict.fromkeys(name for fold in self.folds for name in fold)
        return {name: fmean(fold[name] for fold in self.folds if name in fold) for name in names}


def evaluate(
    model: Model, folds: Iterable[Fold], *, ranking: bool = False, list_lengths: Sequence[int] = ()
) -> Evaluation:
    """Score a model on every fold. It is left fitted on the last.

    `ranking` measures top-10 lists, and `list_lengths` asks for Chung et al.'s measures.
    """
    scores, frames, curves = [], [], []
    digest = hashlib.sha256()
    for number, (train, test) in enumerate(folds):
        digest.update((train.digest() + (test.digest() if test else "")).encode())
        started = _clock(model)
        model.fit(train)
        fitted = _clock(model)
        facts = {"fit_seconds": fitted - started}
        curves += [{"fold": number, **row} for row in model.state.get("training", [])]
        if (agreement := model.state.get("sentiment_agreement")) is not None:
            facts["sentiment_agreement"] = agreement
        if test is None:
            scores.append(facts)
            continue
        times = None if test.timestamps is None else test.timestamps.to(model.runtime.device)
        values, sources, bounds = answers = model.fitted.answer(*model.ratings.locate(test), times)
        facts["predict_seconds"] = _clock(model) - fitted
        warn_if_mostly_unknown(sources)
        scores.append(_accuracy(train, test, values.cpu(), sources.cpu()) | facts)
        if bounds is not None:
            lower, upper = bounds.cpu().double()
            inside = (lower <= test.values.cpu()) & (test.values.cpu() <= upper)
            scores[-1]["interval_coverage"] = inside.double().mean().item()
            scores[-1]["interval_width"] = (upper - lower).mean().item()
        if ranking:
            scores[-1] |= ranking_scores(model.fitted, test)
        if list_lengths:
            from peerage.evaluation.character import character

            scores[-1] |= character(model.fitted, list_lengths)
        pairs = test.to_frame()
        frame = prediction_frame(pairs["user"], pairs["item"], answers)
        frame.insert(0, "fold", number)
        frame.insert(3, "rating", pairs["rating"])
        frames.append(frame)
    predictions = pd.concat(frames or [pd.DataFrame(columns=PREDICTION_COLUMNS)], ignore_index=True)
    return Evaluation(scores, predictions, pd.DataFrame(curves), digest.hexdigest()[:16])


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


def _clock(model: Model) -> float:
    if not model.runtime.on_cpu:
        torch.cuda.synchronize(model.runtime.device)
    return time.perf_counter()
