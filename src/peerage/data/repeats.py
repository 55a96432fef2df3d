"""Sort events by user and item, and make one rating of each pair's repeats."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

Times = np.ndarray | None


class SortedPairs(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    times: Times
    repeated: np.ndarray  # The positions of the events whose pair has several.


def sorted_pairs(
    users: np.ndarray, items: np.ndarray, values: np.ndarray, times: Times
) -> SortedPairs:
    """One rating for each pair: the mean of those at its latest time. NaN is the earliest time."""
    order = None
    item_bits, row_bits = int(items.max()).bit_length(), len(items).bit_length()
    pairs = np.left_shift(users, item_bits, dtype=np.int64)
    pairs |= items
    if (pairs[1:] < pairs[:-1]).any():
        if int(users.max()).bit_length() + item_bits + row_bits < 64:
            # Sorting numbers that end in their row is several times faster than an argsort.
            pairs <<= row_bits
            pairs |= np.arange(len(pairs), dtype=np.min_scalar_type(len(pairs)))
            pairs.sort()
            order = pairs & (1 << row_bits) - 1
            pairs >>= row_bits
        else:
            order = pairs.argsort()
            pairs = pairs[order]
        with ThreadPoolExecutor() as pool:
            moved = None if times is None else pool.submit(times.take, order)
            values, times = values.take(order), moved.result() if moved else None
    else:
        values, times = values.copy(), None if times is None else times.copy()
    again = np.concatenate([[False], pairs[1:] == pairs[:-1]])
    rows = np.flatnonzero(again | np.roll(again, -1))
    if len(rows):
        _merge_into_firsts(rows, again, values, times)
        first = ~again
        pairs, values, times = pairs[first], values[first], None if times is None else times[first]
    users = pairs >> item_bits
    pairs &= (1 << item_bits) - 1
    return SortedPairs(users, pairs, values, times, rows if order is None else order[rows])


def _merge_into_firsts(
    rows: np.ndarray, again: np.ndarray, values: np.ndarray, times: Times
) -> None:
    starts = np.flatnonzero(~again[rows])
    counted = np.ones(len(rows))
    if times is not None:
        latest = np.fmax.reduceat(times[rows], starts)
        each = latest.repeat(np.diff(starts, append=len(rows)))
        counted = ((times[rows] == each) | np.isnan(each)).astype(np.float64)
        times[rows[starts]] = latest
    totals = np.add.reduceat(values[rows] * counted, starts)
    values[rows[starts]] = totals / np.add.reduceat(counted, starts)


def with_missing_times_first(users: np.ndarray, times: np.ndarray) -> Times:
    """A rating with no time gets its user's earliest, or else the earliest of all."""
    missing = np.isnan(times)
    if missing.all():
        return None
    earliest = np.full(users.max() + 1, np.nan)
    np.fmin.at(earliest, users, times)
    return np.where(missing, np.nan_to_num(earliest, nan=np.nanmin(times))[users], times)
