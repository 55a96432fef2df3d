"""Measure rows against all others, tile by tile: for data in which most rows share a column."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, progress, spans
from peerage.neighbors.blocks import Block, Measures, padded_width
from peerage.neighbors.mirror import Mirror, mirror_bytes, unmirrored
from peerage.neighbors.sums import Profiles, Sums

# A tile of 64 floats fills the vector registers that `embedding_bag` adds into.
CPU_TILE = 64
SUMS_ALIVE = 9
SCRATCH_MATRICES = 3
MIRROR_SHARE = 0.65
BLOCK_MB, CHUNK_MB = 150, 8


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
    chunk_size = runtime.block_size(
        SUMS_ALIVE * FLOAT * max(1, min(tile_size, len(rows))), cache_mb=CHUNK_MB
    )
    fits = outputs * mirror_bytes(n_rows, size) < MIRROR_SHARE * runtime.budget
    if mirrored := fits and 2 * len(rows) > n_rows:
        rows = torch.arange(n_rows, device=rows.device)
    blocks = spans(len(rows), size)
    buffers = [runtime.filled((min(size, len(rows)), width), floor) for _ in range(outputs)]
    mirrors = [Mirror(len(blocks), size, tile_size, runtime) for _ in buffers if mirrored]

    def fill(matrices: list[Tensor], block: slice, own: slice) -> None:
        tile, sizes = profiles.meet(rows[block][own], dense=dense), profiles.sizes[rows[block][own]]
        chunks = (
            unmirrored(n_rows, block, own, size, chunk_size)
            if mirrored
            else spans(n_rows, chunk_size)
        )
        for others in chunks:
            total = partial(tile.total, others=others)
            measured = measures(
                Sums(total, sizes, profiles.sizes[others, None], profiles, tile.shift)
            )
            for values, matrix in zip(measured, matrices, strict=True):
                _transpose(values, matrix[own, others], runtime)
            for values, mirror in zip(measured, mirrors, strict=False):
                mirror.keep(own, others, values)

    for block in progress(blocks, label):
        matrices = [buffer[: block.stop - block.start] for buffer in buffers]
        for mirror, matrix in zip(mirrors, matrices, strict=False):
            mirror.begin(block, matrix)
        for own in spans(block.stop - block.start, tile_size):
            fill(matrices, block, own)
        yield Block(
            rows[block], [matrix.scatter_(1, rows[block, None], floor) for matrix in matrices]
        )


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
