"""The names of the figures that a run reports: what each is called, and which way is better."""

import re
from typing import NamedTuple, Self

from peerage.core.errors import PeerageError

OF_RATINGS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae_per_user": "MAE per user",
    "precision": "precision of likes",
    "recall": "recall of likes",
    "f1": "F1 of likes",
    "precision_user_mean": "precision above the user's mean",
    "recall_user_mean": "recall above the user's mean",
    "miss_rate": "miss rate",
    "interval_coverage": "intervals' coverage",
    "interval_width": "intervals' width",
}
OF_LISTS = {
    "ndcg": "nDCG",
    "recall": "recall",
    "precision": "precision",
    "hit_rate": "hit rate",
    "mrr": "MRR",
    "map": "MAP",
    "coverage": "coverage",
    "novelty": "novelty",
    "popularity_bias": "popularity bias",
}
LOWER_IS_BETTER = (
    "mae|r?mse|miss_rate|interval_width|popularity_bias|.*seconds|neighborhood_overlap"
)
GROUPS = ("known", "new")


class Measure(NamedTuple):
    """A name such as `known_ndcg_at_10`, taken apart.

    >>> Measure.of("known_ndcg_at_10").label, Measure.of("precision").label
    ('nDCG@10, known users', 'precision of likes')
    """

    name: str
    base: str
    group: str = ""  # "known" or "new", if it is over those users alone
    cutoff: int | None = None

    @classmethod
    def of(cls, name: str) -> Self:
        parts = re.fullmatch(rf"(?:({'|'.join(GROUPS)})_)?(.*?)(?:_at_([1-9]\d*))?", name)
        if parts is None or parts[2] not in (OF_LISTS if parts[3] else OF_RATINGS):
            return cls(name, name)
        return cls(name, parts[2], parts[1] or "", int(parts[3]) if parts[3] else None)

    @classmethod
    def checked(cls, name: str) -> Self:
        """A measure of predictions or of lists, over all users."""
        measure = cls.of(name)
        if measure.group or not (measure.of_lists or measure.of_ratings):
            names = [*OF_RATINGS, *(f"{base}_at_10" for base in OF_LISTS)]
            raise PeerageError(f"unknown metric {name!r}; try {', '.join(names)}, at any cut-off")
        return measure

    @property
    def of_lists(self) -> bool:
        return self.cutoff is not None

    @property
    def of_ratings(self) -> bool:
        return self.base in OF_RATINGS and not self.of_lists

    @property
    def sign(self) -> int:
        """Times this, lower is better."""
        return 1 if re.match(LOWER_IS_BETTER, self.base) else -1

    @property
    def label(self) -> str:
        if self.of_lists:
            label = f"{OF_LISTS[self.base]}@{self.cutoff}"
        else:
            label = OF_RATINGS.get(self.base, self.base.replace("_", " "))
        return f"{label}, {self.group} users" if self.group else label

    def among(self, group: str) -> Self:
        return self.of(f"{group}_{self.name}")


USUAL_OF_RATINGS, USUAL_OF_LISTS = Measure.of("mae"), Measure.of("ndcg_at_10")
