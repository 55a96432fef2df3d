"""A column of dates or Unix times as seconds. Where two readings fit, the user is asked."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from peerage.data.io.table import TEXT, Table, as_text, distinct_texts
from peerage.data.values import NOT_RATED

DAY = 86_400
YEAR = 365.25 * DAY
# Dates outside these years, such as 9999-12-31, stand for "unknown".
PLAUSIBLE = ((1800 - 1970) * YEAR, (2200 - 1970) * YEAR)
# Unix times above this are in a finer unit than seconds: as seconds, they would be after AD 5000.
LAST_SECOND = 1e11
# Spreadsheets count days: these are 1970 and 2100. As seconds, all would be on 1 January 1970.
SERIAL_DAYS = (25_569, 73_051)
COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Day first, month first and year first. Each tries its forms in order.
ORDERS = (
    ("%Y %m %d", "%d %m %Y", "%d %m %y"),
    ("%Y %m %d", "%m %d %Y", "%m %d %y"),
    ("%Y %m %d", "%y %m %d"),
)
CLOCK = (
    r"(?i)^(?P<before>.*?)(?:T|\s+at\s+|\b)(?P<minute>\d{1,2}:\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]\.?m\b\.?)?\s*(?:(?:UTC|GMT)?\s*(?P<offset>[+-]\d\d?(?::?\d\d)?)\b)?"
    r"\s*(?:\(.*\)|(?P<zone>(?:[a-z]{2,3}[tc]|z)\b))?(?P<after>.*)$"
)
# Hours from UTC. Names that several zones share, such as IST, are left out.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
HINT = "set dataset.date_format, or dataset.timestamp=false to do without times"


def parse_times(table: Table, column: int, needed: np.ndarray, form: str | None) -> np.ndarray:
    """Unix seconds, with NaN for an empty cell. Only the `needed` rows are checked."""
    cells = table.cells[column]
    if is_datetime64_any_dtype(cells):
        seconds, empty = _seconds(pd.to_datetime(cells, utc=True)), cells.isna().to_numpy()
    elif not form and (numbers := _plain_numbers(cells)) is not None:
        seconds, empty = _from_numbers(numbers), np.isnan(numbers)
    elif not form and (dates := _iso_dates(cells)) is not None:
        seconds, empty = dates, np.isnan(dates)
    else:
        seconds, empty = _from_texts(table, column, needed, form)
    if not PLAUSIBLE[0] < seconds.min() <= seconds.max() < PLAUSIBLE[1]:
        table.refuse(needed & ~empty & ~np.isfinite(seconds), column, f"is not a time; {HINT}")
        far = (seconds <= PLAUSIBLE[0]) | (seconds >= PLAUSIBLE[1])
        hint = "empty it if the time is unknown, or set dataset.timestamp=false"
        table.refuse(needed & far, column, f"is too far from today to be a rating's time; {hint}")
    return seconds


def holds_clocks(cells: pd.Series) -> bool:
    """Whether the cells are times of day, with no date."""
    texts = as_text(cells).str.removeprefix("0 days ")
    parts = texts[texts != ""].str.extract(CLOCK)
    return len(parts) > 0 and ((parts["before"] + parts["after"]) == "").fillna(False).mean() > 0.5


def parse_clocks(table: Table, column: int, needed: np.ndarray) -> np.ndarray:
    """Seconds since midnight, and 0 for an empty cell."""
    codes, texts = distinct_texts(table.cells[column])
    rest, seconds = _split_clocks(pd.Series(texts, dtype=TEXT).str.removeprefix("0 days "))
    bad = ~rest.str.lower().isin(NOT_RATED).to_numpy(bool) | np.isnan(seconds)
    table.refuse(needed & bad[codes], column, f"is not a time of day; {HINT}")
    return seconds[codes]


def _seconds(dates: pd.Series) -> np.ndarray:
    ticks = dates.dt.tz_localize(None).to_numpy()
    return (ticks - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _cast(cells: pd.Series, *types: pa.DataType) -> pa.ChunkedArray | None:
    """The cells as the first type that all of them fit."""
    for kind in types if cells.dtype == TEXT else ():
        with suppress(pa.ArrowInvalid):
            pc.cast(pa.array(cells.iloc[:100]), kind)  # A failed cast of all would be slow.
            return pc.cast(pa.array(cells), kind)
    return None


def _plain_numbers(cells: pd.Series) -> np.ndarray | None:
    if is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    numbers = _cast(cells, pa.int64(), pa.float64())
    return None if numbers is None else np.asarray(numbers, dtype=np.float64)


def _iso_dates(cells: pd.Series) -> np.ndarray | None:
    dates = _cast(cells, pa.timestamp("us"), pa.timestamp("us", "UTC"))
    return None if dates is None else np.asarray(dates.cast(pa.int64()), dtype=np.float64) / 1e6


def _from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Digits such as 20210301, a spreadsheet's days, or Unix times. NaN for what fits none."""
    known = numbers[np.isfinite(numbers) & (numbers != 0)] if not numbers.min() > 0 else numbers
    if len(known) == 0:
        return numbers
    low, high = known.min(), known.max()
    if (compact := _from_digits(numbers, known[:: max(1, len(known) // 100)])) is not None:
        return compact
    if SERIAL_DAYS[0] < low and high < SERIAL_DAYS[1]:
        # A spreadsheet keeps milliseconds, and the same time from another file must be equal.
        return np.where(numbers == 0, 0, ((numbers - SERIAL_DAYS[0]) * DAY).round(3))
    if max(high, -low) <= LAST_SECOND:
        return numbers
    units = 1000.0 ** np.searchsorted(LAST_SECOND * 1000.0 ** np.arange(3), np.abs(numbers))
    seconds = numbers / units
    if len(np.unique(units[np.isfinite(numbers) & (numbers != 0)])) > 1:
        # Each value's size tells its unit only if it is after 1990.
        seconds[(seconds < 20 * YEAR) & (seconds != 0)] = np.nan
    return seconds


def _from_digits(numbers: np.ndarray, sample: np.ndarray) -> np.ndarray | None:
    def dates(values: np.ndarray, form: str) -> np.ndarray:
        codes, texts = distinct_texts(pd.Series(values))
        padded = pd.Series(texts, dtype=object).str.zfill(8)
        return _seconds(pd.to_datetime(padded, format=form, utc=True, errors="coerce"))[codes]

    for digits, form in COMPACT.items():
        years = sample // 10 ** (digits - 4)
        if ((years > 1900) & (years < 2100)).mean() > 0.9 and np.isfinite(
            dates(sample, form)
        ).mean() > 0.9:
            return dates(numbers, form)
    years = sample % 10**4
    if ((years > 1970) & (years < 2100) & (sample > 10**6) & (sample < 32 * 10**6)).all():
        return np.full(len(numbers), np.nan)  # Such as 25032021, which needs its format.
    return None


def _from_texts(
    table: Table, column: int, needed: np.ndarray, form: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, and which cells are empty. Each distinct date and clock time is parsed once."""
    codes, distinct = distinct_texts(table.cells[column])
    texts = pd.Series(distinct, dtype=TEXT)
    empty = texts.str.lower().isin([*NOT_RATED, "nat"]).to_numpy(bool)
    if form:
        plain = texts.astype(object)
        seconds = _seconds(pd.to_datetime(plain, format=form, utc=True, errors="coerce"))
        return seconds[codes], empty[codes]
    numeric = texts.str.fullmatch(r"-?\d+([.,]\d+)?").to_numpy(bool)
    days, clocks = _split_clocks(texts.mask(numeric | empty, ""))
    if numeric.any():
        numbers = texts[numeric].str.replace(",", ".").astype(float).to_numpy()
        clocks[numeric] = _from_numbers(numbers)
        if not (numeric | empty).all():  # Among dates, a small number is no time.
            clocks[numeric & (clocks < YEAR)] = np.nan
    day_codes, day_texts = distinct_texts(days)
    readings = [np.where(numeric, 0, day[day_codes]) + clocks for day in _day_readings(day_texts)]
    checked = ~empty & (np.bincount(codes[needed] % len(texts), minlength=len(texts)) > 0)
    best, *rivals = _likeliest(readings, checked)
    for rival in rivals:
        hint = "set dataset.date_format, for example to %d/%m/%Y"
        differs = checked & (best != rival) & ~np.isnan(best + rival)
        table.refuse(needed & differs[codes], column, f"may be day, month or year first; {hint}")
    return best[codes], empty[codes]


def _likeliest(readings: list[np.ndarray], checked: np.ndarray) -> list[np.ndarray]:
    """The readings that fit the most cells. Among them, those with no date far in the future."""
    fits = [np.isfinite(reading[checked]).sum() for reading in readings]
    fullest = [reading for reading, fit in zip(readings, fits, strict=True) if fit == max(fits)]
    if max(fits) < checked.sum():
        return fullest[:1]
    past = [each for each in fullest if not (each[checked] > time.time() + YEAR).any()]
    return past or fullest


def _day_readings(texts: list[str]) -> list[np.ndarray]:
    """The seconds at each day's start, under each of `ORDERS`."""
    spaced = pd.Series([" ".join(re.findall(r"\d+", text)) for text in texts], dtype=object)
    worded = np.array([bool(re.search("[A-Za-z]", text)) for text in texts], dtype=bool)
    by_name = np.array(
        [_worded_day(t) if w else np.nan for t, w in zip(texts, worded, strict=True)]
    )
    readings = []
    for forms in ORDERS:
        seconds = by_name
        for form in (*forms, "%Y%m%d"):
            # pandas would take 21 for the year 21.
            fits = spaced.str.fullmatch(re.sub("%[ymd]", r"\\d\\d?", form).replace("%Y", r"\d{4}"))
            parsed = pd.to_datetime(
                spaced.where(fits & ~worded), format=form, utc=True, errors="coerce"
            )
            seconds = np.where(np.isnan(seconds), _seconds(parsed), seconds)
        readings.append(seconds)
    return readings


def _worded_day(text: str) -> float:
    """A date with the month's name. dateutil fills in what is missing, which two defaults show."""
    with suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=True, ignoretz=True)
            for n in (1, 3)
        )
        if first == second:
            return first.replace(tzinfo=UTC).timestamp()
    return np.nan


def _split_clocks(texts: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Each text without its time of day; and that time in seconds after midnight UTC, or 0."""
    parts = texts.str.replace("[\xa0\u202f]", " ", regex=True).str.extract(CLOCK).fillna("")
    found = (parts["minute"] != "").to_numpy(bool)
    rest = texts.mask(found, (parts["before"] + " " + parts["after"]).str.strip(" ,-"))
    zones = parts["offset"].mask(parts["offset"] == "", parts["zone"].str.upper())
    codes, clocks = distinct_texts(parts["minute"] + " " + parts["half"] + " " + zones)
    minutes = np.array([_clock_seconds(clock) if clock else 0 for clock in clocks], dtype=float)
    seconds = parts["second"].str.replace(",", ".").mask(parts["second"] == "", "0")
    return rest, minutes[codes] + seconds.astype(float).to_numpy()


def _clock_seconds(text: str) -> float:
    def offset(name: str | None, seconds: int | None) -> Any:
        return seconds if seconds is not None else ZONES[name or "UTC"] * 3600

    with suppress(ValueError, OverflowError, KeyError):
        return parser.parse(text, default=datetime(1970, 1, 1), tzinfos=offset).timestamp()
    return np.nan
