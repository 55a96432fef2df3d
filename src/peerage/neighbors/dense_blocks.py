"""Measure rows against all others, tile by tile: for data in which most rows share a column."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, progress, spans
from peerage.core.sparse import CPU_TILE, SparseRows
from peerage.neighbors.blocks import Block, Operands
from peerage.neighbors.kernels import kernel_for
from peerage.neighbors.mirror import Mirror, mirror_bytes, unmirrored

SUMS_ALIVE, SCRATCH_MATRICES = 9, 3
# The shares of the budget that the mirror, and dense copies of the ratings, may take.
MIRROR_SHARE, DENSE_SHARE = 0.65, 0.1
# From this density on, a dense product beats a sparse one.
DENSE_ON_CPU, DENSE_ON_GPU = 0.3, 0.03
BLOCK_MB, CHUNK_MB = 150, 8


def dense_blocks(operands: Operands, rows: Tensor, runtime: Runtime, label: str) -> Iterator[Block]:
    """When most rows are wanted and a quarter of the matrix fits, each pair is computed once."""
    others, outputs, floor = operands.others, operands.outputs, operands.floor
    n_rows, dense = others.matrix.n_rows, _suits_dense_products(others.matrix, runtime)
    size, tile_size, chunk_size = _sizes(operands, len(rows), dense, runtime)
    fits = outputs * mirror_bytes(n_rows, size) < MIRROR_SHARE * runtime.budget
    if mirrored := fits and operands.queries is None and 2 * len(rows) > n_rows:
        rows = torch.arange(n_rows, device=rows.device)
    blocks = spans(len(rows), size)
    buffers = [
        runtime.filled((min(size, len(rows)), operands.width), floor) for _ in range(outputs)
    ]
    mirrors = [Mirror(len(blocks), size, tile_size, runtime) for _ in buffers if mirrored]

    def fill(matrices: list[Tensor], block: slice, tile: slice) -> None:
        own = rows[block][tile]
        kernel = kernel_for(operands, own, operands.exact_degree if dense else -1)
        sizes, chunks = operands.own.counts[own].float(), spans(n_rows, chunk_size)
        for span in unmirrored(n_rows, block, tile, size, chunk_size) if mirrored else chunks:
            total = partial(kernel.total, span=span)
            measured = operands.measure(total, sizes, others.sizes[span, None])
            for values, matrix in zip(measured, matrices, strict=True):
                matrix[tile, span] = values.T
            for values, mirror in zip(measured, mirrors, strict=False):
                mirror.keep(tile, span, values)

    for block in progress(blocks, label):
        matrices = [buffer[: block.stop - block.start] for buffer in buffers]
        for mirror, matrix in zip(mirrors, matrices, strict=False):
            mirror.begin(block, matrix)
        for tile in spans(block.stop - block.start, tile_size):
            fill(matrices, block, tile)
        own_places = operands.own_places(rows[block])[:, None]
        yield Block(rows[block], [matrix.scatter_(1, own_places, floor) for matrix in matrices])


def _suits_dense_products(matrix: SparseRows, runtime: Runtime) -> bool:
    cells = matrix.n_rows * matrix.n_columns
    dense = len(matrix.values) > (DENSE_ON_CPU if runtime.on_cpu else DENSE_ON_GPU) * cells
    return dense and 3 * FLOAT * cells < DENSE_SHARE * runtime.budget and runtime.exact_products


def _sizes(operands: Operands, count: int, dense: bool, runtime: Runtime) -> tuple[int, int, int]:
    """For `count` rows: how many make a block and each of its tiles, and the others in a chunk."""
    row_bytes = operands.width * FLOAT * (operands.outputs + SCRATCH_MATRICES)
    tile = runtime.block_size(row_bytes, cache_mb=torch.inf)
    if operands.few_others:
        tile, chunk = min(tile, 8 * CPU_TILE if runtime.on_cpu else tile, count), operands.width
    else:
        most = CPU_TILE * (1 + dense) if runtime.on_cpu else operands.others.matrix.n_rows
        own_bytes = 3 * FLOAT * operands.own.n_columns
        tile = min(tile, most, runtime.block_size(own_bytes, cache_mb=torch.inf))
        chunk = runtime.block_size(SUMS_ALIVE * FLOAT * min(tile, count), cache_mb=CHUNK_MB)
    size, tile = runtime.block_size(row_bytes, cache_mb=BLOCK_MB), max(tile, 1)
    return max(tile, size - size % tile), tile, chunk
