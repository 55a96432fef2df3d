"""Write a table whole or not at all, with text that stays text."""

import logging
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from peerage.core.errors import PeerageError
from peerage.core.files import replacing
from peerage.data.io.formats import PARQUET, table_ending

# A spreadsheet runs a cell that starts like this, unless the cell is a plain number.
FORMULA = r"(?![-+]?\d+(?:\.\d+)?$)[=+\-@\t\r]"
SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
ENDINGS = (*SEPARATORS, ".xlsx", ".jsonl", *PARQUET)
SHEET_ROWS = 2**20 - 1

log = logging.getLogger(__name__)


def require_table_path(path: Path) -> None:
    """Fail before the work, not after it."""
    if path.exists() and not path.is_file():
        raise PeerageError(f"{path} is not a plain file, so it is not overwritten")
    packable = (*SEPARATORS, ".jsonl")
    if path.suffix.lower() not in ENDINGS and table_ending(path) not in packable:
        raise PeerageError(f"{path} should end in one of {', '.join(ENDINGS)}")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """The path's ending picks the format."""
    require_table_path(path)
    ending = table_ending(path)
    if ending == ".xlsx" and len(frame) > SHEET_ROWS:
        raise PeerageError(f"{len(frame):,} rows do not fit an Excel sheet; write .csv or .parquet")
    with replacing(path) as scratch:
        if ending in PARQUET:
            frame.to_parquet(scratch, index=False)
        elif ending == ".xlsx":
            _write_sheet(frame, scratch)
        elif ending == ".jsonl":
            frame.to_json(scratch, orient="records", lines=True, force_ascii=False)
        else:
            _without_formulas(frame, path).to_csv(scratch, sep=SEPARATORS[ending], index=False)


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file, pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet("peerage")
        # Left alone, XlsxWriter turns some text into formulas and links.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        frame.to_excel(writer, sheet_name=sheet.name, index=False)


def _without_formulas(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    guarded = {}
    for name, column in frame.items():
        if not is_numeric_dtype(column):
            texts = pd.Series(column.dropna().astype(str).unique(), dtype=object)
            if len(risky := texts[texts.str.match(FORMULA)]):
                guarded[str(name)] = column.mask(column.isin(risky), "'" + column.astype(str))
    if guarded:
        log.warning(
            "In %s, cells of %s that a spreadsheet would run as a formula start with an apostrophe",
            path,
            " and ".join(guarded),
        )
    return frame.assign(**guarded)
