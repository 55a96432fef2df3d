"""A run's folder. It has a metrics.json if, and only if, the run finished."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from peerage.core.files import staged
from peerage.evaluation.protocol import Evaluation
from peerage.model.model import Model
from peerage.model.storage import require_replaceable

FORMAT = 1
CONTENTS = (
    "config.yaml",
    "predictions.parquet",
    "training.csv",
    "details.json",
    "model",
    "metrics.json",
)


def require_writable(folder: Path) -> None:
    """Fail before the work, not after it."""
    require_replaceable(folder / "model")
    with staged(folder, []):
        pass


def write_run(
    folder: Path,
    evaluation: Evaluation,
    description: Mapping[str, Any],
    config: str,
    model: Model | None,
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
    with staged(folder, CONTENTS) as scratch:
        (scratch / "config.yaml").write_text(config, encoding="utf-8")
        evaluation.predictions.to_parquet(scratch / "predictions.parquet", index=False)
        if not evaluation.curves.empty:
            evaluation.curves.to_csv(scratch / "training.csv", index=False)
        (scratch / "details.json").write_text(json.dumps(evaluation.details), encoding="utf-8")
        if model is not None:
            model.save(scratch / "model")
        (scratch / "metrics.json").write_text(json.dumps(metrics, indent=2), encoding="utf-8")
