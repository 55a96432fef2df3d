"""Paths, the cache folder, and the digests that serve as its keys."""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

if TYPE_CHECKING:
    from torch import Tensor

PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


def as_path(path: PathLike) -> Path:
    """Expand ~. Unlike `Path.expanduser`, this lets a name such as ~draft.csv be a name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder(part: str) -> Path:
    """A folder under $PEERAGE_CACHE, or else under the user's cache folder."""
    return as_path(os.environ.get("PEERAGE_CACHE") or user_cache_path("peerage")).absolute() / part


def writable_cache_folder(part: str) -> Path:
    """The cache folder or, if that is read-only, one that lasts as long as this process."""
    folder = cache_folder(part)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = _temporary_cache(folder.parent) / part
        folder.mkdir(exist_ok=True)
    return folder


@cache
def _temporary_cache(read_only: Path) -> Path:
    log.warning("%s cannot be written, so nothing is cached; set PEERAGE_CACHE", read_only)
    folder = tempfile.mkdtemp(prefix="peerage-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tensor_digest(text: str, tensors: Iterable["Tensor"]) -> str:
    """Equal for equal text and values, on any device."""
    digest = hashlib.sha256(text.encode())
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()
