"""A finished run, read back from its folder."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from peerage.core.errors import PeerageError
from peerage.evaluation import migration

FORMAT = 2
REQUIRED = {
    "format",
    "method",
    "settings",
    "dataset",
    "data_digest",
    "split_settings",
    "split_digest",
}
USUAL_SPLIT = {"keep": None, "drop_last_months": 0, "repeats": 1, "test_fraction": 0.2}


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: dict[str, Any]
    varied: dict[str, Any] = field(default_factory=dict)  # Its settings that other runs vary.

    @classmethod
    def read(cls, folder: Path) -> "Run | None":
        """None unless the folder holds a finished run."""
        try:
            metrics = json.loads((folder / "metrics.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        whole = isinstance(metrics, dict) and metrics.keys() >= REQUIRED
        if not whole or not (folder / "predictions.parquet").exists():
            return None
        return cls(
            folder, migration.metrics_from_format_1(metrics) if metrics["format"] == 1 else metrics
        )

    @property
    def settings(self) -> dict[str, Any]:
        """With "tuned" for those that each fold chose."""
        tuned = {name: "tuned" for choice in self.metrics.get("chosen", ()) for name in choice}
        ranker = {
            f"ranker.{name}": value for name, value in self.metrics["ranker_settings"].items()
        }
        return self.metrics["settings"] | ranker | tuned

    @property
    def swept_numbers(self) -> list[str]:
        return [name for name, value in self.varied.items() if type(value) in (int, float)]

    def named(self, *without: str) -> str:
        """The method and what sets this run apart, such as "knn k=30 jaccard"."""
        shown = {n: v for n, v in self.varied.items() if n not in without and v is not False}
        words = (
            name if value is True else f"{name}={_text(value)}" for name, value in shown.items()
        )
        return " ".join([self.metrics["method"], *words])

    @property
    def label(self) -> str:
        return self.named()

    @property
    def ranker(self) -> str:
        """Whose candidates its lists hold."""
        return self.metrics["ranker"] or "none"

    @property
    def series(self) -> str:
        return self.named(*self.swept_numbers)

    def conditions_but(self, *without: str) -> str:
        split = self.metrics["split_settings"]
        unusual = (
            f", {name}={value}"
            for name, value in split.items()
            if name not in ("name", *without) and value != USUAL_SPLIT.get(name)
        )
        seed = f", seed={self.metrics['seed']}" * bool(self.metrics["seed"])
        return f"{self.metrics['dataset']}, split={split['name']}{''.join(unusual)}{seed}"

    @property
    def conditions(self) -> str:
        return self.conditions_but()

    def row(self) -> dict[str, Any]:
        """For summary.csv."""
        metrics = self.metrics
        plain = {name: v for name, v in metrics.items() if not isinstance(v, dict | list)}
        own = self.settings.items()
        groups = {
            "method": {name: value for name, value in own if not name.startswith("ranker.")},
            "ranker": {n.removeprefix("ranker."): v for n, v in own if n.startswith("ranker.")},
            "split": metrics["split_settings"],
        }
        settings = {
            f"{group}.{n}": _text(v) for group, own in groups.items() for n, v in own.items()
        }
        leading = {
            "run": str(self.folder),
            **{n: metrics[n] for n in ("method", "dataset", "split")},
        }
        return leading | plain | {"folds": len(metrics["folds"])} | settings

    @cached_property
    def details(self) -> dict[str, Any]:
        path = self.folder / "details.json"
        details = json.loads(path.read_bytes()) if path.exists() else {}
        return migration.details_from_format_1(details) if self.metrics["format"] == 1 else details

    def fold_details(self, name: str) -> list[Any]:
        return [fold[name] for fold in self.details.get("folds", ()) if fold.get(name) is not None]

    def charts(self, title: str) -> list[dict[str, Any]]:
        """One of the method's own charts, from each fold."""
        return [c for fold in self.fold_details("charts") for c in fold if c["title"] == title]

    def mean_detail(self, name: str) -> float | None:
        return fmean(values) if (values := self.fold_details(name)) else None

    @cached_property
    def curves(self) -> pd.DataFrame | None:
        path = self.folder / "training.csv"
        return pd.read_csv(path) if path.exists() else None

    def errors_by_user(self, power: int) -> pd.DataFrame:
        """The `sum` and `count` of each user's test errors, over all folds, by sorted id."""
        path = self.folder / "predictions.parquet"
        try:
            with path.open("rb") as file:  # Arrow takes a path with a colon for a URI.
                rows = pd.read_parquet(file, columns=["user", "rating", "prediction"])
        except ValueError as error:
            raise PeerageError(f"{path} is damaged: {error}") from None
        errors = (rows["prediction"].astype(float) - rows["rating"]).abs() ** power
        return errors.groupby(rows["user"]).agg(["sum", "count"])


def _text(value: Any) -> Any:
    return f"[{','.join(map(str, value))}]" if isinstance(value, list) else value
