"""Sums over the columns that two rows share: the raw material of every similarity."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from peerage.core.runtime import FLOAT, MB, Runtime
from peerage.neighbors.rows import SparseRows, sum_runs

STEPS_PER_UNIT = (1, 2, 4, 10, 20, 100, 1000, 10_000)
FINEST_STEPS = 2**20
EXACT_BELOW = 2**24
# Stands in for a power: the rating, plus its square shifted clear of it.
PACKED = 3
# From this density on, a dense product beats a sparse one.
DENSE_ON_CPU, DENSE_ON_GPU = 0.3, 0.03
DENSE_SHARE, CACHE_MB = 0.1, 2


def in_steps(values: Tensor) -> tuple[Tensor, float]:
    """Ratings as whole numbers of steps, and the steps in one unit. (N,) -> (N,).

    Sums of whole numbers are exact in float32, so equal similarities come out equal.

    >>> in_steps(torch.tensor([0.1, 2.5]))
    (tensor([ 1., 25.]), 10)
    """
    for steps in STEPS_PER_UNIT:
        # A few ratings rule out most step sizes.
        if _whole(values[:1000] * steps) and _whole(values * steps):
            return (values * steps).round_(), steps
    finest = FINEST_STEPS / values.abs().max().item()
    return (values * finest).round(), finest


def _whole(values: Tensor) -> bool:
    rounded = values.round()
    return torch.equal(values, rounded) or torch.allclose(values, rounded, rtol=1e-6, atol=0)


class Profiles:
    """Rows prepared for comparison: ratings in steps, scaled exactly to at most 1."""

    def __init__(self, matrix: SparseRows, span: float, *, centered: bool) -> None:
        values, steps = in_steps(matrix.values)
        if centered:
            # A whole number near the mean: it spares float32 the cancellation, and stays exact.
            values = values - matrix.spread(matrix.with_values(values).means.round())
        largest = values.abs().max().item() if len(values) else 0
        shrink = 2.0 ** -math.ceil(math.log2(max(largest, 1)))
        self.matrix = matrix.with_values(values * shrink)
        self._centered = centered
        self.step, self.span = shrink, span * steps * shrink
        self.sizes = matrix.counts.float()
        self.squares = self.matrix.values.square()
        self.columns = matrix.columns.int()
        self.offsets = self.matrix.offsets.int()
        self.starts: list[int] = self.offsets.tolist()
        # Sums of products of up to this many ratings are exact, in whatever order they are added.
        most = int(matrix.counts.max())
        self.exact_degree = sum(most * largest**degree < EXACT_BELOW for degree in (1, 2))

    @cached_property
    def by_column(self) -> SparseRows:
        return self.matrix.transposed()

    @cached_property
    def dense_powers(self) -> tuple[Tensor, Tensor, Tensor]:
        """(R, C) each."""
        values = self.matrix.dense()
        return self.matrix.pattern().dense(), values, values.square()

    @cached_property
    def shift(self) -> float | None:
        """A factor on squares under which one float holds both sums of any row exactly, if any."""
        if not self._centered:
            return None  # Only Pearson asks for both, and its rows are centred.
        sizes, squares = (
            sum_runs(terms, self.matrix.counts).max().item() / self.step**power
            for terms, power in ((self.matrix.values.abs(), 1), (self.squares, 2))
        )
        shift = math.ceil(2.01 * sizes) + 1
        return shift / self.step if shift * (squares + 1) < EXACT_BELOW else None

    @cached_property
    def packed(self) -> Tensor:
        return torch.add(self.matrix.values, self.squares, alpha=self.shift or 0)

    @cached_property
    def co_ratings(self) -> Tensor:
        """How many ratings there are in each row's columns. (R,)."""
        return self.matrix.totals(self.matrix.column_counts)

    def suit_dense_products(self, runtime: Runtime) -> bool:
        cells = self.matrix.n_rows * self.matrix.n_columns
        dense = len(self.columns) > (DENSE_ON_CPU if runtime.on_cpu else DENSE_ON_GPU) * cells
        return dense and 3 * FLOAT * cells < DENSE_SHARE * runtime.budget and runtime.exact_products

    def meet(self, rows: Tensor, *, dense: bool) -> "Meeting":
        """Make some rows (T,) ready to meet all others.

        Each way adds in column order, or exactly, so no sum depends on how the work was cut.
        """
        lone = len(rows) == 1 and rows.is_cpu
        return LoneRow(self, rows) if lone else Tile(self, rows, dense=dense)


class Meeting(Protocol):
    shift: float | None  # Set if `total` takes PACKED.

    def total(self, own_power: int, other_power: int, others: slice) -> Tensor:
        """The sum of x^own_power y^other_power over shared columns. -> (V, T)."""
        ...


