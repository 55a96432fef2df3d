"""`ease` (Steck, 2019): each item is regressed on all the others, by who rated what.

With X the users x items matrix of 0 and 1, and P = (X'X + ridge I)^-1, a history x scores
x (I - P / diag(P)). That is exact among the most rated items, the head. The tail's items have few
raters next to the ridge, so they are taken as uncorrelated with each other, and need no matrix.
"""

import math
from dataclasses import replace
from typing import ClassVar, Literal, TypedDict

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans
from peerage.core.sparse import CPU_TILE, SparseRows
from peerage.core.topk import top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Method
from peerage.methods.popular import popularity
from peerage.methods.ranking import ItemFilter, RankedItems, positive_scores, rank_by_scores

MATRICES_ALIVE = 3
# Below this share of all pairs, the usual ridge falls with the density.
DENSE = 0.03


class EASEState(TypedDict):
    ridge: float
    head: Tensor  # (H,) sorted items
    inverse: Tensor  # (H, H), P among the head


class EASE(Method):
    """A linear item-to-item ranker. For `ridge="auto"`, see `usual_ridge`."""

    usual_grid: ClassVar[Grid] = {"ridge": ["auto", 30, 100, 300, 1000, 3000]}

    ridge: PositiveFloat | Literal["auto"] = "auto"
    exact_items: PositiveInt = 4096

    def least_memory(self, train: Ratings) -> float:
        """Another method's ranker is not refused, but has fewer exact items if it must."""
        matrices = MATRICES_ALIVE * FLOAT * min(self.exact_items, train.n_items) ** 2
        return max(super().least_memory(train), matrices)

    def fit(self, train: Ratings, runtime: Runtime) -> EASEState:
        ridge = usual_ridge(train) if self.ridge == "auto" else self.ridge
        counts = train.activity[1].float()
        size = max(1, min(self.exact_items, affordable_items(runtime), int(counts.count_nonzero())))
        head = top_k(counts[None], size)[0].sort().values
        columns = train.histories.pattern.transposed().take(head)
        inverse = ridge_inverse(columns, counts.new_full([size], ridge), runtime)
        return {"ridge": ridge, "head": head, "inverse": inverse}

    def update(self, state: EASEState, change: Change, runtime: Runtime) -> EASEState:
        return self.fit(change.after, runtime)

    def item_ranker(self, train: Ratings, state: EASEState, runtime: Runtime) -> "EASERanker":
        return EASERanker(train, state, runtime)


def usual_ridge(train: Ratings) -> float:
    """The square root of the number of pairs, and less on sparse data."""
    return math.sqrt(len(train.histories.repeats) * min(1, train.density / DENSE))


def affordable_items(runtime: Runtime) -> int:
    return math.isqrt(int(runtime.budget / (MATRICES_ALIVE * FLOAT)))


def ridge_inverse(columns: SparseRows, ridges: Tensor, runtime: Runtime) -> Tensor:
    """P among H items, from their columns of X (H x U) and their ridges (H,). -> (H, H)."""
    columns, size = columns.with_used_columns()[0], columns.n_rows
    if 0 < columns.n_columns < size / 2:
        # With few users, Woodbury's identity inverts a smaller matrix.
        design = columns.dense()
        scaled = design / ridges[:, None]
        small = design.T @ scaled
        small.diagonal().add_(1)
        half = torch.linalg.solve_triangular(torch.linalg.cholesky(small), scaled.T, upper=False)
        inverse = (half.T @ half).neg_()
        inverse.diagonal().add_(1 / ridges)
        return inverse
    gram = ridges.new_empty(size, size)
    for tile in torch.arange(size, device=ridges.device).split(_tile_size(columns, runtime)):
        gram[tile] = columns.times(columns.take(tile).dense_columns()).T
    gram.diagonal().add_(ridges)
    # The inverse is symmetric, and its transpose is already stored row by row.
    return torch.cholesky_inverse(torch.linalg.cholesky(gram)).T.contiguous()


def _tile_size(pattern: SparseRows, runtime: Runtime) -> int:
    each = MATRICES_ALIVE * FLOAT * (pattern.n_rows + pattern.n_columns)
    size = runtime.block_size(each, cache_mb=torch.inf)
    return min(size, CPU_TILE) if runtime.on_cpu else size


class EASERanker:
    def __init__(self, train: Ratings, state: EASEState, runtime: Runtime) -> None:
        self._head, self._inverse, self._runtime = state["head"], state["inverse"], runtime
        self._diagonal, self._popularity = self._inverse.diagonal().clone(), popularity(train)
        counts, self._tile_size = train.activity[1], _tile_size(train.histories.pattern, runtime)
        self._in_head = torch.zeros_like(self._popularity).index_fill_(0, self._head, 1)
        self._place_in_head = (self._in_head.cumsum(0) - 1).clamp_min(0).long()
        self._tail_share = (1 - self._in_head) * (counts > 0) / (counts + state["ridge"])
        self._has_tail = bool(self._tail_share.any())
        if self._has_tail:
            self._by_user = train.histories.pattern
            self._by_item = self._by_user.transposed()
            self._head_rows = self._by_item.take(self._head)

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        def score(rows: slice) -> Tensor:
            history = queries.events.pattern.between(rows.start, rows.stop)
            return positive_scores(self.scores(history), history.counts, self._popularity)

        return rank_by_scores(score, len(queries.users), k, allowed, self._runtime)

    def contributions(self, queries: Queries, item: Tensor) -> Tensor:
        history = queries.events.pattern
        rows = torch.arange(len(history.rows), device=item.device)
        alone = replace(history, rows=rows, n_rows=len(rows))
        size = self._runtime.block_size(4 * FLOAT * history.n_columns, cache_mb=64)
        return torch.cat(
            [self.scores(alone.take(some))[:, item][:, 0] for some in rows.split(size)]
        )

    def scores(self, history: SparseRows) -> Tensor:
        """x (I - P / diag(P)) for each history x. B x I -> (B, I)."""
        items = history.columns
        in_head = replace(history, columns=self._place_in_head[items], values=self._in_head[items])
        solved, scores = in_head.times(self._inverse), history.pattern().dense()  # (B, H), (B, I)
        own = scores[:, self._head]
        for block in spans(len(scores), self._tile_size) if self._has_tail else ():
            weights = (scores[block] * self._tail_share).T.contiguous()  # (I, b)
            explained = self._head_rows.times(self._by_user.times(weights))  # (H, b)
            solved[block] -= explained.T @ self._inverse
            weights[self._head] = solved[block].T
            scores[block] = self._by_item.times(self._by_user.times(weights)).T
        return scores.index_copy_(1, self._head, own - solved / self._diagonal)
