"""The rows of a report's tables: runs, and the baselines that were measured with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev

import pandas as pd

from peerage.evaluation.records import Run, settings_text, title_of
from peerage.model.measures import Measure


@dataclass(frozen=True)
class Entry:
    run: Run
    of_lists: bool
    prefix: str = ""  # "popular_" or "ranker_", for a baseline

    @property
    def method(self) -> str:
        if not self.prefix:
            return self.run.metrics["method"]
        return self.run.ranker if self.prefix == "ranker_" else "popular"

    def named(self, *without: str) -> str:
        if not self.prefix:
            return (self.run.lists_named if self.of_lists else self.run.named)(*without)
        varied = self.run.varied.items() if self.prefix == "ranker_" else ()
        own = {n.removeprefix("ranker."): v for n, v in varied if n.startswith("ranker.")}
        alone = " alone" * (self.prefix == "ranker_")
        return f"{title_of(self.method)}{alone}" + f" ({settings_text(own)})" * bool(own)

    @property
    def label(self) -> str:
        return self.named()

    @property
    def series(self) -> str:
        """The same for the runs of a sweep over a number."""
        return self.named(*self.run.swept_numbers)

    @property
    def ranker(self) -> str:
        return self.method if self.prefix else self.run.ranker

    def value(self, name: str) -> float | None:
        return self.run.metrics.get(self.prefix + name)

    def spread(self, name: str) -> float | None:
        """The standard deviation over the folds."""
        folds = self.run.metrics["folds"]
        values = [fold[self.prefix + name] for fold in folds if self.prefix + name in fold]
        return stdev(values) if len(values) > 1 else None

    @property
    def seconds(self) -> float | None:
        steps = ("fit", "rank", "list") if self.of_lists else ("fit", "predict")
        times = [self.value(f"{step}_seconds") for step in steps]
        return None if times[0] is None else sum(filter(None, times))

    def totals(self, measure: Measure) -> pd.DataFrame | None:
        """Each user's `total` and `count`, whose sums' ratio is the figure, or RMSE's square.

        None if the figure is no such ratio, or the run has not kept what it takes.
        """
        users = self.run.users
        if measure.of_lists:
            column = f"{self.prefix}{measure.base}_at_{measure.cutoff}"
            if users is None or column not in users:
                return None
            rows = users.assign(total=users[column], count=users[column].notna())
        elif not measure.of_ratings or (found := self._rating_terms(measure)) is None:
            return None
        else:
            rows = found
        if measure.group and users is not None:
            own = users[users["known"] == (measure.group == "known")]
            rows = rows.merge(own[["fold", "user"]])
        return rows.groupby("user")[["total", "count"]].sum().astype(float)

    def _rating_terms(self, measure: Measure) -> pd.DataFrame | None:
        rows = self.run.predictions
        errors = (rows["prediction"].astype(float) - rows["rating"]).abs()
        terms = {"mae": (errors, 1), "mse": (errors**2, 1), "rmse": (errors**2, 1)}
        if measure.base == "mae_per_user":
            shares = 1 / rows.groupby(["fold", "user"])["rating"].transform("size")
            terms[measure.base] = errors * shares, shares
        elif measure.base == "miss_rate":
            terms[measure.base] = rows["source"] != "method", 1
        elif measure.base not in terms and (levels := self.run.fold_details("relevant")):
            relevant = rows["fold"].map(dict(enumerate(levels)))
            offered, liked = (1 * (rows[name] >= relevant) for name in ("prediction", "rating"))
            hits = offered * liked
            terms = {
                "precision": (hits, offered),
                "recall": (hits, liked),
                "f1": (2 * hits, offered + liked),
            }
        total, count = terms.get(measure.base, (None, None))
        return None if total is None else rows.assign(total=total, count=count)


def entries_of(runs: Sequence[Run], measure: Measure) -> list[Entry]:
    """Best first. A table of lists always has `popular`, and each borrowed ranker alone.

    Those come first among equals, so that a method that adds nothing never stands above its ranker.
    """
    entries = [Entry(run, measure.of_lists) for run in runs]
    baselines = [
        Entry(run, True, prefix)
        for prefix in ("popular_", "ranker_") * measure.of_lists
        for run in runs
        if prefix + measure.name in run.metrics
    ]
    distinct: dict[tuple[str, float | None], Entry] = {}
    for entry in (*entries, *baselines):
        distinct.setdefault((entry.method, entry.value(measure.name)), entry)
    entries += [entry for entry in distinct.values() if entry.prefix]

    def place(entry: Entry) -> tuple[float, bool]:
        return measure.sign * (
            entry.value(measure.name) or 0
        ), entry.run.borrows and not entry.prefix

    return sorted(entries, key=place)