class Tile:
    """T rows as dense columns. `embedding_bag` is the sparse-by-dense product."""

    def __init__(self, profiles: Profiles, rows: Tensor, *, dense: bool) -> None:
        taken = profiles.matrix.take(rows)
        self._slots: Tensor | None = None
        self._chunk: tuple[slice, Tensor] | None = None
        if not dense and rows.is_cpu and FLOAT * len(rows) * taken.n_columns > CACHE_MB * MB:
            # The columns that none of the rows has rated share one slot, so the rest stay in cache.
            rated_columns, slots = taken.columns.unique(return_inverse=True)
            self._slots = profiles.columns.new_zeros(taken.n_columns)
            self._slots[taken.columns] = slots.int() + 1
            taken = replace(taken, columns=slots + 1, n_columns=len(rated_columns) + 1)
        values = taken.dense_columns()
        rated = taken.pattern().dense_columns()
        self._powers = [rated, values, values.square()]  # (C, T) each
        self.shift = None if dense else profiles.shift
        self._profiles, self._dense = profiles, dense

    def total(self, own_power: int, other_power: int, others: slice) -> Tensor:
        profiles = self._profiles
        if self._dense and own_power + other_power <= profiles.exact_degree:
            return profiles.dense_powers[other_power][others] @ self._powers[own_power]
        entries = slice(profiles.starts[others.start], profiles.starts[others.stop])
        if own_power == len(self._powers):
            self._powers.append(torch.add(*self._powers[1:], alpha=self.shift or 0))
        powers = None, profiles.matrix.values, profiles.squares
        weights = profiles.packed if other_power == PACKED else powers[other_power]
        return embedding_bag(
            self._slots_of(entries),
            self._powers[own_power],
            profiles.offsets[others.start : others.stop + 1] - entries.start,
            mode="sum",
            per_sample_weights=None if weights is None else weights[entries],
            include_last_offset=True,
        )

    def _slots_of(self, entries: slice) -> Tensor:
        """The last answer is kept, since all the sums of a chunk ask for the same."""
        if self._chunk is None or self._chunk[0] != entries:
            columns = self._profiles.columns[entries]
            self._chunk = (
                entries,
                columns if self._slots is None else self._slots.index_select(0, columns),
            )
        return self._chunk[1]


class LoneRow:
    """Every co-rating of one row."""

    shift: float | None = None

    def __init__(self, profiles: Profiles, row: Tensor) -> None:
        own = profiles.matrix.take(row)
        met = profiles.by_column.take(own.columns)
        self._others, self._n_rows = met.columns, profiles.matrix.n_rows
        self._x, self._y = met.spread(own.values), met.values

    def total(self, own_power: int, other_power: int, others: slice) -> Tensor:
        terms = products(self._x, own_power, self._y, other_power)
        return terms.new_zeros(self._n_rows).scatter_add_(0, self._others, terms)[others, None]


def products(x: Tensor, own_power: int, y: Tensor, other_power: int) -> Tensor:
    """x^own_power y^other_power. (E,), (E,) -> (E,)."""
    factors = [x] * own_power + [y] * other_power
    return reduce(torch.mul, factors) if factors else x.new_ones(1).expand_as(x)


class Sums:
    """Sums over the shared columns of pairs of rows, x and y. All broadcast to one shape."""

    def __init__(
        self,
        total: Callable[[int, int], Tensor],
        x_sizes: Tensor,
        y_sizes: Tensor,
        profiles: Profiles,
        shift: float | None = None,
    ) -> None:
        self._shift, self._step = shift, profiles.step
        self._total, self.x_sizes, self.y_sizes = total, x_sizes, y_sizes
        self.span, self.exact = profiles.span, profiles.exact_degree == 2

    @cached_property
    def n(self) -> Tensor:
        """Shared by several measures, so never changed in place. The others are made afresh."""
        return self._total(0, 0)

    def x_and_xx(self) -> tuple[Tensor, Tensor]:
        return self._two_moments(lambda power: self._total(power, 0))

    def y_and_yy(self) -> tuple[Tensor, Tensor]:
        return self._two_moments(lambda power: self._total(0, power))

    def xx(self) -> Tensor:
        return self._total(2, 0)

    def yy(self) -> Tensor:
        return self._total(0, 2)

    def xy(self) -> Tensor:
        return self._total(1, 1)

    def _two_moments(self, total: Callable[[int], Tensor]) -> tuple[Tensor, Tensor]:
        """From one product where they can be packed, as on star scales."""
        if self._shift is None:
            return total(1), total(2)
        packed, unit = total(PACKED), self._shift * self._step**2
        squares = (packed * (1 / unit)).round_()
        return packed.sub_(squares, alpha=unit), squares.mul_(self._step**2)
