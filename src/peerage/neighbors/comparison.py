"""Compare rows by their ratings, in whichever of two ways the data makes cheaper."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.neighbors.blocks import Block, Measures
from peerage.neighbors.links import linked_blocks, narrow_blocks
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.sums import Profiles
from peerage.neighbors.tiles import tiled_blocks

# In units of what a tile spends on one of the others' ratings: measuring one pair of rows, and
# following one co-rating.
PAIR_COST, CO_RATING_COST = 45, 400


class Comparison(NamedTuple):
    """`measures` gives `outputs` tensors, which are `floor` for rows that share no column."""

    profiles: Profiles
    measures: Measures
    outputs: int = 1
    floor: float = 0.0

    def blocks(
        self, rows: Tensor, runtime: Runtime, label: str, asked: SparseRows | None = None
    ) -> Iterator[Block]:
        if self._sparse(rows):
            return linked_blocks(*self, rows, runtime, label, asked)
        return tiled_blocks(*self, rows, runtime, label)

    def acquaintances(self, rows: Tensor, runtime: Runtime, label: str) -> Iterator[Block]:
        if self._sparse(rows):
            return narrow_blocks(self.profiles, self.measures, self.floor, rows, runtime, label)
        return tiled_blocks(*self, rows, runtime, label)

    def _sparse(self, rows: Tensor) -> bool:
        matrix = self.profiles.matrix
        tiled = len(rows) * (len(matrix.values) + PAIR_COST * matrix.n_rows)
        return CO_RATING_COST * int(self.profiles.co_ratings[rows].sum()) < tiled
