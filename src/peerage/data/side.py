"""Side data: the item table and reviews, joined to the ratings by item id."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike
from peerage.data.cells import as_text, parse_ids
from peerage.data.columns import Choice, find_columns
from peerage.data.io.formats import read_table
from peerage.data.io.table import Table
from peerage.data.ratings import Ratings

Source: TypeAlias = pd.DataFrame | PathLike


def with_items(ratings: Ratings, source: Source) -> Ratings:
    """Attach a table of item id plus any text columns. Its unrated items join the index."""
    table = _open(source, "the item table")
    key = _item_column(table)
    codes, ids = parse_ids(table, key)
    names = [name.strip().lower() for name in table.names or map(str, range(table.width))]
    columns = {
        name: as_text(table.cells[column]).to_numpy(object)
        for column, name in enumerate(names)
        if column != key and name
    }
    text = pd.DataFrame(columns, index=ids[codes], dtype=object)
    copies = text.reset_index(names=0).duplicated().to_numpy()
    table.refuse(text.index.duplicated() & ~copies, key, "is described twice, differently")
    _require_overlap(table, ids, ratings)
    item_ids = ratings.item_ids.union(ids).sort_values()
    moved = item_ids.get_indexer(ratings.item_ids)
    reviews = ratings.reviews
    return replace(
        ratings,
        item_ids=item_ids,
        items=torch.from_numpy(moved).to(ratings.items.device)[ratings.items],
        item_table=text[~copies].reindex(item_ids, fill_value="").reset_index(drop=True),
        reviews=None if reviews is None else reviews.assign(item=moved[reviews["item"]]),
    )


def with_reviews(ratings: Ratings, source: Source) -> Ratings:
    """Attach a table of item id and text. A column `fresh` may give each review's own verdict."""
    table = _open(source, "the review table")
    key = _item_column(table)
    codes, ids = parse_ids(table, key)
    _require_overlap(table, ids, ratings)
    choice: Choice = 1 - key if table.width == 2 else None
    text = as_text(table.cells[find_columns(table, {"item": key, "text": choice})["text"]])
    reviews = pd.DataFrame(
        {"item": ratings.item_ids.get_indexer(ids)[codes], "text": text.to_numpy(object)}
    )
    names = [name.lower() for name in table.names or []]
    if "fresh" in names:
        verdicts = as_text(table.cells[names.index("fresh")]).str.lower().to_numpy(object)
        fresh, rotten = ("1", "true", "fresh"), ("0", "false", "rotten")
        reviews["fresh"] = np.select(
            [np.isin(verdicts, fresh), np.isin(verdicts, rotten)], [1, 0], -1
        )
    reviews = reviews[(reviews["item"] >= 0) & (reviews["text"] != "")]
    return replace(ratings, reviews=reviews.sort_values(list(reviews), ignore_index=True))


def _open(source: Source, origin: str) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source.reset_index(drop=not any(source.index.names)), origin)
    return read_table(source, lambda row: True, min_columns=2)


def _item_column(table: Table) -> int:
    names = [name.lower() for name in table.names or []]
    # In an item table, `id` beats a column such as `title`.
    return find_columns(table, {"item": names.index("id") if "id" in names[:1] else None})["item"]


def _require_overlap(table: Table, ids: pd.Index, ratings: Ratings) -> None:
    if not ids.isin(ratings.item_ids).any():
        raise PeerageError(
            f"{table.origin} shares no item id with the ratings: it has {list(ids[:3])}, "
            f"and they have {list(ratings.item_ids[:3])}"
        )
