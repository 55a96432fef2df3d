"""The report's figures. Each function yields those that its runs give reason for."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from peerage.evaluation.records import Run
from peerage.model.measures import Measure
from peerage.report.drawing import AUDIT, Picture, Points, add_legend, canvas, line_chart
from peerage.report.entries import Entry
from peerage.report.standings import Standing
from peerage.report.tables import cutoffs_of

MOST_LINES, FEWEST_RATINGS = 7, 30
SPLIT_AXES = {"keep": ("ratings kept", "mse"), "drop_last_months": ("months dropped", "mae")}

Chart = dict[str, Any]  # The fields of `peerage.methods.base.Chart`.
FoldValues = dict[str, list[list[float]]]  # By run, the values of a chart in each fold.


def _grouped(things: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return groups


def _in_parts(things: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Too many lines cannot be told apart, so they are shared among several figures."""
    count = -(-len(things) // MOST_LINES)
    for number, places in enumerate(np.array_split(range(len(things)), count) if count else ()):
        yield f" ({number + 1} of {count})" * (count > 1), [things[place] for place in places]


def swept_settings(standing: Standing) -> Iterator[Picture]:
    """A curve for each number that was swept, with a panel for each similarity."""
    measures = [standing.measure, *([] if standing.measure.of_lists else [Measure.of("f1")])]
    for name in sorted({name for run in standing.runs for name in run.swept_numbers}):
        entries = [e for e in standing.entries if name in e.run.swept_numbers and not e.prefix]
        entries.sort(
            key=lambda entry: entry.series
        )  # So that a line keeps its colour in every panel.
        panels = _grouped(entries, lambda entry: entry.run.varied.get("similarity"))
        for measure in dict.fromkeys(measures):
            for similarity, panel in panels.items():
                lines = defaultdict(list)
                for entry in panel:
                    x = entry.run.varied[name]
                    lines[entry.named(name, "similarity")].append((x, entry.value(measure.name)))
                    if measure.name == "mae" and (
                        leak := entry.run.mean_detail("mae_picked_on_test")
                    ):
                        lines[AUDIT].append((x, leak))
                caption = f"{measure.label} against {name}" + f", {similarity}" * bool(similarity)
                ordered: dict[str, Points] = dict(
                    sorted(lines.items(), key=lambda line: line[0] == AUDIT)
                )
                yield line_chart(caption, name, measure.label, ordered)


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
                caption = (
                    f"{group[0].metrics['dataset']}: {Measure.of(metric).label} against {axis}"
                )
                yield line_chart(caption, axis, Measure.of(metric).label, dict(lines))


def _leaders(standing: Standing) -> list[Entry]:
    return [standing.entries[place] for place in standing.leaders]


def _scatter(
    standing: Standing, against: str, axis: str, x: Callable[[Entry], float | None], *, log: bool
) -> Iterator[Picture]:
    name, entries = standing.measure.name, _leaders(standing)
    points = {e.label: [(own, e.value(name) or 0)] for e in entries if (own := x(e)) is not None}
    lacking = "; ".join(entry.label for entry in entries if entry.label not in points)
    caption = f"{standing.measure.label} against {against}" + f" (not known for {lacking})" * bool(
        lacking
    )
    if len(points) > 1:
        yield line_chart(caption, axis, standing.measure.label, dict(points), log=log)


def accuracy_against_time(standing: Standing) -> Iterator[Picture]:
    shared = any(run.metrics.get("runs_sharing_time", 1) > 1 for run in standing.runs)
    axis = f"seconds to fit and {'list' if standing.measure.of_lists else 'predict'}"
    axis += " (shared between values of k)" * shared
    return _scatter(standing, "time", axis, lambda entry: entry.seconds, log=True)


def accuracy_against_coverage(standing: Standing) -> Iterator[Picture]:
    name, axis = f"coverage_at_{standing.measure.cutoff}", "share of the items on some list"
    return _scatter(standing, "coverage", axis, lambda entry: entry.value(name), log=False)


def by_cutoff(standing: Standing) -> Iterator[Picture]:
    cutoffs, base = cutoffs_of(standing), standing.measure.base
    label = standing.measure.label.partition("@")[0]
    for part, entries in _in_parts(_leaders(standing)) if len(cutoffs) > 1 else ():
        lines: dict[str, Points] = {
            entry.label: [
                (c, v) for c in cutoffs if (v := entry.value(f"{base}_at_{c}")) is not None
            ]
            for entry in entries
        }
        yield line_chart(f"{label} against the cut-off{part}", "cut-off", label, lines)


def errors_by_activity(standing: Standing) -> Iterator[Picture]:
    """The counts along the top say how much each point rests on."""
    runs = [entry.run for entry in _leaders(standing) if entry.run.fold_details("error_by_users")]
    for side, noun in (("users", "user"), ("items", "item")):
        for part, own in _in_parts(runs):
            sums = {run.label: np.sum(run.fold_details(f"error_by_{side}"), axis=0) for run in own}
            counts = sums[own[0].label][1]
            bands = np.flatnonzero(counts[1:] >= FEWEST_RATINGS) + 1
            if len(bands) == 0:
                continue
            places, axis = 1.5 * 2.0 ** (bands - 1), f"the {noun}'s training ratings"
            lines: dict[str, Points] = {
                label: list(zip(places, totals[bands] / counts[bands], strict=True))
                for label, (totals, _) in sums.items()
            }
            picture = line_chart(f"MAE by {axis}{part}", axis, "MAE", lines, log=True)
            raters = own[0].fold_details(f"raters_by_{side}")
            behind = (np.mean(raters, axis=0) if raters else counts)[bands]
            top = picture.figure.axes[0].secondary_xaxis("top")
            top.set_xticks(places, [f"{count:,.0f}" for count in behind], fontsize=7)
            top.minorticks_off()
            top.set_xlabel(f"{'users' if raters else 'test ratings'} behind each point", fontsize=8)
            yield picture


def own_charts(runs: Sequence[Run]) -> Iterator[Picture]:
    """The charts that methods record of their fits. Those with one title share a figure."""
    charts = {c["title"]: c for run in runs for fold in run.fold_details("charts") for c in fold}
    for title, chart in charts.items():
        for part, own in _in_parts([run for run in runs if run.charts(title)]):
            draw = {"curve": _curves, "histogram": _histograms, "bars": _bars}[chart["kind"]]
            folds = {run.label: [c["values"] for c in run.charts(title)] for run in own}
            yield from draw(chart | {"title": title + part}, folds)


def _curves(chart: Chart, folds: FoldValues) -> Iterator[Picture]:
    lines: dict[str, Points] = {label: list(enumerate(own[0])) for label, own in folds.items()}
    yield line_chart(f"{chart['title']}, first fold", chart["x"], chart["y"], lines)


def _histograms(chart: Chart, folds: FoldValues) -> Iterator[Picture]:
    figure, axes = canvas(chart["x"], chart["y"])
    for label, own in folds.items():
        counts = np.sum(own, axis=0)
        axes.stairs(counts / counts.sum(), np.linspace(0, 1, len(counts) + 1), label=label, lw=1.5)
    add_legend(figure, list(folds))
    yield Picture(chart["title"], figure)


def _bars(chart: Chart, folds: FoldValues) -> Iterator[Picture]:
    names = [name.replace("_", " ") for name in chart["labels"]]
    for label, own in folds.items():
        figure, axes = canvas(chart["x"], chart["y"])
        axes.barh(names, np.mean(own, axis=0), alpha=0.6)
        for values in own:
            axes.plot(values, names, "k.")
        yield Picture(f"{chart['title']} of {label}; dots are folds", figure)


def neighborhoods(runs: Sequence[Run]) -> Iterator[Picture]:
    for part, own in _in_parts([run for run in runs if "neighborhood_overlap" in run.metrics]):
        names = [name for name in own[0].metrics if name.startswith("neighbors_")]
        angles = np.linspace(0, 2 * np.pi, len(names) + 1)
        figure, axes = canvas("", "", projection="polar")
        for run in own:
            axes.plot(angles, [run.metrics[name] for name in [*names, names[0]]], label=run.label)
        labels = [name.removeprefix("neighbors_").replace("_", "\n") for name in names]
        axes.set_xticks(angles[:-1], labels)
        axes.tick_params(axis="x", pad=10)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        add_legend(figure, [run.label for run in own])
        yield Picture(f"Neighbours' mean expertise, in standard deviations{part}", figure)


def training(runs: Sequence[Run]) -> Iterator[Picture]:
    for run in runs:
        if run.curves is None:
            continue
        first = run.curves[run.curves["fold"] == 0]
        lines: dict[str, Points] = {
            kind: list(first[["epoch", f"{kind}_loss"]].dropna().itertuples(index=False))
            for kind in ("training", "validation")
        }
        if all(lines.values()):
            yield line_chart(f"Training {run.label}, first fold", "epoch", "loss", lines)


def pictures_of(standing: Standing, drawn: Collection[Path]) -> Iterator[Picture]:
    """The fits of the runs in the folders `drawn` have been shown under another standing."""
    yield from swept_settings(standing)
    yield from accuracy_against_time(standing)
    if standing.measure.of_lists:
        yield from accuracy_against_coverage(standing)
        yield from by_cutoff(standing)
    else:
        yield from errors_by_activity(standing)
    runs = [e.run for e in _leaders(standing) if not e.prefix and e.run.folder not in drawn]
    for draw in (own_charts, neighborhoods, training):
        yield from draw(runs)
