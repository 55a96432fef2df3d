"""Write a table whole or not at all, with text that stays text."""

import logging
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from peerage.files import replacing

# A spreadsheet runs a cell that starts like this, unless the cell is a plain number.
FORMULA = r"(?![-+]?\d+(?:\.\d+)?$)[=+\-@\t\r]"

log = logging.getLogger(__name__)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        _without_formulas(frame, path).to_csv(scratch, index=False)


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
