"""`Queries`: the people whom a fixed model is asked about, each with a history of ratings."""

from dataclasses import dataclass

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Queries:
    """Q queries. A known user, a new profile, and a known user with new ratings are each one."""

    history: SparseRows  # Q x I ratings, of items that have training ratings
    times: Tensor | None  # (N,) for each of those ratings, if the training ratings have times
    users: Tensor  # (Q,) the known user behind each query, or -1

    @classmethod
    def of_all_users(cls, train: Ratings) -> "Queries":
        """Query u is the known user u. This copies no ratings."""
        users = torch.arange(train.n_users, device=train.users.device)
        return cls(train.by_user, train.timestamps, users)

    def take(self, rows: Tensor) -> "Queries":
        """Some of the queries, where -1 gives an empty one. (B,)."""
        times = None if self.times is None else self.times[self.history.entries_of(rows)[0]]
        return Queries(self.history.take(rows), times, self.users[rows].masked_fill(rows < 0, -1))

    def adding(self, rows: Tensor, items: Tensor, values: Tensor, times: Tensor) -> "Queries":
        """With more ratings, (M,) each. A new rating of an item replaces the earlier one."""
        old, width = self.history, self.history.n_columns
        cells = torch.cat([old.rows * width + old.columns, rows * width + items])
        cells, order = cells.sort(stable=True)
        cells, counts = cells.unique_consecutive(return_counts=True)
        last = order[counts.cumsum(0) - 1]
        values = torch.cat([old.values, values])[last]
        return Queries(
            SparseRows(cells // width, cells % width, values, old.n_rows, width),
            None if self.times is None else torch.cat([self.times, times])[last],
            self.users,
        )
