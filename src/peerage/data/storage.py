"""`Ratings` as JSON plus safetensors: for saved models and the cache of parsed data."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from peerage.core.files import cache_folder, file_digest
from peerage.core.ownership import is_cache_entry, replacing
from peerage.data.events import EventLog
from peerage.data.ids import IdType
from peerage.data.ratings import Ratings

DAMAGED = (OSError, ValueError, KeyError, TypeError, SafetensorError)
RATINGS_PARTS = ("ratings.json", "ratings.safetensors")
EVENT_ARRAYS = ("users", "items", "ratings", "timestamps", "weights")
LOGS = ("other_events", "unrated")
FLAGS = ("declared_repeats", "order_only", "titles_from_log")
CACHE_MANIFEST = "parsed.json"

log = logging.getLogger(__name__)


def ratings_to_parts(ratings: Ratings) -> dict[str, bytes]:
    tables = {name: getattr(ratings, name) for name in ("item_table", "user_table", "reviews")}
    description = {
        "user_ids": list(ratings.user_ids),
        "item_ids": list(ratings.item_ids),
        "scale": ratings.declared_scale,
        "relevant": ratings.declared_relevant,
        "notes": ratings.notes,
        "id_types": {role: kind.to_json() for role, kind in ratings.id_types.items()},
        "column_names": ratings.column_names,
        "inputs": ratings.inputs,
        "name": ratings.name,
        **{flag: getattr(ratings, flag) for flag in FLAGS},
        **{name: None if t is None else t.to_dict("list") for name, t in tables.items()},
    }
    tensors = ratings.to("cpu").tensors()
    for log, name in product(LOGS, EVENT_ARRAYS):
        if (array := getattr(getattr(ratings, log), name, None)) is not None:
            tensors[f"{log}.{name}"] = torch.from_numpy(array)
    contents = json.dumps(description).encode(), save(tensors)
    return dict(zip(RATINGS_PARTS, contents, strict=True))


def ratings_from_parts(parts: Mapping[str, bytes]) -> Ratings:
    saved, tensors = json.loads(parts["ratings.json"]), load(parts["ratings.safetensors"])
    user_ids, item_ids = (pd.Index(saved[ids], dtype=object) for ids in ("user_ids", "item_ids"))

    def events(log: str) -> EventLog | None:
        keys = {name: f"{log}.{name}" for name in EVENT_ARRAYS}
        arrays: dict[str, Any] = {
            n: tensors[key].numpy() for n, key in keys.items() if key in tensors
        }
        return EventLog(user_ids, item_ids, **arrays) if arrays else None

    return Ratings(
        user_ids,
        item_ids,
        tensors["users"],
        tensors["items"],
        tensors["values"],
        tensors.get("timestamps"),
        tuple(saved["scale"]) if saved["scale"] else None,
        saved["relevant"],
        pd.DataFrame(saved["item_table"], dtype=object) if saved["item_table"] else None,
        pd.DataFrame(saved["reviews"]) if saved["reviews"] else None,
        tuple(saved["notes"]),
        {role: IdType.from_json(kind) for role, kind in saved.get("id_types", {}).items()},
        saved.get("column_names", {}),
        tuple(saved.get("inputs", ())),
        events("other_events"),
        saved.get("name"),
        tensors.get("weights"),
        events("unrated"),
        user_table=pd.DataFrame(users, dtype=object)
        if (users := saved.get("user_table"))
        else None,
        **{flag: saved[flag] for flag in FLAGS if flag in saved},
    )


def write_parts(
    folder: Path, parts: Mapping[str, bytes], manifest_name: str, manifest: Mapping[str, Any]
) -> None:
    """Make a folder of the parts, and of a manifest that gains their checksums."""
    folder.mkdir()
    for name, content in parts.items():
        (folder / name).write_bytes(content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}
    text = json.dumps({**manifest, "sha256": checksums}, indent=2)
    (folder / manifest_name).write_text(text, encoding="utf-8")


def read_parts(folder: Path, names: Sequence[str], manifest: Mapping[str, Any]) -> dict[str, bytes]:
    """The very bytes that were checked, so they belong together even if the folder is replaced."""
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("rb")) for name in names}
        parts = {name: file.read() for name, file in files.items()}
    for name, content in parts.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"{name} is cut short or changed")
    return parts


def parse_once(name: str, files: Sequence[Path], parse: Callable[[], Ratings]) -> Ratings:
    """Cache a parse under the content of its files and of the readers, so it cannot go stale."""
    readers = sorted(Path(__file__).parent.rglob("*.py"))
    key = hashlib.sha256("".join(map(file_digest, [*files, *readers])).encode()).hexdigest()
    folder = cache_folder("parsed") / f"{name}-{key[:20]}"
    try:
        manifest = json.loads((folder / CACHE_MANIFEST).read_bytes())
        return ratings_from_parts(read_parts(folder, RATINGS_PARTS, manifest))
    except DAMAGED:
        ratings = parse()
    try:
        with replacing(folder, is_cache_entry) as scratch:
            write_parts(scratch, ratings_to_parts(ratings), CACHE_MANIFEST, {})
    except OSError as error:
        log.warning("The parsed data was not cached: %s", error)
    return ratings
