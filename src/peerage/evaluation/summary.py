"""Gather finished runs, name them by what sets them apart, and list the unfinished ones."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from peerage.core.errors import PeerageError
from peerage.evaluation.records import Run

LIST_METRIC = "ndcg_at_10"


@dataclass(frozen=True)
class Summary:
    runs: list[Run]
    unfinished: list[Path]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(run.row() for run in self.runs)

    def untested(self, metric: str) -> list[Run]:
        return [run for run in self.runs if not {metric, LIST_METRIC} & run.metrics.keys()]

    def with_rankers(self, metric: str) -> list[list[Run]]:
        """The groups by list quality, where a method that only ranks has no place by `metric`."""
        groups = self.comparable(LIST_METRIC)
        return [runs for runs in groups if any(metric not in run.metrics for run in runs)]

    def comparable(self, metric: str) -> list[list[Run]]:
        """Groups of runs that trained and tested on the same ratings, each with its best first."""
        groups = defaultdict(list)
        for run in self.runs:
            if metric in run.metrics:
                groups[run.metrics["split_digest"]].append(run)

        sign = -1 if metric == LIST_METRIC else 1

        def place(runs: list[Run]) -> tuple[str, int, int]:
            split = runs[0].metrics["split_settings"]
            return runs[0].metrics["dataset"], split["drop_last_months"], split["keep"] or 0

        ranked = (
            sorted(runs, key=lambda run: sign * run.metrics[metric]) for runs in groups.values()
        )
        return sorted(ranked, key=place)


def summarize(folders: Iterable[Path]) -> Summary:
    """Every run anywhere under the folders."""
    runs: dict[Path, Run] = {}
    unfinished = []
    for folder in folders:
        if not folder.is_dir():
            raise PeerageError(f"{folder} is not a folder")
        for parent, children, files in os.walk(folder):
            children[:] = sorted(child for child in children if not child.startswith("."))
            if run := Run.read(Path(parent)):
                runs[run.folder.resolve()] = run
                children.clear()
            elif {"metrics.json", "config.yaml"} & set(files) or not (children or files):
                unfinished.append(Path(parent))
    if not runs:
        raise PeerageError(f"no finished run in {', '.join(map(str, folders))}")
    return Summary(_with_differences(list(runs.values())), unfinished)


def _with_differences(runs: list[Run]) -> list[Run]:
    """Mark the settings in which runs of one method on one data set differ."""
    seen: dict[tuple[str, str, str], set[str]] = defaultdict(set)

    def values_of(run: Run, name: str) -> set[str]:
        return seen[run.metrics["data_digest"], run.metrics["method"], name]

    def settings_of(run: Run) -> dict[str, Any]:
        return run.settings | {"ranker": run.ranker}

    for run in runs:
        for name, value in settings_of(run).items():
            values_of(run, name).add(repr(value))
    return [
        replace(
            run, varied={n: v for n, v in settings_of(run).items() if len(values_of(run, n)) > 1}
        )
        for run in runs
    ]
