"""Sums over the columns that two rows share, from which every similarity is computed."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows

STEPS_PER_UNIT = (1, 2, 4, 10, 20, 100, 1000, 10_000)
FINEST_STEPS = 2**20
EXACT_BELOW = 2**24

# From two powers a and b to the sum of x^a y^b over the shared columns.
Total = Callable[[int, int], Tensor]


def steps_per_unit(values: Tensor) -> float:
    """The coarsest scale on which the ratings are whole numbers, whose sums are exact in float32.

    >>> steps_per_unit(torch.tensor([0.1, 2.5]))
    10
    """
    for steps in STEPS_PER_UNIT:
        # A few ratings rule out most step sizes.
        if _are_whole(values[:1000] * steps) and _are_whole(values * steps):
            return steps
    return FINEST_STEPS / values.abs().max().item()


def _are_whole(values: Tensor) -> bool:
    rounded = values.round()
    return torch.equal(values, rounded) or torch.allclose(values, rounded, rtol=1e-6, atol=0)


class ScaledRows:
    """The training rows, as whole numbers of steps that a power of two scales to at most 1."""

    def __init__(self, matrix: SparseRows, span: float, *, centered: bool) -> None:
        self._steps, self._centered = steps_per_unit(matrix.values), centered
        values = self._centered_values(matrix, (matrix.values * self._steps).round_())
        largest = values.abs().max().item() if len(values) else 0
        self._step = 2.0 ** -math.ceil(math.log2(max(largest, 1)))
        self.matrix = matrix.with_values(values * self._step)
        self.span, self.sizes = span * self._steps * self._step, matrix.counts.float()
        self.squares = self.matrix.values.square()
        self.columns, self.offsets = matrix.columns.int(), matrix.offsets.int()
        self.starts: list[int] = self.offsets.tolist()
        # Sums of products of up to this many ratings are exact, in whatever order they are added.
        most = int(matrix.counts.max())
        self.exact_degree = sum(most * largest**degree < EXACT_BELOW for degree in (1, 2))

    def scaled_alike(self, matrix: SparseRows) -> SparseRows:
        """Other rows in the same units. Their ratings may lie between two steps."""
        values = matrix.values * self._steps
        values = torch.where(values.isclose(values.round(), 1e-6, 0), values.round(), values)
        return matrix.with_values(self._centered_values(matrix, values) * self._step)

    def _centered_values(self, matrix: SparseRows, values: Tensor) -> Tensor:
        """Taking off a whole number near the mean spares float32 a cancellation, and is exact."""
        if not self._centered:
            return values
        return values - matrix.per_entry(matrix.with_values(values).means.round())

    @cached_property
    def by_column(self) -> SparseRows:
        return self.matrix.transposed()

    @cached_property
    def dense_powers(self) -> tuple[Tensor, Tensor, Tensor]:
        """The ratings to the powers 0, 1 and 2. (R, C) each."""
        values = self.matrix.dense()
        return self.matrix.pattern().dense(), values, values.square()

    @cached_property
    def column_powers(self) -> tuple[Tensor, Tensor, Tensor]:
        return column_powers(self.matrix)


def column_powers(matrix: SparseRows) -> tuple[Tensor, Tensor, Tensor]:
    """Dense and transposed, to the powers 0, 1 and 2. (C, R) each."""
    values = matrix.dense_columns()
    return matrix.pattern().dense_columns(), values, values.square()


class Sums:
    """Sums over the shared columns of pairs of rows, x and y. All broadcast to one shape."""

    def __init__(
        self, total: Total, x_sizes: Tensor, y_sizes: Tensor, span: float, exact: bool
    ) -> None:
        self.total = total  # Each call gives a fresh tensor, which the caller may overwrite.
        self.x_sizes, self.y_sizes, self.span, self.exact = x_sizes, y_sizes, span, exact
        self.n = total(0, 0)  # Several measures use it, so none may overwrite it.
