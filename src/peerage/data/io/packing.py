"""From a path, a folder, a pattern or a list of them to the unpacked bytes of each file."""

import glob
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from pandas.io.common import get_handle, infer_compression

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, as_path

Paths = PathLike | Sequence[PathLike]

MAX_BYTES = 4 * 2**30
CHUNK_BYTES = 2**24
# Tables seldom shrink more than this, so a file that did is measured before it is kept.
USUAL_COMPRESSION = 15


class File(NamedTuple):
    path: Path
    origin: str  # As the user would write it.
    keys: dict[str, str]  # The columns in the names of its folders, as in `year=2021/part-0`.


def table_ending(file: PurePath) -> str:
    """The ending that tells the format, such as ".csv" for ratings.csv.gz."""
    return PurePath(file.stem if infer_compression(file.name, "infer") else file).suffix.lower()


def find_files(paths: Paths) -> list[File]:
    if not isinstance(paths, str) and isinstance(paths, Sequence):
        found = {file.path.resolve(): file for path in paths for file in find_files(path)}
        if not found:
            raise PeerageError("the list of files is empty")
        return list(found.values())
    origin, path = str(paths), as_path(paths)
    if path.is_dir():
        inside = (each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file())
        files = [
            File(path / each, str(Path(origin, each)), _keys(each))
            for each in inside
            if not _is_clutter(each)
        ]
        if not files:
            raise PeerageError(f"{origin} is a folder with no files")
        return files
    if path.exists():
        return [File(path, origin, {})]
    if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        return find_files(matches)
    raise PeerageError(f"{origin} {'matches no file' if '*' in origin else 'does not exist'}")


def _is_clutter(relative: PurePath) -> bool:
    """Hidden files, Spark's _SUCCESS, macOS's __MACOSX and Excel's ~$ locks hold no rows."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in relative.parts)


def _keys(relative: PurePath) -> dict[str, str]:
    pairs = (unquote(part).partition("=") for part in relative.parts[:-1])
    missing = "__HIVE_DEFAULT_PARTITION__"
    return {name: value.replace(missing, "") for name, equals, value in pairs if equals}


def require_within_limit(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise PeerageError(f"{origin} is over the limit of {MAX_BYTES / 2**30:g} GB, unpacked")


def unpack(file: File) -> Iterator[tuple[str, str, bytes]]:
    """The origin, the ending and the content of the file, or of each file in a zip."""
    size, compression = file.path.stat().st_size, infer_compression(file.path.name, "infer")
    require_within_limit(size, file.origin)
    if compression is None:
        yield file.origin, table_ending(file.path), file.path.read_bytes()
    elif compression == "zip":
        yield from _unzip(file)
    else:
        kept = _decompress(file, keep_bytes=max(CHUNK_BYTES, USUAL_COMPRESSION * size))
        content = _decompress(file, keep_bytes=MAX_BYTES) if kept is None else kept
        yield file.origin, table_ending(file.path), content or b""


def _decompress(file: File, keep_bytes: int) -> bytes | None:
    """None if there are more than `keep_bytes`. The rest is then only counted."""
    chunks, size = [], 0
    with get_handle(file.path.absolute(), "rb", compression="infer", is_text=False) as opened:
        while chunk := opened.handle.read(CHUNK_BYTES):
            size += len(chunk)
            require_within_limit(size, file.origin)
            if size <= keep_bytes:
                chunks.append(chunk)
    return b"".join(chunks) if size <= keep_bytes else None


def _unzip(file: File) -> Iterator[tuple[str, str, bytes]]:
    with zipfile.ZipFile(file.path) as archive:
        members = [each for each in archive.infolist() if not each.is_dir()]
        members = [m for m in members if not _is_clutter(PurePath(m.filename))] or members[:1]
        require_within_limit(sum(member.file_size for member in members), file.origin)
        for member in members:
            ending = PurePath(member.filename).suffix.lower() or table_ending(file.path)
            origin = f"{file.origin}/{member.filename}" if len(members) > 1 else file.origin
            with archive.open(member) as packed:
                yield origin, ending, packed.read(member.file_size)
