"""Ratings as a sparse matrix. Rows are whatever is compared: users, or items."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from peerage.data.ratings import Ratings


def sum_runs(values: Tensor, counts: Tensor) -> Tensor:
    """Sum consecutive runs; unlike `index_add`, repeatably on a GPU. (N, ...), (R,) -> (R, ...)."""
    return torch.segment_reduce(values, "sum", lengths=counts, unsafe=True)


def run_positions(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """List every position of some runs, and the run of each. (R,), (R,) -> (N,), (N,).

    >>> run_positions(torch.tensor([7, 2]), torch.tensor([1, 2]))
    (tensor([7, 2, 3]), tensor([0, 1, 1]))
    """
    runs = torch.repeat_interleave(counts)
    shift = starts - (counts.cumsum(0) - counts)
    return torch.arange(len(runs), device=runs.device) + shift.index_select(0, runs), runs


@dataclass(frozen=True, eq=False)
class SparseRows:
    """An R x C matrix as N entries, sorted by row and then column."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    n_rows: int
    n_columns: int

    @classmethod
    def by_user(cls, ratings: Ratings) -> "SparseRows":
        return cls(ratings.users, ratings.items, ratings.values, ratings.n_users, ratings.n_items)

    @cached_property
    def counts(self) -> Tensor:
        return self.rows.bincount(minlength=self.n_rows)

    @cached_property
    def offsets(self) -> Tensor:
        """Where each row starts, and where the last ends. (R + 1,)."""
        return torch.nn.functional.pad(self.counts.cumsum(0), (1, 0))

    @cached_property
    def means(self) -> Tensor:
        """Each row's mean, or 0 for an empty row. (R,)."""
        return (sum_runs(self.values.double(), self.counts) / self.counts.clamp_min(1)).float()

    @cached_property
    def column_counts(self) -> Tensor:
        return self.columns.bincount(minlength=self.n_columns)

    @property
    def places(self) -> Tensor:
        """Each entry's place in its row. (N,)."""
        return torch.arange(len(self.rows), device=self.rows.device).sub_(self.spread(self.offsets))

    def spread(self, per_row: Tensor) -> Tensor:
        """Give each entry its row's value. (R,) -> (N,)."""
        return per_row.index_select(0, self.rows)

    def totals(self, per_column: Tensor) -> Tensor:
        """The sum of whole numbers over each row's columns. (C,) -> (R,)."""
        running = per_column.index_select(0, self.columns).cumsum(0)
        return torch.nn.functional.pad(running, (1, 0))[self.offsets].diff()

    def packed(self, values: Tensor, fill: float, width: int) -> Tensor:
        """A value for each entry, side by side from the left. (N,) -> (R, width)."""
        cells = self.places.add_(self.rows, alpha=width)
        return (
            values.new_full([self.n_rows * width], fill)
            .index_copy_(0, cells, values)
            .view(-1, width)
        )

    def with_values(self, values: Tensor) -> "SparseRows":
        matrix = replace(self, values=values)
        known = {name: value for name, value in vars(self).items() if name in ("counts", "offsets")}
        vars(matrix).update(known)
        return matrix

    def pattern(self) -> "SparseRows":
        """1 wherever there is an entry."""
        return self.with_values(torch.ones_like(self.values))

    def centered(self) -> "SparseRows":
        return self.with_values(self.values - self.spread(self.means))

    def transposed(self) -> "SparseRows":
        order = self.columns.int().argsort(stable=True)
        rows, columns, values = (
            tensor.index_select(0, order) for tensor in (self.columns, self.rows, self.values)
        )
        return SparseRows(rows, columns, values, self.n_columns, self.n_rows)

    def take(self, rows: Tensor) -> "SparseRows":
        """The matrix of some rows. (B,) -> B x C."""
        positions, runs = run_positions(self.offsets[rows], self.counts[rows])
        columns, values = (part.index_select(0, positions) for part in (self.columns, self.values))
        return SparseRows(runs, columns, values, len(rows), self.n_columns)

    def times(self, table: Tensor) -> Tensor:
        """The product with a dense matrix. (C, D) -> (R, D)."""
        return torch.nn.functional.embedding_bag(
            self.columns,
            table,
            self.offsets,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def dense_columns(self) -> Tensor:
        """Dense and transposed, with 0 where nothing is. -> (C, R)."""
        matrix = self.values.new_zeros(self.n_columns, self.n_rows)
        return matrix.index_put_((self.columns, self.rows), self.values)

    def dense(self, fill: float = 0.0, width: int | None = None) -> Tensor:
        """-> (R, C), or (R, width)."""
        matrix = self.values.new_full((self.n_rows, width or self.n_columns), fill)
        return matrix.index_put_((self.rows, self.columns), self.values)
