"""`peerage evaluate`."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from peerage.cli.options import parse_options, split_list
from peerage.core.files import as_path
from peerage.core.settings import Settings

SHOWN_RUNS = 20


class Options(Settings):
    """Compare finished runs: a ranked table for each data set and split, and a report.

    peerage evaluate runs=multirun out=report
    """

    runs: str = Field(description="a folder of runs, at any depth, or several as [a,b]")
    out: str | None = Field(
        None, description="a folder for report.html, summary.csv, table.tex and the figures"
    )
    metric: str | None = Field(
        None, description="rank by this, such as rmse or ndcg_at_20 (default: mae, and ndcg_at_10)"
    )
    baseline: str | None = Field(
        None,
        description="test against this method, label or run's folder, and not against the best",
    )
    figures: Literal["svg", "pdf"] = Field("svg", description="the figure files: svg or pdf")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)

    from peerage.cli.display import print_table
    from peerage.report.comparison import Comparison
    from peerage.report.tables import groups_table, main_table

    folders = [options.runs] if as_path(options.runs).exists() else split_list(options.runs)
    comparison = Comparison.of(folders, options.metric, options.baseline)
    for standing in comparison.standings:
        entries = standing.entries
        places = [
            n
            for n, entry in enumerate(entries)
            if n < SHOWN_RUNS or entry.prefix or n == standing.baseline
        ]
        cells = main_table(standing, places)
        cells.add("run", ["" if entries[n].prefix else str(entries[n].run.folder) for n in places])
        more = f": {len(places)} of {len(entries)} rows" * (len(places) < len(entries))
        shown = {name: own for name, own in cells.columns.items() if not name.endswith(" GB")}
        print_table(list(shown), zip(*shown.values(), strict=True), f"\n{standing.title}{more}")
        if groups := groups_table(standing):
            print_table(
                list(groups.columns),
                zip(*groups.columns.values(), strict=True),
                f"\n{groups.caption}",
            )
    comparison.finish(options.out, options.figures)
