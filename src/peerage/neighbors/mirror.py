"""Measures are symmetric, so a block can keep its results for the later blocks that need them."""

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans


def mirror_bytes(n_rows: int, size: int) -> float:
    """About a quarter of the matrix, unless one block is all of it."""
    return FLOAT * (n_rows + size) ** 2 / 4 if size < n_rows else 0


def unmirrored(n_rows: int, block: slice, own: slice, size: int, chunk_size: int) -> list[slice]:
    """What a tile must be compared with: the rest of its block, and whole later blocks."""
    later = spans(n_rows, max(size, chunk_size - chunk_size % size), start=block.stop)
    return [slice(block.start + own.start, block.stop), *later]


class Mirror:
    """Keeps square (a, b) of the matrix until block b reads it as square (b, a).

    All the squares with the same distance b - a share one ring buffer. A new square takes the slot
    that was just read, so at most a quarter of the matrix is stored at a time.
    """

    def __init__(self, n_blocks: int, size: int, tile_size: int, runtime: Runtime) -> None:
        distances = torch.arange(1, n_blocks, device=runtime.device)
        lengths = torch.minimum(distances, n_blocks - distances)
        blocks = torch.arange(n_blocks, device=runtime.device)[:, None]
        self._slots = lengths.cumsum(0) - lengths + blocks % distances  # (blocks, distances)
        self._size, self._tile_size = size, tile_size
        self._squares = runtime.filled((size // tile_size, n_blocks**2 // 4, size, tile_size), 0.0)

    def begin(self, block: slice, matrix: Tensor) -> None:
        """Fill in the columns of all earlier blocks. (B, W)."""
        self._block, self._matrix, number = block, matrix, block.start // self._size
        earlier = matrix[:, : block.start].unflatten(
            1, (number, len(self._squares), self._tile_size)
        )
        for distance, slot in enumerate(self._slots[number, :number].tolist(), start=1):
            earlier[:, number - distance] = self._squares[:, slot, : len(matrix)].transpose(0, 1)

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
