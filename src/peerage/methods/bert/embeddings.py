"""Compare items by their text embeddings, in place of their ratings."""

from collections.abc import Iterator

from torch import Tensor
from torch.nn.functional import normalize, pad

from peerage.core.runtime import FLOAT, Runtime, progress
from peerage.core.topk import padded_width
from peerage.neighbors.blocks import Asked, Block

# Unit vectors in these steps have exact float32 products, whatever the block's size.
STEPS = 2**11


class EmbeddingComparison:
    """The cosine of (R, D) embeddings."""

    def __init__(self, embeddings: Tensor) -> None:
        rounded = (normalize(embeddings) * STEPS).round() / STEPS
        self._vectors = pad(rounded, (0, 0, 0, padded_width(len(rounded)) - len(rounded)))

    def blocks(
        self, rows: Tensor, runtime: Runtime, label: str, asked: Asked | None = None
    ) -> Iterator[Block]:
        size = runtime.block_size(4 * FLOAT * len(self._vectors), cache_mb=128)
        for own in progress(rows.split(size), label):
            yield Block(own, [(self._vectors[own] @ self._vectors.T).scatter_(1, own[:, None], 0)])
