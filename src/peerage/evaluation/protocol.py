"""Fit on each fold's training part, and score on its test part."""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import pandas as pd
import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import Fold
from peerage.evaluation.accuracy import mae, mse, precision_recall_f1
from peerage.model.model import Model, prediction_frame, warn_if_mostly_unknown

Scores = dict[str, float]
PREDICTION_COLUMNS = ["fold", "user", "item", "rating", "prediction", "source"]


@dataclass(frozen=True)
class Evaluation:
    folds: list[Scores]
    predictions: pd.DataFrame
    split_digest: str  # Equal for runs that trained and tested on the same ratings.

    @property
    def means(self) -> Scores:
        """Each score's mean over the folds that have it."""
        names = dict.fromkeys(name for fold in self.folds for name in fold)
        return {name: fmean(fold[name] for fold in self.folds if name in fold) for name in names}


def evaluate(model: Model, folds: Iterable[Fold]) -> Evaluation:
    """Score a model on every fold. It is left fitted on the last."""
    scores, frames = [], []
    digest = hashlib.sha256()
    for number, (train, test) in enumerate(folds):
        digest.update((train.digest() + (test.digest() if test else "")).encode())
        started = _clock(model)
        model.fit(train)
        fitted = _clock(model)
        timing = {"fit_seconds": fitted - started}
        if test is None:
            scores.append(timing)
            continue
        values, sources = model.fitted.predict(*model.ratings.locate(test))
        timing["predict_seconds"] = _clock(model) - fitted
        warn_if_mostly_unknown(sources)
        scores.append(_accuracy(train, test, values.cpu()) | timing)
        pairs = test.to_frame()
        frame = prediction_frame(pairs["user"], pairs["item"], values, sources)
        frames.append(frame.assign(fold=number, rating=pairs["rating"])[PREDICTION_COLUMNS])
    predictions = pd.concat(frames or [pd.DataFrame(columns=PREDICTION_COLUMNS)], ignore_index=True)
    return Evaluation(scores, predictions, digest.hexdigest()[:16])


def _accuracy(train: Ratings, test: Ratings, predictions: Tensor) -> Scores:
    ratings = test.values.cpu()
    squared = mse(predictions, ratings)
    scores = {
        "mae": mae(predictions, ratings),
        "rmse": squared.sqrt(),
        "mse": squared,
        **precision_recall_f1(predictions >= train.relevant, ratings >= train.relevant),
    }
    return {name: score.item() for name, score in scores.items()}


def _clock(model: Model) -> float:
    if not model.runtime.on_cpu:
        torch.cuda.synchronize(model.runtime.device)
    return time.perf_counter()
