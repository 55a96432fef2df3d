"""Turn a column of raw cells into ids, ratings or times."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from peerage.data.io.table import Table

NOT_RATED = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
# Unix times above this are in a finer unit than seconds: as seconds, they would be after AD 5000.
LAST_SECOND = 1e11
# Spreadsheets count days: these are 1970 and 2100. As seconds, all would be on 1 January 1970.
SERIAL_DAYS = (25_569, 73_051)
MAX_RATING = 1e9


def id_text(value: Any) -> str:
    """An id as the user would write it. Spreadsheets and NaN turn 7 into 7.0, which is undone.

    >>> id_text(7.0), id_text("007"), id_text(None)
    ('7', '007', '')
    """
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip()


def encode_text(values: Any) -> tuple[np.ndarray, pd.Index]:
    """Each value's place among the sorted distinct texts, and those texts."""
    codes, distinct = pd.factorize(pd.Series(values))
    # The code -1 marks a missing value, and picks the last text.
    texts = [*map(id_text, distinct.to_numpy(object)), *[""] * bool((codes < 0).any())]
    places, ids = pd.factorize(np.array(texts, dtype=object), sort=True)
    return places[codes], pd.Index(ids, dtype=object)


def as_text(column: pd.Series) -> pd.Series:
    """Any column as trimmed text, with "" where nothing is."""
    if column.dtype == pd.ArrowDtype(pa.string()):
        return column.fillna("").str.strip()
    return column.astype(object).map(id_text).astype(pd.ArrowDtype(pa.string()))


def as_numbers(column: pd.Series) -> np.ndarray:
    """Any column as float64, with NaN for what is not a number. "4,5" is 4.5."""
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    text = column if column.dtype == pd.ArrowDtype(pa.string()) else as_text(column)
    try:
        return pc.cast(pa.array(text), pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        codes, distinct = pd.factorize(as_text(text))
        plain = pd.Series(distinct.tolist(), dtype=object).str.replace(",", ".")
        numbers = pd.to_numeric(plain.str.replace("\N{MINUS SIGN}", "-"), errors="coerce")
        return numbers.to_numpy(np.float64)[codes]


def parse_ids(table: Table, column: int) -> tuple[np.ndarray, pd.Index]:
    codes, ids = encode_text(table.cells[column])
    if len(ids) and ids[0] == "":
        table.refuse(codes == 0, column, "is empty, where an id should be")
    return codes, ids


def parse_ratings(table: Table, column: int, scale: tuple[float, float] | None) -> np.ndarray:
    """Ratings, with NaN for an empty cell."""
    values = as_numbers(table.cells[column])
    unread = np.isnan(values)
    unread[unread] = ~as_text(table.cells[column][unread]).str.lower().isin(NOT_RATED)
    table.refuse(unread | np.isinf(values), column, "is not a number")
    table.refuse(np.abs(values) > MAX_RATING, column, "is too large to be a rating")
    if scale:
        low, high = np.array(scale, dtype=np.float32)
        outside = (values.astype(np.float32) < low) | (values.astype(np.float32) > high)
        table.refuse(outside, column, f"is outside the scale {low:g} to {high:g}")
    return values


def parse_times(table: Table, column: int, needed: np.ndarray, form: str | None) -> np.ndarray:
    """Unix seconds, from Unix times in any unit or from dates. Only `needed` rows must have one."""
    cells = table.cells[column]
    if is_datetime64_any_dtype(cells):
        seconds = _seconds(pd.to_datetime(cells, utc=True))
    elif form:
        seconds = _seconds(pd.to_datetime(as_text(cells), format=form, utc=True, errors="coerce"))
    elif np.isfinite(as_numbers(cells.iloc[[needed.argmax()]])).all():
        seconds = _unix_seconds(as_numbers(cells))
    else:
        seconds = _date_seconds(table, column, needed)
    hint = "set dataset.date_format, or dataset.timestamp=false to do without times"
    table.refuse(needed & ~np.isfinite(seconds), column, f"is not a time; {hint}")
    return seconds


def _seconds(dates: pd.Series) -> np.ndarray:
    elapsed = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
    return elapsed.to_numpy(np.float64, na_value=np.nan)


def _unix_seconds(numbers: np.ndarray) -> np.ndarray:
    finite = numbers[np.isfinite(numbers)]
    if len(finite) and finite.min() > 1900_00_00 and finite.max() < 2100_00_00:
        dates = pd.to_datetime(
            as_text(pd.Series(numbers)), format="%Y%m%d", utc=True, errors="coerce"
        )
        if dates.notna().sum() == len(finite):
            return _seconds(dates)
    if len(finite) and finite.min() > SERIAL_DAYS[0] and finite.max() < SERIAL_DAYS[1]:
        return (numbers - SERIAL_DAYS[0]) * 86_400
    unit, largest = 1, np.abs(finite).max(initial=0)
    while largest / unit > LAST_SECOND:
        unit *= 1000
    return numbers / unit


def _date_seconds(table: Table, column: int, needed: np.ndarray) -> np.ndarray:
    """Read dates in ISO form, or in the first row's form if only one day and month order fits."""
    codes, distinct = pd.factorize(as_text(table.cells[column]))
    texts = pd.Series(distinct.tolist(), dtype=object)
    first = texts[codes[needed.argmax()]]
    with warnings.catch_warnings(action="ignore"):
        forms = {guess_datetime_format(first, dayfirst=order) or "mixed" for order in (False, True)}
    if any(form.startswith("%Y-") for form in forms):
        forms = {"ISO8601"}
    elif any(form.startswith("%Y") for form in forms):
        forms = {max(forms)}  # Nobody writes year, day, month.
    readings = [
        _seconds(pd.to_datetime(texts, format=form, dayfirst=day, utc=True, errors="coerce"))[codes]
        for form in sorted(forms)
        for day in ((False, True) if form == "mixed" else (False,))
    ]
    whole = [seconds for seconds in readings if np.isfinite(seconds[needed]).all()]
    if len(whole) == 2:
        hint = "set dataset.date_format, for example to %d/%m/%Y"
        table.refuse(needed & (whole[0] != whole[1]), column, f"may be day or month first; {hint}")
    return max(readings, key=lambda seconds: np.isfinite(seconds).sum())
