"""Compare rows by their ratings, in whichever of two ways the data makes cheaper."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.neighbors.blocks import Asked, Block, Operands
from peerage.neighbors.dense_blocks import dense_blocks
from peerage.neighbors.narrow_block import narrow_block
from peerage.neighbors.sparse_blocks import scattered_blocks, sparse_blocks

# In units of what a dense block spends on one of the others' ratings: measuring one pair of rows,
# making one column of a row dense, and following one co-rating.
PAIR_COST, COLUMN_COST, CO_RATING_COST = 45, 12, 400


class Comparison(Operands):
    def for_rows(self, matrix: SparseRows, same_as: Tensor) -> Self:
        """Compare these rows with the training rows, each but for the row that it extends."""
        return replace(self, queries=self.others.scaled_alike(matrix), same_as=same_as)

    def blocks(
        self, rows: Tensor, runtime: Runtime, label: str, asked: Asked | None = None
    ) -> Iterator[Block]:
        if self._has_few_co_ratings(rows):
            return scattered_blocks(self, rows, runtime, label, asked)
        narrow = None if asked is None else narrow_block(self, rows, asked, runtime)
        return dense_blocks(self, rows, runtime, label) if narrow is None else iter([narrow])

    def sparse_blocks(self, rows: Tensor, runtime: Runtime, label: str) -> Iterator[Block]:
        """As `blocks`, but in any order, and others at the floor may be left out."""
        way = sparse_blocks if self._has_few_co_ratings(rows) else dense_blocks
        return way(self, rows, runtime, label)

    def in_long_tail(self, rows: Tensor) -> Tensor:
        """Which rows cost less to compare by co-ratings, where most do. (P,) -> (P,) bool."""
        return self._tail[rows]

    @cached_property
    def _tail(self) -> Tensor:
        cheaper = CO_RATING_COST * self.co_ratings < self._dense_cost
        return cheaper & (cheaper.float().mean() > 0.5)

    @property
    def _dense_cost(self) -> int:
        """For one row."""
        own, others = self.own, self.others.matrix
        if self.few_others:
            return (PAIR_COST + len(own.rows) // own.n_rows) * others.n_rows
        return len(others.rows) + PAIR_COST * others.n_rows + COLUMN_COST * others.n_columns

    def _has_few_co_ratings(self, rows: Tensor) -> bool:
        return CO_RATING_COST * int(self.co_ratings[rows].sum()) < len(rows) * self._dense_cost
