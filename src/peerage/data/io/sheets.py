"""An Excel or OpenDocument workbook as a `Table`."""

import io
import re
import zipfile
from collections.abc import Iterator

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from peerage.core.errors import PeerageError
from peerage.data.io.delimited import NoRows, frame_of_rows
from peerage.data.io.header import SAMPLE_ROWS, Expected, find_start
from peerage.data.io.packing import require_within_limit
from peerage.data.io.table import Table, cell_text

# Calamine holds every cell up to the farthest one, at about 60 bytes each with Python's lists.
CELLS_ALWAYS_ALLOWED = 3_000_000
# A spreadsheet keeps 15 digits of a number.
FIRST_INEXACT_NUMBER = 1e15


def parse_workbook(
    data: bytes, origin: str, expected: Expected, sheet: str | int | None, header: bool | None
) -> Table:
    """The chosen sheet, or else the one whose header names the columns, or else the first."""
    if zipfile.is_zipfile(io.BytesIO(data)):
        _require_bounded(zipfile.ZipFile(io.BytesIO(data)), origin)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = (
        [_chosen_sheet(book.sheet_names, sheet, origin)]
        if sheet is not None
        else [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
    )
    tables = dict(_tables(book, names, origin, expected, header))
    if not tables:
        raise NoRows(f"{origin} is empty")
    fitting = [name for name, table in tables.items() if expected.names_columns(table.names or ())]
    if len(fitting) > 1:
        raise PeerageError(
            f"{origin} has such a table on the sheets {', '.join(map(repr, fitting))}; "
            "set dataset.sheet"
        )
    return tables[fitting[0] if fitting else max(tables, key=lambda n: tables[n].width > 1)]


def _chosen_sheet(names: list[str], sheet: str | int, origin: str) -> str:
    for name in names:
        if name.casefold() == str(sheet).casefold():
            return name
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    listed = ", ".join(map(repr, names))
    raise PeerageError(f"dataset.sheet={sheet} is not in {origin}: its sheets are {listed}")


def _tables(
    book: CalamineWorkbook, names: list[str], origin: str, expected: Expected, header: bool | None
) -> Iterator[tuple[str, Table]]:
    for name in names:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        grid = np.array([list(map(_text, row)) for row in rows], dtype=object, ndmin=2)
        filled = grid != ""
        lines = np.flatnonzero(filled.any(axis=1))
        if len(lines) == 0:
            continue
        grid = grid[lines][:, filled.any(axis=0)]
        start = find_start(grid[:SAMPLE_ROWS].tolist(), expected, header)
        # A column that only the titles use is no part of the table.
        titles = start.rows_above - (start.names is not None)
        used = (grid[titles:] != "").any(axis=0)
        cells = frame_of_rows(grid[start.rows_above :, used].tolist(), int(used.sum()))
        columns = start.names and [
            text for text, kept in zip(start.names, used, strict=True) if kept
        ]
        several = len(names) > 1
        place = f"{origin}, sheet {name!r}" if several else origin
        whole = f"{place} (of {len(names)}; dataset.sheet picks another)" if several else origin
        notes = (*[f"sheet {name!r} of {len(names)}"] * several, *start.notes)

        def place_of(
            row: int, at: str = place, rows: np.ndarray = lines[start.rows_above :]
        ) -> str:
            return f"{at}, line {rows[row] + 1}"

        yield name, Table(cells, columns, whole, place_of, notes)


def _text(value: object) -> str:
    """Cells become text, to be read by the same rules as those of a delimited file."""
    if isinstance(value, float | int) and abs(value) >= FIRST_INEXACT_NUMBER:
        return f"{value:.14E}"
    return cell_text(value)


def _require_bounded(book: zipfile.ZipFile, origin: str) -> None:
    """Refuse a sheet whose extent is out of all proportion to what it holds."""
    require_within_limit(sum(part.file_size for part in book.infolist()), origin)
    for part in book.infolist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", part.filename):
            continue
        allowed = max(CELLS_ALWAYS_ALLOWED, part.file_size)
        with book.open(part) as file:
            declared = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(2000))
        if declared and _column_number(declared[1]) * int(declared[2]) <= allowed:
            continue
        # The declared extent also covers cells that only have a format.
        cells = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', book.read(part))
        column = max({letters for letters, _ in cells}, key=_column_number, default=b"A")
        row = max((int(number) for _, number in cells), default=1)
        if _column_number(column) * row > allowed:
            raise PeerageError(
                f"{origin} has {len(cells):,} cells, but they reach to column {column.decode()} "
                f"and row {row:,}; delete the stray cells, or save the table as CSV"
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
