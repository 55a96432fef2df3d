"""What is particular to a log of clicks or purchases: weights, returns, guests and titles."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.io.table import Table, as_text, distinct_texts
from peerage.data.names import OTHER_IDS, TITLES, is_other_id, plain
from peerage.data.values import NOT_RATED, DecimalMark, as_numbers, parse_ratings

LARGEST_STARS = 10
NO_RATING = "price|cost|amount|invoice|order|basket|session|hour|day|month|position"
# In a shorter table, ids are small numbers too.
FEWEST_ROWS_TO_DOUBT_IDS = 50
# A table with a row for this share of all pairs is a melted matrix.
NEARLY_EVERY_PAIR = 0.9


def require_no_unnamed_rating(table: Table, columns: Mapping[str, int]) -> None:
    """A column of small numbers may be ratings, which must not pass for clicks in silence."""
    spare = [column for column in range(table.width) if column not in columns.values()]
    if table.names:
        names = table.names
        ids = {
            c for c in spare if is_other_id(names[c]) or plain(names[c]) in ("", "id", *OTHER_IDS)
        }
        spare = [c for c in spare if c not in ids and not re.search(NO_RATING, plain(names[c]))]
    elif len(table.cells) >= FEWEST_ROWS_TO_DOUBT_IDS:
        spare.append(columns["item"])
    for column in spare:
        texts = as_text(table.sample(column))
        numbers = as_numbers(texts[~texts.str.lower().isin(NOT_RATED)])
        levels = np.unique(numbers[np.isfinite(numbers)])
        if len(levels) > 1 and np.mean(np.abs(numbers) <= LARGEST_STARS) > 0.95:
            label = table.label(column)
            raise PeerageError(
                f"{table.origin} has no column that is known as the rating, but column {label} "
                f"holds {levels[0]:g} to {levels[-1]:g}. If those are ratings, set "
                f"dataset.rating={label}; if not, set dataset.feedback=implicit"
            )


def without_anonymous_rows(table: Table, columns: Mapping[str, int]) -> Table:
    """A shop's log has rows for guests, and for charges that are no product."""
    for role in ("user", "item"):
        codes, texts = distinct_texts(table.cells[columns[role]])
        missing = np.array([text.lower() in ("", "nan", "null", "\\n") for text in texts])[codes]
        if not missing.all():
            table = table.without_rows(missing, f"row(s) with no {role}")
    return table


def with_weights(table: Table, column: int, decimal: DecimalMark) -> tuple[Table, np.ndarray]:
    """The rows whose weight is above 0, and those weights. An empty cell counts as 1."""
    weights = np.nan_to_num(parse_ratings(table, column, decimal=decimal, role="weight"), nan=1)
    what = f"row(s) whose {table.label(column)} is 0 or less, such as returns,"
    return table.without_rows(weights <= 0, what), weights[weights > 0]


def titles_in(
    table: Table, columns: Mapping[str, int], items: np.ndarray, item_ids: pd.Index
) -> pd.Series | None:
    """Each item's commonest text in a column such as `Description`, if the log has one."""
    for column, name in enumerate(table.names or ()):
        if column in columns.values() or plain(name) not in {*TITLES, "description"} - {"name"}:
            continue
        codes, texts = distinct_texts(table.cells[column])
        counts = pd.DataFrame({"item": items, "code": codes}).value_counts().reset_index()
        counts["title"] = np.array(texts, dtype=object)[counts["code"]]
        counts = counts[counts["title"] != ""].sort_values(
            ["count", "title"], ascending=[False, True]
        )
        best = counts.drop_duplicates("item")
        if best["count"].sum() > len(items) / 2:
            return pd.Series(best["title"].to_numpy(object), item_ids[best["item"]], dtype=object)
    return None


def is_melted(users: np.ndarray, items: np.ndarray, n_users: int, n_items: int) -> bool:
    """Whether there is a row for nearly every pair, so that an empty one is no event."""
    least = NEARLY_EVERY_PAIR * n_users * n_items
    return len(users) >= least and len(np.unique(users.astype(np.int64) * n_items + items)) >= least
