"""A fitted model as a folder of JSON and safetensors. Loading runs no code from the files."""

import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save

import peerage
from peerage.core.errors import PeerageError
from peerage.core.ownership import names_in, replacing
from peerage.core.runtime import Runtime
from peerage.core.staging import POLL_SECONDS, current_copy
from peerage.data.storage import (
    DAMAGED,
    RATINGS_PARTS,
    ratings_from_parts,
    ratings_to_parts,
    read_parts,
    write_parts,
)
from peerage.methods import METHODS, method_class, method_name
from peerage.methods.base import Method
from peerage.model.fitted import Fitted

FORMAT = 1
MANIFEST = "model.json"
WITHHELD = "model.withheld"
PARTS = (*RATINGS_PARTS, "state.json", "state.safetensors")
READS_OF_ONE_COPY = 3


def is_saved_model(folder: Path) -> bool:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    return "peerage" in manifest and names_in(folder) <= {MANIFEST, *manifest["sha256"]}


def save_model(fitted: Fitted, folder: Path) -> None:
    tensors = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, value in (fitted.state | {WITHHELD: fitted.withheld}).items()
        if isinstance(value, torch.Tensor)
    }
    plain = {name: value for name, value in fitted.state.items() if name not in tensors}
    state = {"state.json": json.dumps(plain).encode(), "state.safetensors": save(tensors)}
    manifest = {
        "format": FORMAT,
        "peerage": peerage.__version__,
        "method": method_name(type(fitted.method)),
        "settings": fitted.method.model_dump(mode="json"),
        "seed": fitted.runtime.seed,
    }
    with replacing(folder, is_saved_model, fitted.train.inputs) as scratch:
        write_parts(scratch, ratings_to_parts(fitted.train) | state, MANIFEST, manifest)


def load_model(folder: Path, runtime: Runtime, own_method: type[Method] | None = None) -> Fitted:
    try:
        manifest, parts = _read_while_others_save(folder)
        method = (own_method or _known_method(manifest["method"], folder))(**manifest["settings"])
        tensors = load(parts.pop("state.safetensors"))
        state = json.loads(parts["state.json"])
        state |= {name: tensor.to(runtime.device) for name, tensor in tensors.items()}
        runtime = runtime.model_copy(update={"seed": manifest["seed"]})
        withheld = state.pop(WITHHELD, None)
        train = ratings_from_parts(parts).to(runtime.device)
        return Fitted(method, train, state, runtime, withheld)
    except PeerageError:
        raise
    except DAMAGED as error:
        raise PeerageError(f"the model in {folder} is damaged: {error}") from None


def _read_while_others_save(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """A read fails if the model is replaced midway, so only a failure that repeats is real."""
    failures: Counter[int | None] = Counter()
    while True:
        copy, written = current_copy(folder.resolve()), None
        try:
            written = (copy / MANIFEST).stat().st_mtime_ns
            manifest = json.loads((copy / MANIFEST).read_bytes())
            if manifest["format"] <= FORMAT:
                return manifest, read_parts(copy, PARTS, manifest)
            break
        except DAMAGED as error:
            failures = Counter({written: failures[written] + 1})
            if failures[written] < READS_OF_ONE_COPY:
                time.sleep(POLL_SECONDS)
            elif written is None and isinstance(error, FileNotFoundError | NotADirectoryError):
                inner = (folder / "model" / MANIFEST).is_file()
                hint = f"; did you mean {folder / 'model'}?" if inner else f": it has no {MANIFEST}"
                raise PeerageError(f"{folder} is not a saved model{hint}") from None
            else:
                raise
    raise PeerageError(
        f"{folder} is in model format {manifest['format']}, and this peerage reads up to "
        f"{FORMAT}; upgrade peerage"
    )


def _known_method(name: str, folder: Path) -> type[Method]:
    if name not in METHODS:
        raise PeerageError(
            f"{folder} holds the method {name!r}, which is not part of this peerage; "
            "pass its class, as in peerage.load(folder, method=MyMethod)"
        )
    return method_class(name)
