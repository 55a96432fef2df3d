"""The largest entries in each row of a product of two sparse matrices."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from peerage.core.parallel import side_by_side
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows, sum_runs
from peerage.core.topk import best_entries

BYTES_PER_TERM = 64
CACHE_MB = 128

# Overwrites the values of a block of the product, whose first row is given, with 0 where unwanted.
Screen = Callable[[SparseRows, int], Any]


class Best(NamedTuple):
    """(R, k) each, largest first. Only entries above 0 count; the column is -1 after the last."""

    columns: Tensor
    values: Tensor

    def as_rows(self, n_columns: int) -> SparseRows:
        """The columns of a row are not sorted."""
        rows, places = (self.columns >= 0).nonzero().T.contiguous()
        entries = self.columns[rows, places].long(), self.values[rows, places]
        return SparseRows(rows, *entries, len(self.columns), n_columns)


class RightOperand:
    """Rows may be unsorted here and on the left, and a cell may repeat."""

    def __init__(self, matrix: SparseRows) -> None:
        self.matrix = matrix

    def product(self, left: SparseRows) -> SparseRows:
        """The columns of a row are not sorted."""
        right, width = self.matrix, self.matrix.n_columns
        if left.values.is_cpu:
            # PyTorch's own CPU product needs MKL, which ARM machines lack.
            found = _as_scipy(left) @ self._in_scipy
            counts = torch.from_numpy(found.indptr).diff().long()
            columns, values = map(torch.from_numpy, (found.indices, found.data))
            return SparseRows.of_runs(counts, columns, values, width)
        positions, terms = right.entries_of(left.columns)
        cells, order = (left.rows[terms] * width + right.columns[positions]).sort(stable=True)
        cells, counts = cells.unique_consecutive(return_counts=True)
        values = sum_runs((left.values[terms] * right.values[positions])[order], counts)
        return SparseRows(cells // width, cells % width, values, left.n_rows, width)

    @cached_property
    def _in_scipy(self) -> Any:
        return _as_scipy(self.matrix)


def best_of_product(
    left: SparseRows, right: RightOperand, k: int, runtime: Runtime, screen: Screen | None = None
) -> Best:
    """Ties go to the lower column. The work follows the terms of the product, not its shape."""
    best = Best(left.rows.new_full((left.n_rows, k), -1), left.values.new_zeros(left.n_rows, k))
    terms = left.totals(right.matrix.counts)
    blocks = spans_of_cost(terms, runtime.block_size(BYTES_PER_TERM, cache_mb=CACHE_MB))

    def work(rows: slice) -> None:
        product = right.product(left.between(rows.start, rows.stop))
        if screen is not None:
            screen(product, rows.start)
        best_entries(product, best.columns[rows], best.values[rows])

    side_by_side(work, blocks, runtime.on_cpu)
    return best


def spans_of_cost(costs: Tensor, limit: int) -> list[slice]:
    """Cut rows into runs that each cost about `limit`, or hold one row. (R,).

    >>> spans_of_cost(torch.tensor([1, 2, 9, 1]), 4)
    [slice(0, 2, None), slice(2, 3, None), slice(3, 4, None)]
    """
    totals, found, start = costs.cumsum(0).cpu(), [], 0
    while start < len(totals):
        allowed = limit + (int(totals[start - 1]) if start else 0)
        end = max(start + 1, int(torch.searchsorted(totals, allowed, right=True)))
        found.append(slice(start, end))
        start = end
    return found


def _as_scipy(matrix: SparseRows) -> Any:
    from scipy.sparse import csr_array

    kind = torch.int32 if len(matrix.columns) < 2**31 else torch.int64
    arrays = matrix.values, matrix.columns.to(kind), matrix.offsets.to(kind)
    return csr_array(tuple(t.numpy() for t in arrays), shape=(matrix.n_rows, matrix.n_columns))
