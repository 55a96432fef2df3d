"""Side data: the item table, the user table and reviews, joined to the ratings by id."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.columns import Roles
from peerage.data.ids import canonical, parse_ids
from peerage.data.io.formats import FileOptions, open_table
from peerage.data.io.header import NUMBER, TOTAL, Row
from peerage.data.io.table import Table, as_text
from peerage.data.movielens import as_film_table, as_user_table
from peerage.data.names import TITLES, plain
from peerage.data.ratings import Ratings, as_ratings

Role = Literal["user", "item"]


class SideTable(NamedTuple):
    text: pd.DataFrame  # Indexed by id; "" is unknown.
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class _SideHeader:
    """A first row is a header unless it begins with an id."""

    ratings: Ratings
    role: Role = "item"
    min_columns: int = 2

    def names_columns(self, row: Row) -> bool:
        roles = Roles({self.role: None}, self.ratings.column_names)
        return len(row) > 1 and self.may_be_header(row) and roles.names_columns(row)

    def may_be_header(self, row: Row) -> bool:
        first = row[0].strip()
        return not NUMBER.fullmatch(first) and canonical(first) not in _ids(self.ratings, self.role)


def with_items(ratings: Any, source: Any) -> Ratings:
    """Attach a table of item id plus any text columns. Its unrated items join the index."""
    return replace(_with_table(as_ratings(ratings), source, "item"), titles_from_log=False)


def with_users(ratings: Any, source: Any) -> Ratings:
    """Attach a table of user id plus any attributes. Its users with no events join the index."""
    return _with_table(as_ratings(ratings), source, "user")


def _with_table(ratings: Ratings, source: Any, role: Role) -> Ratings:
    text, inputs = read_side_table(source, ratings, role)
    ids = {"user": ratings.user_ids, "item": ratings.item_ids}
    active = ids[role][ratings.activity[role == "item"].cpu().numpy() > 0]
    ids[role] = ids[role].union(text.index).sort_values()
    kind, place = "rated items" if role == "item" else "users", f"in the {role} table"
    note = f"{active.isin(text.index).sum():,} of {len(active):,} {kind} are {place}"
    table: Any = {f"{role}_table": text.reindex(ids[role], fill_value="").reset_index(drop=True)}
    return replace(
        ratings.reindexed(ids["user"], ids["item"]),
        notes=(*(each for each in ratings.notes if place not in each), note),
        inputs=(*ratings.inputs, *inputs),
        **table,
    )


def read_side_table(
    source: Any, ratings: Ratings, role: Role, *, may_be_new: bool = False
) -> SideTable:
    """Unless all its ids `may_be_new`, it must share one with the ratings."""
    table = open_table(source, _SideHeader(ratings, role), FileOptions(), f"the {role} table")
    table = table if table.names else (as_film_table if role == "item" else as_user_table)(table)
    key, codes, ids = _id_column(table, ratings, role, may_be_new)
    text, last = _one_row_each(table, key, ids[codes]), ids[codes[-1:]]
    totals = [each for each in last if TOTAL.fullmatch(each) and each not in _ids(ratings, role)]
    return SideTable(text.drop(totals), table.inputs)


def _ids(ratings: Ratings, role: Role) -> pd.Index:
    return ratings.item_ids if role == "item" else ratings.user_ids


def _one_row_each(table: Table, key: int, ids: pd.Index) -> pd.DataFrame:
    """An item may have a row for each genre or tag, whose values are then joined."""
    names = [name.strip().lower() for name in table.names or ()]
    others = [column for column, name in enumerate(names) if column != key and name]
    titles = [column for column in others if plain(names[column]) in TITLES]
    if titles and not {"title", "name"} & {names[column] for column in others}:
        names[titles[0]] = "title"
    text = pd.DataFrame(index=ids.unique())
    for column in others:
        cells = pd.Series(as_text(table.cells[column]).to_numpy(object), ids, dtype=object)
        new = ((cells != "") & ~pd.MultiIndex.from_arrays([ids, cells]).duplicated()).to_numpy()
        further = np.zeros(len(cells), dtype=bool)
        further[new] = ids[new].duplicated()
        if column in titles[:1] or names[column] == "release_date":
            table.refuse(further, key, f"is described twice, with another {names[column]}")
        values = cells[new]
        if further.any():
            values = values.sort_values().groupby(level=0).agg(", ".join)
        text[names[column]] = values.reindex(text.index, fill_value="")
    return text.astype(object)


def with_reviews(ratings: Ratings, source: Any) -> Ratings:
    """Attach a table of item id and text. A column `fresh` may give each review's own verdict."""
    table = open_table(source, _SideHeader(ratings), FileOptions(), "the review table")
    key, codes, ids = _id_column(table, ratings, "item")
    roles = Roles({"item": key, "text": 1 - key if table.width == 2 else None})
    text = as_text(table.cells[roles.find(table)["text"]])
    reviews = pd.DataFrame(
        {"item": ratings.item_index.find(ids)[codes], "text": text.to_numpy(object)}
    )
    names = [name.lower() for name in table.names or []]
    if "fresh" in names:
        verdicts = as_text(table.cells[names.index("fresh")]).str.lower().to_numpy(object)
        fresh, rotten = ("1", "true", "fresh"), ("0", "false", "rotten")
        reviews["fresh"] = np.select(
            [np.isin(verdicts, fresh), np.isin(verdicts, rotten)], [1, 0], -1
        )
    reviews = reviews[(reviews["item"] >= 0) & (reviews["text"] != "")]
    note = f"{len(reviews):,} of {len(text):,} reviews have text and a known item"
    return replace(
        ratings,
        reviews=reviews.sort_values(list(reviews), ignore_index=True),
        notes=(*ratings.notes, note),
        inputs=(*ratings.inputs, *table.inputs),
    )


def _id_column(
    table: Table, ratings: Ratings, role: Role, may_be_new: bool = False
) -> tuple[int, np.ndarray, pd.Index]:
    """The position of the id, each row's place among the sorted ids, and those ids."""
    names, own = [plain(name) for name in table.names or ()], _ids(ratings, role)
    known = plain(ratings.column_names.get(role, role))
    # In an item table, `id` beats a column such as `title`.
    choice = names.index("id") if "id" in names[:2] and known not in names else None
    try:
        key = Roles({role: choice}, ratings.column_names).find(table)[role]
    except PeerageError:
        raise PeerageError(
            f"{table.origin} needs one column of {role} ids, named '{role}' or as in the ratings; "
            f"its columns are {', '.join(map(repr, table.names or ()))}"
        ) from None
    codes, ids = parse_ids(table, key)
    if not may_be_new and not ids.isin(own).any():
        raise PeerageError(
            f"{table.origin} shares no {role} id with the ratings: it has {list(ids[:3])}, "
            f"and they have {list(own[:3])}"
        )
    return key, codes, ids
