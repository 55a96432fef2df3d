"""The papers' metrics as torchmetrics classes. They take tensors, so they suit every method."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from peerage.methods.experts import metrics
from peerage.model import accuracy
from peerage.model.list_quality import list_quality


class _Gathering(Metric):
    """Keeps the batches, since a user's ratings or a pair of lists may span several."""

    full_state_update = False
    inputs: tuple[str, ...]
    formula: Callable[..., Any]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in self.inputs:
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, *batches: Tensor) -> None:
        for name, batch in zip(self.inputs, batches, strict=True):
            getattr(self, name).append(batch)

    def compute(self) -> Any:
        return self.formula(*(dim_zero_cat(getattr(self, name)) for name in self.inputs))


class MAEPerUser(_Gathering):
    inputs = ("predictions", "ratings", "users")
    formula = staticmethod(accuracy.mae_per_user)


class MissRate(_Gathering):
    inputs = ("answered",)
    formula = staticmethod(accuracy.miss_rate)


class PrecisionRecall(_Gathering):
    """Precision, recall and F1 of two masks, such as "above the user's mean"."""

    inputs = ("recommended", "liked")
    formula = staticmethod(accuracy.precision_recall_f1)


class ListQuality(_Gathering):
    """The mean nDCG, recall, precision, hit rate, MRR and MAP at a cut-off.

    It takes which places hit (U, L), and how many relevant items each user has (U,). torchmetrics'
    own retrieval metrics know only the listed items, and count a user with none relevant as 0.
    """

    inputs = ("hits", "relevant")

    def __init__(self, cutoff: int = 10, **options: Any) -> None:
        super().__init__(**options)

        def formula(hits: Tensor, relevant: Tensor) -> dict[str, Tensor]:
            scores = list_quality(hits[relevant > 0], relevant[relevant > 0], cutoff)
            return {name: each.mean() for name, each in scores.items()}

        self.formula = formula


class ItemCoverage(_Gathering):
    """`weights` (I,): ones for the plain share, or each item's number of raters."""

    inputs = ("lists",)

    def __init__(self, weights: Tensor, **options: Any) -> None:
        super().__init__(**options)
        self.formula = lambda lists: metrics.item_coverage(lists, weights.to(lists.device))


class UserCoverage(_Gathering):
    inputs = ("lists",)
    formula = staticmethod(metrics.user_coverage)


class Diversity(_Gathering):
    inputs = ("lists",)
    formula = staticmethod(metrics.diversity)


class NeighborhoodOverlap(_Gathering):
    inputs = ("groups",)
    formula = staticmethod(metrics.neighborhood_overlap)


class MeanFeatures(_Gathering):
    inputs = ("features", "groups")
    formula = staticmethod(metrics.mean_features)
