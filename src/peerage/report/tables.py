"""A standing's tables as text, for the terminal, the page and LaTeX alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from peerage.evaluation.records import title_of
from peerage.model.measures import GROUPS, OF_LISTS, Measure
from peerage.report.entries import Entry
from peerage.report.significance import Verdict
from peerage.report.standings import Standing

NOT_MEASURES = ("format", "seed", "threads", "ranks", "ratings", "runs_sharing_time")
TEXT_COLUMNS = ("method", "ranker", "tuning", "run", "measure")
# More of these is not plainly better, so no figure of them is marked as the best.
DESCRIPTIVE = ("coverage", "novelty", "popularity_bias")


@dataclass
class Cells:
    caption: str
    columns: dict[str, list[str]] = field(default_factory=dict)
    best: set[tuple[str, int]] = field(default_factory=set)  # Column and row.

    @property
    def rows(self) -> list[list[tuple[str, bool, bool]]]:
        """Each cell's text, whether it is the best, and whether it is text and not a figure."""
        count = len(next(iter(self.columns.values())))
        return [
            [
                (own[row], (name, row) in self.best, name in TEXT_COLUMNS)
                for name, own in self.columns.items()
            ]
            for row in range(count)
        ]

    def add(self, name: str, cells: Sequence[str]) -> None:
        if any(cells):
            self.columns[name] = list(cells)

    def add_measure(
        self, measure: Measure, entries: Sequence[Entry], *, spread: bool = True
    ) -> None:
        values = [entry.value(measure.name) for entry in entries]
        spreads = [entry.spread(measure.name) if spread else None for entry in entries]
        texts = zip(values, spreads, strict=True)
        self.add(
            measure.label, [_figure(v) + (f" ± {s:.4f}" if s is not None else "") for v, s in texts]
        )
        known = [value for value in values if value is not None]
        if len(known) > 1 and measure.base not in DESCRIPTIVE:
            # Of equals only the first is marked, which is a ranker before those who borrow it.
            self.best.add((measure.label, values.index(min(known, key=lambda v: measure.sign * v))))


def main_table(standing: Standing, places: Sequence[int]) -> Cells:
    """The figure that ranks the entries, with its test; and then what else a reader needs."""
    measure, entries = standing.measure, [standing.entries[place] for place in places]
    cells = Cells(_caption(standing))
    cells.add("rank", [str(place + 1) for place in places])
    cells.add("method", [entry.label for entry in entries])
    cells.add_measure(measure, entries)
    cells.add("95% interval", _intervals(standing.verdict, places))
    against = "the best" if standing.baseline is None else "the baseline"
    p = [_figure(standing.verdict.p[place], ".3f") for place in places]
    cells.add(f"p against {against}", ["<0.001" if each == "0.000" else each for each in p])
    if measure.of_lists:
        cells.add("ranker", [title_of(entry.ranker) for entry in entries])
        cells.add("gain over its ranker", [_gain(entry, measure) for entry in entries])
    names = [f"{base}_at_{measure.cutoff}" for base in ("ndcg", "recall", "coverage")]
    for name in names if measure.of_lists else ("mae", "rmse", "f1"):
        if name != measure.name:
            cells.add_measure(Measure.of(name), entries, spread=False)

    def own(text: Callable[[Entry], str]) -> list[str]:
        return ["" if entry.prefix else text(entry) for entry in entries]

    if any(run.metrics.get("chosen") for run in standing.runs):
        cells.add("tuning", own(lambda entry: entry.run.tuning))
    cells.add("seconds", own(_seconds))
    for name, key in {
        "peak GB": "peak_gb",
        "card GB": "card_peak_gb",
        "process GB": "process_peak_gb",
    }.items():
        cells.add(
            name, ["" if e.prefix else _figure(e.run.details.get(key), ".2f") for e in entries]
        )
    return cells


def list_table(standing: Standing, cutoff: int) -> Cells:
    entries = [standing.entries[place] for place in standing.leaders]
    cells = Cells(f"{standing.title}. Every measure at the cut-off {cutoff}.")
    cells.add("method", [entry.label for entry in entries])
    for base in OF_LISTS:
        cells.add_measure(Measure.of(f"{base}_at_{cutoff}"), entries, spread=False)
    return cells


