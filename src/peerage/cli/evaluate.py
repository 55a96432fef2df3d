"""`peerage evaluate`."""

import logging
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from peerage.cli.options import parse_options, split_list
from peerage.core.files import as_path
from peerage.core.settings import Settings

SHOWN_RUNS = 20

log = logging.getLogger(__name__)


class Options(Settings):
    """Compare finished runs: a ranked table for each data set and split, and a report.

    peerage evaluate runs=multirun out=report
    """

    runs: str = Field(description="a folder of runs, at any depth, or several as [a,b]")
    out: str | None = Field(
        None, description="a folder for report.html, summary.csv, table.tex and the figures"
    )
    metric: Literal["mae", "rmse"] = Field("mae", description="rank by mae or rmse")
    figures: Literal["svg", "pdf"] = Field("svg", description="the figure files: svg or pdf")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)

    from peerage.cli.display import print_scores
    from peerage.evaluation.summary import summarize

    folders = [options.runs] if as_path(options.runs).exists() else split_list(options.runs)
    summary = summarize([as_path(folder) for folder in folders])
    tables = [(runs, "") for runs in summary.comparable(options.metric)]
    tables += [(runs, ", by lists") for runs in summary.with_rankers(options.metric)]
    for runs, order in tables:
        rows = [run.metrics | {"method": run.label, "run": run.folder} for run in runs[:SHOWN_RUNS]]
        more = f": the best {len(rows)} of {len(runs)} runs" * (len(runs) > len(rows))
        print_scores(["method", "run"], rows, f"\n{runs[0].conditions}{order}{more}")
    for run in summary.untested(options.metric):
        log.warning("No test ratings: %s", run.folder)
    for folder in summary.unfinished:
        log.warning("Unfinished: %s", folder)
    if options.out:
        from peerage.report.page import write_report

        write_report(summary, as_path(options.out), options.metric, options.figures)
        log.info("Wrote %s", as_path(options.out) / "report.html")
