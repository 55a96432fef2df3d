"""What a ranker must provide, and the part that rankers which score every item have in common."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from peerage.core.parallel import side_by_side
from peerage.core.runtime import Runtime, spans
from peerage.core.sparse import SparseRows
from peerage.core.topk import padded_width, top_k
from peerage.data.queries import Queries

BYTES_PER_SCORE = 24
# An item with no events still has a score, so that a predicted rating can order such items.
LEAST_SCORE = 1e-12
# Where a history says nothing of some items, popularity orders them.
POPULARITY_WEIGHT = 1e-3


class ItemFilter(NamedTuple):
    """Which items the lists of B queries may hold."""

    offered: Tensor  # (I,) bool
    excluded: Sequence[SparseRows] = ()  # B x I each, such as the items that a user has rated
    included: SparseRows | None = None  # B x I; if it is given, nothing else may be listed

    def take(self, rows: Tensor) -> "ItemFilter":
        included = None if self.included is None else self.included.take(rows)
        return ItemFilter(self.offered, [each.take(rows) for each in self.excluded], included)

    def offers(self, entries: SparseRows, first: int = 0) -> Tensor:
        """Which entries `offered` and `included` allow, from query `first` on. -> (N,)."""
        allowed = self.offered.index_select(0, entries.columns)
        if self.included is None:
            return allowed
        own, width = self.included.between(first, first + entries.n_rows), entries.n_columns
        cells = entries.rows * width + entries.columns
        return allowed & torch.isin(cells, own.rows * width + own.columns)

    def strike_out(self, scores: Tensor, rows: slice) -> None:
        """Set to -inf what some of the queries exclude, or do not include. (b, I or wider)."""
        if self.included is not None:
            own = self.included.between(rows.start, rows.stop)
            scores.masked_fill_(~own.dense(False, scores.size(1)), -torch.inf)
        for each in self.excluded:
            own = each.between(rows.start, rows.stop)
            scores[own.rows, own.columns] = -torch.inf


class RankedItems(NamedTuple):
    """(B, k) each, best first. Where too few items are allowed, the item is -1."""

    items: Tensor
    scores: Tensor  # Above 0, and roughly in proportion to the chance of an event.


class Ranker(Protocol):
    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        """Each query's k best allowed items, whatever else is in the batch."""
        ...


@runtime_checkable
class ExplainsRanks(Protocol):
    def contributions(self, queries: Queries, item: Tensor) -> Tensor:
        """What each of one query's n items adds to an item's score. (1,) -> (n,)."""
        ...


@runtime_checkable
class RanksNewItems(Protocol):
    @property
    def new_items(self) -> Tensor:
        """The items with no event that it can place, by their metadata. (I,) bool."""
        ...


@runtime_checkable
class RanksByAttributes(Protocol):
    def knows_attributes(self, queries: Queries) -> Tensor:
        """The queries that have an attribute which it has learned from. (Q,) bool."""
        ...


def positive_scores(scores: Tensor, lengths: Tensor, popularity: Tensor) -> Tensor:
    """A history of length 0 scores by popularity alone. Overwrites `scores`. (B, I), (B,), (I,)."""
    weights = torch.where(lengths[:, None] > 0, POPULARITY_WEIGHT, 1)
    return scores.relu_().addcmul_(weights, popularity + LEAST_SCORE / POPULARITY_WEIGHT)


def rank_by_scores(
    score: Callable[[slice], Tensor], count: int, k: int, allowed: ItemFilter, runtime: Runtime
) -> RankedItems:
    """`score` maps a run of b of the `count` queries to (b, I). The budget decides b."""
    n_items = len(allowed.offered)
    blocked, width = torch.where(allowed.offered, 0, -torch.inf), padded_width(n_items)

    def best_of(rows: slice) -> tuple[Tensor, Tensor]:
        scores = blocked.new_empty(rows.stop - rows.start, width)
        scores[:, n_items:] = -torch.inf
        torch.add(score(rows).expand(len(scores), -1), blocked, out=scores[:, :n_items])
        allowed.strike_out(scores, rows)
        items = top_k(scores, k, in_order=True)
        best = scores.gather(1, items)
        return items.masked_fill_(best == -torch.inf, -1), best

    size = runtime.block_size(BYTES_PER_SCORE * width, cache_mb=64)
    parts = side_by_side(best_of, spans(count, size), runtime.on_cpu)
    return RankedItems(*map(torch.cat, zip(*parts, strict=True)))
