"""Measure only the rows that share a column, by following each co-rating: for very sparse data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, progress
from peerage.neighbors.blocks import Block, Measures, padded_width
from peerage.neighbors.rows import SparseRows, run_positions
from peerage.neighbors.sums import Profiles, Sums, products

BYTES_PER_CO_RATING, CACHE_MB = 100, 200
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


def linked_blocks(
    profiles: Profiles,
    measures: Measures,
    outputs: int,
    floor: float,
    rows: Tensor,
    runtime: Runtime,
    label: str,
    asked: SparseRows | None,
) -> Iterator[Block]:
    """Blocks against all rows. Only the linked cells are written, and then erased again."""
    by_column, width = profiles.by_column, padded_width(profiles.matrix.n_rows)
    loads = profiles.co_ratings[rows]
    if asked is not None and by_column.counts[asked.columns].sum() > MARKING_PAYS * loads.sum():
        asked = None
    elif asked is not None:
        loads = loads + asked.totals(by_column.counts)[rows]
    most_rows = runtime.block_size(width * (FLOAT * outputs + 1), cache_mb=torch.inf)
    parts = _cut(rows, loads, most_rows, runtime)
    size = max(map(len, parts), default=0)
    buffers = [runtime.filled([size * width], floor) for _ in range(outputs)]
    marks = runtime.filled([size * width], False)
    for own in progress(parts, label):
        if asked is None:
            cells, measured = _link(profiles, measures, floor, own)
        else:
            wanted = Raters.of(asked.take(own), by_column).cells
            marks.index_fill_(0, wanted, True)
            cells, measured = _link(profiles, measures, floor, own, marks)
            marks.index_fill_(0, wanted, False)
        for buffer, values in zip(buffers, measured, strict=True):
            buffer.index_copy_(0, cells, values)
        yield Block(own, [buffer.view(size, width)[: len(own)] for buffer in buffers])
        for buffer in buffers:
            buffer.index_fill_(0, cells, floor)


def narrow_blocks(
    profiles: Profiles, measures: Measures, floor: float, rows: Tensor, runtime: Runtime, label: str
) -> Iterator[Block]:
    """Blocks against each row's own links. Rows with about as many go together."""
    width = padded_width(profiles.matrix.n_rows)
    loads, order = profiles.co_ratings[rows].sort(stable=True)
    for own in progress(_cut(rows[order], loads + padded_width(0), len(rows), runtime), label):
        cells, measured = _link(profiles, measures, floor, own)
        links = SparseRows(cells // width, cells % width, cells, len(own), width)
        narrow = padded_width(int(links.counts.max()))
        packed = [links.packed(values, floor, narrow) for values in measured]
        yield Block(own, packed, links.packed(links.columns, -1, narrow))


def _cut(rows: Tensor, loads: Tensor, most_rows: int, runtime: Runtime) -> Sequence[Tensor]:
    """Runs of rows whose co-ratings fit the budget. (B,), (B,)."""
    most_load = runtime.block_size(BYTES_PER_CO_RATING, cache_mb=CACHE_MB)
    shares = (loads.double() / most_load).clamp(1 / max(most_rows, 1), 1)
    return rows.split((shares.cumsum(0) - shares).long().unique(return_counts=True)[1].tolist())


def _link(
    profiles: Profiles, measures: Measures, floor: float, rows: Tensor, wanted: Tensor | None = None
) -> tuple[Tensor, list[Tensor]]:
    """The sorted cells (M,) of a flat block that have a co-rating and are wanted, and measures."""
    own, width = profiles.matrix.take(rows), padded_width(profiles.matrix.n_rows)
    met = Raters.of(own, profiles.by_column)
    if wanted is not None:
        kept = wanted.index_select(0, met.cells).nonzero().squeeze(1)
        met = Raters(*(part.index_select(0, kept) for part in met))
    # A stable sort leaves each pair's co-ratings in column order. Narrow keys sort faster.
    cells, order = (met.cells.int() if len(rows) * width < 2**31 else met.cells).sort(stable=True)
    x = own.values.index_select(0, met.entries)
    y = profiles.by_column.values.index_select(0, met.ratings)
    cells, shared = cells.long().unique_consecutive(return_counts=True)
    starts = shared.cumsum(0) - shared

    def total(own_power: int, other_power: int) -> Tensor:
        if own_power + other_power == 0:
            return shared.float()
        terms = products(x, own_power, y, other_power)[:, None]
        return torch.nn.functional.embedding_bag(order, terms, starts, mode="sum").squeeze(1)

    places = cells // width
    owners, others = rows.index_select(0, places), torch.sub(cells, places, alpha=width)
    x_sizes, y_sizes = (profiles.sizes.index_select(0, side) for side in (owners, others))
    measured = measures(Sums(total, x_sizes, y_sizes, profiles))
    return cells, [values.masked_fill_(owners == others, floor) for values in measured]
