"""What a rating's cell means, and when a column of ratings needs a question."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype

from peerage.data.io.table import TEXT, Table, distinct_texts

DecimalMark = Literal[".", ","] | None

NOT_RATED = ("", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")
WORDS = {"true": "1", "false": "0"}
# As in "4", "4/5", "4 stars" and "4.0 out of 5 stars".
SPELT_RATING = r"^(?P<value>.*?)(?:\s*(?:/|out of)\s*(?P<top>\d+))?\s*(?:stars?|★)?$"
# With {0} between the thousands, and {1} as the decimal mark.
GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+(?:[{1}]\d+)?"
MAX_RATING = 1e9
LARGEST_USUAL_RATING = 100
# A level this many times rarer than the next one is no part of the scale.
RARITY = 1000
FEWEST_TO_SHOW_A_SCALE = 20


def as_numbers(column: pd.Series) -> np.ndarray:
    """Any column as float64, with NaN for what is not a rating. "4,5" is 4.5."""
    if (numbers := _plain_numbers(column)) is not None:
        return numbers
    codes, texts = distinct_texts(column)
    return _to_numbers(_spelt(texts)["value"], ",")[codes]


def _plain_numbers(column: pd.Series) -> np.ndarray | None:
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype != TEXT:
        return None
    try:
        return pc.cast(pa.array(column), pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _spelt(texts: Sequence[str]) -> pd.DataFrame:
    """The `value` of each text, and the `top` of the scale where it gives one."""
    lower = pd.Series(texts, dtype=TEXT).str.lower().str.replace("\N{MINUS SIGN}", "-")
    return lower.replace(WORDS).str.extract(SPELT_RATING).fillna("")


def _to_numbers(texts: pd.Series, decimal: DecimalMark) -> np.ndarray:
    """With a decimal comma, a point that cannot part thousands is a decimal point too."""
    thousands, mark = (".", ",") if decimal == "," else (",", ".")
    grouped = texts.str.fullmatch(GROUPED.format(thousands + " '\xa0\u202f", mark))
    plain = texts.where(~grouped, texts.str.replace(f"[{thousands} '\xa0\u202f]", "", regex=True))
    plain = plain.str.replace(mark, ".").astype(object)
    return pd.to_numeric(plain, errors="coerce").to_numpy(np.float64)


def parse_ratings(
    table: Table,
    column: int,
    scale: tuple[float, float] | None = None,
    unrated: Sequence[float | str] = (),
    decimal: DecimalMark = None,
    role: str = "rating",
) -> np.ndarray:
    """Ratings as float32, with NaN for a cell that is not rated."""
    cells = table.cells[column]
    if is_numeric_dtype(cells):
        codes, values = None, cells.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, texts = distinct_texts(cells)
        markers = [*NOT_RATED, *(each.lower() for each in unrated if isinstance(each, str))]
        values = _read_texts(table, column, codes, texts, markers, decimal, role)

    def refuse(bad: np.ndarray, problem: str) -> None:
        if bad.any():
            table.refuse(bad if codes is None else bad[codes], column, problem)

    if numbers := [each for each in unrated if not isinstance(each, str)]:
        marked = np.isin(values.astype(np.float32), np.array(numbers, dtype=np.float32))
        values = np.where(marked, np.nan, values)
    refuse(np.isinf(values), "is not a number")
    refuse(np.abs(values) > MAX_RATING, f"is too large to be a {role}")
    values = values.astype(np.float32)
    if scale:
        low, high = np.array(scale, dtype=np.float32)
        refuse((values < low) | (values > high), f"is outside the scale {low:g} to {high:g}")
    return values if codes is None else values[codes]


def _read_texts(
    table: Table,
    column: int,
    codes: np.ndarray,
    texts: list[str],
    markers: Sequence[str],
    decimal: DecimalMark,
    role: str,
) -> np.ndarray:
    """The number for each distinct text."""

    def refuse(bad: pd.Series | np.ndarray, problem: str) -> None:
        if bad.any():
            table.refuse(np.asarray(bad, dtype=bool)[codes], column, problem)

    empty = np.array([text.lower() in markers for text in texts], dtype=bool)
    spelt = _spelt(texts)
    written, tops = spelt["value"].mask(empty, ""), spelt["top"]
    values = _to_numbers(written, decimal or ".")
    if decimal is None:
        with_comma = _to_numbers(written, ",")
        unclear = (values != with_comma) & ~np.isnan(values + with_comma)
        has_comma = written.str.contains(",").to_numpy(bool)
        has_point = written.str.contains(".", regex=False).to_numpy(bool)
        commas = (has_comma & np.isnan(values) & ~np.isnan(with_comma)).any()
        points = (has_point & ~unclear).any() or (has_comma & np.isnan(with_comma)).any()
        # 3.125 is a rating, but beside 950 or 4,5 the point of 1.200 may part thousands.
        large = (values[~has_point & ~has_comma] >= LARGEST_USUAL_RATING).any()
        doubted = has_comma & (commas == points) | has_point & (commas or (large and not points))
        refuse(
            unclear & doubted, "may have a decimal mark or a thousands mark; set dataset.decimal"
        )
        values = np.where(np.isnan(values) | unclear & has_comma & commas, with_comma, values)
    hint = "; if it means no rating, set dataset.unrated" * (role == "rating")
    refuse(np.isnan(values) & ~empty, f"is not a number{hint}")
    if len(given := tops[(tops != "") & ~empty]):
        refuse((tops != "") & ~empty & (tops != given.iloc[0]), f"is not out of {given.iloc[0]}")
        refuse(values > float(given.iloc[0]), f"is more than {given.iloc[0]}")
    return values


def require_clear_scale(table: Table, column: int, values: np.ndarray) -> None:
    """Ask about values that may mean "not rated", or that are far off the scale of the others."""
    counted = pc.value_counts(pa.array(values))
    levels, places = np.unique(counted.field(0).to_numpy(), return_inverse=True)
    counts = np.bincount(places, counted.field(1).to_numpy())[~np.isnan(levels)]
    levels = levels[~np.isnan(levels)].astype(np.float64)
    if len(levels) < 3:
        return

    def ask(bad: np.ndarray, problem: str) -> None:
        value = values[bad.argmax()]
        table.refuse(
            bad,
            column,
            f"{problem}. If it means no rating, set dataset.unrated={value:g}; if it is a rating, "
            f"set dataset.scale=[{levels[0]:g},{levels[-1]:g}]",
        )

    share_of_zeros = counts[levels == 0].sum() / counts.sum()
    if share_of_zeros > 0.5 and len(levels) > (3 if levels[0] == 0 else 11):
        ask(values == 0, f"is {share_of_zeros:.0%} of the ratings")
    if levels[0] == -1 and levels[1] >= 0 and levels[-1] >= 3:
        ask(values == -1, "is the only rating below 0")
    for sign, order in ((1, slice(None)), (-1, slice(None, None, -1))):
        if (end := _end_of_scale(sign * levels[order], counts[order])) is not None:
            ask(sign * values > end, f"is far off the other ratings, which end at {sign * end:g}")


def _end_of_scale(levels: np.ndarray, counts: np.ndarray) -> float | None:
    """The highest level that is on the scale, if some are beyond it. `levels` rise."""
    below, gaps, spans = counts.cumsum()[:-1], np.diff(levels), levels[:-1] - levels[0]
    above, steps = counts.sum() - below, np.arange(len(gaps))
    # A few levels, such as 1, 2 and 5, may be far apart by design.
    far = (gaps > spans * np.where(steps >= 3, 1, 8)) & (steps > 0)
    # A code for "not rated", such as 99, is one whole number. Slips of the hand are few.
    is_code = (steps == len(gaps) - 1) & (levels[1:] % 1 == 0)
    far &= (below >= FEWEST_TO_SHOW_A_SCALE) & (is_code | (above * FEWEST_TO_SHOW_A_SCALE <= below))
    rare = (RARITY * above <= counts[:-1]) & (steps > 0)
    usual = np.abs(levels[:-1]) <= LARGEST_USUAL_RATING
    ends = levels[:-1][(far | rare) & usual]
    return float(ends[0]) if len(ends) else None
