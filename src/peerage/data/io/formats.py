"""Open files of any supported format, or a frame, as one `Table`."""

import csv
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from bs4.dammit import UnicodeDammit
from pydantic import StrictInt, StrictStr, field_validator
from python_calamine import CalamineError

from peerage.core.errors import PeerageError
from peerage.core.ownership import input_key
from peerage.core.settings import Settings
from peerage.data.io.delimited import NoRows, parse_delimited
from peerage.data.io.dialect import SEPARATORS
from peerage.data.io.frames import from_arrow, is_frame, to_pandas, with_index_columns
from peerage.data.io.header import Expected
from peerage.data.io.packing import File, Paths, find_files, require_within_limit, unpack
from peerage.data.io.records import parse_json
from peerage.data.io.sheets import parse_workbook
from peerage.data.io.table import Table

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
UNREADABLE = (
    CalamineError,
    EOFError,
    ImportError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    csv.Error,
    lzma.LZMAError,
    pa.ArrowException,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class FileOptions(Settings):
    """What a file may not tell of itself. None lets the reader work it out."""

    encoding: str | None = None
    separator: str | None = None
    sheet: StrictInt | StrictStr | None = None
    header: bool | None = None

    @field_validator("separator")
    @classmethod
    def _spelt_out(cls, separator: str | None) -> str | None:
        if separator is not None and (not separator or set(separator) & set('"\r\n')):
            raise ValueError("should be one or more characters, but no quote or line end")
        by_name = {name: mark for mark, name in SEPARATORS.items()} | {"\\t": "\t"}
        return by_name.get(separator or "", separator)


def open_table(source: Any, expected: Expected, options: FileOptions, origin: str) -> Table:
    """Files, or a pandas, Polars or Arrow table, which messages call `origin`."""
    if is_frame(source):
        return Table.from_frame(with_index_columns(to_pandas(source)), origin)
    return read_table(source, expected, options)


def read_table(paths: Paths, expected: Expected, options: FileOptions) -> Table:
    """Each file is read by its ending. Several files must have the same columns."""
    files, tables, empty, size = find_files(paths), [], [], 0
    for file in files:
        for origin, ending, data in _contents(file):
            require_within_limit(size := size + len(data), origin)
            try:
                table = _parse(data, origin, ending, expected, options)
            except NoRows as error:
                empty.append(error)
                continue
            keys = {name: v for name, v in file.keys.items() if name not in (table.names or [name])}
            tables.append(table.with_constants(list(keys), list(keys.values())) if keys else table)
    if not tables:
        raise PeerageError(str(empty[0]) if empty else f"{files[0].origin} is empty")
    inputs = tuple(input_key(file.path) for file in files)
    return replace(tables[0] if len(tables) == 1 else _joined(tables), inputs=inputs)


def read_texts(files: Sequence[File], encoding: str | None) -> Iterator[tuple[str, str]]:
    """The origin and the text of each file, for a layout that is no table."""
    for origin, ending, data in (content for file in files for content in _contents(file)):
        if ending in (*PARQUET, *WORKBOOKS, *JSON):
            raise PeerageError(f"{origin} is not plain text, which this layout needs")
        try:
            yield origin, _decode(data, encoding)
        except UNREADABLE as error:
            raise PeerageError(f"{origin} cannot be read: {error}") from None


def _contents(file: File) -> Iterator[tuple[str, str, bytes]]:
    try:
        yield from unpack(file)
    except PeerageError:
        raise
    except UNREADABLE as error:
        raise PeerageError(f"{file.origin} cannot be read: {error}") from None


def _parse(
    data: bytes, origin: str, ending: str, expected: Expected, options: FileOptions
) -> Table:
    if not data:
        raise NoRows(f"{origin} is empty")
    try:
        if ending in WORKBOOKS:
            return parse_workbook(data, origin, expected, options.sheet, options.header)
        if ending in PARQUET or (not ending and data.startswith(b"PAR1")):
            file = pyarrow.parquet.ParquetFile(io.BytesIO(data), page_checksum_verification=True)
            frame = from_arrow(file.read(use_threads=False))
            return Table.from_frame(with_index_columns(frame), origin)
        text = _decode(data, options.encoding)
        if ending in JSON:
            return parse_json(text, origin)
        return parse_delimited(text, origin, expected, options.separator, options.header)
    except PeerageError:
        raise
    except UNREADABLE as error:
        raise PeerageError(f"{origin} cannot be read: {error}") from None


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding:
        text = data.decode(encoding).removeprefix("\ufeff")
    else:
        text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise ValueError(
            f"line {line} holds a zero byte, so it is damaged or not text; check its ending, or "
            "set dataset.encoding"
        )
    return text


def _joined(tables: Sequence[Table]) -> Table:
    first = tables[0]

    def columns(table: Table) -> list[str]:
        return [name.casefold() for name in table.names or map(str, range(table.width))]

    parts = []
    for table in tables:
        if sorted(columns(table)) != sorted(columns(first)):
            raise PeerageError(
                f"{table.origin} has other columns than {first.origin}: {columns(table)[:8]} and "
                f"{columns(first)[:8]}. Name only the files of ratings, as in ratings-*.csv"
            )
        # Sorting both sets of names pairs them up, even where a name repeats.
        places = np.argsort(columns(table), stable=True)[
            np.argsort(columns(first), stable=True).argsort()
        ]
        parts.append(table.cells.iloc[:, places].set_axis(range(first.width), axis=1))
    ends = np.cumsum([len(part) for part in parts])

    def place_of(row: int) -> str:
        number = int(ends.searchsorted(row, side="right"))
        return tables[number].place_of(row - int(ends[number]) + len(parts[number]))

    passed_over = [
        f"{t.origin}: {note}" for t in tables for note in t.notes if "separated" not in note
    ]
    origin = f"{first.origin} and {len(tables) - 1} more file(s)"
    notes = (f"{len(tables)} files", *passed_over)
    return Table(pd.concat(parts, ignore_index=True), first.names, origin, place_of, notes)
