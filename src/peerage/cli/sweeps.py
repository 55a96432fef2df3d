"""Where a sweep's runs go. Hydra numbers them, but a finished run is known by its settings."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from peerage.core.errors import PeerageError, Refusal
from peerage.core.ownership import require_replaceable


class RequireOwnFolder(Callback):
    """Hydra writes into a sweep's folder before the first run, so the check comes before that."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        from peerage.evaluation.runs import CONTENTS

        root = Path(config.hydra.sweep.dir)
        try:
            require_replaceable(root, {**CONTENTS, "multirun.yaml": _is_sweep_record})
            for folder in root.glob("[0-9]*"):
                require_replaceable(folder, CONTENTS if folder.name.isdecimal() else {})
        except PeerageError as error:
            raise Refusal(str(error)) from None


def _is_sweep_record(path: Path) -> bool:
    content = path.read_bytes()
    return b" config_sources:" in content and b"_target_: peerage." in content


def folder_in_sweep(numbered: Path, config: str) -> Path:
    """The finished run with these settings, or else a folder that holds no finished run."""
    wanted = _settings(config)
    if _finished_settings(numbered) == wanted:
        return numbered
    for folder in sorted(numbered.parent.iterdir()):
        if _finished_settings(folder) == wanted:
            return folder
    if _finished_settings(numbered) is None:
        return numbered
    return numbered.with_name(f"{numbered.name}-{hashlib.sha256(wanted.encode()).hexdigest()[:8]}")


def _finished_settings(folder: Path) -> str | None:
    try:
        finished = (folder / "metrics.json").exists()
        return _settings((folder / "config.yaml").read_text("utf-8")) if finished else None
    except (OSError, ValueError, TypeError, yaml.YAMLError):
        return None


@lru_cache(maxsize=10_000)
def _settings(config: str) -> str:
    """Leaves out the options that are not set, so that a newly added one changes nothing."""

    def without_nulls(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {name: without_nulls(value) for name, value in node.items() if value is not None}

    return json.dumps(without_nulls(yaml.safe_load(config)), sort_keys=True)
