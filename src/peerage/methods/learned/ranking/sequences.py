"""Item-to-item tables from the order of events: what came next, soon after, before, or together."""

from collections.abc import Mapping

import torch

from peerage.core.products import Best, RightOperand, spans_of_cost
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.histories import Histories
from peerage.methods.cooccurrence import inverse_root
from peerage.methods.item_tables import best_neighbors
from peerage.methods.learned.ranking.sampling import SAMPLED_EVENTS, thinned

WINDOW, DECAY = 10, 0.75
SOURCE_DAMPING, TARGET_DAMPING, BASKET_DAMPING = 0.6, 0.3, 0.5
BYTES_PER_ENTRY = 100

# By table, the weight of the basket that is so many steps later.
OFFSETS = {
    "next": {1: 1.0},
    "after": {step: DECAY ** (step - 1) for step in range(1, WINDOW + 1)},
    "before": {-step: DECAY ** (step - 1) for step in range(1, WINDOW + 1)},
    "together": {0: 1.0},
}


class Baskets:
    """A row for each of a user's distinct times, in order, so that ties have no order."""

    def __init__(self, histories: Histories, seed: int) -> None:
        events, order = histories.events, histories.in_time_order
        sizes, items = histories.basket_sizes, events.columns[order]
        baskets = SparseRows.of_runs(sizes, items, events.pattern().values, events.n_columns)
        self._users = events.rows[baskets.offsets[:-1]]
        by_size, counts = inverse_root(sizes, BASKET_DAMPING), baskets.column_counts
        sources = baskets.scaled(by_size, inverse_root(counts, SOURCE_DAMPING)).transposed()
        self._sources = thinned(sources, SAMPLED_EVENTS, seed + 2)
        self._targets = RightOperand(baskets.scaled(by_size, inverse_root(counts, TARGET_DAMPING)))

    def table(self, offsets: Mapping[int, float], k: int, runtime: Runtime) -> Best:
        """Each item's k commonest items in the baskets at some offsets from its own."""
        shifts = self._users.new_tensor(list(offsets))
        weights = self._sources.values.new_tensor(list(offsets.values()))
        size = runtime.block_size(BYTES_PER_ENTRY * len(offsets), cache_mb=torch.inf)
        parts, count = [], len(self._users)
        for items in spans_of_cost(self._sources.counts, size):
            own = self._sources.between(items.start, items.stop)
            others = own.columns[:, None] + shifts  # (N, offsets)
            same_user = self._users[others % count] == self._users[own.columns, None]
            entries, places = (same_user & (others >= 0) & (others < count)).nonzero().T
            values = own.values[entries] * weights[places]
            left = SparseRows(own.rows[entries], others[entries, places], values, own.n_rows, count)
            parts.append(best_neighbors(left, self._targets, k, runtime, items.start))
        return Best(*map(torch.cat, zip(*parts, strict=True)))
