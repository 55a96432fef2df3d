"""The co-rating sums of a few rows with all the others.

Each kernel adds in column order, or exactly, so no sum depends on how the work was cut.
"""

from functools import reduce
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from peerage.core.sparse import SparseRows
from peerage.neighbors.blocks import Operands
from peerage.neighbors.sums import ScaledRows, column_powers


class CoRatingKernel(Protocol):
    def total(self, own_power: int, other_power: int, span: slice) -> Tensor:
        """The sum of x^own_power y^other_power, for a span of V others. -> (V, T)."""
        ...


def kernel_for(operands: Operands, rows: Tensor, dense_degree: int) -> CoRatingKernel:
    own, others = operands.own.take(rows), operands.others
    if operands.few_others:
        return FewOthersKernel(own, others)
    # A GPU's `scatter_add` has no fixed order.
    if own.n_rows == 1 and own.rows.is_cpu:
        return SingleQueryKernel(own, others)
    return TileKernel(own, others, dense_degree)


class TileKernel:
    """T rows as a dense matrix, times the others as a sparse one, through `embedding_bag`.

    Sums up to `dense_degree` use a dense matrix product instead.
    """

    def __init__(self, own: SparseRows, others: ScaledRows, dense_degree: int) -> None:
        self._powers = column_powers(own)  # (C, T) each
        self._others, self._dense_degree = others, dense_degree

    def total(self, own_power: int, other_power: int, span: slice) -> Tensor:
        others, table = self._others, self._powers[own_power]
        if own_power + other_power <= self._dense_degree:
            return others.dense_powers[other_power][span] @ table
        entries = slice(others.starts[span.start], others.starts[span.stop])
        weights = (None, others.matrix.values, others.squares)[other_power]
        return embedding_bag(
            others.columns[entries],
            table,
            others.offsets[span.start : span.stop + 1] - entries.start,
            mode="sum",
            per_sample_weights=None if weights is None else weights[entries],
            include_last_offset=True,
        )


class FewOthersKernel:
    """T rows as a sparse matrix, times all the others as a dense one."""

    def __init__(self, own: SparseRows, others: ScaledRows) -> None:
        self._powers = own.pattern(), own, own.with_values(own.values.square())
        self._others = others

    def total(self, own_power: int, other_power: int, span: slice) -> Tensor:
        table = self._others.column_powers[other_power][:, span]
        return self._powers[own_power].times(table).T


class SingleQueryKernel:
    """One row. It reads only the ratings of that row's columns, and not all the others' ratings."""

    def __init__(self, own: SparseRows, others: ScaledRows) -> None:
        raters = others.by_column.take(own.columns)
        self._raters, self._n_rows = raters.columns, others.matrix.n_rows
        self._x, self._y = raters.per_entry(own.values), raters.values

    def total(self, own_power: int, other_power: int, span: slice) -> Tensor:
        terms = products(self._x, own_power, self._y, other_power)
        return terms.new_zeros(self._n_rows).scatter_add_(0, self._raters, terms)[span, None]


def products(x: Tensor, own_power: int, y: Tensor, other_power: int) -> Tensor:
    """x^own_power y^other_power. (E,), (E,) -> (E,)."""
    factors = [x] * own_power + [y] * other_power
    return reduce(torch.mul, factors) if factors else x.new_ones(1).expand_as(x)
