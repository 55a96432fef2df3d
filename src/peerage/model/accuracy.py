"""Metrics over predicted and true ratings, each (N,).

They are plain functions, since importing torchmetrics also imports transformers and takes seconds.
`peerage.evaluation.metrics` wraps them as torchmetrics classes.
"""

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.model.fitted import Answers, Source


def rating_quality(train: Ratings, test: Ratings, answers: Answers) -> dict[str, float]:
    """Every figure of the answers for the ratings of `test`."""
    train, test, predictions = train.to("cpu"), test.to("cpu"), answers.values.cpu()
    ratings, users, known = test.values, train.locate(test)[0], of_known_users(train, test)
    means = torch.where(known, train.by_user.means[users], train.values.mean())
    above_mean = precision_recall_f1(predictions > means, ratings > means)
    scores = {
        **_errors(predictions, ratings),
        **precision_recall_f1(predictions >= train.relevant, ratings >= train.relevant),
        "mae_per_user": mae_per_user(predictions, ratings, test.users),
        "miss_rate": miss_rate(answers.sources.cpu() == Source.method),
        "precision_user_mean": above_mean["precision"],
        "recall_user_mean": above_mean["recall"],
    }
    if answers.bounds is not None:
        lower, upper = answers.bounds.cpu()
        scores["interval_coverage"] = ((lower <= ratings) & (ratings <= upper)).double().mean()
        scores["interval_width"] = (upper - lower).double().mean()
    for group, own in () if known.all() else (("known", known), ("new", ~known)):
        errors = _errors(predictions[own], ratings[own]) if own.any() else {}
        scores |= {f"{group}_{name}": error for name, error in errors.items()}
        scores[f"{group}_ratings"] = own.sum()
        scores[f"{group}_raters"] = test.users[own].bincount().count_nonzero()
    return {name: float(score) for name, score in scores.items()}


def of_known_users(train: Ratings, test: Ratings) -> Tensor:
    """Which test ratings are by users who have training ratings. (N,) bool."""
    users = train.locate(test)[0]
    return (users >= 0) & (train.counts[0][users] > 0)


def _errors(predictions: Tensor, ratings: Tensor) -> dict[str, Tensor]:
    squared = mse(predictions, ratings)
    return {"mae": mae(predictions, ratings), "rmse": squared.sqrt(), "mse": squared}


def mae(predictions: Tensor, ratings: Tensor) -> Tensor:
    return (predictions.double() - ratings).abs().mean()


def mae_per_user(predictions: Tensor, ratings: Tensor, users: Tensor) -> Tensor:
    """The mean of the users' own MAEs."""
    _, places, counts = users.unique(return_inverse=True, return_counts=True)
    return ((predictions.double() - ratings).abs() / counts[places]).sum() / len(counts)


def miss_rate(answered: Tensor) -> Tensor:
    """The share of pairs on which the method had no evidence. (N,) bool."""
    return 1 - answered.double().mean()


def mse(predictions: Tensor, ratings: Tensor) -> Tensor:
    return (predictions.double() - ratings).square().mean()


def precision_recall_f1(recommended: Tensor, liked: Tensor) -> dict[str, Tensor]:
    """Over all pairs, each 0 where its denominator is. (N,) bool, (N,) bool."""
    hits = (recommended & liked).sum().double()
    offered, wanted = recommended.sum(), liked.sum()
    return {
        "precision": hits / offered.clamp_min(1),
        "recall": hits / wanted.clamp_min(1),
        "f1": 2 * hits / (offered + wanted).clamp_min(1),
    }
