"""A fitted model as a folder of JSON and safetensors. Loading runs no code from the files."""

import hashlib
import json
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock
from safetensors.torch import load, save
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.lazy import Lazy
from peerage.core.ownership import names_in, replacing
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.core.staging import POLL_SECONDS, current_copy
from peerage.data.storage import (
    DAMAGED,
    RATINGS_PARTS,
    ratings_from_parts,
    ratings_to_parts,
    read_parts,
    write_parts,
)
from peerage.methods import is_registered, method_class, method_name
from peerage.methods.base import Method
from peerage.model.fitted import Fitted, FittedRanker
from peerage.model.migration import from_format_1

FORMAT = 2
MANIFEST = "model.json"
PARTS = (*RATINGS_PARTS, "state.json", "state.safetensors")
# In state.json, {TENSOR: name} stands for a tensor of state.safetensors.
TENSOR = "$tensor"
READS_OF_ONE_COPY = 3


class Loaded(NamedTuple):
    fitted: Fitted
    ranker: Method | None  # The one that it borrows.
    digest: str


def saved_digest(folder: Path) -> str:
    """Names the model that is in the folder now."""
    return _digest(json.loads((current_copy(folder.resolve()) / MANIFEST).read_bytes()))


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()[:12]


def is_saved_model(folder: Path) -> bool:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    return "peerage" in manifest and names_in(folder) <= {MANIFEST, *manifest["sha256"]}


def rewriting(folder: Path) -> FileLock:
    """Whoever reads a model, changes it and writes it back takes turns by this lock."""
    return FileLock(folder.resolve().with_name(f".{folder.resolve().name}.lock"))


def save_model(fitted: Fitted, folder: Path, replaces: str | None = None) -> str:
    """Returns its digest. With `replaces`, the folder must still hold the model of that digest."""
    ranker = None if fitted.ranker is None or fitted.predictor is None else fitted.ranker()
    withheld, tensors = fitted.withheld, dict[str, Tensor]()
    states = {
        "method": fitted.state,
        "ranker": ranker.state if ranker else None,
        "withheld": None if withheld is None else torch.stack([withheld.rows, withheld.columns]),
    }
    text = json.dumps(_without_tensors(states, "", tensors))
    parts = {"state.json": text.encode(), "state.safetensors": save(tensors)}
    del tensors  # These copies make room for the ratings' bytes.
    manifest = {
        "format": FORMAT,
        "peerage": version("peerage"),
        **_description(fitted.method),
        "ranker": _description(ranker.method) if ranker and fitted.borrows else None,
        "seed": fitted.runtime.seed,
        "events_since_fit": fitted.added,
    }
    with replacing(folder, is_saved_model, fitted.train.inputs) as scratch:
        write_parts(scratch, ratings_to_parts(fitted.train) | parts, MANIFEST, manifest)
        if replaces is not None and saved_digest(folder) != replaces:
            raise PeerageError(
                f"{folder} was replaced meanwhile, so nothing was written; try again"
            )
        return saved_digest(scratch)


def load_model(
    folder: Path, runtime: Runtime, own_method: type[Method] | None, own_ranker: type[Method] | None
) -> Loaded:
    try:
        manifest, parts = _read_while_others_save(folder)
        digest = _digest(manifest)
        runtime = runtime.model_copy(update={"seed": manifest["seed"]})
        train = ratings_from_parts(parts).to(runtime.device)
        tensors = {n: t.to(runtime.device) for n, t in load(parts.pop("state.safetensors")).items()}
        states = json.loads(
            parts["state.json"],
            object_hook=lambda node: tensors[node[TENSOR]] if TENSOR in node else node,
        )
        if manifest["format"] == 1:
            manifest, states = from_format_1(manifest, states | tensors, train, runtime)
        method = _method(manifest, own_method, folder, "method")
    except PeerageError:
        raise
    except DAMAGED as error:
        raise PeerageError(f"the model in {folder} is damaged: {error}") from None
    ranker, made = None, None
    if manifest["ranker"]:
        ranker = _method(manifest["ranker"], own_ranker, folder, "ranker")
    if states["ranker"] is not None:
        made = Lazy(partial(FittedRanker.of, ranker or method, train, states["ranker"], runtime))
    fitted = Fitted.of(method, train, states["method"], runtime, made, borrows=ranker is not None)
    fitted = replace(fitted, added=manifest.get("events_since_fit", 0))
    if (pairs := states["withheld"]) is not None:
        withheld = SparseRows.marking(pairs[0], pairs[1], train.n_users, train.n_items)
        fitted = replace(fitted, withheld=withheld)
    return Loaded(fitted, ranker, digest)


def _description(method: Method) -> dict[str, Any]:
    return {"method": method_name(type(method)), "settings": method.model_dump(mode="json")}


def _without_tensors(node: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """Move each tensor to `tensors`, under its path."""
    if isinstance(node, dict):
        return {
            key: _without_tensors(value, f"{path}/{key}", tensors) for key, value in node.items()
        }
    if not isinstance(node, Tensor):
        return node
    tensors[path] = node.detach().cpu().clone(memory_format=torch.contiguous_format)
    return {TENSOR: path}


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


def _method(
    description: dict[str, Any], own: type[Method] | None, folder: Path, role: str
) -> Method:
    name = description["method"]
    if own is None and not is_registered(name):
        raise PeerageError(
            f"{folder} holds the {role} {name!r}, which is not part of this peerage; install "
            f"the package that registers it, or pass its class, as in "
            f"peerage.load(folder, {role}=MyMethod)"
        )
    return (own or method_class(name))(**description["settings"])
