"""Measure only the rows that share a column, by following each co-rating: for very sparse data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, MB, Runtime, progress
from peerage.core.sparse import SparseRows, run_positions
from peerage.core.topk import padded_width
from peerage.neighbors.blocks import Asked, Block, Operands
from peerage.neighbors.kernels import products

BYTES_PER_CO_RATING, CACHE_MB = 100, 200
# A small block is quick to clear, but each block has a cost of its own.
BLOCK_MB, LEAST_ROWS = 128, 512
# Marking who is asked about pays while they are at most this many times the co-ratings.
MARKING_PAYS = 3


class Raters(NamedTuple):
    """All who rated the column of each of some entries. (E,) each."""

    cells: Tensor  # in a flat (B, W) block
    ratings: Tensor  # positions in `by_column`
    entries: Tensor

    @classmethod
    def of(cls, entries: SparseRows, by_column: SparseRows) -> "Raters":
        columns, width = entries.columns, padded_width(by_column.n_columns)
        ratings, runs = run_positions(by_column.offsets[columns], by_column.counts[columns])
        cells = (entries.rows * width).index_select(0, runs)
        return cls(cells.add_(by_column.columns.index_select(0, ratings)), ratings, runs)


def scattered_blocks(
    operands: Operands, rows: Tensor, runtime: Runtime, label: str, asked: Asked | None
) -> Iterator[Block]:
    """Blocks against all the others. Only cells with a co-rating are written, and erased again."""
    width, floor, loads = operands.width, operands.floor, operands.co_ratings[rows]
    if asked is not None:
        marked = asked.pairs.totals(asked.raters.counts)[rows]
        pays = marked.sum() <= MARKING_PAYS * loads.sum()
        asked, loads = (asked, loads + marked) if pays else (None, loads)
    row_bytes = width * (FLOAT * operands.outputs + 1)
    most_rows = runtime.block_size(row_bytes, cache_mb=max(BLOCK_MB, LEAST_ROWS * row_bytes / MB))
    parts = _cut(rows, loads, most_rows, runtime)
    size = max(map(len, parts), default=0)
    buffers = [runtime.filled([size * width], floor) for _ in range(operands.outputs)]
    marks = runtime.filled([size * width], False)
    for own in progress(parts, label):
        if asked is None:
            cells, measured = _measure(operands, own)
        else:
            wanted = Raters.of(asked.pairs.take(own), asked.raters).cells
            cells, measured = _measure(operands, own, marks.index_fill_(0, wanted, True))
            marks.index_fill_(0, wanted, False)
        for buffer, values in zip(buffers, measured, strict=True):
            buffer.index_copy_(0, cells, values)
        yield Block(own, [buffer.view(size, width)[: len(own)] for buffer in buffers])
        for buffer in buffers:
            buffer.index_fill_(0, cells, floor)


def sparse_blocks(
    operands: Operands, rows: Tensor, runtime: Runtime, label: str
) -> Iterator[Block]:
    """Blocks against only those others that share a column with each row."""
    loads, order = (operands.co_ratings[rows] + padded_width(0)).sort(stable=True)
    # A block is as wide as its widest row, so its rows' loads stay within a factor of two.
    classes = loads.log2().long().unique_consecutive(return_counts=True)[1].tolist()
    groups = zip(rows[order].split(classes), loads.split(classes), strict=True)
    for own in progress(
        [part for each in groups for part in _cut(*each, len(rows), runtime)], label
    ):
        (cells, measured), width = _measure(operands, own), operands.width
        pairs = SparseRows(cells // width, cells % width, cells, len(own), width)
        narrow = padded_width(int(pairs.counts.max()))
        measures = [pairs.left_aligned(values, operands.floor, narrow) for values in measured]
        yield Block(own, measures, pairs.left_aligned(pairs.columns, -1, narrow))


def _cut(rows: Tensor, loads: Tensor, most_rows: int, runtime: Runtime) -> Sequence[Tensor]:
    """Runs of rows whose co-ratings fit the budget. (B,), (B,)."""
    most_load = runtime.block_size(BYTES_PER_CO_RATING, cache_mb=CACHE_MB)
    shares = (loads.double() / most_load).clamp(1 / max(most_rows, 1), 1)
    return rows.split((shares.cumsum(0) - shares).long().unique(return_counts=True)[1].tolist())


def _measure(
    operands: Operands, rows: Tensor, wanted: Tensor | None = None
) -> tuple[Tensor, list[Tensor]]:
    """The sorted cells (M,) of a flat block that have a co-rating and are wanted, and measures."""
    own, width, by_column = operands.own.take(rows), operands.width, operands.others.by_column
    raters = Raters.of(own, by_column)
    if wanted is not None:
        kept = wanted.index_select(0, raters.cells).nonzero().squeeze(1)
        raters = Raters(*(part.index_select(0, kept) for part in raters))
    # A stable sort leaves each pair's co-ratings in column order. Narrow keys sort faster.
    cells, order = (raters.cells.int() if len(rows) * width < 2**31 else raters.cells).sort(
        stable=True
    )
    x, y = (
        own.values.index_select(0, raters.entries),
        by_column.values.index_select(0, raters.ratings),
    )
    cells, shared = cells.long().unique_consecutive(return_counts=True)
    starts = shared.cumsum(0) - shared

    def total(own_power: int, other_power: int) -> Tensor:
        if own_power + other_power == 0:
            return shared.float()
        terms = products(x, own_power, y, other_power)[:, None]
        return torch.nn.functional.embedding_bag(order, terms, starts, mode="sum").squeeze(1)

    places = cells // width
    others = torch.sub(cells, places, alpha=width)
    sizes = (
        own.counts.float().index_select(0, places),
        operands.others.sizes.index_select(0, others),
    )
    is_self = operands.own_places(rows).index_select(0, places) == others
    return cells, [m.masked_fill_(is_self, operands.floor) for m in operands.measure(total, *sizes)]
