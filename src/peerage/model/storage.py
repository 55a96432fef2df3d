"""A fitted model as a folder of JSON and safetensors. Loading runs no code from the files."""

import json
from pathlib import Path

import torch
from safetensors.torch import load, save

import peerage
from peerage.core.errors import PeerageError
from peerage.core.files import file_digest, replacing
from peerage.core.runtime import Runtime
from peerage.data.storage import DAMAGED, load_ratings, save_ratings
from peerage.methods import METHODS, method_class, method_name
from peerage.methods.base import Method
from peerage.model.fitted import Fitted

FORMAT = 1
MANIFEST = "model.json"
WITHHELD = "model.withheld"
PARTS = ("ratings.json", "ratings.safetensors", "state.json", "state.safetensors")


def require_replaceable(folder: Path) -> None:
    """Saving may replace an earlier model, and nothing else."""
    if not folder.exists():
        return
    if not folder.is_dir() or {path.name for path in folder.iterdir()} - {MANIFEST, *PARTS}:
        raise PeerageError(f"{folder} holds more than a saved model, so it is not overwritten")


def save_model(fitted: Fitted, folder: Path) -> None:
    require_replaceable(folder)
    tensors = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, value in (fitted.state | {WITHHELD: fitted.withheld}).items()
        if isinstance(value, torch.Tensor)
    }
    plain = {name: value for name, value in fitted.state.items() if name not in tensors}
    with replacing(folder) as scratch:
        scratch.mkdir()
        save_ratings(fitted.train, scratch)
        (scratch / "state.safetensors").write_bytes(save(tensors))
        (scratch / "state.json").write_text(json.dumps(plain), encoding="utf-8")
        manifest = {
            "format": FORMAT,
            "peerage": peerage.__version__,
            "method": method_name(type(fitted.method)),
            "settings": fitted.method.model_dump(mode="json"),
            "seed": fitted.runtime.seed,
            "sha256": {part: file_digest(scratch / part) for part in PARTS},
        }
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")


def load_model(folder: Path, runtime: Runtime, own_method: type[Method] | None = None) -> Fitted:
    if not (folder / MANIFEST).is_file():
        inner = (folder / "model" / MANIFEST).is_file()
        hint = f"; did you mean {folder / 'model'}?" if inner else f": it has no {MANIFEST}"
        raise PeerageError(f"{folder} is not a saved model{hint}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise PeerageError(
                f"{folder} is in model format {manifest['format']}, and this peerage reads up to "
                f"{FORMAT}; upgrade peerage"
            )
        for part in PARTS:
            if file_digest(folder / part) != manifest["sha256"][part]:
                raise ValueError(f"{part} is cut short or changed")
        method = (own_method or _known_method(manifest["method"], folder))(**manifest["settings"])
        tensors = load((folder / "state.safetensors").read_bytes())
        state = json.loads((folder / "state.json").read_bytes())
        state |= {name: tensor.to(runtime.device) for name, tensor in tensors.items()}
        runtime = runtime.model_copy(update={"seed": manifest["seed"]})
        withheld = state.pop(WITHHELD, None)
        return Fitted(method, load_ratings(folder).to(runtime.device), state, runtime, withheld)
    except PeerageError:
        raise
    except DAMAGED as error:
        raise PeerageError(f"the model in {folder} is damaged: {error}") from None


def _known_method(name: str, folder: Path) -> type[Method]:
    if name not in METHODS:
        raise PeerageError(
            f"{folder} holds the method {name!r}, which is not part of this peerage; "
            "pass its class, as in peerage.load(folder, method=MyMethod)"
        )
    return method_class(name)
