"""Gather finished runs into one table, and list the unfinished ones."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from peerage.errors import PeerageError

# Runs are comparable only when they agree on these.
CONDITIONS = ["dataset", "data_digest", "split", "split_digest"]


@dataclass(frozen=True)
class Summary:
    table: pd.DataFrame
    unfinished: list[Path]


def summarize(folders: Iterable[Path]) -> Summary:
    """A row per finished run anywhere under the folders."""
    rows: dict[Path, dict[str, Any]] = {}
    unfinished = []
    for folder in folders:
        if not folder.is_dir():
            raise PeerageError(f"{folder} is not a folder")
        for parent, children, files in os.walk(folder):
            run = Path(parent)
            children[:] = sorted(child for child in children if not child.startswith("."))
            if "metrics.json" in files and (row := _row(run)):
                rows[run.resolve()] = row
                children.clear()
            elif "metrics.json" in files or not (children or files):
                unfinished.append(run)
    if not rows:
        raise PeerageError(f"no finished run in {', '.join(map(str, folders))}")
    return Summary(pd.DataFrame(rows.values()), unfinished)


def _row(run: Path) -> dict[str, Any] | None:
    try:
        metrics: Mapping[str, Any] = json.loads((run / "metrics.json").read_bytes())
        leading = {name: metrics[name] for name in ("method", *CONDITIONS)}
        settings = {f"method.{name}": value for name, value in metrics["settings"].items()}
    except (ValueError, KeyError, TypeError):
        return None
    plain = {name: value for name, value in metrics.items() if not isinstance(value, dict | list)}
    return {"run": str(run), **leading, **plain, "folds": len(metrics["folds"]), **settings}
