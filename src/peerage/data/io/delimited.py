"""Delimited text: find the separator and the header, then parse every cell as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from peerage.core.errors import PeerageError
from peerage.data.io.table import Table

HeaderTest = Callable[[Sequence[str]], bool]

# In order of preference: a comma may be a decimal mark, and a space may sit inside a date.
SEPARATORS = {"\t": "tab", ";": "semicolon", "::": "::", "|": "pipe", ",": "comma", " ": "space"}
# The parsers take one character, so "::" is swapped for ASCII's unit separator.
STAND_IN = "\x1f"
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 100_000
LINE_END = re.compile(r"\r\n|\r|\n")


def parse_delimited(text: str, origin: str, is_header: HeaderTest, min_columns: int) -> Table:
    """Split text into cells. Blank rows, and titles above the table, are passed over."""
    separator = _best_separator(text[:SAMPLE_CHARACTERS], min_columns)
    text, delimiter = _with_one_character(text, separator)
    sample = list(islice(_records(text[:SAMPLE_CHARACTERS], delimiter), SAMPLE_ROWS))
    if not sample:
        raise PeerageError(f"{origin} is empty")
    titles, names = find_header([cells for _, cells in sample], is_header)
    above = titles + (names is not None)
    if above == len(sample):
        raise PeerageError(f"{origin} has a header but no rows")
    width = len(sample[titles][1])

    def body() -> Iterator[tuple[int, list[str]]]:
        return islice(_records(text, delimiter), above, None)

    try:
        cells = _parse(text, delimiter, width, skip_lines=sample[above][0] - 1)
    except pa.ArrowInvalid as error:
        for line, found in body():
            if len(found) != width:
                shown = separator.join(found)[:60]
                problem = f"{len(found)} columns where the table has {width}: {shown!r}"
                raise PeerageError(f"{origin}, line {line}: {problem}") from None
        raise PeerageError(f"{origin} cannot be split into columns: {error}") from None

    def place_of(row: int) -> str:
        return f"line {next(islice(body(), row, None))[0]}"

    notes = [f"{SEPARATORS[separator]}-separated"]
    notes += [f"{titles} title line(s) passed over"] * (titles > 0)
    return Table(cells, names, origin, place_of, tuple(notes))


def find_header(
    rows: Sequence[Sequence[str]], is_header: HeaderTest
) -> tuple[int, list[str] | None]:
    """Count the title rows above a table, and return its column names if it has any."""
    width, _ = _commonest_width(rows)
    for position, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        if len(row) == width and filled >= min(2, width):
            if is_header(row):
                return position, [cell.strip() for cell in row]
            break
    # With no header to vouch for it, only a lone cell is a title: anything more may be data.
    lone = [width > 1 and sum(bool(cell.strip()) for cell in row) == 1 for row in rows]
    return (lone.index(False) if False in lone else 0), None


def _best_separator(sample: str, min_columns: int) -> str:
    """The first separator that cuts most lines into the same, sufficient number of cells."""

    def merit(separator: str) -> tuple[int, bool]:
        records = islice(_records(*_with_one_character(sample, separator)), SAMPLE_ROWS)
        rows = [cells for _, cells in records]
        width, count = _commonest_width(rows)
        return min(width, max(min_columns, 2)), 2 * count > len(rows)

    # One column is a list of ids, and an id may hold spaces.
    candidates = [separator for separator in SEPARATORS if separator != " " or min_columns > 1]
    return max(candidates, key=merit)


def _commonest_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells, the larger on a tie, and how many rows have it."""
    widths = Counter(map(len, rows))
    return max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))


def _with_one_character(text: str, separator: str) -> tuple[str, str]:
    if separator == "::":
        return text.replace("::", STAND_IN), STAND_IN
    if separator == " ":
        # Drop the spaces that only align columns, and keep those inside quotes.
        padding = r'("[^"\r\n]*")|^ +| +(?= |\r|$)'
        return re.sub(padding, r"\1", text, flags=re.MULTILINE), " "
    return text, separator


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with the line that it starts on. Slow: for samples, errors."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    line = 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield line, cells
        line = reader.line_num + 1


def _parse(text: str, delimiter: str, width: int, skip_lines: int) -> pd.DataFrame:
    start = 0
    for line_end in islice(LINE_END.finditer(text), skip_lines):
        start = line_end.end()
    columns = [str(position) for position in range(width)]

    # Arrow's threads must not call back into Python, so they get a buffer of Arrow's own.
    data = pa.array([text], pa.large_string()).buffers()[2][len(text[:start].encode()) :]

    def read(on_ragged_row: Callable[[pyarrow.csv.InvalidRow], str] | None) -> pa.Table:
        return pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(
                column_names=columns, block_size=2**22, use_threads=on_ragged_row is None
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values='"' in text,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )

    try:
        table = read(None)
    except pa.ArrowInvalid:
        table = read(lambda row: "error" if row.text.replace(delimiter, "").strip() else "skip")
    cells = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(range(width), axis=1)
    return without_blank_rows(cells)


def without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    blank = cells[0].str.strip() == ""
    if not blank.any():
        return cells
    for column in cells.columns[1:]:
        blank &= cells[column].str.strip() == ""
    return cells[~blank]
