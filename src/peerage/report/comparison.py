"""Compare finished runs, as `peerage evaluate` and `peerage.compare` both do."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike as OsPath
from pathlib import Path
from typing import Literal, Self

import pandas as pd

from peerage.core.files import PathLike, as_path
from peerage.evaluation.summary import Summary, summarize
from peerage.report.standings import Standing, standings
from peerage.report.tables import frame_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    summary: Summary
    standings: list[Standing]

    @classmethod
    def of(cls, folders: Sequence[PathLike], metric: str | None, baseline: str | None) -> Self:
        summary = summarize([as_path(folder) for folder in folders])
        return cls(summary, standings(summary, metric, baseline))

    @property
    def not_ranked(self) -> list[tuple[Path, str]]:
        """Each folder that is missing from a table where it might be expected, and why."""
        found = list(self.summary.left_out.items())
        measures = dict.fromkeys(standing.measure for standing in self.standings)
        for run in self.summary.runs:
            tasks = {True: "ranked_users" in run.metrics, False: "mae" in run.metrics}
            lacking = [m.label for m in measures if tasks[m.of_lists] and m.name not in run.metrics]
            found += [(run.folder, f"has no {label}") for label in lacking]
            found += [(run.folder, "has no test events")] * (not any(tasks.values()))
        return found

    def finish(self, out: PathLike | None, figures: str) -> None:
        """Say what was left out, and write the report if it is asked for."""
        for folder, reason in self.not_ranked:
            log.warning("Not ranked: %s: %s", folder, reason)
        if out is not None:
            from peerage.report.page import write_report

            write_report(self.summary, self.standings, self.not_ranked, as_path(out), figures)
            log.info("Wrote %s", as_path(out) / "report.html")


def compare(
    runs: PathLike | Sequence[PathLike],
    *,
    metric: str | None = None,
    baseline: str | None = None,
    out: PathLike | None = None,
    figures: Literal["svg", "pdf"] = "svg",
) -> pd.DataFrame:
    """Rank the runs under some folders, with intervals and p-values. `out` gets the report."""
    comparison = Comparison.of([runs] if isinstance(runs, str | OsPath) else runs, metric, baseline)
    comparison.finish(out, figures)
    return pd.concat([*map(frame_of, comparison.standings)] or [pd.DataFrame()], ignore_index=True)
