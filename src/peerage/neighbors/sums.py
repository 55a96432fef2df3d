"""Sums over the columns that two rows share: the raw material of every similarity."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from peerage.neighbors.rows import SparseRows

STEPS_PER_UNIT = (1, 2, 4, 10, 20, 100, 1000, 10_000)
FINEST_STEPS = 2**20


def in_steps(values: Tensor) -> tuple[Tensor, float]:
    """Ratings as whole numbers of steps, and the steps in one unit. (N,) -> (N,).

    Sums of whole numbers are exact in float32, so equal similarities come out equal.

    >>> in_steps(torch.tensor([0.1, 2.5]))
    (tensor([ 1., 25.]), 10)
    """
    for steps in STEPS_PER_UNIT:
        scaled = values * steps
        if torch.allclose(scaled, scaled.round(), rtol=1e-6, atol=0):
            return scaled.round(), steps
    finest = FINEST_STEPS / values.abs().max().item()
    return (values * finest).round(), finest


class Profiles:
    """Rows prepared for comparison: ratings in steps, scaled exactly to at most 1."""

    def __init__(self, matrix: SparseRows, span: float, *, centered: bool) -> None:
        values, steps = in_steps(matrix.values)
        if centered:
            # A whole number near the mean: it spares float32 the cancellation, and stays exact.
            values = values - matrix.with_values(values).means.round()[matrix.rows]
        largest = values.abs().max().item() if len(values) else 0
        shrink = 2.0 ** -math.ceil(math.log2(max(largest, 1)))
        self.matrix = matrix.with_values(values * shrink)
        self.span = span * steps * shrink
        self.sizes = matrix.counts.float()
        self.squares = self.matrix.values.square()
        self.columns = matrix.columns.int()
        self.offsets = self.matrix.offsets.int()
        self.starts: list[int] = self.offsets.tolist()

    def tile(self, rows: Tensor) -> "Tile":
        """Some rows as dense columns, ready to meet all others. (T,)."""
        taken = self.matrix.take(rows)
        values = taken.values.new_zeros(taken.n_columns, len(rows))
        rated = torch.zeros_like(values)
        values[taken.columns, taken.rows] = taken.values
        rated[taken.columns, taken.rows] = 1
        return Tile(rated, values, values.square(), self.sizes[rows])


@dataclass(frozen=True)
class Tile:
    """T rows, transposed. The first three are (C, T), with 0 where nothing is rated."""

    rated: Tensor
    values: Tensor
    squares: Tensor
    sizes: Tensor  # (T,)


class Sums:
    """Sums over shared columns between a tile's T rows (x) and V others (y). Each is (V, T).

    `embedding_bag` is the sparse-by-dense product. It is as fast as a dense product even on full
    matrices, and adds in column order, so no sum depends on how the work was cut.
    """

    def __init__(self, tile: Tile, profiles: Profiles, others: slice) -> None:
        self._tile, self._profiles = tile, profiles
        self._entries = slice(profiles.starts[others.start], profiles.starts[others.stop])
        self._columns = profiles.columns[self._entries]
        self._offsets = profiles.offsets[others.start : others.stop + 1] - self._entries.start
        self.x_sizes = tile.sizes  # (T,)
        self.y_sizes = profiles.sizes[others, None]  # (V, 1)
        self.span = profiles.span

    def _sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        return embedding_bag(
            self._columns,
            table,
            self._offsets,
            mode="sum",
            per_sample_weights=None if weights is None else weights[self._entries],
            include_last_offset=True,
        )

    @cached_property
    def n(self) -> Tensor:
        """Shared by several measures, so never changed in place. The others are made afresh."""
        return self._sum(self._tile.rated)

    def x(self) -> Tensor:
        return self._sum(self._tile.values)

    def xx(self) -> Tensor:
        return self._sum(self._tile.squares)

    def y(self) -> Tensor:
        return self._sum(self._tile.rated, self._profiles.matrix.values)

    def yy(self) -> Tensor:
        return self._sum(self._tile.rated, self._profiles.squares)

    def xy(self) -> Tensor:
        return self._sum(self._tile.values, self._profiles.matrix.values)
