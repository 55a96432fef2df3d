"""Side data: the item table and reviews, joined to the ratings by item id."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.columns import Roles
from peerage.data.ids import canonical, parse_ids
from peerage.data.io.formats import FileOptions, open_table
from peerage.data.io.header import NUMBER, Row
from peerage.data.io.table import Table, as_text
from peerage.data.movielens import as_film_table
from peerage.data.names import TITLES, plain
from peerage.data.ratings import Ratings


@dataclass(frozen=True)
class _SideHeader:
    """A first row is a header unless it begins with an item's id."""

    ratings: Ratings
    min_columns: int = 2

    def names_columns(self, row: Row) -> bool:
        roles = Roles({"item": None}, self.ratings.column_names)
        return len(row) > 1 and self.may_be_header(row) and roles.names_columns(row)

    def may_be_header(self, row: Row) -> bool:
        first = row[0].strip()
        return not NUMBER.fullmatch(first) and canonical(first) not in self.ratings.item_ids


def with_items(ratings: Ratings, source: Any) -> Ratings:
    """Attach a table of item id plus any text columns. Its unrated items join the index."""
    table = open_table(source, _SideHeader(ratings), FileOptions(), "the item table")
    table = table if table.names else as_film_table(table)
    key, codes, ids = _item_column(table, ratings)
    text = _one_row_each(table, key, ids[codes])
    item_ids = ratings.item_ids.union(ids).sort_values()
    rated = ratings.item_ids[ratings.activity[1].cpu().numpy() > 0]
    note = f"{rated.isin(ids).sum():,} of {len(rated):,} rated items are in the item table"
    return replace(
        ratings.reindexed(ratings.user_ids, item_ids),
        titles_from_log=False,
        item_table=text.reindex(item_ids, fill_value="").reset_index(drop=True),
        notes=(*(each for each in ratings.notes if "in the item table" not in each), note),
        inputs=(*ratings.inputs, *table.inputs),
    )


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
    key, codes, ids = _item_column(table, ratings)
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


def _item_column(table: Table, ratings: Ratings) -> tuple[int, np.ndarray, pd.Index]:
    """The position of the item's id, each row's place among the sorted ids, and those ids."""
    names = [plain(name) for name in table.names or ()]
    known = plain(ratings.column_names.get("item", "item"))
    # In an item table, `id` beats a column such as `title`.
    choice = names.index("id") if "id" in names[:2] and known not in names else None
    try:
        key = Roles({"item": choice}, ratings.column_names).find(table)["item"]
    except PeerageError:
        raise PeerageError(
            f"{table.origin} needs one column of item ids, named 'item' or as in the ratings; "
            f"its columns are {', '.join(map(repr, table.names or ()))}"
        ) from None
    codes, ids = parse_ids(table, key)
    if not ids.isin(ratings.item_ids).any():
        raise PeerageError(
            f"{table.origin} shares no item id with the ratings: it has {list(ids[:3])}, "
            f"and they have {list(ratings.item_ids[:3])}"
        )
    return key, codes, ids
