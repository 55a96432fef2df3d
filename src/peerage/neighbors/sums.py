"""Sums over the columns that two rows share: the raw material of every similarity."""

import math
from functools import cached_property, reduce
from typing import Protocol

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

    @cached_property
    def by_column(self) -> SparseRows:
        return self.matrix.transposed()

    def meet(self, rows: Tensor) -> "Meeting":
        """Make some rows (T,) ready to meet all others.

        A lone row follows its own columns to the few rows that share them. Both ways add in column
        order, so no sum depends on how the work was cut.
        """
        return LoneRow(self, rows) if len(rows) == 1 and rows.is_cpu else Tile(self, rows)


class Meeting(Protocol):
    sizes: Tensor  # (T,)

    def total(self, own_power: int, other_power: int, others: slice) -> Tensor:
        """The sum of x^own_power y^other_power over shared columns. -> (V, T)."""
        ...


class Tile:
    """T rows as dense columns. `embedding_bag` is the sparse-by-dense product, and is as fast as a
    dense product even on full matrices.
    """

    def __init__(self, profiles: Profiles, rows: Tensor) -> None:
        taken = profiles.matrix.take(rows)
        values = taken.dense_columns()
        rated = taken.pattern().dense_columns()
        self._powers = rated, values, values.square()  # (C, T) each
        self._profiles, self.sizes = profiles, profiles.sizes[rows]

    def total(self, own_power: int, other_power: int, others: slice) -> Tensor:
        profiles = self._profiles
        entries = slice(profiles.starts[others.start], profiles.starts[others.stop])
        weights = (None, profiles.matrix.values, profiles.squares)[other_power]
        return embedding_bag(
            profiles.columns[entries],
            self._powers[own_power],
            profiles.offsets[others.start : others.stop + 1] - entries.start,
            mode="sum",
            per_sample_weights=None if weights is None else weights[entries],
            include_last_offset=True,
        )


class LoneRow:
    """Every co-rating of one row."""

    def __init__(self, profiles: Profiles, row: Tensor) -> None:
        own = profiles.matrix.take(row)
        met = profiles.by_column.take(own.columns)
        self._others, self._n_rows = met.columns, profiles.matrix.n_rows
        self._x, self._y = own.values.index_select(0, met.rows), met.values
        self.sizes = profiles.sizes[row]

    def total(self, own_power: int, other_power: int, others: slice) -> Tensor:
        factors = [self._x] * own_power + [self._y] * other_power
        terms = reduce(torch.mul, factors) if factors else self._x.new_ones(1).expand_as(self._x)
        return terms.new_zeros(self._n_rows).scatter_add_(0, self._others, terms)[others, None]


class Sums:
    """Sums over shared columns between T rows (x) and V others (y). Each is (V, T)."""

    def __init__(self, own: Meeting, profiles: Profiles, others: slice) -> None:
        self._own, self._others = own, others
        self.x_sizes = own.sizes  # (T,)
        self.y_sizes = profiles.sizes[others, None]  # (V, 1)
        self.span = profiles.span

    @cached_property
    def n(self) -> Tensor:
        """Shared by several measures, so never changed in place. The others are made afresh."""
        return self._own.total(0, 0, self._others)

    def x(self) -> Tensor:
        return self._own.total(1, 0, self._others)

    def xx(self) -> Tensor:
        return self._own.total(2, 0, self._others)

    def y(self) -> Tensor:
        return self._own.total(0, 1, self._others)

    def yy(self) -> Tensor:
        return self._own.total(0, 2, self._others)

    def xy(self) -> Tensor:
        return self._own.total(1, 1, self._others)
