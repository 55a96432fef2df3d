"""`Ratings` on disk, as JSON plus safetensors: for saved models and the cache of parsed data."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
from safetensors import SafetensorError
from safetensors.torch import load, save

from peerage.core.files import cache_folder, file_digest, replacing
from peerage.data.ratings import Ratings

DAMAGED = (OSError, ValueError, KeyError, TypeError, SafetensorError)

log = logging.getLogger(__name__)


def save_ratings(ratings: Ratings, folder: Path) -> None:
    tables = {"item_table": ratings.item_table, "reviews": ratings.reviews}
    description = {
        "user_ids": list(ratings.user_ids),
        "item_ids": list(ratings.item_ids),
        "scale": ratings.declared_scale,
        "relevant": ratings.declared_relevant,
        "notes": ratings.notes,
        **{name: None if t is None else t.to_dict("list") for name, t in tables.items()},
    }
    (folder / "ratings.json").write_text(json.dumps(description), encoding="utf-8")
    (folder / "ratings.safetensors").write_bytes(save(ratings.to("cpu").tensors()))


def load_ratings(folder: Path) -> Ratings:
    saved = json.loads((folder / "ratings.json").read_bytes())
    tensors = load((folder / "ratings.safetensors").read_bytes())
    return Ratings(
        pd.Index(saved["user_ids"], dtype=object),
        pd.Index(saved["item_ids"], dtype=object),
        tensors["users"],
        tensors["items"],
        tensors["values"],
        tensors.get("timestamps"),
        tuple(saved["scale"]) if saved["scale"] else None,
        saved["relevant"],
        pd.DataFrame(saved["item_table"], dtype=object) if saved["item_table"] else None,
        pd.DataFrame(saved["reviews"]) if saved["reviews"] else None,
        tuple(saved["notes"]),
    )


def parse_once(name: str, files: Sequence[Path], parse: Callable[[], Ratings]) -> Ratings:
    """Cache a parse under the content of its files and of the readers, so it cannot go stale."""
    readers = sorted(Path(__file__).parent.rglob("*.py"))
    key = hashlib.sha256("".join(map(file_digest, [*files, *readers])).encode()).hexdigest()
    folder = cache_folder() / "parsed" / f"{name}-{key[:20]}"
    try:
        return load_ratings(folder)
    except DAMAGED:
        ratings = parse()
    try:
        with replacing(folder) as scratch:
            scratch.mkdir()
            save_ratings(ratings, scratch)
    except OSError as error:
        log.warning("The parsed data was not cached: %s", error)
    return ratings
