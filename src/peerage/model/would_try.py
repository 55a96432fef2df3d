"""How likely a user is to try an item: EASE (Steck, 2019) on who rated what."""

import math

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans
from peerage.data.ratings import Ratings
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.tiles import CPU_TILE
from peerage.neighbors.topk import top_k

HEAD_ITEMS = 4096
MATRICES_ALIVE = 3
RIDGE_PER_ROOT_RATING = 1.0


class WouldTry:
    """Each item is regressed on all the others, so the score is linear in the user's items.

    The regression is exact among the most rated items, the head. The tail's items have few raters
    next to the ridge, so they are taken as uncorrelated with each other, and need no matrix.
    """

    def __init__(self, train: Ratings, runtime: Runtime) -> None:
        self._runtime, counts = runtime, train.counts[1].float()
        self._by_user = SparseRows.by_user(train).pattern()
        self._by_item = self._by_user.transposed()
        ridge = RIDGE_PER_ROOT_RATING * math.sqrt(len(train))
        affordable = math.isqrt(int(runtime.budget / (MATRICES_ALIVE * FLOAT)))
        size = max(1, min(HEAD_ITEMS, affordable, int(counts.count_nonzero())))
        self._head = top_k(counts[None], size)[0].sort().values
        self._head_rows = self._by_item.take(self._head)
        self._slot = torch.full_like(counts, size, dtype=torch.long)  # The tail shares a spare one.
        self._slot[self._head] = torch.arange(size, device=counts.device)
        self._tail_share = (self._slot == size) * (counts > 0) / (counts + ridge)
        self._has_tail = bool(self._tail_share.any())

        gram = counts.new_empty(size, size)
        for tile in spans(size, self._block_size()):
            raters = self._by_item.take(self._head[tile]).dense_columns()
            gram[tile] = self._head_rows.times(raters).T
        gram.diagonal().add_(ridge)
        gram = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        self._inverse = torch.nn.functional.pad(gram, (0, 0, 0, 1)).contiguous()  # (H + 1, H)

    def _block_size(self) -> int:
        rows = self._by_user.n_rows + self._by_user.n_columns
        size = self._runtime.block_size(MATRICES_ALIVE * FLOAT * rows, cache_mb=torch.inf)
        return min(size, CPU_TILE) if self._runtime.on_cpu else size

    def scores(self, profiles: SparseRows) -> Tensor:
        """Roughly the chance that each profile would also hold each item. B x I -> (B, I)."""
        profiles = profiles.pattern()
        slots = SparseRows(
            profiles.rows, self._slot[profiles.columns], profiles.values, profiles.n_rows, 0
        )
        solved, scores = slots.times(self._inverse), profiles.dense()  # (B, H), (B, I)
        own = scores[:, self._head]
        if self._has_tail:
            for block in spans(len(scores), self._block_size()):
                weights = (scores[block] * self._tail_share).T.contiguous()  # (I, b)
                explained = self._head_rows.times(self._by_user.times(weights))  # (H, b)
                solved[block] -= explained.T @ self._inverse[:-1]
                weights[self._head] = solved[block].T
                scores[block] = self._by_item.times(self._by_user.times(weights)).T
        return scores.index_copy_(1, self._head, own - solved / self._inverse.diagonal())
