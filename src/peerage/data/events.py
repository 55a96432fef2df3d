"""`EventLog`: who did what with which item, and when. Ratings are a view of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from peerage.data.ids import IdIndex, IdType


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """N events, in any order. A pair may repeat, and a missing rating or time is NaN."""

    user_ids: pd.Index
    item_ids: pd.Index
    users: np.ndarray  # (N,) indices
    items: np.ndarray  # (N,) indices
    ratings: np.ndarray  # (N,) float32
    timestamps: np.ndarray | None = None  # (N,) float64, Unix seconds
    notes: tuple[str, ...] = ()  # How the events were read.
    id_types: Mapping[str, IdType] = field(default_factory=dict)  # By role; a file has none.
    column_names: Mapping[str, str] = field(default_factory=dict)  # By role.
    inputs: tuple[str, ...] = ()  # The `input_key` of each file that was read.
    origin: str = "the table"
    weights: np.ndarray | None = None  # (N,) float32, such as quantities or play counts
    order_only: bool = False  # The times are only places in each user's sequence.
    titles: pd.Series | None = None  # By item id, from a column of the log itself.

    def __len__(self) -> int:
        return len(self.users)

    def __repr__(self) -> str:
        sizes = f"{len(self.user_ids):,} users, {len(self.item_ids):,} items"
        return f"EventLog({len(self):,} events, {sizes})"

    def take(self, rows: np.ndarray) -> Self:
        """Some events, by position or by mask, under the same ids."""
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            ratings=self.ratings[rows],
            timestamps=None if self.timestamps is None else self.timestamps[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    def in_order(self) -> Self:
        """Sorted by user, item, time and weight, so that the order of a file's rows is lost."""
        order = np.arange(len(self))
        for key in (self.weights, self.timestamps, self.cells):
            order = order if key is None else order[key[order].argsort(stable=True)]
        return self.take(order)

    @property
    def cells(self) -> np.ndarray:
        """A number for each event's pair, which rises with the user and then the item."""
        return self.users.astype(np.int64) * len(self.item_ids) + self.items

    def append(self, other: "EventLog") -> Self:
        """This log and then the other. New ids go after the known ones, so no index changes."""
        user_ids, users = IdIndex(self.user_ids).appended(other.user_ids)
        item_ids, items = IdIndex(self.item_ids).appended(other.item_ids)

        ids: Any = {"user_ids": user_ids, "item_ids": item_ids}
        other = replace(other, users=users[other.users], items=items[other.items], **ids)
        return replace(self, **ids, inputs=(*self.inputs, *other.inputs)).joined(other)

    def joined(self, other: "EventLog") -> Self:
        """This log and then another that has the same ids."""

        def both(own: np.ndarray | None, others: np.ndarray | None, gap: float) -> Any:
            if own is None and others is None:
                return None
            parts = ((own, len(self)), (others, len(other)))
            return np.concatenate([np.full(n, gap, "f4") if a is None else a for a, n in parts])

        return replace(
            self,
            users=np.concatenate([self.users, other.users]),
            items=np.concatenate([self.items, other.items]),
            ratings=np.concatenate([self.ratings, other.ratings]),
            timestamps=both(self.timestamps, other.timestamps, np.nan),
            weights=both(self.weights, other.weights, 1),
        )

    def reindexed(self, user_ids: pd.Index, item_ids: pd.Index) -> Self:
        """Under other ids. The events of a user or item that is not among them are left out."""
        users = user_ids.get_indexer(self.user_ids)[self.users]
        items = item_ids.get_indexer(self.item_ids)[self.items]
        moved = replace(self, user_ids=user_ids, item_ids=item_ids, users=users, items=items)
        return moved.take((users >= 0) & (items >= 0))

    def with_sorted_ids(self) -> Self:
        """Ties go to the lower index, so sorted ids make a fit the same in any order of arrival."""
        return self.reindexed(self.user_ids.sort_values(), self.item_ids.sort_values())

    def to_frame(self) -> pd.DataFrame:
        """A row per event: user, item, rating and, where known, timestamp and weight."""
        frame = pd.DataFrame(
            {
                "user": IdIndex(self.user_ids, self.id_types.get("user")).labels[self.users],
                "item": IdIndex(self.item_ids, self.id_types.get("item")).labels[self.items],
                "rating": self.ratings,
            }
        )
        optional = {"timestamp": self.timestamps, "weight": self.weights}
        return frame.assign(**{name: a for name, a in optional.items() if a is not None})
