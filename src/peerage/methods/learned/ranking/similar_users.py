"""A candidate's signal from the training users whose histories are most like the query's."""

from dataclasses import replace

from torch import Tensor
from torch.nn.functional import normalize, pad

from peerage.core.products import RightOperand, best_of_product
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows, add_at
from peerage.data.ratings import Ratings
from peerage.methods.cooccurrence import inverse_root
from peerage.methods.learned.ranking.slots import Slots

NEIGHBORS, ITEM_DAMPING, POWERS = 50, 0.25, (1, 3)
# An item leads to at most this many users, those with the shortest histories, to bound the work.
USERS_PER_ITEM = 300
# A long history is compared by its rarest items, which lead to about this many users in all.
USERS_PER_QUERY = 10_000


class SimilarUsers:
    def __init__(self, train: Ratings, runtime: Runtime) -> None:
        self._pattern, self._runtime, (users, items) = (
            train.histories.pattern,
            runtime,
            train.activity,
        )
        self._by_item, self._counts = inverse_root(items, ITEM_DAMPING), items
        order = users.argsort(stable=True)
        holders = self._pattern.scaled(inverse_root(users), self._by_item).take(order).transposed()
        holders = holders.where(holders.places < USERS_PER_ITEM)
        self._holders = RightOperand(replace(holders, columns=order[holders.columns]))

    def __call__(self, pairs: SparseRows, users: Tensor, slots: Slots) -> list[Tensor]:
        """For each power of the similarity, the weighted share who had each candidate. (B, C) each.

        A query is not compared with the known user that it extends, in `users` (B,).
        """

        def without_itself(block: SparseRows, start: int) -> None:
            block.values.masked_fill_(block.columns == block.per_entry(users[start:]), 0)

        history = self._rarest(pairs.with_values(self._by_item[pairs.columns]))
        best = best_of_product(history, self._holders, NEIGHBORS, self._runtime, without_itself)
        positions, places = self._pattern.entries_of(best.columns.flatten())
        rows, width = places // NEIGHBORS, slots.items.size(1) + 1
        cells = slots.find(rows, self._pattern.columns[positions, None])[:, 0] + rows * width
        shares = []
        for power in POWERS:
            weights = normalize(best.values**power, p=1, eps=1e-30)
            sums = add_at(len(users) * width, cells, weights.flatten().index_select(0, places))
            shares.append(sums.view(-1, width).gather(1, slots.filled))
        return shares

    def _rarest(self, pairs: SparseRows) -> SparseRows:
        """The columns of a row are not sorted."""
        counts = self._counts[pairs.columns]
        order = (pairs.rows * (self._pattern.n_rows + 1) + counts).argsort(stable=True)
        totals = pad(counts[order].clamp_max(USERS_PER_ITEM).cumsum(0), (1, 0))
        before = totals[:-1] - pairs.per_entry(totals[pairs.offsets])
        return pairs.select(order[before < USERS_PER_QUERY])
