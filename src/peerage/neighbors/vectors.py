"""Compare rows by vectors, such as text embeddings, in place of their ratings."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from peerage.core.runtime import FLOAT, Runtime, progress
from peerage.neighbors.blocks import Block, padded_width
from peerage.neighbors.rows import SparseRows

# Unit vectors in these steps have exact float32 products, whatever the block's size.
STEPS = 2**11


class VectorComparison:
    """The cosine of (R, D) vectors."""

    def __init__(self, vectors: Tensor) -> None:
        rounded = (normalize(vectors) * STEPS).round() / STEPS
        self._vectors = pad(rounded, (0, 0, 0, padded_width(len(vectors)) - len(vectors)))

    def blocks(
        self, rows: Tensor, runtime: Runtime, label: str, asked: SparseRows | None = None
    ) -> Iterator[Block]:
        size = runtime.block_size(4 * FLOAT * len(self._vectors), cache_mb=128)
        for own in progress(rows.split(size), label):
            yield Block(own, [(self._vectors[own] @ self._vectors.T).scatter_(1, own[:, None], 0)])

    acquaintances = blocks


def principal_components(centered: Tensor, count: int) -> Tensor:
    """Scaled together to a mean square of 1, and 0 past the last. (R, D) -> (R, count)."""
    _, axes = torch.linalg.eigh((centered.T @ centered).double())
    components = centered @ axes.flip(1)[:, :count].float()
    components = (components / components.square().mean().sqrt()).nan_to_num()
    return pad(components, (0, count - components.size(1)))
