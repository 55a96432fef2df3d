"""The report's figures. Each function yields those that its runs give reason for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from peerage.evaluation.records import Run
from peerage.report.standings import METRIC_NAMES, Standing

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "font.size": 9,
    "legend.frameon": False,
    "lines.markersize": 4,
    "svg.hashsalt": "peerage",
    # Users' text stays text, whatever dollar signs it holds.
    "text.parse_math": False,
}
SIZE = (5.0, 3.7)
MOST_LINES, FEWEST_RATINGS = 6, 30
AUDIT = "leak, not a method: weights picked on test"
SPLIT_AXES = {"keep": ("ratings kept", "mse"), "drop_last_months": ("months dropped", "mae")}

Points = Sequence[tuple[float, float]]
Chart = dict[str, Any]  # The fields of `peerage.methods.base.Chart`.
FoldValues = dict[str, list[list[float]]]  # By run, the values of a chart in each fold.


class Picture(NamedTuple):
    caption: str
    figure: Figure


def _canvas(x: str, y: str, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(SIZE, layout="constrained")
    axes = figure.add_subplot(**options)
    axes.set(xlabel=x, ylabel=y)
    return figure, axes


def _lines(caption: str, x: str, y: str, lines: dict[str, Points], *, log: bool = False) -> Picture:
    figure, axes = _canvas(x, y)
    looks = zip(cycle(colormaps["tab10"](range(10))), cycle("os^Dv<>"))
    for (label, points), (color, marker) in zip(lines.items(), looks, strict=False):
        look = {"color": "0.3", "ls": ":"} if label == AUDIT else {"color": color, "marker": marker}
        # Every other line is dashed and hollow, so that two which coincide both show.
        look |= (
            {"ls": "--", "mfc": "none", "ms": 6} if len(axes.lines) % 2 and label != AUDIT else {}
        )
        axes.plot(*zip(*sorted(points), strict=True), label=label, **look)
    if log:
        _log_scale(axes)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    _legend(figure, list(lines))
    return Picture(caption, figure)


def _log_scale(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(FuncFormatter(lambda value, _: ""))


def _legend(figure: Figure, labels: Sequence[str]) -> None:
    columns = max(1, min(5, 70 // (8 + max(map(len, labels)))))
    figure.set_figheight(SIZE[1] + 0.18 * len(labels) / columns)
    figure.legend(loc="outside lower center", ncols=columns)


def _grouped(runs: Iterable[Run], key: Callable[[Run], Any]) -> dict[Any, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def swept_settings(standing: Standing) -> Iterator[Picture]:
    """A curve for each number that was swept, with a panel for each similarity."""
    for name in sorted({name for run in standing.runs for name in run.swept_numbers}):
        runs = [run for run in standing.runs if name in run.swept_numbers]
        runs.sort(key=lambda run: run.series)  # So that a line keeps its colour in every panel.
        for metric in (standing.metric, "f1"):
            for similarity, panel in _grouped(runs, lambda r: r.varied.get("similarity")).items():
                lines = defaultdict(list)
                for run in panel:
                    lines[run.named(name, "similarity")].append(
                        (run.varied[name], run.metrics[metric])
                    )
                    if metric == "mae" and (leak := run.mean_detail("mae_picked_on_test")):
                        lines[AUDIT].append((run.varied[name], leak))
                caption = f"{METRIC_NAMES[metric]} against {name}" + f", {similarity}" * bool(
                    similarity
                )
                ordered = dict(sorted(lines.items(), key=lambda line: line[0] == AUDIT))
                yield _lines(caption, name, METRIC_NAMES[metric], ordered)  # type: ignore[arg-type]


def swept_splits(runs: Sequence[Run]) -> Iterator[Picture]:
    """Curves across splits of one data set. Each point has its own test ratings."""
    for name, (axis, metric) in SPLIT_AXES.items():
        for group in _grouped(runs, methodcaller("conditions_but", name, "repeats")).values():
            lines = defaultdict(list)
            for run in group:
                value = run.metrics["split_settings"].get(name)
                lines[run.label].append(
                    (run.metrics["ratings"] if value is None else value, run.metrics[metric])
                )
            if len({x for points in lines.values() for x, _ in points}) > 1:
                caption = f"{group[0].metrics['dataset']}: {METRIC_NAMES[metric]} against {axis}"
                yield _lines(caption, axis, METRIC_NAMES[metric], dict(lines))


def accuracy_against_time(standing: Standing) -> Iterator[Picture]:
    leaders = standing.leaders
    if len(leaders) > 1:
        points = zip(leaders["label"], leaders["seconds"], leaders[standing.metric], strict=True)
        name = METRIC_NAMES[standing.metric]
        lines: dict[str, Points] = {label: [(seconds, score)] for label, seconds, score in points}
        shared = " (shared between values of k)" * bool(leaders["runs_sharing_time"].max() > 1)
        yield _lines(
            f"{name} against time", f"seconds to fit and predict{shared}", name, lines, log=True
        )


def _leading_runs(standing: Standing, has: Callable[[Run], Any]) -> list[Run]:
    return [run for row in standing.leaders.index if has(run := standing.runs[row])][:MOST_LINES]


def errors_by_activity(standing: Standing) -> Iterator[Picture]:
    for side, noun in (("users", "user"), ("items", "item")):
        lines: dict[str, Points] = {}
        for run in _leading_runs(standing, lambda run: run.fold_details("error_by_users")):
            totals, counts = np.sum(run.fold_details(f"error_by_{side}"), axis=0)
            bands = [band for band in np.flatnonzero(counts >= FEWEST_RATINGS) if band]
            if bands:
                lines[run.label] = [(1.5 * 2 ** (b - 1), totals[b] / counts[b]) for b in bands]
        if lines:
            axis = f"the {noun}'s training ratings"
            yield _lines(f"MAE by {axis}", axis, "MAE", lines, log=True)


def own_charts(standing: Standing) -> Iterator[Picture]:
    """The charts that methods record of their fits. Those with one title share a figure."""
    charts = {
        c["title"]: c for run in standing.runs for fold in run.fold_details("charts") for c in fold
    }
    for title, chart in charts.items():
        leaders = _leading_runs(standing, methodcaller("charts", title))
        if leaders:
            draw = {"curve": _curves, "histogram": _histograms, "bars": _bars}[chart["kind"]]
            yield draw(
                chart, {run.label: [c["values"] for c in run.charts(title)] for run in leaders}
            )


def _curves(chart: Chart, folds: FoldValues) -> Picture:
    lines: dict[str, Points] = {label: list(enumerate(own[0])) for label, own in folds.items()}
    return _lines(f"{chart['title']}, first fold", chart["x"], chart["y"], lines)


def _histograms(chart: Chart, folds: FoldValues) -> Picture:
    figure, axes = _canvas(chart["x"], chart["y"])
    for label, own in folds.items():
        counts = np.sum(own, axis=0)
        axes.stairs(counts / counts.sum(), np.linspace(0, 1, len(counts) + 1), label=label, lw=1.5)
    _legend(figure, list(folds))
    return Picture(chart["title"], figure)


def _bars(chart: Chart, folds: FoldValues) -> Picture:
    """Of the best run alone."""
    (label, own), *_ = folds.items()
    figure, axes = _canvas(chart["x"], chart["y"])
    names = [name.replace("_", " ") for name in chart["labels"]]
    axes.barh(names, np.mean(own, axis=0), alpha=0.6)
    for values in own:
        axes.plot(values, names, "k.")
    return Picture(f"{chart['title']} of {label}; dots are folds", figure)


def neighborhoods(standing: Standing) -> Iterator[Picture]:
    if runs := _leading_runs(standing, lambda run: "neighborhood_overlap" in run.metrics):
        names = [name for name in runs[0].metrics if name.startswith("neighbors_")]
        angles = np.linspace(0, 2 * np.pi, len(names) + 1)
        figure, axes = _canvas("", "", projection="polar")
        for run in runs:
            axes.plot(angles, [run.metrics[name] for name in [*names, names[0]]], label=run.label)
        labels = [name.removeprefix("neighbors_").replace("_", "\n") for name in names]
        axes.set_xticks(angles[:-1], labels)
        axes.tick_params(axis="x", pad=10)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        _legend(figure, [run.label for run in runs])
        yield Picture("Neighbours' mean expertise, in standard deviations", figure)


def training(standing: Standing) -> Iterator[Picture]:
    for run in _leading_runs(standing, lambda run: run.curves is not None):
        assert run.curves is not None
        first = run.curves[run.curves["fold"] == 0]
        lines: dict[str, Points] = {
            kind: list(first[["epoch", f"{kind}_loss"]].dropna().itertuples(index=False))
            for kind in ("training", "validation")
        }
        if all(lines.values()):
            yield _lines(f"Training {run.label}, first fold", "epoch", "loss", lines)


def pictures_of(standing: Standing) -> Iterator[Picture]:
    for draw in (
        swept_settings,
        accuracy_against_time,
        errors_by_activity,
        own_charts,
        neighborhoods,
        training,
    ):
        yield from draw(standing)
