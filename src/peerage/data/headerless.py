"""Which column is which in a table that has no header."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.io.table import Table, as_text
from peerage.data.values import LARGEST_USUAL_RATING, as_numbers

MOST_USUAL_LEVELS = 11
MOST_COLUMNS_TRIED = 50
# Unix seconds pass this in 1973.
SMALLEST_UNIX_TIME = 1e8
DATE = (
    r"\d[-/. ]\w+[-/.,]? ?\d\d"
    r"|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\.? \d+\w*,? \d\d"
)


def find_by_position(
    table: Table,
    chosen: Mapping[str, int],
    open_roles: Sequence[str],
    optional: Collection[str],
    first: int,
) -> dict[str, int]:
    """The open roles take the free columns in order, from `first`. A time must look like one."""
    found = dict(chosen)
    for role in open_roles:
        columns = range(first, min(table.width, MOST_COLUMNS_TRIED))
        free = [column for column in columns if column not in found.values()]
        if role == "timestamp":
            free = _likeliest_times(table, free)
        if role == "rating" and role in optional and len(free) == 1:
            free = [column for column in free if _time_likeness(table.sample(column)) < 2]
        if free and role != "weight":
            found[role] = free[0]
    if "rating" in open_roles and found.keys() >= {"user", "rating"}:
        _require_clear_rating(table, found, open_roles, first)
    return found


def _likeliest_times(table: Table, free: Sequence[int]) -> list[int]:
    likeness = {column: _time_likeness(table.sample(column)) for column in free}
    best = [column for column in free if likeness[column] == max(*likeness.values(), 1)]
    if len(best) > 1:
        raise PeerageError(
            f"{table.origin} has no header, and the time may be column "
            f"{' or '.join(map(str, best[:5]))}; set dataset.timestamp to one, or to false"
        )
    return best


def _time_likeness(cells: pd.Series) -> int:
    """0: not times. 1: large numbers. 2: numbers that may be dates or Unix times. 3: dates."""
    texts = as_text(cells)
    texts = texts[texts != ""]
    numbers = as_numbers(texts)
    signs = (
        numbers > LARGEST_USUAL_RATING,
        (numbers > SMALLEST_UNIX_TIME) | ((numbers > 1900_00_00) & (numbers < 2100_00_00)),
        np.isnan(numbers) & texts.str.contains(DATE).to_numpy(bool),
    )
    return max((n for n, sign in enumerate(signs, 1) if 2 * sign.sum() > len(texts)), default=0)


def _rating_likeness(cells: pd.Series) -> int:
    """0: not ratings. 1: small whole numbers. 2: few of those, as stars are. 3: small fractions."""
    numbers = as_numbers(cells)
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < as_text(cells).ne("").sum() / 2 or len(numbers) == 0:
        return 0
    if np.median(np.abs(numbers)) > LARGEST_USUAL_RATING:
        return 0
    if (numbers % 1).any():
        return 3
    return 2 if np.abs(numbers).max() < MOST_USUAL_LEVELS else 1


def _require_clear_rating(
    table: Table, found: Mapping[str, int], guessed: Sequence[str], first: int
) -> None:
    """The usual order is trusted unless another column looks more like the ratings."""
    columns = {*range(first, min(table.width, MOST_COLUMNS_TRIED)), *found.values()}
    likeness = {column: _rating_likeness(table.sample(column)) for column in columns}
    own = likeness[found["rating"]]
    rivals = [found[role] for role in ("user", "item") if role in guessed]
    spare = [column for column in likeness if column not in found.values()]
    if own == 0 or any(likeness[c] > own for c in rivals) or any(likeness[c] >= own for c in spare):
        raise PeerageError(
            f"{table.origin} has no header, and it is unclear which column is the rating. Set "
            "dataset.user, dataset.item and dataset.rating to column positions, counted from 0; if "
            "there is no rating, set dataset.feedback=implicit"
        )
