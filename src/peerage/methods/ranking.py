"""What a ranker must provide, and the part that rankers which score every item have in common."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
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

    def mask(self, count: int) -> Tensor:
        """True where an item may be listed. -> (B, I)."""
        if self.included is None:
            allowed = self.offered.repeat(count, 1)
        else:
            allowed = self.included.dense(False) & self.offered
        for each in self.excluded:
            allowed[each.rows, each.columns] = False
        return allowed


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


def positive_scores(scores: Tensor, history: SparseRows, popularity: Tensor) -> Tensor:
    """An empty history scores by popularity alone. Overwrites `scores` (B, I)."""
    weights = torch.where(history.counts[:, None] > 0, POPULARITY_WEIGHT, 1)
    return scores.relu_().addcmul_(weights, popularity + LEAST_SCORE / POPULARITY_WEIGHT)


def rank_by_scores(
    score: Callable[[SparseRows], Tensor],
    history: SparseRows,
    k: int,
    allowed: ItemFilter,
    runtime: Runtime,
) -> RankedItems:
    """`score` maps b of the histories to (b, I). It gets as many at a time as the budget allows."""
    parts = []
    n_items, width = history.n_columns, padded_width(history.n_columns)
    size = runtime.block_size(BYTES_PER_SCORE * width, cache_mb=64)
    for rows in torch.arange(history.n_rows, device=history.rows.device).split(size):
        whole = len(rows) == history.n_rows
        mask = (allowed if whole else allowed.take(rows)).mask(len(rows))
        scores = history.values.new_full((len(rows), width), -torch.inf)
        found = score(history if whole else history.take(rows))
        torch.where(mask, found, scores[:, :n_items], out=scores[:, :n_items])
        items = top_k(scores, k, in_order=True)
        best = scores.gather(1, items)
        parts.append((items.masked_fill_(best == -torch.inf, -1), best))
    return RankedItems(*map(torch.cat, zip(*parts, strict=True)))
