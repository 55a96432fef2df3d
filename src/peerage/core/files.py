"""Writing that either completes or changes nothing, the cache folder, and its keys."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

if TYPE_CHECKING:
    from torch import Tensor

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """Expand ~. Unlike `Path.expanduser`, this lets a name such as ~draft.csv be a name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder; on success its entries replace those of `folder`.

    All of `names` are replaced together, even those that were not written. The last one leaves
    first and arrives last, so its presence means that the others are whole.
    """
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=folder))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        old.mkdir()
        yield new
        leaving = [(folder / name, old / name) for name in reversed(names)]
        arriving = [(new / name, folder / name) for name in names]
        _move_all([move for move in leaving + arriving if os.path.lexists(move[0])])
    finally:
        shutil.rmtree(scratch)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename in order, or undo what was begun."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.rename(source)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path; on success the file or folder written there replaces `path`."""
    path = path.resolve()
    with staged(path.parent, [path.name]) as scratch:
        yield scratch / path.name


def cache_folder() -> Path:
    """Downloads and parsed data live here: $PEERAGE_CACHE, or the user's cache folder."""
    return as_path(os.environ.get("PEERAGE_CACHE") or user_cache_path("peerage"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tensor_digest(text: str, tensors: Iterable["Tensor"]) -> str:
    """Equal for equal text and values, on any device."""
    digest = hashlib.sha256(text.encode())
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()
