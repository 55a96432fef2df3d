"""`peerage evaluate`."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from peerage.cli.options import parse_options, split_list
from peerage.files import as_path
from peerage.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Options(Settings):
    """Compare finished runs: one table for each data set and split, best MAE first.

    peerage evaluate runs=multirun out=report
    """

    runs: str = Field(description="a folder of runs, at any depth, or several as [a,b]")
    out: str | None = Field(None, description="a folder to write summary.csv into")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)

    from peerage.cli.display import print_scores
    from peerage.data.writing import write_table
    from peerage.evaluation.summary import CONDITIONS, summarize

    summary = summarize([as_path(folder) for folder in split_list(options.runs)])
    for (dataset, _, split, _), runs in summary.table.groupby(CONDITIONS):
        ranked = runs.sort_values("mae", kind="stable") if "mae" in runs else runs
        rows = ranked.assign(settings=_differences(ranked)).to_dict("records")
        print_scores(["method", "settings", "run"], rows, f"\n{dataset}, split={split}")
    for folder in summary.unfinished:
        log.warning("Unfinished: %s", folder)
    if options.out:
        path = as_path(options.out) / "summary.csv"
        write_table(summary.table, path)
        log.info("Wrote %s", path)


def _differences(runs: "pd.DataFrame") -> list[str]:
    """For each run, its settings that tell it apart from another."""
    settings = runs.filter(regex=r"^method\.|^seed$").convert_dtypes().astype("string")
    varied = settings.loc[:, settings.nunique() > 1]
    return [
        " ".join(f"{name.removeprefix('method.')}={value}" for name, value in row.dropna().items())
        for _, row in varied.iterrows()
    ]
