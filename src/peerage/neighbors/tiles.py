"""Measure rows against all others, tile by tile: for data in which most rows share a column."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from peerage.neighbors.blocks import Block, Measures, padded_width
from peerage.neighbors.sums import Profiles, Sums
from peerage.runtime import FLOAT, Runtime, progress, spans

# A tile of 64 floats fills the vector registers that `embedding_bag` adds into.
CPU_TILE = 64
SUMS_ALIVE = 9
SCRATCH_MATRICES = 3
MIRROR_SHARE = 0.65
BLOCK_MB, CHUNK_MB = 150, 8


class Mirror:
    """Squares of a symmetric matrix, each kept for the later block that has its mirror image.

    A square that waits for d blocks takes a slot in the d-th of some rings, where it replaces the
    one just read. The rings hold a quarter of the matrix.
    """

    def __init__(self, n_blocks: int, size: int, tile_size: int, runtime: Runtime) -> None:
        waits = torch.arange(1, n_blocks, device=runtime.device)
        lengths = torch.minimum(waits, n_blocks - waits)
        blocks = torch.arange(n_blocks, device=runtime.device)[:, None]
        self._slots, self._size = lengths.cumsum(0) - lengths + blocks % waits, size
        self._squares = runtime.filled((size // tile_size, n_blocks**2 // 4, size, tile_size), 0.0)

    def keep(self, block: int, tile: int, others: slice, values: Tensor) -> None:
        """One of a block's tiles against whole later blocks. (V, T)."""
        size = self._size
        slots = self._slots[block, others.start // size - block - 1 :]
        if len(values) % size:
            values = torch.nn.functional.pad(values, (0, 0, 0, -len(values) % size))
        squares = values.view(-1, size, values.size(1))
        self._squares[tile].index_copy_(0, slots[: len(squares)], squares)

    def restore(self, block: int, matrix: Tensor) -> None:
        """Fill in the columns of all earlier blocks. (B, W)."""
        earlier = matrix[:, : block * self._size].unflatten(1, (block, *self._squares.shape[::3]))
        for wait, slot in enumerate(self._slots[block, :block].tolist(), start=1):
            earlier[:, block - wait] = self._squares[:, slot, : len(matrix)].transpose(0, 1)


def tiled_blocks(
    profiles: Profiles,
    measures: Measures,
    outputs: int,
    floor: float,
    rows: Tensor,
    runtime: Runtime,
    label: str,
) -> Iterator[Block]:
    """When most rows are wanted and a quarter of the matrix fits, each pair is computed once."""
    n_rows, width = profiles.matrix.n_rows, padded_width(profiles.matrix.n_rows)
    dense = profiles.suit_dense_products(runtime)
    size, tile_size = _sizes(profiles, outputs, 2 * CPU_TILE if dense else CPU_TILE, runtime)
    mirror_bytes = (n_rows + size) ** 2 / 4 * FLOAT * outputs * (size < n_rows)
    mirrored = n_rows < 2 * len(rows) and mirror_bytes < MIRROR_SHARE * runtime.budget
    if mirrored:
        rows = torch.arange(n_rows, device=rows.device)
    blocks = spans(len(rows), size)
    chunk_size = runtime.block_size(
        SUMS_ALIVE * FLOAT * min(tile_size, max(len(rows), 1)), cache_mb=CHUNK_MB
    )
    buffers = [runtime.filled((min(size, len(rows)), width), floor) for _ in range(outputs)]
    mirrors = [Mirror(len(blocks), size, tile_size, runtime) for _ in range(outputs * mirrored)]

    for number, block in enumerate(progress(blocks, label)):
        own_rows = rows[block]
        matrices = [buffer[: len(own_rows)] for buffer in buffers]
        for mirror, matrix in zip(mirrors, matrices, strict=False):
            mirror.restore(number, matrix)
        for place, own in enumerate(spans(len(own_rows), tile_size)):
            tile, sizes = profiles.meet(own_rows[own], dense=dense), profiles.sizes[own_rows[own]]
            chunks = spans(n_rows, chunk_size)
            if mirrored:
                whole_blocks = max(size, chunk_size - chunk_size % size)
                chunks = [
                    slice(block.start + own.start, block.stop),
                    *spans(n_rows, whole_blocks, block.stop),
                ]
            for others in chunks:
                total = partial(tile.total, others=others)
                measured = measures(Sums(total, sizes, profiles.sizes[others, None], profiles))
                for which, values in enumerate(measured):
                    _transpose(values, matrices[which][own, others], runtime)
                    if mirrored and others.start < block.stop:
                        matrices[which][own.start :, block][:, own] = values
                    elif mirrored:
                        mirrors[which].keep(number, place, others, values)
        for matrix in matrices:
            matrix.scatter_(1, own_rows[:, None], floor)
        yield Block(own_rows, matrices)


def _sizes(profiles: Profiles, outputs: int, cpu_tile: int, runtime: Runtime) -> tuple[int, int]:
    """The rows in a block, and in each of its equal tiles."""
    row_bytes = padded_width(profiles.matrix.n_rows) * FLOAT * (outputs + SCRATCH_MATRICES)
    limits = row_bytes, 3 * FLOAT * profiles.matrix.n_columns
    tile_size = min(runtime.block_size(each, cache_mb=torch.inf) for each in limits)
    tile_size = min(tile_size, cpu_tile if runtime.on_cpu else profiles.matrix.n_rows)
    size = runtime.block_size(row_bytes, cache_mb=BLOCK_MB)
    return max(tile_size, size - size % tile_size), tile_size


def _transpose(values: Tensor, out: Tensor, runtime: Runtime) -> None:
    """(V, T) -> (T, V). On a CPU, a product with the identity beats a copy."""
    if runtime.on_cpu and len(out) > 1 and runtime.exact_products:
        torch.mm(torch.eye(len(out), device=out.device), values.T, out=out)
    else:
        out.copy_(values.T)
