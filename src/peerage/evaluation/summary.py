"""Gather finished runs, name them by what sets them apart, and list the other folders."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from peerage.core.errors import PeerageError
from peerage.evaluation.records import Run
from peerage.model.measures import Measure


@dataclass(frozen=True)
class Summary:
    runs: list[Run]
    left_out: dict[Path, str]  # The other folders, each with the reason.

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(run.row() for run in self.runs)

    def comparable(self, measure: Measure) -> list[list[Run]]:
        """Groups of runs that have the figure, for the same test events and the same question."""
        groups = defaultdict(list)
        for run in self.runs:
            if measure.name in run.metrics:
                asked = run.metrics.get("ranked_users") if measure.of_lists else None
                groups[run.metrics["split_digest"], asked].append(run)

        def place(runs: list[Run]) -> tuple[str, int, int]:
            split = runs[0].metrics["split_settings"]
            return runs[0].metrics["dataset"], split["drop_last_months"], split["keep"] or 0

        if measure.base not in ("mae", "rmse", "mse", "mae_per_user"):
            return sorted(
                (part for runs in groups.values() for part in _by_relevance(runs)), key=place
            )
        return sorted(groups.values(), key=place)


def _by_relevance(runs: list[Run]) -> list[list[Run]]:
    """Apart, if they differ in what counts as relevant. Format 1 does not say."""
    groups = defaultdict(list)
    for run in runs:
        groups[repr([run.fold_details(name) for name in ("relevant", "repeats")])].append(run)
    unsaid = groups.pop("[[], []]", []) if len(groups) == 2 else []
    return [[*own, *unsaid] for own in groups.values()]


def summarize(folders: Sequence[Path]) -> Summary:
    """Every run anywhere under the folders."""
    runs: dict[Path, Run] = {}
    left_out: dict[Path, str] = {}

    def unreadable(error: OSError) -> None:
        left_out[Path(error.filename)] = f"cannot be read ({error.strerror})"

    for folder in folders:
        if not folder.is_dir():
            raise PeerageError(f"{folder} is not a folder")
        for parent, children, files in os.walk(folder, onerror=unreadable):
            children[:] = sorted(child for child in children if not child.startswith("."))
            try:
                if run := Run.read(Path(parent)):
                    children.clear()
                    run.require_readable()
                    runs[run.folder.resolve()] = run
                elif "metrics.json" in files:
                    left_out[Path(parent)] = (
                        "cannot be read (its metrics.json is no finished run's)"
                    )
                elif "config.yaml" in files or not (children or files):
                    left_out[Path(parent)] = "unfinished"
            except (OSError, ValueError, TypeError, KeyError) as error:
                left_out[Path(parent)] = f"cannot be read ({error})"
    if not runs:
        causes = "".join(f"; {path} {why}" for path, why in left_out.items() if "read" in why)
        raise PeerageError(f"no finished run in {', '.join(map(str, folders))}{causes}")
    return Summary(_with_differences(list(runs.values())), left_out)


def _with_differences(runs: list[Run]) -> list[Run]:
    """Mark the settings in which runs of one method on one data set differ."""
    seen: dict[tuple[str, str, str], set[str]] = defaultdict(set)

    def values_of(run: Run, name: str) -> set[str]:
        return seen[run.metrics["data_digest"], run.metrics["method"], name]

    def settings_of(run: Run) -> dict[str, Any]:
        settings = {
            n: v for n, v in run.settings.items() if f"{v} {n}" not in run.metrics.get("title", "")
        }
        return settings | {"ranker": run.ranker}

    for run in runs:
        for name, value in settings_of(run).items():
            values_of(run, name).add(repr(value))
    return [
        replace(
            run, varied={n: v for n, v in settings_of(run).items() if len(values_of(run, n)) > 1}
        )
        for run in runs
    ]
