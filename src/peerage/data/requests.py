"""What users send to a fitted model: ids, pairs, times, and new people's events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like

from peerage.core.errors import PeerageError
from peerage.data.columns import ColumnChoice, Roles
from peerage.data.ids import IdIndex, parse_ids
from peerage.data.io.formats import FileOptions, open_table
from peerage.data.io.frames import is_frame
from peerage.data.io.header import Row
from peerage.data.io.table import Table, as_text, cell_text, distinct_texts
from peerage.data.names import is_usual
from peerage.data.ratings import Ratings
from peerage.data.reading import Reader
from peerage.data.times import parse_times

NEW_USER = "profile"
NUMBERS = (int, float, np.integer, np.floating)


class Located(NamedTuple):
    labels: pd.Index  # The ids as results show them.
    places: np.ndarray  # Their indices, or -1.


def locate(ids: Any, index: IdIndex, *, distinct: bool = False) -> Located:
    """A column keeps its own type. Other ids get the type of those that the model has."""
    if isinstance(ids, set | frozenset):
        ids = sorted(ids, key=str)
    elif isinstance(ids, torch.Tensor):
        ids = ids.tolist()
    elif hasattr(ids, "to_pandas"):  # A Polars or Arrow column.
        ids = ids.to_pandas()
    if isinstance(ids, pd.Series | pd.Index | np.ndarray) and ids.ndim == 1:
        codes, texts = distinct_texts(pd.Series(ids))
    else:
        texts = list(map(cell_text, ids if is_list_like(ids) else [ids]))
        codes, unique = pd.factorize(np.array(texts, dtype=object))
        texts = list(unique)
    places = index.find(texts)
    if isinstance(ids, pd.Series | pd.Index):
        labels = pd.Index(ids, dtype=ids.dtype)
    else:
        labels = index.labels_of(texts, places)[codes]
    if not distinct:
        return Located(labels, places[codes])
    # Two spellings of a known id are one id.
    keys = np.where(places >= 0, places, -1 - np.arange(len(places)))[codes]
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    return Located(labels[firsts], places[codes][firsts])


def read_ids(
    source: Any, ratings: Ratings, encoding: str | None = None, **chosen: ColumnChoice
) -> list[pd.Series | np.ndarray]:
    """The id columns of a table, in its order. `chosen` names the roles, as in `user=None`.

    A frame gives its own columns, and a file gives text.
    """
    roles = Roles(chosen, ratings.column_names)
    table = open_table(_rows_as_frame(source), roles, FileOptions(encoding=encoding), "the table")
    return _id_columns(table, roles)


def read_pairs(
    source: Any,
    ratings: Ratings,
    encoding: str | None = None,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    timestamp: ColumnChoice = None,
) -> tuple[Any, Any, np.ndarray | None]:
    """As `read_ids`, with the times of a named time column, in Unix seconds or NaN."""
    roles = Roles({"user": user, "item": item}, ratings.column_names)
    table = open_table(_rows_as_frame(source), roles, FileOptions(encoding=encoding), "the table")
    users, items = _id_columns(table, roles)
    if timestamp is False or (timestamp is None and table.names is None):
        return users, items, None
    columns = replace(roles, chosen={**roles.find(table), "timestamp": timestamp}).find(table)
    given = (
        (as_text(table.cells[columns["timestamp"]]) != "").to_numpy(bool)
        if "timestamp" in columns
        else np.zeros(0, bool)
    )
    return users, items, Reader().times(table, columns, given)[0] if given.any() else None


def _id_columns(table: Table, roles: Roles) -> list[pd.Series | np.ndarray]:
    columns = roles.find(table).values()
    for column in columns:
        parse_ids(table, column)  # Only this can point at a bad cell.
    cells = [table.cells[column] for column in columns]
    return [column.to_numpy(object) for column in cells] if table.inputs else list(cells)


def read_candidates(
    source: Any, ratings: Ratings, encoding: str | None = None
) -> tuple[Any | None, Any]:
    """A table's user column, or None if it has none; and its item column."""
    roles = Roles({"item": None}, ratings.column_names)
    table = open_table(_rows_as_frame(source), roles, FileOptions(encoding=encoding), "the table")
    if _has_user_column(table, roles):
        users, items = _id_columns(table, replace(roles, chosen={"user": None, "item": None}))
        return users, items
    return None, _id_columns(table, roles)[0]


def _has_user_column(table: Table, roles: Roles) -> bool:
    if table.names:
        return any(roles.is_name_of("user", name) for name in table.names)
    return table.width > len(roles.chosen)


def _rows_as_frame(source: Any) -> Any:
    """A list or an array of pairs is a table with no header."""
    if isinstance(source, pd.MultiIndex):
        return source.to_frame(index=False).set_axis(source)
    if is_frame(source) or not is_list_like(source):
        return source
    rows = source.tolist() if isinstance(source, np.ndarray | torch.Tensor) else list(source)
    if not all(map(is_list_like, rows)):
        raise PeerageError("expected a table or a list of pairs, such as [(1, 10), (2, 11)]")
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=range(2))


