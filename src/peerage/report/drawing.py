"""How the report's figures look."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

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
AUDIT = "leak, not a method: weights picked on test"

Points = Sequence[tuple[float, float]]


class Picture(NamedTuple):
    caption: str
    figure: Figure


def canvas(x: str, y: str, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(SIZE, layout="constrained")
    axes = figure.add_subplot(**options)
    axes.set(xlabel=x, ylabel=y)
    return figure, axes


def line_chart(
    caption: str, x: str, y: str, lines: dict[str, Points], *, log: bool = False
) -> Picture:
    figure, axes = canvas(x, y)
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
    elif all(x % 1 == 0 for points in lines.values() for x, _ in points):
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    add_legend(figure, list(lines))
    return Picture(caption, figure)


def _log_scale(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    low, high = axes.get_xlim()
    # Within one decade there may be no major tick.
    form = "{:g}" if high < 8 * low else ""
    axes.xaxis.set_minor_formatter(FuncFormatter(lambda value, _: form.format(value)))


def add_legend(figure: Figure, labels: Sequence[str]) -> None:
    columns = max(1, min(5, 70 // (8 + max(map(len, labels)))))
    figure.set_figheight(SIZE[1] + 0.18 * len(labels) / columns)
    figure.legend(loc="outside lower center", ncols=columns)
