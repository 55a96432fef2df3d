"""`Queries`: the people whom a fixed model is asked about, each with a history."""

from dataclasses import dataclass

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.histories import Histories
from peerage.data.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Queries:
    """Q queries. A known user, a new profile, and a known user with new events are each one."""

    history: SparseRows  # Q x I ratings, of items that have training ratings
    times: Tensor | None  # (N,) for each of those ratings, if the training ratings have times
    users: Tensor  # (Q,) the known user behind each query, or -1
    events: Histories  # All their events, rated or not.

    @classmethod
    def of_all_users(cls, train: Ratings) -> "Queries":
        """Query u is the known user u. This copies no ratings."""
        users = torch.arange(train.n_users, device=train.users.device)
        return cls(train.by_user, train.timestamps, users, train.histories)

    @classmethod
    def of(cls, events: Histories, users: Tensor, train: Ratings) -> "Queries":
        """An item with no training rating says nothing to a rating predictor."""
        own = events.events
        usable = (~own.values.isnan() & (train.counts[1][own.columns] > 0)).nonzero().squeeze(1)
        times = None if events.times is None or train.timestamps is None else events.times[usable]
        return cls(own.select(usable), times, users, events)

    def take(self, rows: Tensor) -> "Queries":
        """Some of the queries, where -1 gives an empty one. (B,)."""
        users, events = self.users[rows].masked_fill(rows < 0, -1), self.events.take(rows)
        if self.history is self.events.events:
            return Queries(events.events, events.times, users, events)
        times = None if self.times is None else self.times[self.history.entries_of(rows)[0]]
        return Queries(self.history.take(rows), times, users, events)
