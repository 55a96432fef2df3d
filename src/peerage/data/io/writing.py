"""Write a table whole or not at all, with text that stays text."""

import csv
import logging
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow.parquet
from pandas.api.types import infer_dtype, is_numeric_dtype
from python_calamine import CalamineWorkbook

from peerage.core.errors import PeerageError
from peerage.core.ownership import replacing, require_replaceable
from peerage.data.io.formats import PARQUET
from peerage.data.io.packing import table_ending
from peerage.data.io.table import cell_text

# A spreadsheet runs a cell that starts like this, unless the cell is a plain number. It may start
# a cell after any of these marks, since its separator depends on the country.
FORMULA = re.compile(r'(^|[;\t\r\n])(?![-+]?\d+(?:\.\d+)?\Z)(?=[ "]*[=+\-@]|\A[\t\r])')
SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
ENDINGS = (*SEPARATORS, ".xlsx", ".jsonl", *PARQUET)
SHEET, SHEET_ROWS = "peerage", 2**20 - 1
# The columns of `recommend`, `predict`, `explain` and `similar`. They mark a table as ours.
RESULT_COLUMNS = re.compile(
    "user rank item score( prediction)?( title)? source"
    "|user item prediction source( lower upper)?"
    "|part id( title)? weight( rating)? contribution"
    "|item( title)?( rating)? contribution"
    "|(item|user) rank similar score( title)?"
)

log = logging.getLogger(__name__)


def require_table_path(path: Path, inputs: Collection[str] = ()) -> None:
    """Fail before the work, not after it."""
    if path.exists() and not path.is_file():
        raise PeerageError(f"{path} is not a plain file, so it is not overwritten")
    packable = (*SEPARATORS, ".jsonl")
    if path.suffix.lower() not in ENDINGS and table_ending(path) not in packable:
        raise PeerageError(f"{path} should end in one of {', '.join(ENDINGS)}")
    require_replaceable(path.parent, {path.name: _is_result}, inputs)


def _is_result(path: Path) -> bool:
    ending = table_ending(path)
    if ending in PARQUET:
        with path.open("rb") as file:
            names = pyarrow.parquet.read_schema(file).names
    elif ending == ".xlsx":
        with CalamineWorkbook.from_path(path) as book:
            names = next(book.get_sheet_by_index(0).iter_rows()) * (book.sheet_names == [SHEET])
    elif ending == ".jsonl":
        names = pd.read_json(path.absolute(), lines=True, nrows=1).columns
    else:
        names = pd.read_csv(path.absolute(), sep=SEPARATORS[ending], nrows=0).columns
    return bool(RESULT_COLUMNS.fullmatch(" ".join(names)))


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """The path's ending picks the format."""
    require_table_path(path)
    ending = table_ending(path)
    if ending == ".xlsx" and len(frame) > SHEET_ROWS:
        raise PeerageError(f"{len(frame):,} rows do not fit an Excel sheet; write .csv or .parquet")
    frame = with_plain_ids(frame, as_text=ending == ".xlsx")
    with replacing(path, _is_result) as scratch:
        if ending in PARQUET:
            scratch.write_bytes(frame.to_parquet(index=False))
        elif ending == ".xlsx":
            _write_sheet(frame, scratch)
        elif ending == ".jsonl":
            frame.to_json(scratch, orient="records", lines=True, force_ascii=False)
        else:
            _write_delimited(frame, scratch, SEPARATORS[ending], path)


def with_plain_ids(frame: pd.DataFrame, *, as_text: bool) -> pd.DataFrame:
    """Ids from a frame may be of mixed types, or too long for a spreadsheet's numbers."""
    kept = ("string", "empty") if as_text else ("string", "empty", "integer")
    names = frame.columns.intersection(["user", "item", "similar", "id"])
    odd = [name for name in names if infer_dtype(frame[name]) not in kept]
    return frame.assign(**{name: frame[name].astype(object).map(cell_text) for name in odd})


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file, pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet(SHEET)
        # Left alone, XlsxWriter turns some text into formulas and links.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        frame.to_excel(writer, sheet_name=sheet.name, index=False)


def _write_delimited(frame: pd.DataFrame, scratch: Path, separator: str, path: Path) -> None:
    guarded = {}
    quoting: int = csv.QUOTE_MINIMAL
    for name, column in frame.items():
        texts = [] if is_numeric_dtype(column) else list(map(str, column.dropna().unique()))
        if safe := {text: FORMULA.sub(r"\1'", text) for text in texts if FORMULA.search(text)}:
            guarded[str(name)] = column.map(safe).fillna(column)
        # Before Python 3.13, the csv module leaves a lone carriage return unquoted.
        if any("\r" in text for text in texts):
            quoting = csv.QUOTE_ALL
    if guarded:
        log.warning(
            "In %s, cells of %s that a spreadsheet would run as a formula start with an apostrophe",
            path,
            " and ".join(guarded),
        )
    frame.assign(**guarded).to_csv(scratch, sep=separator, index=False, quoting=quoting)