def cutoffs_of(standing: Standing) -> list[int]:
    measures = {Measure.of(name) for run in standing.runs for name in run.metrics}
    return sorted({m.cutoff for m in measures if m.cutoff and m.base == "ndcg"})


def groups_table(standing: Standing) -> Cells | None:
    """Known and new users apart. None if there are no new ones."""
    entries, metrics = (
        [standing.entries[place] for place in standing.leaders],
        standing.runs[0].metrics,
    )
    counted = "users" if standing.measure.of_lists else "raters"
    cells, counts = Cells(""), []
    cells.add("method", [entry.label for entry in entries])
    for group in GROUPS:
        measure = standing.measure.among(group)
        if measure.name in metrics:
            cells.add_measure(measure, entries)
            cells.add(
                f"95% interval, {group}", _intervals(standing.verdict_by(measure), standing.leaders)
            )
            ratings = (
                ""
                if standing.measure.of_lists
                else f" with {metrics[f'{group}_ratings']:,.0f} test ratings"
            )
            counts.append(f"{metrics[f'{group}_{counted}']:,.0f} {group} users{ratings}")
    each = " in each fold" * (len(metrics["folds"]) > 1)
    there_are = f"There are {' and '.join(counts)}{each}"
    cells.caption = f"{standing.title}. {there_are}. New users have no training events."
    return cells if counts else None


def every_measure(standing: Standing) -> Cells:
    """The other figures of the runs' own task, with a column for each leader."""
    entries = [
        standing.entries[place] for place in standing.leaders if not standing.entries[place].prefix
    ]
    names = {
        n: None
        for entry in entries
        for n, value in entry.run.metrics.items()
        if type(value) in (int, float)
    }
    names = {
        n: None
        for n in names
        if n not in NOT_MEASURES and not n.startswith(("popular_", "ranker_"))
    }
    measures = [m for m in map(Measure.of, names) if not m.of_lists]
    cells = Cells(standing.title, {"measure": [measure.label for measure in measures]})
    for entry in entries:
        cells.add(entry.run.label, [_figure(entry.value(measure.name)) for measure in measures])
    return cells


def frame_of(standing: Standing) -> pd.DataFrame:
    """The main table's numbers, with a row for each entry."""
    name, entries = standing.measure.name, standing.entries
    columns = {
        "table": standing.title,
        "rank": range(1, len(entries) + 1),
        "method": [entry.label for entry in entries],
        "metric": name,
        "value": [entry.value(name) for entry in entries],
        "spread": np.array([entry.spread(name) for entry in entries], float),
        **standing.verdict._asdict(),
        "run": ["" if entry.prefix else str(entry.run.folder) for entry in entries],
    }
    return pd.DataFrame(columns)


def _caption(standing: Standing) -> str:
    metrics, parts = standing.runs[0].metrics, [f"{standing.title}."]
    if standing.measure.of_lists:
        parts.append(f"Means over {metrics['ranked_users']:,.0f} users with a relevant test item.")
    if (folds := len(metrics["folds"])) > 1:
        parts.append(f"The ± is the standard deviation over {folds} folds.")
    if standing.baseline is not None:
        parts.append(f"The baseline is {standing.entries[standing.baseline].label}.")
    if not np.isnan(standing.verdict.low).all():
        parts.append("Intervals and p-values come from resampling the users.")
    return " ".join([*parts, standing.caveat]).strip()


def _figure(value: float | None, form: str = ".4f") -> str:
    return "" if value is None or np.isnan(value) else format(value, form)


def _intervals(verdict: Verdict, places: Sequence[int]) -> list[str]:
    bounds = zip(verdict.low[list(places)], verdict.high[list(places)], strict=True)
    return ["" if np.isnan(low) else f"{low:.4f} to {high:.4f}" for low, high in bounds]


def _gain(entry: Entry, measure: Measure) -> str:
    alone = None if entry.prefix else entry.value(f"ranker_{measure.name}")
    return f"{(entry.value(measure.name) or 0) / alone - 1:+.1%}" if alone else ""


def _seconds(entry: Entry) -> str:
    shared = entry.run.metrics.get("runs_sharing_time", 1) > 1
    return _figure(entry.seconds, ".2f") + " shared" * shared
