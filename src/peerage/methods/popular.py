"""`popular`: the same list for everyone, less what they have had."""

from dataclasses import dataclass

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, State
from peerage.methods.ranking import ItemFilter, RankedItems, rank_by_scores

# An item with no ratings still has a score, so that a predicted rating can order such items.
LEAST_SCORE = 1e-12


def popularity(train: Ratings) -> Tensor:
    """The share of the users who rated each item. -> (I,)."""
    return train.counts[1] / train.n_users


@dataclass(frozen=True)
class PopularRanker:
    shares: Tensor  # (I,)
    runtime: Runtime

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        return rank_by_scores(self._scores, queries, k, allowed, self.runtime)

    def _scores(self, history: SparseRows) -> Tensor:
        return self.shares.expand(history.n_rows, -1)


class Popular(Method):
    """The items that most users have rated."""

    def item_ranker(self, train: Ratings, state: State, runtime: Runtime) -> PopularRanker:
        return PopularRanker(popularity(train) + LEAST_SCORE, runtime)
