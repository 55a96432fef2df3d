"""Compare rows with all others, a block at a time, within the memory budget."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from peerage.neighbors.sums import Profiles, Sums
from peerage.runtime import Runtime, progress, spans

FLOAT = 4
# A tile of 64 floats fills the vector registers that `embedding_bag` adds into.
CPU_TILE = 64
SUMS_ALIVE = 9
SCRATCH_MATRICES = 3
MIRROR_SHARE = 0.65
ALIGNMENT = 256
BLOCK_MB, CHUNK_MB = 180, 8


class Comparison(NamedTuple):
    """`measure` turns sums into `outputs` symmetric matrices. `floor` is no relation."""

    profiles: Profiles
    measure: Callable[[Sums], Sequence[Tensor]]
    outputs: int = 1
    floor: float = 0.0

    def blocks(self, rows: Tensor, runtime: Runtime, label: str) -> Iterator["Block"]:
        return compare_rows(self, rows, runtime, label)


class Block(NamedTuple):
    """B rows, and each measure between them and all rows: (B, padded_width(R)).

    A row's own place and the padding hold the floor. The next block reuses the memory.
    """

    rows: Tensor
    measures: list[Tensor]


class Comparer(Protocol):
    def blocks(self, rows: Tensor, runtime: Runtime, label: str) -> Iterator[Block]:
        """Blocks, in order, that cover the sorted rows and perhaps others."""
        ...


def padded_width(n_rows: int) -> int:
    """Room for a spare column, which stands for nobody, in a width that `top_k` can fold."""
    return (n_rows // ALIGNMENT + 1) * ALIGNMENT


def compare_rows(
    comparison: Comparison, rows: Tensor, runtime: Runtime, label: str
) -> Iterator[Block]:
    """Yield blocks that cover the sorted `rows`, and perhaps others.

    The measures are symmetric. When most rows are wanted and a quarter of the R x R matrix fits the
    budget, each pair is computed once, and its mirror image waits for the later block.
    """
    profiles, _, outputs, floor = comparison
    n_rows, width = profiles.matrix.n_rows, padded_width(profiles.matrix.n_rows)
    waiting_bytes = n_rows**2 / 4 * FLOAT * outputs
    mirrored = 2 * len(rows) > n_rows and waiting_bytes < MIRROR_SHARE * runtime.budget
    if mirrored:
        rows = torch.arange(n_rows, device=rows.device)
    row_bytes = width * FLOAT * (2 * outputs + SCRATCH_MATRICES)
    size = runtime.block_size(row_bytes, cache_mb=BLOCK_MB)
    size = max(1, min(size - size % CPU_TILE or size, len(rows)))
    blocks = spans(len(rows), size)
    buffers = [profiles.sizes.new_full((size, width), floor) for _ in range(outputs)]
    waiting: list[list[list[Tensor]]] = [[[] for _ in range(outputs)] for _ in blocks]

    for number, block in enumerate(progress(blocks, label)):
        own = rows[block]
        first = block.start if mirrored else 0
        matrices = [buffer[: len(own)] for buffer in buffers]
        strips = _fill(comparison, own, first, matrices, runtime)
        for which, (matrix, strip) in enumerate(zip(matrices, strips, strict=True)):
            for earlier, piece in zip(blocks, waiting[number][which], strict=False):
                matrix[:, earlier] = piece
            waiting[number][which].clear()
            if mirrored:
                for later, piece in enumerate(strip.split(size)[1:], start=number + 1):
                    waiting[later][which].append(piece.clone())
            matrix.scatter_(1, own[:, None], floor)
        yield Block(own, matrices)


def _fill(
    comparison: Comparison,
    rows: Tensor,
    first: int,
    matrices: Sequence[Tensor],
    runtime: Runtime,
) -> list[Tensor]:
    """Fill each matrix from column `first` on, and return that part transposed: (R - first, B)."""
    profiles = comparison.profiles
    n_others = profiles.matrix.n_rows - first
    strips = [matrix.new_empty(n_others, len(rows)) for matrix in matrices]
    tile_size = runtime.block_size(3 * FLOAT * profiles.matrix.n_columns, cache_mb=torch.inf)
    tile_size = min(tile_size, CPU_TILE if runtime.on_cpu else len(rows))
    chunk_size = runtime.block_size(SUMS_ALIVE * FLOAT * tile_size, cache_mb=CHUNK_MB)
    for own in spans(len(rows), tile_size):
        tile = profiles.meet(rows[own])
        for chunk in spans(n_others, chunk_size):
            others = slice(first + chunk.start, first + chunk.stop)
            measured = comparison.measure(Sums(tile, profiles, others))
            for values, matrix, strip in zip(measured, matrices, strips, strict=True):
                matrix[own, others] = values.T
                strip[chunk, own] = values
    return strips


def pairs_by_block(blocks: Iterator[Block], rows: Tensor) -> Iterator[tuple[Block, slice, Tensor]]:
    """For pairs sorted by row: each block, its run of pairs, and their rows' places in it."""
    for block in blocks:
        start, stop = torch.searchsorted(
            rows, torch.stack([block.rows[0], block.rows[-1] + 1])
        ).tolist()
        if start < stop:
            yield block, slice(start, stop), torch.searchsorted(block.rows, rows[start:stop])
