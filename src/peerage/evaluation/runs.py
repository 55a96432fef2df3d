"""A run's folder. It has a metrics.json if, and only if, the run finished."""

import json
import platform
import re
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.parquet
import torch

from peerage.core.ownership import IsOurs, replacing_all, require_replaceable
from peerage.core.staging import staged
from peerage.data.io.writing import with_plain_ids
from peerage.evaluation.protocol import PREDICTION_COLUMNS, Evaluation
from peerage.evaluation.records import FORMAT, REQUIRED
from peerage.model.model import Model
from peerage.model.storage import is_saved_model


def _is_config(path: Path) -> bool:
    """Users write such configs too, so ours is the one that lies beside a run's results."""
    resolved = re.search(rb"^  _target_: peerage\.", path.read_bytes(), re.MULTILINE)
    return bool(resolved) and _is_details(path.with_name("details.json"))


def _is_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        names = pyarrow.parquet.read_schema(file).names
    return [name for name in names if name not in ("lower", "upper")] == list(PREDICTION_COLUMNS)


def _begins_with(*columns: str) -> IsOurs:
    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            names = pyarrow.parquet.read_schema(file).names
        return tuple(names[: len(columns)]) == columns and _is_details(
            path.with_name("details.json")
        )

    return is_ours


def _is_curves(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).strip() == b"fold,epoch,training_loss,validation_loss"


def _is_details(path: Path) -> bool:
    return json.loads(path.read_bytes()).keys() >= {"key", "folds"}


def _is_metrics(path: Path) -> bool:
    return json.loads(path.read_bytes()).keys() >= REQUIRED


CONTENTS: dict[str, IsOurs] = {
    "config.yaml": _is_config,
    "predictions.parquet": _is_predictions,
    "lists.parquet": _begins_with("fold", "user", "rank", "item", "score"),
    "users.parquet": _begins_with("fold", "user", "known"),
    "training.csv": _is_curves,
    "details.json": _is_details,
    "model": is_saved_model,
    "metrics.json": _is_metrics,
}


def require_writable(folder: Path, inputs: Collection[str] = ()) -> None:
    """Fail before the work, not after it."""
    require_replaceable(folder, CONTENTS, inputs)
    with staged(folder, []):
        pass


def write_run(
    folder: Path,
    evaluation: Evaluation,
    description: Mapping[str, Any],
    details: Mapping[str, Any],
    config: str | None = None,
    model: Model | None = None,
) -> None:
    """Write a whole run, replacing any earlier one, or change nothing."""
    versions = {name: version(name) for name in ("peerage", "torch", "numpy", "pandas")}
    metrics = {
        "format": FORMAT,
        **evaluation.means,
        "folds": evaluation.folds,
        **description,
        "chosen": evaluation.chosen,
        "threads": torch.get_num_threads(),
        "versions": {**versions, "python": platform.python_version()},
    }
    with replacing_all(folder, CONTENTS) as scratch:
        if config is not None:
            (scratch / "config.yaml").write_text(config, encoding="utf-8")
        tables = evaluation.predictions, evaluation.table("lists"), evaluation.table("users")
        for name, table in zip(("predictions", "lists", "users"), tables, strict=True):
            if table is not None:
                content = with_plain_ids(table, as_text=True).to_parquet(index=False)
                (scratch / f"{name}.parquet").write_bytes(content)
        if (losses := evaluation.table("losses")) is not None:
            losses.to_csv(scratch / "training.csv", index=False)
        text = json.dumps(evaluation.details | dict(details))
        (scratch / "details.json").write_text(text, encoding="utf-8")
        if model is not None:
            model.save(scratch / "model")
        (scratch / "metrics.json").write_text(json.dumps(metrics, indent=2), encoding="utf-8")
