"""`popular`: the same list for everyone, less what they have had."""

from typing import Literal, TypedDict

import torch
from pydantic import PositiveFloat
from torch import Tensor

from peerage.core.products import Best
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows, add_at, run_positions
from peerage.core.topk import best_entries, top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.splits import validation_parts
from peerage.data.times import DAY
from peerage.data.updates import Change
from peerage.methods.base import Method
from peerage.methods.ranking import LEAST_SCORE, ItemFilter, RankedItems

HALF_LIVES_DAYS = (365.0, 90.0, 30.0, 7.0, 1.0)
VALIDATION, ITEMS_VALIDATED = 0.1, 50
# A half-life must find this many times the validation events that plain counts do.
LEAST_GAIN = 1.02


class PopularState(TypedDict):
    half_life_days: float | None


def popularity(train: Ratings, half_life_days: float | None = None) -> Tensor:
    """The share of the users who had each item, each halved with its age if asked. -> (I,)."""
    users, items = train.activity
    own = train.histories
    if half_life_days is None or own.times is None or train.order_only:
        return items / users.count_nonzero()
    weights = (own.times - train.latest_time).div_(half_life_days * DAY).exp2_()
    by_pair = own.by_pair(weights.float()) / own.repeats
    return add_at(train.n_items, own.pairs.columns, by_pair) / users.count_nonzero()


class PopularRanker:
    """The work follows the list and the history, not the catalogue."""

    def __init__(self, shares: Tensor) -> None:
        self._scores = shares + LEAST_SCORE
        self._order = shares.argsort(descending=True, stable=True)

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        found = self.candidates(len(queries.users), k, allowed)
        cells = found.rows * found.n_columns + found.columns
        kept = allowed.offered[found.columns]
        for each in allowed.excluded:
            kept &= ~torch.isin(cells, each.rows * each.n_columns + each.columns)
        best = Best(cells.new_full((found.n_rows, k), -1), found.values.new_zeros(found.n_rows, k))
        best_entries(found.with_values(found.values * kept), *best)
        return RankedItems(best.columns, best.values.masked_fill_(best.columns < 0, -torch.inf))

    def candidates(self, count: int, k: int, allowed: ItemFilter) -> SparseRows:
        """The scores of enough items to leave each of `count` queries k that are allowed."""
        if (included := allowed.included) is not None:
            return included.with_values(self._scores[included.columns])
        needed = self._order.new_full([count], k) + sum(each.counts for each in allowed.excluded)
        most = length = int(needed.max())
        while True:
            items = self._order[:length]
            items = items[allowed.offered[items]]
            if len(items) >= most or length >= len(self._order):
                break
            length *= 8
        places, rows = run_positions(torch.zeros_like(needed), needed.clamp_max(len(items)))
        columns = items[places]
        return SparseRows(rows, columns, self._scores[columns], count, len(self._scores))


class Popular(Method):
    """The items that most users have had. With times, an event counts less as it ages.

    `half_life_days="auto"` is chosen on validation events, and None counts all events alike.
    """

    half_life_days: PositiveFloat | Literal["auto"] | None = "auto"

    def fit(self, train: Ratings, runtime: Runtime) -> PopularState:
        if train.histories.times is None or train.order_only:
            return {"half_life_days": None}
        if self.half_life_days != "auto":
            return {"half_life_days": self.half_life_days}
        inner, validation = validation_parts(train, VALIDATION, runtime.seed, known_items=True)
        if inner.n_events == 0:
            return {"half_life_days": None}

        def found(days: float | None) -> int:
            best = top_k(popularity(inner, days)[None], ITEMS_VALIDATED)[0]
            return int(validation.activity[1][best].sum())

        best = max(HALF_LIVES_DAYS, key=found)
        return {"half_life_days": best if found(best) > LEAST_GAIN * found(None) else None}

    def update(self, state: PopularState, change: Change, runtime: Runtime) -> PopularState:
        return state

    def item_ranker(self, train: Ratings, state: PopularState, runtime: Runtime) -> PopularRanker:
        return PopularRanker(popularity(train, state["half_life_days"]))
