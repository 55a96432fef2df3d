"""Decide which column holds the user, the item, the rating and the time."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.cells import as_numbers, as_text
from peerage.data.io.table import Table

# A name, a position from 0, None to work it out, or False for "there is none".
Choice = str | int | bool | None

_PEOPLE = "user customer member reviewer reader client account person visitor rater"
_THINGS = "item movie product film book joke song track anime game article business recipe"


def _id_names(nouns: str, others: str) -> list[list[str]]:
    return [[f"{noun}id" for noun in nouns.split()], nouns.split(), others.split()]


# For each role, its usual names in tiers: a better tier wins, and two in one tier are ambiguous.
USUAL_NAMES = {
    "user": _id_names(_PEOPLE, "uid username"),
    "item": _id_names(_THINGS, "iid asin isbn sku title"),
    "rating": [
        ["rating", "ratings"],
        ["stars", "starrating", "userrating", "bookrating", "score", "overall"],
        ["rate", "grade", "value"],
    ],
    "timestamp": [
        ["timestamp", "ratedat", "unixreviewtime", "unixtime", "datetime"],
        ["date", "ratingdate", "reviewdate", "createdat", "ts"],
        ["time"],
    ],
    "text": [["text", "review", "reviewtext", "reviewcontent"], ["content", "comment", "body"]],
}
SAMPLE_ROWS = 10_000
LARGEST_USUAL_RATING = 100
MOST_USUAL_LEVELS = 11


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def is_header(row: Sequence[str], chosen: Mapping[str, Choice]) -> bool:
    """Whether a table's first row names its columns, given the roles that are wanted."""
    names = {_plain(cell) for cell in row}
    if any(isinstance(choice, str) and _plain(choice) in names for choice in chosen.values()):
        return True
    if np.isfinite(as_numbers(pd.Series(row, dtype=object))).any():
        return False
    if any(names_a(role, row) for role in chosen):
        return True
    # A row of ratings holds a number, unless its rating is empty.
    return "rating" in chosen and sum(bool(cell.strip()) for cell in row) >= len(chosen) - 1


def names_a(role: str, names: Sequence[str]) -> bool:
    """Whether any of the names is a usual one for the role."""
    return any(_plain(name) in tier for name in names for tier in USUAL_NAMES[role])


def find_columns(table: Table, chosen: Mapping[str, Choice]) -> dict[str, int]:
    """The position of each role in `chosen`. Only the timestamp may be absent."""
    found = {
        role: _chosen_column(table, role, choice)
        for role, choice in chosen.items()
        if choice is not None and choice is not False
    }
    if len(set(found.values())) < len(found):
        raise PeerageError(f"{table.origin}: one column is set for two of {', '.join(found)}")
    open_roles = [role for role, choice in chosen.items() if choice is None]
    for role in open_roles:
        free = [column for column in range(table.width) if column not in found.values()]
        find = _named_column if table.names else _unnamed_column
        if (column := find(table, role, free)) is not None:
            found[role] = column
        elif role != "timestamp":
            raise PeerageError(_missing(table, role))
    if not table.names and "rating" in open_roles and "user" in chosen:
        _check_rating_is_clear(table, found, open_roles)
    return found


def _listing(table: Table) -> str:
    if table.names:
        return f"its columns are {', '.join(map(repr, table.names[:20]))}"
    return f"it has {table.width} column(s) and no header"


def _missing(table: Table, role: str) -> str:
    message = f"{table.origin} has no {role} column: {_listing(table)}"
    if role == "rating":
        message += ". A log of purchases or clicks holds no ratings to learn from"
    return f"{message}. Name the column '{role}', or set dataset.{role}"


def _chosen_column(table: Table, role: str, choice: str | int) -> int:
    names = table.names or []
    if isinstance(choice, str):
        for form in (str, _plain):
            if (forms := [form(name) for name in names]).count(form(choice)) == 1:
                return forms.index(form(choice))
    elif choice is not True and 0 <= choice < table.width:
        return choice
    raise PeerageError(f"dataset.{role}={choice} is not in {table.origin}: {_listing(table)}")


def _named_column(table: Table, role: str, free: Sequence[int]) -> int | None:
    names = table.names or []
    for tier in USUAL_NAMES[role]:
        matches = [column for column in free if _plain(names[column]) in tier]
        if len(matches) > 1:
            either = " or ".join(map(table.label, matches))
            raise PeerageError(f"{table.origin}: the {role} may be {either}; set dataset.{role}")
        if matches:
            return matches[0]
    return None


def _unnamed_column(table: Table, role: str, free: Sequence[int]) -> int | None:
    """With no header, the roles take the free columns in order; a time must look like one."""
    if role == "timestamp":
        free = [column for column in free if _looks_like_times(table.cells[column].head(100))]
    return free[0] if free else None


def _looks_like_times(cells: pd.Series) -> bool:
    dated = as_text(cells).str.contains(r"\d[-/. ]\w+[-/.,]? ?\d\d")
    numbers = as_numbers(cells)
    return bool(np.where(np.isnan(numbers), dated, numbers > LARGEST_USUAL_RATING).mean() > 0.5)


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


def _check_rating_is_clear(table: Table, found: Mapping[str, int], guessed: Sequence[str]) -> None:
    """The usual order is trusted unless another column looks more like the ratings."""
    sample = table.cells.iloc[:: max(1, len(table.cells) // SAMPLE_ROWS)]
    likeness = {column: _rating_likeness(sample[column]) for column in range(table.width)}
    own = likeness[found["rating"]]
    rivals = [found[role] for role in ("user", "item") if role in guessed]
    spare = [column for column in likeness if column not in found.values()]
    if own == 0 or any(likeness[c] > own for c in rivals) or any(likeness[c] >= own for c in spare):
        raise PeerageError(
            f"{table.origin} has no header, and it is unclear which column is the rating. Set "
            "dataset.user, dataset.item and dataset.rating to column positions, counted from 0"
        )
