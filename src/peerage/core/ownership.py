"""The one rule for all output: peerage replaces only what it wrote, and never an input."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, as_path
from peerage.core.staging import recover, staged

# Tells from the content of an existing file or folder whether peerage wrote all of it.
IsOurs = Callable[[Path], bool]

# File managers add these to the folders that they show.
DESKTOP_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def input_key(path: PathLike) -> str:
    """Stands for an input file. It is a digest, so that a shared model reveals no path."""
    real = os.path.normcase(os.path.realpath(as_path(path)))
    return hashlib.sha256(os.fsencode(real)).hexdigest()[:16]


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} - DESKTOP_FILES


def require_replaceable(
    folder: Path, contents: Mapping[str, IsOurs], inputs: Collection[str] = ()
) -> None:
    """Refuse unless each name in `contents` is free, or ours and not among the `input_key`s."""
    recover(folder)
    _check(folder, contents, inputs)


def _check(folder: Path, contents: Mapping[str, IsOurs], inputs: Collection[str]) -> None:
    for name, is_ours in contents.items():
        path = folder / name
        if not os.path.lexists(path):
            continue
        within = [path, *(path.iterdir() if path.is_dir() else ())]
        if any(input_key(each) in inputs for each in within):
            raise PeerageError(f"writing {path} would overwrite an input; choose another place")
        if not _holds(is_ours, path):
            raise PeerageError(
                f"{path} holds something that peerage did not write, so it is not overwritten; "
                "move it, or choose another place"
            )


def _holds(is_ours: IsOurs, path: Path) -> bool:
    with suppress(Exception):  # A file of any other kind fails its reader in its own way.
        empty = not names_in(path) if path.is_dir() else path.is_file() and not path.stat().st_size
        return empty or is_ours(path)
    return False


@contextmanager
def replacing_all(
    folder: Path, contents: Mapping[str, IsOurs], inputs: Collection[str] = ()
) -> Iterator[Path]:
    """Yield a scratch folder; on success its entries replace `contents` in `folder`, together."""
    with staged(folder, list(contents)) as scratch:
        _check(folder, contents, inputs)
        yield scratch


@contextmanager
def replacing(path: Path, is_ours: IsOurs, inputs: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch path; on success the file or folder written there replaces `path`."""
    path = path.resolve()
    with replacing_all(path.parent, {path.name: is_ours}, inputs) as scratch:
        yield scratch / path.name


def is_cache_entry(path: Path) -> bool:
    """An entry of the cache is named by a digest of ours, whatever state it is in."""
    return True
