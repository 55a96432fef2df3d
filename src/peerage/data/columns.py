"""Decide which column holds the user, the item, the rating and the time."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.headerless import find_by_position
from peerage.data.io.header import Row
from peerage.data.io.table import Table, as_text
from peerage.data.names import TITLES, USUAL_NAMES, is_other_id, is_usual, plain
from peerage.data.values import NOT_RATED, as_numbers

# A name, a position from 0, None to work it out, or False for "there is none".
ColumnChoice = str | int | bool | None

MOST_NAMES_TRIED = 200


@dataclass(frozen=True)
class Roles:
    """The columns that a table should have. Only the `optional` ones may be absent."""

    chosen: Mapping[str, ColumnChoice]
    known: Mapping[str, str] = field(default_factory=dict)  # Their names in the training data.
    optional: Collection[str] = ("timestamp", "weight")

    @property
    def min_columns(self) -> int:
        return len(self.chosen.keys() - {"timestamp", "weight"})

    def is_name_of(self, role: str, name: str) -> bool:
        given = (self.chosen.get(role), self.known.get(role))
        return is_usual(role, name) or any(
            isinstance(each, str) and plain(each) == plain(name) for each in given
        )

    def names_columns(self, row: Row) -> bool:
        cells = row[:MOST_NAMES_TRIED]
        roles = self.chosen.keys() - {"weight"}
        named = sum(any(self.is_name_of(role, cell) for cell in cells) for role in roles)
        return named >= min(2, self.min_columns)

    def may_be_header(self, row: Row) -> bool:
        given = {plain(choice) for choice in self.chosen.values() if isinstance(choice, str)}
        if given & set(map(plain, row)):
            return True
        if np.isfinite(as_numbers(pd.Series(row, dtype=object))).any():
            # As in `user,1,2,3`, the header of a wide table.
            return "user" in self.chosen and len(row) > 2 and self.is_name_of("user", row[0])
        if any(self.is_name_of(role, cell) for role in self.chosen for cell in row):
            return True
        # A row of ratings holds a number, unless its rating is missing.
        names = [cell for cell in row if cell.lower() not in NOT_RATED and not cell[0].isdigit()]
        return "rating" in self.chosen and len(names) >= max(self.min_columns, len(row) - 1)

    def find(self, table: Table) -> dict[str, int]:
        """The position of each role."""
        found = {
            role: chosen_column(table, role, choice)
            for role, choice in self.chosen.items()
            if choice is not None and choice is not False
        }
        if len(set(found.values())) < len(found):
            raise PeerageError(f"{table.origin}: one column is set for two of {', '.join(found)}")
        open_roles = [role for role, choice in self.chosen.items() if choice is None]
        numbered = table.names == ["", *map(str, range(table.width - 1))]  # As pandas writes.
        if table.names is None or numbered:
            found = find_by_position(table, found, open_roles, self.optional, int(numbered))
        else:
            # The item comes last, since any column that is left may be the item.
            for role in sorted(open_roles, key=lambda role: role == "item"):
                free = [column for column in range(table.width) if column not in found.values()]
                if role == "weight" and "rating" in found:
                    continue  # In a table of ratings, a weight or a count is seldom the event's.
                if (column := self._named(table, role, free, found)) is not None:
                    found[role] = column
        for role in open_roles:
            if role not in found and role not in self.optional:
                raise PeerageError(_missing(table, role))
        return {role: found[role] for role in self.chosen if role in found}

    def _named(
        self, table: Table, role: str, free: Sequence[int], found: Mapping[str, int]
    ) -> int | None:
        names = [plain(name) for name in table.names or ()]
        known = [[plain(self.known[role])]] if self.known.get(role) else []
        for tier in (*known, *USUAL_NAMES[role]):
            if matches := [column for column in free if names[column] in tier]:
                return _only(table, role, matches)
        if role == "rating":
            own = [c for c in free if re.search("(rating|ratings|stars)$", names[c])]
            totals = "avg|average|mean|num|count|total|content|imdb|age|mpaa"
            own = [column for column in own if not re.search(f"^({totals})", names[column])]
            return _only(table, role, own) if own else None
        return _unusual_item(table, free, found.get("user")) if role == "item" else None


def _only(table: Table, role: str, matches: Sequence[int]) -> int:
    if len(matches) > 1:
        either = " or ".join(map(table.label, matches))
        raise PeerageError(f"{table.origin}: the {role} may be {either}; set dataset.{role}")
    return matches[0]


def _unusual_item(table: Table, free: Sequence[int], user: int | None) -> int | None:
    """An id such as `event_id`, or else a title, unless that may be a review's headline."""
    names = table.names or []
    ids = [column for column in free if is_other_id(names[column])]
    titles = [column for column in free if plain(names[column]) in TITLES]
    titles = [column for column in titles if plain(names[column]) != "name"]
    if not titles or user is None:
        return _only(table, "item", ids or titles) if ids or titles else None
    title = _only(table, "item", titles) if not ids else titles[0]
    # Rows in any order give the same answer, so whole columns are compared.
    cells = {column: as_text(table.cells[column]) for column in (user, *free)}
    distinct = {column: texts.nunique() for column, texts in cells.items()}

    def follows(column: int, key: int) -> bool:
        return (
            len(pd.DataFrame({0: cells[key], 1: cells[column]}).drop_duplicates()) == distinct[key]
        )

    rows = len(table.cells)
    if ids:
        item = _only(table, "item", ids)
        groups_titles = distinct[item] < distinct[title] < rows / 2 and follows(item, title)
        return _only(table, "item", [item, title] if groups_titles else [item])
    if rows >= 50 and distinct[title] > 0.9 * rows:
        raise PeerageError(
            f"{table.origin}: nearly every {table.label(title)} differs, as headlines do, so it "
            "may not be the item; set dataset.item"
        )
    rivals = [
        column
        for column in free
        if column != title
        and not any(is_usual(role, names[column]) for role in ("text", "timestamp", "rating"))
        and 2 < distinct[column] < rows
        and not follows(column, user)
        and (not follows(column, title) or distinct[title] == rows)
    ]
    return _only(table, "item", [title, *rivals])


def chosen_column(table: Table, role: str, choice: str | int) -> int:
    names = table.names or []
    if isinstance(choice, str):
        for form in (str, plain):
            if (forms := [form(name) for name in names]).count(form(choice)) == 1:
                return forms.index(form(choice))
    elif choice is not True and 0 <= choice < table.width:
        return choice
    raise PeerageError(f"dataset.{role}={choice} is not in {table.origin}: {_listing(table)}")


def _listing(table: Table) -> str:
    if table.names:
        return f"its columns are {', '.join(map(repr, table.names[:20]))}"
    return f"it has {table.width} column(s) and no header"


def _missing(table: Table, role: str) -> str:
    message = f"{table.origin} has no {role} column: {_listing(table)}"
    if table.width == 1:
        return f"{message}. If its cells were not told apart, set dataset.separator"
    return f"{message}. Name the column '{role}', or set dataset.{role}"
