"""A finished run, read back from its folder."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
import pyarrow.parquet

from peerage.core.errors import PeerageError
from peerage.evaluation import migration
from peerage.methods import METHODS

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

    def require_readable(self) -> None:
        """Raise if a report would fail on this run."""
        if self.metrics["format"] > FORMAT:
            raise ValueError(f"it is in format {self.metrics['format']}; upgrade peerage")
        for path in self.folder.glob("*.parquet"):
            with path.open("rb") as file:
                pyarrow.parquet.read_schema(file)
        self.fold_details("density")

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
        """The method and what sets this run apart, such as "KNN (k=30, jaccard)"."""
        shown = {n: v for n, v in self.varied.items() if n not in without and v is not False}
        words = [settings_text(shown), "given test times" * self.metrics["test_times"]]
        own = ", ".join(filter(None, words))
        title = self.metrics.get("title") or title_of(self.metrics["method"])
        return f"{title} ({own})" if own else title

    @property
    def label(self) -> str:
        return self.named()

    @property
    def borrows(self) -> bool:
        """Whether its lists only reorder the candidates of another method."""
        return self.metrics["ranker"] not in (None, self.metrics["method"])

    def lists_named(self, *without: str) -> str:
        """A borrowed ranker comes first, since the list is mostly its work."""
        own = self.named("ranker", *without)
        if self.borrows:
            return f"{title_of(self.ranker)}, reordered by {own}"
        return own if self.metrics["ranker"] else f"{own}, by predicted rating"

    @property
    def tuning(self) -> str:
        """What the folds chose most often, and from how many settings."""
        if not (chosen := self.metrics.get("chosen")):
            return "unknown" if self.metrics.get("external") else "not tuned"
        ((text, count),) = Counter(map(settings_text, chosen)).most_common(1)
        folds = f" in {count} of {len(chosen)} folds" * (count < len(chosen))
        tried = self.metrics.get("settings_tried")
        return f"{text}{folds}" + (f"; {tried:g} tried" if tried else "")

    @property
    def ranker(self) -> str:
        """Whose candidates its lists hold."""
        return self.metrics["ranker"] or "none"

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
        of_lists = {"lists": self.lists_named()} if "ranked_users" in metrics else {}
        leading |= {"format": metrics["format"], "tuning": self.tuning, **of_lists}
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

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._table("predictions", ["fold", "user", "rating", "prediction", "source"])

    @cached_property
    def users(self) -> pd.DataFrame | None:
        """Each test user's own scores. Format 1 has none."""
        return self._table("users") if (self.folder / "users.parquet").exists() else None

    def _table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        path = self.folder / f"{name}.parquet"
        try:
            with path.open("rb") as file:  # Arrow takes a path with a colon for a URI.
                return pd.read_parquet(file, columns=columns)
        except ValueError as error:
            raise PeerageError(f"{path} is damaged: {error}") from None


def title_of(method: str) -> str:
    """The name of its class, if it is one of ours."""
    return METHODS[method].rpartition(".")[2] if method in METHODS else method


def settings_text(settings: Mapping[str, Any]) -> str:
    """
    >>> settings_text({"k": 30, "jaccard": True, "item_based": False})
    'k=30, jaccard, not item_based'
    """
    flags = {True: "{}", False: "not {}"}
    return ", ".join(
        flags[value].format(name) if isinstance(value, bool) else f"{name}={_text(value)}"
        for name, value in settings.items()
    )


def _text(value: Any) -> Any:
    return f"[{','.join(map(str, value))}]" if isinstance(value, list) else value
