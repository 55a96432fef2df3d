"""Find each query's candidates, and give their features block by block."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from peerage.core.parallel import side_by_side
from peerage.core.products import Best, spans_of_cost
from peerage.core.runtime import FLOAT, Runtime
from peerage.core.sparse import SparseRows
from peerage.core.topk import top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.item_tables import TableRanker
from peerage.methods.learned.ranking.features import Features, Inputs
from peerage.methods.learned.ranking.signals import Signal
from peerage.methods.learned.ranking.tables import TablesState
from peerage.methods.popular import popularity
from peerage.methods.ranking import ItemFilter, RankedItems

CANDIDATES = 200
POPULAR, POPULAR_WEIGHT, POPULAR_HALF_LIFE_DAYS = 30, 0.002, 30
# What a new item counts, times its discount, for a history that holds its match.
NEW_ITEM_WEIGHT = 1.0
# In floats for each candidate: the work of one query, and of one item of its history. An item
# counts three times its memory, since long histories gain most from staying in cache.
QUERY_COST, PAIR_COST = 600, 18
# `Slots` takes memory for each query and each distinct candidate of a block.
MOST_AT_ONCE = 2048


class Candidates:
    def __init__(
        self, train: Ratings, state: TablesState, signals: Collection[Signal], runtime: Runtime
    ) -> None:
        self.features, self._runtime, self._signals = (
            Features(train, state, signals, runtime),
            runtime,
            signals,
        )
        self.popularity = popularity(
            train, POPULAR_HALF_LIFE_DAYS if "recency" in signals else None
        )
        popular = top_k(self.popularity[None], POPULAR)[0]
        self._popular = popular[train.activity[1][popular] > 0]
        count, table = train.n_items, Best(**state["candidates"]).as_rows(train.n_items)
        if (new := state.get("new_items")) is not None:
            weights = NEW_ITEM_WEIGHT * new["discounts"].exp()
            table = SparseRows.of_entries(
                [table, SparseRows(new["matches"], new["items"], weights, count, count)]
            )
        self._ranker = TableRanker(table, self.popularity, runtime)

    def find(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        """The neighbours of the history's items, some popular items, and any that may repeat."""
        history = self.features.history(queries)
        weightings = history.weights.keys() & {"all", "liked", "fast", "slow"}
        weights = torch.stack([history.shares(name) for name in sorted(weightings)]).sum(dim=0)
        own, count = history.pairs.with_values(weights), len(queries.users)
        rows = torch.arange(count, device=weights.device).repeat_interleave(len(self._popular))
        values = weights.new_full([len(rows)], POPULAR_WEIGHT)
        added = [SparseRows(rows, self._popular.repeat(count), values, count, own.n_columns)]
        if (segments := self.features.segments) is not None:
            items = segments.favorites(queries, POPULAR)
            added.append(
                Best(items, torch.full_like(items, POPULAR_WEIGHT, dtype=torch.float32)).as_rows(
                    own.n_columns
                )
            )
        added += [own] * ("repeats" in self._signals)
        return self._ranker.best(own, k, allowed, added)

    def for_blocks(
        self, queries: Queries, items: Tensor, use: Callable[[slice, Inputs], None]
    ) -> None:
        """Call `use` on the inputs of each run of the queries, in any order. `items` is (B, C)."""
        costs = QUERY_COST + PAIR_COST * queries.events.pairs.counts
        size = self._runtime.block_size(FLOAT * items.size(1), cache_mb=192)

        def work(rows: slice) -> None:
            own = queries
            if rows.stop - rows.start < len(items):
                own = queries.take(torch.arange(rows.start, rows.stop, device=items.device))
            use(rows, self.features(own, self.features.history(own), items[rows].clamp_min(0)))

        side_by_side(
            work, spans_of_cost(costs, min(size, MOST_AT_ONCE * QUERY_COST)), self._runtime.on_cpu
        )
