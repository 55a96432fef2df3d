"""Open a file of any supported format as a `Table`."""

import csv
import io
import json
import lzma
import zipfile
import zlib
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit
from pandas.io.common import get_handle, infer_compression
from python_calamine import CalamineError

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, as_path
from peerage.data.cells import as_text
from peerage.data.io.delimited import (
    SAMPLE_ROWS,
    HeaderTest,
    find_header,
    parse_delimited,
    without_blank_rows,
)
from peerage.data.io.table import Table

MAX_BYTES = 4 * 2**30
PARQUET = (".parquet", ".pq")
UNREADABLE = (
    CalamineError,
    EOFError,
    ImportError,
    LookupError,
    OSError,
    ValueError,
    csv.Error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


def table_ending(file: Path) -> str:
    """The ending that tells the format, such as ".csv" for ratings.csv.gz."""
    return Path(file.stem if infer_compression(file, "infer") else file).suffix.lower()


def read_table(
    path: PathLike, is_header: HeaderTest, *, min_columns: int, encoding: str | None = None
) -> Table:
    """Read Excel, Parquet or JSON Lines by the file's ending, and anything else as text."""
    origin, file = str(path), as_path(path).absolute()
    if not file.exists():
        raise PeerageError(f"{origin} does not exist")
    if file.is_dir():
        raise PeerageError(f"{origin} is a folder, not a file")
    try:
        data = _read_bytes(file)
        ending = table_ending(file)
        if ending in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _read_sheet(data, origin, is_header)
        if ending in PARQUET:
            frame = pd.read_parquet(io.BytesIO(data))
            return Table.from_frame(frame.reset_index(drop=not any(frame.index.names)), origin)
        text = _decode(data, encoding)
        del data
        if ending in (".jsonl", ".ndjson", ".json"):
            return _read_json_lines(text, origin)
        return parse_delimited(text, origin, is_header, min_columns)
    except PeerageError:
        raise
    except UNREADABLE as error:
        raise PeerageError(f"{origin} cannot be read: {error}") from None


def _read_bytes(file: Path) -> bytes:
    too_large = ValueError(f"it is over the limit of {MAX_BYTES / 2**30:g} GB, unpacked")
    if file.stat().st_size > MAX_BYTES:
        raise too_large
    data = io.BytesIO()
    with get_handle(file, "rb", compression="infer", is_text=False) as opened:
        while chunk := opened.handle.read(2**26):
            if data.write(chunk) and data.tell() > MAX_BYTES:
                raise too_large
    if not data.tell():
        raise ValueError("it is empty")
    return data.getvalue()


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding:
        text = data.decode(encoding).removeprefix("\ufeff")
    else:
        text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError("it is not text; check its ending, or set dataset.encoding")
    return text


def _read_sheet(data: bytes, origin: str, is_header: HeaderTest) -> Table:
    """The first sheet. Cells become text, to be read by the same rules as delimited files."""
    sheet = pd.read_excel(
        io.BytesIO(data), header=None, dtype=object, na_filter=False, engine="calamine"
    )
    columns = [text for _, column in sheet.items() if (text := as_text(column)).ne("").any()]
    if not columns:
        raise ValueError("its first sheet is empty")
    cells = without_blank_rows(pd.concat(columns, axis=1, ignore_index=True))
    titles, names = find_header(cells.head(SAMPLE_ROWS).to_numpy().tolist(), is_header)
    cells = cells.iloc[titles + (names is not None) :]
    return Table(cells, names, origin, lambda row: f"line {cells.index[row] + 1}")


def _read_json_lines(text: str, origin: str) -> Table:
    lines, records = [], []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            # Numbers stay as they were typed, as in every other text format.
            record = json.loads(line, parse_float=str, parse_int=str)
        except json.JSONDecodeError:
            record = None
        if not isinstance(record, dict):
            raise PeerageError(f"{origin}, line {number}: {line[:60]!r} is not one JSON object")
        lines.append(number)
        records.append(record)
    table = Table.from_frame(pd.DataFrame(records), origin)
    return Table(table.cells, table.names, origin, lambda row: f"line {lines[row]}")
