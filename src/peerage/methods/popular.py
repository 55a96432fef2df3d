"""`popular`: the same list for everyone, less what they have had."""

from dataclasses import dataclass
from typing import Literal, Self, TypedDict

from pydantic import PositiveFloat
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.core.topk import top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.splits import validation_parts
from peerage.data.times import DAY
from peerage.methods.base import Method
from peerage.methods.ranking import LEAST_SCORE, ItemFilter, RankedItems, rank_by_scores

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
    weights = 0.5 ** ((train.latest_time - own.times) / (half_life_days * DAY))
    by_pair = own.pairs.with_values(own.by_pair(weights.float()) / own.repeats)
    return by_pair.transposed().sums / users.count_nonzero()


@dataclass(frozen=True)
class PopularRanker:
    shares: Tensor  # (I,)
    runtime: Runtime

    @classmethod
    def of(cls, train: Ratings, half_life_days: float | None, runtime: Runtime) -> Self:
        return cls(popularity(train, half_life_days) + LEAST_SCORE, runtime)

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        return rank_by_scores(self._scores, queries.events.pattern, k, allowed, self.runtime)

    def _scores(self, history: SparseRows) -> Tensor:
        return self.shares.expand(history.n_rows, -1)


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

    def item_ranker(self, train: Ratings, state: PopularState, runtime: Runtime) -> PopularRanker:
        return PopularRanker.of(train, state["half_life_days"], runtime)
