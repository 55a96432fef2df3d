"""`Queries`: the people whom a fixed model is asked about, each with a history."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.histories import Histories
from peerage.data.ratings import Ratings

# By column of the user table, each person's text, where "" is unknown. (Q,) each.
Attributes = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Queries:
    """Q queries. A known user, a new profile, and a known user with new events are each one."""

    history: SparseRows  # Q x I ratings, of items that have training ratings
    times: Tensor | None  # (N,) for each of those ratings, if the training ratings have times
    users: Tensor  # (Q,) the known user behind each query, or -1
    events: Histories  # All their events, rated or not.
    attributes: Attributes

    @classmethod
    def of_all_users(cls, train: Ratings) -> "Queries":
        """Query u is the known user u. This copies no ratings."""
        users = torch.arange(train.n_users, device=train.users.device)
        table = {} if train.user_table is None else train.user_table
        attributes = {name: cells.to_numpy() for name, cells in table.items()}
        return cls(train.by_user, train.timestamps, users, train.histories, attributes)

    @classmethod
    def of(
        cls, events: Histories, users: Tensor, train: Ratings, attributes: Attributes
    ) -> "Queries":
        """An item with no training rating says nothing to a rating predictor."""
        own = events.events
        usable = (~own.values.isnan() & (train.counts[1][own.columns] > 0)).nonzero().squeeze(1)
        times = None if events.times is None or train.timestamps is None else events.times[usable]
        return cls(own.select(usable), times, users, events, attributes)

    def take(self, rows: Tensor) -> "Queries":
        """Some of the queries, where -1 gives an empty one. (B,)."""
        users, events = self.users[rows].masked_fill(rows < 0, -1), self.events.take(rows)
        places = rows.cpu().numpy() if self.attributes else np.zeros(0, int)
        attributes = {
            name: np.where(places >= 0, cells[places], "")
            for name, cells in self.attributes.items()
        }
        if self.history is self.events.events:
            return Queries(events.events, events.times, users, events, attributes)
        times = None if self.times is None else self.times[self.history.entries_of(rows)[0]]
        return Queries(self.history.take(rows), times, users, events, attributes)
