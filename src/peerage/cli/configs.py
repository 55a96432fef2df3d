"""Hydra's configs: where they are, the objects that they describe, and their errors in one line."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.errors import MissingConfigException, OverrideParseException
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from peerage.methods import installed_methods, method_class

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries its own copy; a checkout has one at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def build(config: DictConfig) -> dict[str, Any]:
    """Make each `_target_`. Hydra's `instantiate` resolves twice, which breaks a path with ${."""

    def made(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        values = {name: made(value) for name, value in node.items()}
        return get_class(values.pop("_target_"))(**values) if "_target_" in values else values

    return made(OmegaConf.to_container(config, resolve=True))


def register_installed_methods(arguments: Sequence[str]) -> None:
    """Give a config to each installed method that the arguments name. The others stay unloaded."""
    for name, path in installed_methods().items():
        if any(name in argument for argument in arguments):
            fields = method_class(name).model_fields.items()
            node = {key: "???" if field.is_required() else field.default for key, field in fields}
            for group in ("method", "ranker"):
                ConfigStore.instance().store(name, {"_target_": path, **node}, group)


def plainly(error: BaseException) -> str:
    """One line for a config error. Hydra's own advice, to add a misspelt key with +, misleads."""
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and re.search("launcher/(joblib|submitit)", text):
        plugin = "joblib" if "launcher/joblib" in text else "submitit"
        return f"this launcher needs its plugin: pip install hydra-{plugin}-launcher"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return f"unknown {group} '{name}'; try {', '.join(error.options)}"
    if isinstance(error, OverrideParseException):
        return f"cannot read '{error.override}'; write option=value"
    if found := re.match(r"Could not override '(.+?)'", text):
        similar = get_close_matches(found[1], _option_names(), n=1, cutoff=0.8)
        if found[1] in similar:
            group = found[1].partition(".")[0]
            return (
                f"the chosen {group} has no option '{found[1]}'; choose another with {group}=NAME"
            )
        hint = f"did you mean {similar[0]}?" if similar else "see peerage train --help"
        return f"unknown option '{found[1]}'; {hint}"
    return " ".join(text.splitlines()[:2])


def _option_names() -> set[str]:
    names = {folder.name for folder in CONF.iterdir() if folder.is_dir()}
    for file in CONF.rglob("*.yaml"):
        group = "".join(f"{part}." for part in file.relative_to(CONF).parts[:-1][:1])
        keys = re.findall(r"^(\w+):", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
        names.update(group + key for key in keys)
    return names
