"""A sparse matrix, stored row by row, and the few operations that the methods need of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

# A dense operand of 64 columns fills the vector registers that `embedding_bag` adds into.
CPU_TILE = 64
# A padded block holds rows that are longer than this share of its longest. Up to so many cells,
# padding costs less than another block would.
LIKE_LENGTH, FEW_CELLS = 0.8, 2**15

OF_THE_PATTERN = ("counts", "offsets", "starts", "column_counts")

# Some rows (B,), and which of L places in each hold an entry (B, L).
PaddedRows = tuple[Tensor, Tensor]


def sum_runs(values: Tensor, counts: Tensor) -> Tensor:
    """Sum consecutive runs; unlike `index_add`, repeatably on a GPU. (N, ...), (R,) -> (R, ...)."""
    return torch.segment_reduce(values, "sum", lengths=counts, unsafe=True)


def add_at(size: int, places: Tensor, values: Tensor) -> Tensor:
    """Sum values by their places, in whichever way is repeatable on the device. -> (size,)."""
    sums = values.new_zeros(size)
    if values.is_cpu:
        return sums.index_add_(0, places, values)
    return sums.index_put_((places,), values, accumulate=True)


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
    def marking(cls, rows: Tensor, columns: Tensor, n_rows: int, n_columns: int) -> "SparseRows":
        """True at some cells, which may repeat. Those with an index of -1 are left out."""
        cells = (rows * n_columns + columns)[(rows >= 0) & (columns >= 0)].unique()
        marks = torch.ones_like(cells, dtype=torch.bool)
        return cls(cells // n_columns, cells % n_columns, marks, n_rows, n_columns)

    @classmethod
    def of_runs(
        cls, counts: Tensor, columns: Tensor, values: Tensor, n_columns: int
    ) -> "SparseRows":
        """From the number of entries in each row. (R,), (N,), (N,)."""
        rows = torch.repeat_interleave(counts, output_size=len(columns))
        matrix = cls(rows, columns, values, len(counts), n_columns)
        vars(matrix)["counts"] = counts
        return matrix

    @classmethod
    def of_entries(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        """All the entries of several matrices of one shape. A row's columns are not sorted."""
        rows, order = torch.cat([part.rows for part in parts]).sort(stable=True)
        columns = torch.cat([part.columns for part in parts])[order]
        values = torch.cat([part.values for part in parts])[order]
        return cls(rows, columns, values, parts[0].n_rows, parts[0].n_columns)

    @cached_property
    def counts(self) -> Tensor:
        return self.rows.bincount(minlength=self.n_rows)

    @cached_property
    def offsets(self) -> Tensor:
        """Where each row starts, and where the last ends. (R + 1,)."""
        return torch.nn.functional.pad(self.counts.cumsum(0), (1, 0))

    @cached_property
    def starts(self) -> list[int]:
        """`offsets` on the host, so that a loop over blocks of rows need not wait for a GPU."""
        return self.offsets.tolist()

    @property
    def sums(self) -> Tensor:
        """Each row's sum. (R,)."""
        return sum_runs(self.values, self.counts)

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
        return torch.arange(len(self.rows), device=self.rows.device).sub_(
            self.per_entry(self.offsets)
        )

    def per_entry(self, per_row: Tensor) -> Tensor:
        """Give each entry its row's value. (R,) -> (N,)."""
        return per_row.index_select(0, self.rows)

    def totals(self, per_column: Tensor) -> Tensor:
        """The sum of whole numbers over each row's columns. (C,) -> (R,)."""
        running = per_column.index_select(0, self.columns).cumsum(0)
        return torch.nn.functional.pad(running, (1, 0))[self.offsets].diff()

    def left_aligned(self, values: Tensor, fill: float, width: int) -> Tensor:
        """A value for each entry, side by side from the left. (N,) -> (R, width)."""
        cells = self.places.add_(self.rows, alpha=width)
        return (
            values.new_full([self.n_rows * width], fill)
            .index_copy_(0, cells, values)
            .view(-1, width)
        )

    def with_values(self, values: Tensor) -> "SparseRows":
        matrix = replace(self, values=values)
        known = {name: value for name, value in vars(self).items() if name in OF_THE_PATTERN}
        vars(matrix).update(known)
        return matrix

    def pattern(self) -> "SparseRows":
        """1 wherever there is an entry."""
        return self.with_values(torch.ones_like(self.values, dtype=torch.float32))

    def centered(self) -> "SparseRows":
        return self.with_values(self.values - self.per_entry(self.means))

    def transposed(self) -> "SparseRows":
        order = self.columns.int().argsort(stable=True)
        columns, values = (part.index_select(0, order) for part in (self.rows, self.values))
        return SparseRows.of_runs(self.column_counts, columns, values, self.n_rows)

    def entries_of(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The positions of some rows' entries, and each one's place in `rows`. -> (N,), (N,)."""
        return run_positions(self.offsets[rows], self.counts[rows] * (rows >= 0))

    def with_used_columns(self) -> tuple["SparseRows", Tensor]:
        """The matrix without its empty columns, and the columns that are left."""
        used, columns = self.columns.unique(return_inverse=True)
        return replace(self, columns=columns, n_columns=len(used)), used

    def take(self, rows: Tensor) -> "SparseRows":
        """The matrix of some rows, in which -1 gives an empty row. (B,) -> B x C."""
        positions, runs = self.entries_of(rows)
        columns, values = (part.index_select(0, positions) for part in (self.columns, self.values))
        return SparseRows(runs, columns, values, len(rows), self.n_columns)

    def sampled(self, entries: int) -> "SparseRows":
        """Evenly spaced rows, with one to two times so many entries. A smaller matrix is itself."""
        if (step := len(self.rows) // entries) <= 1:
            return self
        return self.take(torch.arange(0, self.n_rows, step, device=self.rows.device))

    def between(self, start: int, stop: int) -> "SparseRows":
        """A run of rows, which shares these columns and values."""
        if stop - start == self.n_rows:
            return self
        own = slice(*self.offsets[[start, stop]].tolist())
        parts = self.rows[own] - start, self.columns[own], self.values[own]
        return SparseRows(*parts, stop - start, self.n_columns)

    def select(self, positions: Tensor) -> "SparseRows":
        """Some entries, by their rising positions. (M,)."""
        rows, columns, values = (
            part.index_select(0, positions) for part in (self.rows, self.columns, self.values)
        )
        return SparseRows(rows, columns, values, self.n_rows, self.n_columns)

    def where(self, kept: Tensor) -> "SparseRows":
        """The marked entries. (N,) bool."""
        return self.select(kept.nonzero().squeeze(1))

    def scaled(self, by_row: Tensor, by_column: Tensor) -> "SparseRows":
        """Each entry times its row's and its column's weight. (R,), (C,)."""
        weights = by_row.gather(0, self.rows) * by_column.gather(0, self.columns)
        return self.with_values(self.values * weights)

    def by_length(self, cells: int) -> Iterator[PaddedRows]:
        """The rows that have entries, in padded blocks of like length and about this many cells."""
        counts, order = self.counts.sort(descending=True, stable=True)
        lengths, start = counts.cpu().neg(), 0
        filled = int(lengths.count_nonzero())
        while start < filled:
            width = -int(lengths[start])
            alike = int(torch.searchsorted(lengths, -int(LIKE_LENGTH * width)))
            end = min(
                max(alike, start + FEW_CELLS // width), start + max(1, cells // width), filled
            )
            places = torch.arange(width, dtype=torch.int32, device=order.device)
            yield order[start:end], places < counts[start:end, None].int()
            start = end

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

    def pattern_times(self, table: Tensor, rows: slice) -> Tensor:
        """`pattern().times(table)` for a run of B rows. (C, D) -> (B, D)."""
        first, last = self.starts[rows.start], self.starts[rows.stop]
        return torch.nn.functional.embedding_bag(
            self.columns[first:last],
            table,
            self.offsets[rows.start : rows.stop + 1] - first,
            mode="sum",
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
