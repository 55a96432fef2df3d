"""Find where a table starts in rows of text: below any titles, and with or without a header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

Row = Sequence[str]

SAMPLE_ROWS = 200
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average", re.IGNORECASE)
NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*")


class Expected(Protocol):
    """What the caller knows of the table that it wants."""

    @property
    def min_columns(self) -> int: ...

    def names_columns(self, row: Row) -> bool:
        """Whether the row holds the names of the wanted columns."""

    def may_be_header(self, row: Row) -> bool:
        """Whether the row, being a table's first, is a header of other names."""


class Start(NamedTuple):
    rows_above: int  # The titles and the header.
    width: int
    names: list[str] | None
    notes: tuple[str, ...]


def find_start(rows: Sequence[Row], expected: Expected, header: bool | None) -> Start:
    """`rows` are the first that are not blank. `header` overrules the guess if it is set."""
    width = max(Counter(map(len, rows)).items(), key=lambda entry: entry[::-1])[0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    # With no header to vouch for it, only a lone cell is a title: anything more may be data.
    lone = next((n for n, count in enumerate(filled) if count > 1 or width == 1), 0)
    if header is False:
        return _start(lone, width, None)
    for position, row in enumerate(rows):
        if expected.names_columns(row) and (position >= lone or len(row) == width == 1):
            names = _aligned([cell.strip() for cell in row], rows[position + 1 :], width)
            return _start(position, len(names), names)
        if len(row) == width and filled[position] >= expected.min_columns and _has_number(row):
            break
    full = (n for n, row in enumerate(rows) if len(row) == width and n >= lone)
    first = next(full, lone)
    names = [cell.strip() for cell in rows[first]]
    if header or expected.may_be_header(names):
        return _start(first, width, names)
    positions = list(map(str, range(width)))
    if width > 1 and names == positions:
        note = f"the line {','.join(names[:3])} taken for a header (dataset.header=false reads it)"
        return Start(first + 1, width, None, (*_start(first, width, None).notes, note))
    if width > 2 and names == ["", *positions[:-1]]:  # The same from pandas, with its index.
        return _start(first, width, names)
    return _start(lone, width, None)


def _start(titles: int, width: int, names: list[str] | None) -> Start:
    notes = (f"{titles} title line(s) passed over",) * (titles > 0)
    return Start(titles + (names is not None), width, names, notes)


def _has_number(row: Row) -> bool:
    return any(NUMBER.fullmatch(cell) for cell in row)


def _aligned(names: list[str], body: Sequence[Row], width: int) -> list[str]:
    """A header may differ from its rows by a last separator, or lack a name for R's row numbers."""
    while len(names) > width and not names[-1]:
        names = names[:-1]
    whole = [row for row in body if len(row) == width]
    if len(names) != width - 1 or not whole:
        return names
    if not any(row[-1].strip() for row in whole):
        return [*names, ""]
    numbered = [int(row[0]) if row[0].isdecimal() else 0 for row in whole]
    counts_rows = numbered[0] == 1 and all(b == a + 1 for a, b in pairwise(numbered))
    return ["", *names] if counts_rows and len(whole) > 3 else names