def read_times(times: Any, count: int) -> torch.Tensor:
    """One time, or one for each of `count` pairs, as Unix seconds. A missing one is NaN."""
    times = times.to_pandas() if hasattr(times, "to_pandas") else times
    table = Table.from_frame(pd.Series(times).to_frame("time"), "times")
    if len(table.cells) not in (1, count):
        raise PeerageError(f"got {len(table.cells)} times for {count} pairs")
    given = table.cells[0].notna().to_numpy()
    seconds = parse_times(table, 0, given, None) if given.any() else np.full(len(given), np.nan)
    return torch.from_numpy(seconds.copy()).expand(count)


def read_profiles(source: Any, ratings: Ratings, encoding: str | None = None) -> Ratings:
    """{item: rating}, a list of liked items, or a table of events, which may have a user column.

    With no column of ratings, every item is liked. To a model of implicit feedback, the numbers
    in a mapping are weights.
    """
    if is_item_list(source):
        return _plain_profile(list(source), [ratings.scale[1]] * len(source), ratings, listed=True)
    if isinstance(source, Mapping) and _are_plain_ratings(source.values(), ratings):
        return _plain_profile(list(source), list(source.values()), ratings, listed=False)
    if isinstance(source, Mapping | pd.Series):
        source = _items_and_ratings(source)
        source = source.rename(columns={"rating": "weight"}) if ratings.is_implicit else source
    second = "weight" if ratings.is_implicit else "rating"
    roles = Roles({"item": None, "rating": None}, ratings.column_names)
    expected = (
        replace(roles, chosen={"item": None}) if ratings.is_implicit else _ProfileHeader(roles)
    )
    table = open_table(
        _rows_as_frame(source), expected, FileOptions(encoding=encoding), "the profile"
    )
    if not _has_user_column(table, roles):
        table = replace(table, names=table.names or ["item", second][: table.width])
        table = table.with_constants(["user"], [NEW_USER])
    low, high = ratings.scale
    scale = (low, high) if low < high else None
    reader = Reader(feedback="implicit") if ratings.is_implicit else Reader(scale=scale)
    roles = reader.roles(ratings.column_names)
    log = reader.events(table, roles)
    if not ratings.is_implicit and "rating" not in roles.find(table):
        log = replace(log, ratings=np.full_like(log.ratings, high))
    return Ratings.from_events(log)


def is_item_list(source: Any) -> bool:
    """Whether it holds ids or titles alone."""
    kinds = list | tuple | set | frozenset | range | np.ndarray | pd.Index
    return isinstance(source, kinds) and not any(map(is_list_like, source))


@dataclass(frozen=True)
class _ProfileHeader:
    """A profile has an item and a rating, or an item alone."""

    roles: Roles
    min_columns: int = 2

    def names_columns(self, row: Row) -> bool:
        return self.roles.names_columns(row) or (len(row) == 1 and is_usual("item", row[0]))

    def may_be_header(self, row: Row) -> bool:
        return self.roles.may_be_header(row)


def _are_plain_ratings(values: Iterable[Any], ratings: Ratings) -> bool:
    low, high = ratings.scale
    plain = all(isinstance(each, NUMBERS) and low <= each <= high for each in values)
    return plain and not ratings.is_implicit


def _plain_profile(
    items: list[Any], values: list[float], ratings: Ratings, *, listed: bool
) -> Ratings:
    """These need none of the reader's checks, which take longer than a list."""
    users, texts = (
        pd.Index(each, dtype=object) for each in ([NEW_USER], list(map(cell_text, items)))
    )
    places = torch.arange(len(items), device="cpu")
    given = torch.from_numpy(np.array(values, np.float32))
    order = places.double() if listed and ratings.order_only else None
    return Ratings(users, texts, torch.zeros_like(places), places, given, order)


def _items_and_ratings(profile: Mapping[Any, float] | pd.Series) -> pd.DataFrame:
    if isinstance(profile, pd.Series) and profile.index.nlevels == 2:
        return profile.rename_axis(["user", "item"]).rename("rating").reset_index()
    items = pd.Series(list(profile.keys()), dtype=object)
    return pd.DataFrame({"item": items, "rating": [value for _, value in profile.items()]})


def read_attributes(given: Any, ratings: Ratings) -> dict[str, str]:
    """One person's, by column of the user table. A list is several values, as between commas."""
    if not isinstance(given, Mapping):
        raise PeerageError('attributes should map names to values, as in {"age": 25}')
    if ratings.user_table is None:
        raise PeerageError("attributes need a user table; train with dataset.users=FILE")
    found = {}
    for name, value in given.items():
        if (key := str(name).strip().lower()) not in ratings.user_table:
            raise PeerageError(
                f"the user table has no column {name!r}; try {', '.join(ratings.user_table)}"
            )
        found[key] = ", ".join(map(cell_text, value if is_list_like(value) else [value]))
    return found
