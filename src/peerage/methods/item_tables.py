"""Rank by a sparse item-to-item table, in time that follows the history, not the catalogue."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from peerage.core.products import Best, RightOperand, best_of_product
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.queries import Queries
from peerage.methods.popular import PopularRanker
from peerage.methods.ranking import ItemFilter, RankedItems

# Times its popularity, the score of an item that the history says nothing of.
FILLER = 1e-9


def best_neighbors(
    left: SparseRows, right: RightOperand, k: int, runtime: Runtime, first: int = 0
) -> Best:
    """Each item's k best others in an I x I product, or in its rows from `first` on."""

    def without_itself(block: SparseRows, start: int) -> None:
        block.values.masked_fill_(block.columns == block.rows + (start + first), 0)

    best = best_of_product(left, right, k, runtime, without_itself)
    return best._replace(columns=best.columns.int())


class TableRanker:
    """Scores x T for a history x. Popular items fill a list that the table leaves short."""

    def __init__(self, table: SparseRows, popularity: Tensor, runtime: Runtime) -> None:
        self._table, self._runtime, count = table, runtime, table.n_columns
        self._popular = PopularRanker(popularity)
        # With an identity below the table, one product also adds to or strikes out any item.
        items = torch.arange(count, device=popularity.device)
        identity = (items + count, items, torch.ones_like(popularity))
        rows, columns, values = map(
            torch.cat, zip((table.rows, table.columns, table.values), identity, strict=True)
        )
        self._operand = RightOperand(SparseRows(rows, columns, values, 2 * count, count))

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        return self.best(queries.events.pattern, k, allowed)

    def contributions(self, queries: Queries, item: Tensor) -> Tensor:
        own = self._table.take(queries.events.pairs.columns)
        return own.with_values(own.values * (own.columns == item)).sums

    def best(
        self, history: SparseRows, k: int, allowed: ItemFilter, added: Sequence[SparseRows] = ()
    ) -> RankedItems:
        """For weighted histories (B x I). Each of `added` (B x I) is added to the scores."""
        direct = [each.with_values(each.pattern().values * -torch.inf) for each in allowed.excluded]
        direct += added
        items, scores = self._product(history, direct, k, allowed)
        if len(short := (items[:, -1] < 0).nonzero().squeeze(1)):
            allowed, direct = allowed.take(short), [each.take(short) for each in direct]
            fillers = self._popular.candidates(len(short), k, allowed)
            direct.append(fillers.with_values(FILLER * fillers.values))
            items[short], scores[short] = self._product(history.take(short), direct, k, allowed)
        return RankedItems(items, scores.masked_fill_(items < 0, -torch.inf))

    def _product(
        self, history: SparseRows, direct: list[SparseRows], k: int, allowed: ItemFilter
    ) -> Best:
        def screen(block: SparseRows, start: int) -> None:
            block.values.masked_fill_(~allowed.offers(block, start), 0)

        count = history.n_columns
        parts = [history, *(replace(each, columns=each.columns + count) for each in direct)]
        left = replace(SparseRows.of_entries(parts), n_columns=2 * count)
        return best_of_product(left, self._operand, k, self._runtime, screen)
