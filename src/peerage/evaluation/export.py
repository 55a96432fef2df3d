"""A split's folds as files, for other tools."""

import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field, InstanceOf

from peerage.core.files import as_path, file_digest
from peerage.core.ownership import names_in, replacing, require_replaceable
from peerage.core.settings import Settings
from peerage.data.datasets import Dataset
from peerage.data.io.writing import write_table
from peerage.data.ratings import Ratings
from peerage.data.splits import Split

MANIFEST = "folds.json"

log = logging.getLogger(__name__)


class Export(Settings):
    dataset: InstanceOf[Dataset]
    split: InstanceOf[Split]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    out: str
    format: Literal["csv", "parquet"]

    def write(self) -> int:
        """Write train-0.csv, test-0.csv and so on, whole or not at all. Returns how many folds."""
        folder = as_path(self.out).resolve()
        require_replaceable(folder.parent, {folder.name: _is_export})
        ratings, count = self.dataset.load(), 0
        log.info("Read %s: %s", self.dataset.title, ratings.summary())
        split = self.split.for_data(ratings)
        with replacing(folder, _is_export, ratings.inputs) as scratch:
            scratch.mkdir()
            for train, test in split.cut(ratings, self.seed, self.dataset.reader()):
                profiles = None if test is None else test.profiles
                for name, part in {"train": train, "test": test, "profiles": profiles}.items():
                    if part is not None:
                        write_table(_table(part), scratch / f"{name}-{count}.{self.format}")
                count += 1
            manifest = {
                "dataset": self.dataset.title,
                "split": split.model_dump(mode="json"),
                "seed": self.seed,
                "sha256": {path.name: file_digest(path) for path in sorted(scratch.iterdir())},
            }
            (scratch / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        return count


def _table(part: Ratings) -> pd.DataFrame:
    """A row for each rating, and for each unrated event. Whole times are written as integers."""
    frame = part.to_frame()
    if len(part) and part.unrated is not None:
        frame = pd.concat([frame, part.unrated.to_frame()], ignore_index=True)
    if "timestamp" in frame and (frame["timestamp"] % 1 == 0).all():
        return frame.astype({"timestamp": "int64"})
    return frame


def _is_export(folder: Path) -> bool:
    listed = json.loads((folder / MANIFEST).read_bytes())["sha256"]
    return all(listed[name] == file_digest(folder / name) for name in names_in(folder) - {MANIFEST})
