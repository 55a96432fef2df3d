"""Delimited text as a `Table`. Every line is read, counted in the notes, or refused."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from peerage.core.errors import PeerageError
from peerage.data.io.dialect import (
    QUOTINGS,
    SEPARATORS,
    find_separator,
    hides_rows,
    is_well_quoted,
)
from peerage.data.io.header import SAMPLE_ROWS, TOTAL, Expected, Start, find_start
from peerage.data.io.table import TEXT, Table

# The parsers take one character, so a longer separator is swapped for ASCII's unit separator.
STAND_IN = "\x1f"
# Arrow and pandas spend time on each column, so a wider table is one block of Python strings.
MOST_ARROW_COLUMNS = 1_000
ROWS_AT_ONCE = 100_000


class NoRows(PeerageError):
    """The file is empty, or has only a header."""


class _Unsplittable(PeerageError):
    def __init__(self, origin: str, line: int, problem: str) -> None:
        super().__init__(f"{origin}, line {line}: {problem}")
        self.line = line


def parse_delimited(
    text: str, origin: str, expected: Expected, separator: str | None, header: bool | None
) -> Table:
    """The first way of quoting that gives a whole table is taken."""
    separator = separator or find_separator(text, expected)
    text, delimiter = _with_one_character(text, separator)
    csv.field_size_limit(2**31 - 1)  # A review may be longer than the module expects.
    data, failures = pa.array([text], pa.large_string()), []
    quoted = '"' in text
    for quoting in QUOTINGS if quoted else QUOTINGS[:1]:
        if "escapechar" in quoting and '\\"' not in text:
            continue
        try:
            lines = _Lines(data, origin, delimiter, quoting, quoted)
            return _table(lines, expected, header, SEPARATORS.get(separator, repr(separator)))
        except _Unsplittable as failure:
            failures.append(failure)
    raise PeerageError(str(max(failures, key=lambda failure: failure.line)))


@dataclass(frozen=True)
class _Lines:
    data: pa.LargeStringArray  # One entry, whose bytes Arrow's threads can read without Python.
    origin: str
    delimiter: str
    quoting: dict[str, Any]
    quoted: bool

    def stream(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.BufferReader(self.data.buffers()[2]), "utf-8", newline="")

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds something, with the line that it starts on."""
        reader = csv.reader(
            self.stream(),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
            **self.quoting,
        )
        line = 1
        try:
            for cells in reader:
                if reader.line_num > line and hides_rows(cells, self.delimiter):
                    raise csv.Error
                if "".join(cells).strip():
                    yield line, list(map(_unwrapped, cells)) if "quoting" in self.quoting else cells
                line = reader.line_num + 1
        except csv.Error:
            problem = "a quote opens a cell, and is not closed at the end of it"
            raise _Unsplittable(self.origin, line, problem) from None


def _unwrapped(cell: str) -> str:
    whole = cell.strip()
    return whole[1:-1] if len(whole) > 1 and whole[0] == whole[-1] == '"' else cell


def _table(lines: _Lines, expected: Expected, header: bool | None, separator_name: str) -> Table:
    sample = list(islice(lines.records(), SAMPLE_ROWS))
    if not sample:
        raise NoRows(f"{lines.origin} is empty")
    start = find_start([cells for _, cells in sample], expected, header)
    if start.rows_above == len(sample):
        raise NoRows(f"{lines.origin} has a header but no rows")
    cells = _parse_with_arrow(lines, start.width, sample[start.rows_above][0])
    if cells is None:
        cells = frame_of_rows(_checked_rows(lines, start), start.width)

    def place_of(row: int) -> str:
        line, _ = next(islice(lines.records(), start.rows_above + row, None))
        return f"{lines.origin}, line {line}"

    notes = (f"{separator_name}-separated", *start.notes)
    return Table(cells, start.names, lines.origin, place_of, notes)


def _checked_rows(lines: _Lines, start: Start) -> Iterator[list[str]]:
    body = islice(lines.records(), start.rows_above, None)
    for line, cells in body:
        if len(cells) != start.width:
            short = len(cells) < start.width
            totals = short and TOTAL.fullmatch(cells[0].strip()) and next(body, None) is None
            if not totals and (short or "".join(cells[start.width :]).strip()):
                shown = lines.delimiter.join(cells).replace(STAND_IN, " ")[:60]
                problem = f"{len(cells)} columns where the table has {start.width}: {shown!r}"
                hint = "; is a quote left open?" * bool(re.search('["\r\n]', "".join(cells)))
                raise _Unsplittable(lines.origin, line, problem + hint)
            cells = (cells + [""] * start.width)[: start.width]
        yield cells


def frame_of_rows(rows: Iterable[list[str]], width: int) -> pd.DataFrame:
    rows, parts = iter(rows), []
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        part = pd.DataFrame(np.array(batch, dtype=object), dtype=object)
        parts.append(part.astype(TEXT) if width <= MOST_ARROW_COLUMNS else part)
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=range(width))


def _parse_with_arrow(lines: _Lines, width: int, first_line: int) -> pd.DataFrame | None:
    """The same cells as `_checked_rows` gives, many times faster; or None for an irregular text."""
    if lines.quoting or width > MOST_ARROW_COLUMNS or not lines.delimiter.isascii():
        return None
    if lines.quoted and not is_well_quoted(lines.data, lines.delimiter):
        return None
    above = "".join(islice(lines.stream(), first_line - 1))
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            lines.data.buffers()[2][len(above.encode()) :],
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**20),
            pyarrow.csv.ParseOptions(delimiter=lines.delimiter, newlines_in_values=lines.quoted),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    for column in table.columns if lines.quoted else ():
        # Looking at the bytes first is much quicker than looking at each cell.
        if any(re.search(b"[\r\n]", chunk.buffers()[2] or b"") for chunk in column.chunks):
            spanning = table.filter(pc.match_substring_regex(column, "[\r\n]"))
            rows = zip(*spanning.to_pydict().values(), strict=True)
            if any(hides_rows(row, lines.delimiter) for row in rows):
                return None
    cells = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(range(width), axis=1)
    return _without_blank_rows(cells)


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    blank = np.ones(len(cells), dtype=bool)
    for _, column in cells.items():
        texts = pa.array(column)
        empty = pc.or_(pc.utf8_is_space(texts), pc.equal(pc.binary_length(texts), 0))
        if not pc.any(empty).as_py():
            return cells
        blank &= empty.to_numpy(zero_copy_only=False)
    return cells[~blank]


def _with_one_character(text: str, separator: str) -> tuple[str, str]:
    if separator == " ":
        # Drop the spaces that only align columns, and keep those inside quotes.
        padding = r'("(?:[^"]|"")*"(?!\S))|(?<![^\r\n]) +| +(?= |\r|$)'
        return re.sub(padding, r"\1", text, flags=re.MULTILINE), " "
    if len(separator) > 1:
        swapped = text.replace(separator, STAND_IN)
        if '"' not in text:
            return swapped, STAND_IN
        # Inside a quoted cell, the separator is text.
        quoted_cell = f'(?<![^\r\n{STAND_IN}])"[^"\r\n]*"(?![^\r\n{STAND_IN}])'
        restored = re.sub(quoted_cell, lambda cell: cell[0].replace(STAND_IN, separator), swapped)
        return restored, STAND_IN
    return text, separator
