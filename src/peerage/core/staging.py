"""Write files whole or not at all: stage them in a scratch folder, then rename them into place.

A scratch folder holds `new`, `old`, a lock while its writer lives, and a journal while files move.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

PREFIX = ".unfinished-"
NEW, OLD, LOCK, JOURNAL = SCRATCH_CONTENTS = ("new", "old", "lock", "journal")
POLL_SECONDS = 0.02


@contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder; on success its entries replace those of `folder`.

    All of `names` are replaced together, even those that were not written. The last one leaves
    first and arrives last, so its presence means that the others are whole. Writers of the same
    names take turns.
    """
    folder.mkdir(parents=True, exist_ok=True)
    recover(folder)
    scratch = folder / (PREFIX + hashlib.sha256(json.dumps(list(names)).encode()).hexdigest()[:8])
    while True:
        scratch.mkdir(0o700, exist_ok=True)
        if lock := _try_lock(scratch):
            break
        time.sleep(POLL_SECONDS)
    try:
        _roll_back(scratch)  # The writer that we waited for may have been killed.
        (scratch / NEW).mkdir()
        (scratch / OLD).mkdir()
        yield scratch / NEW
        _commit(scratch, names)
    finally:
        _remove(scratch, lock)


def recover(folder: Path) -> None:
    """Undo and remove whatever killed writers left in a folder."""
    for scratch in folder.glob(f"{PREFIX}*"):
        with suppress(OSError):
            ours = {path.name for path in scratch.iterdir()} <= set(SCRATCH_CONTENTS)
            if ours and not scratch.is_symlink() and (lock := _try_lock(scratch)):
                _remove(scratch, lock)


def current_copy(path: Path) -> Path:
    """The path itself or, between the two renames that replace it, where its old content is."""
    if path.exists():
        return path
    journals = path.parent.glob(f"{PREFIX}*/{JOURNAL}")
    moved = (journal.with_name(OLD) / path.name for journal in journals)
    with suppress(OSError):
        return next(filter(Path.exists, moved), path)
    return path


def _try_lock(scratch: Path) -> FileLock | None:
    lock = FileLock(scratch / LOCK)
    try:
        lock.acquire(blocking=False)
    except (Timeout, FileNotFoundError):
        return None
    return lock


def _commit(scratch: Path, names: Sequence[str]) -> None:
    folder = scratch.parent
    leaving = [name for name in reversed(names) if os.path.lexists(folder / name)]
    arriving = [name for name in names if (scratch / NEW / name).exists()]
    for name in arriving:
        _keep_permissions(folder / name, scratch / NEW / name)
    if len(names) == 1 and (scratch / NEW / names[0]).is_file():
        (scratch / NEW / names[0]).replace(folder / names[0])
        return
    (scratch / JOURNAL).write_text(json.dumps([leaving, arriving]), encoding="utf-8")
    for source, target in _moves(scratch):
        source.rename(target)
    (scratch / JOURNAL).unlink()


def _moves(scratch: Path) -> list[tuple[Path, Path]]:
    try:
        leaving, arriving = json.loads((scratch / JOURNAL).read_bytes())
    except (FileNotFoundError, ValueError):  # Nothing moves before the journal is whole.
        return []
    folder = scratch.parent
    return [
        *((folder / Path(name).name, scratch / OLD / Path(name).name) for name in leaving),
        *((scratch / NEW / Path(name).name, folder / Path(name).name) for name in arriving),
    ]


def _keep_permissions(old: Path, new: Path) -> None:
    if old.exists() and old.is_dir() == new.is_dir():
        for child in new.iterdir() if new.is_dir() else ():
            _keep_permissions(old / child.name, child)
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(new, -1, old.stat().st_gid)
        with suppress(OSError):  # Some network drives have no modes.
            shutil.copymode(old, new)


def _roll_back(scratch: Path) -> None:
    """Reverse an incomplete commit, if there is one, and leave only the lock."""
    for source, target in reversed(_moves(scratch)):
        if os.path.lexists(target) and not os.path.lexists(source):
            target.rename(source)
    (scratch / JOURNAL).unlink(missing_ok=True)
    for part in (NEW, OLD):
        shutil.rmtree(scratch / part, ignore_errors=True)


def _remove(scratch: Path, lock: FileLock) -> None:
    try:
        _roll_back(scratch)
        with suppress(OSError):  # Windows deletes no open file.
            (scratch / LOCK).unlink()
    finally:
        lock.release()
    with suppress(OSError):  # The next writer may be in it already.
        if os.name == "nt":
            (scratch / LOCK).unlink(missing_ok=True)
        scratch.rmdir()
