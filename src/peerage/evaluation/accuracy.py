"""Metrics over predicted and true ratings, each (N,).

They are plain functions, since importing torchmetrics also imports transformers and takes seconds.
`peerage.evaluation.metrics` wraps them as torchmetrics classes.
"""

from torch import Tensor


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
