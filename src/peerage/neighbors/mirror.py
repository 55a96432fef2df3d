"""Measures are symmetric, so each pair of rows can be computed once and its image kept."""

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans


def mirror_bytes(n_rows: int, size: int) -> float:
    """About a quarter of the matrix, unless one block is all of it."""
    return FLOAT * (n_rows + size) ** 2 / 4 if size < n_rows else 0


def unmirrored(n_rows: int, block: slice, own: slice, size: int, chunk_size: int) -> list[slice]:
    """The others that a tile must still meet: the rest of its block, and whole later blocks."""
    later = spans(n_rows, max(size, chunk_size - chunk_size % size), start=block.stop)
    return [slice(block.start + own.start, block.stop), *later]


class Mirror:
    """Squares of one matrix, each kept for the later block that has its image.

    A square that waits for d blocks takes a slot in the d-th of some rings, where it replaces the
    one just read.
    """

    def __init__(self, n_blocks: int, size: int, tile_size: int, runtime: Runtime) -> None:
        waits = torch.arange(1, n_blocks, device=runtime.device)
        lengths = torch.minimum(waits, n_blocks - waits)
        blocks = torch.arange(n_blocks, device=runtime.device)[:, None]
        self._slots = lengths.cumsum(0) - lengths + blocks % waits  # (blocks, waits)
        self._size, self._tile_size = size, tile_size
        self._squares = runtime.filled((size // tile_size, n_blocks**2 // 4, size, tile_size), 0.0)

    def begin(self, block: slice, matrix: Tensor) -> None:
        """Fill in the columns of all earlier blocks. (B, W)."""
        self._block, self._matrix, number = block, matrix, block.start // self._size
        earlier = matrix[:, : block.start].unflatten(
            1, (number, len(self._squares), self._tile_size)
        )
        for wait, slot in enumerate(self._slots[number, :number].tolist(), start=1):
            earlier[:, number - wait] = self._squares[:, slot, : len(matrix)].transpose(0, 1)

    def keep(self, own: slice, others: slice, values: Tensor) -> None:
        """One of the block's tiles against one of its `unmirrored` runs. (V, T)."""
        block, size = self._block, self._size
        if others.start < block.stop:
            self._matrix[own.start :, block][:, own] = values
            return
        if len(values) % size:
            values = torch.nn.functional.pad(values, (0, 0, 0, -len(values) % size))
        squares = values.view(-1, size, self._tile_size)
        slots = self._slots[block.start // size, (others.start - block.stop) // size :]
        self._squares[own.start // self._tile_size].index_copy_(0, slots[: len(squares)], squares)
