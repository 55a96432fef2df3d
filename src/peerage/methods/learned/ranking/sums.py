"""The signals that are sums over a history's items, so that each item's part in them is known."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from peerage.core.products import Best
from peerage.core.sparse import SparseRows
from peerage.core.topk import take_cells
from peerage.methods.learned.ranking.signals import TERMS, Signal, Term
from peerage.methods.learned.ranking.slots import Slots
from peerage.methods.learned.ranking.tables import TablesState
from peerage.methods.learned.ranking.weighting import WeightedHistories

TINY = 1e-20
SHORT_HISTORY = 20
# The tables that tell how like a disliked item a candidate is.
LIKENESS_TABLES = ("cooccurrence", "metadata")


class HistorySums:
    """Each sum is divided by the most that it could be, which no other candidate changes."""

    def __init__(self, state: TablesState, signals: Collection[Signal], n_items: int) -> None:
        self._tables, self._ease = {}, state.get("ease", {})
        for name, fields in state["neighbors"].items():
            columns, values = Best(**fields)
            items = torch.arange(n_items, device=values.device, dtype=torch.int32)[:, None]
            # An item is its own best neighbour, unless the table `itself` tells of that.
            own = values[:, :1] * ("repeats" not in signals)
            columns = torch.cat([columns.masked_fill(columns < 0, n_items), items], dim=1)
            self._tables[name] = Best(columns, torch.cat([values, own], dim=1))
        if "repeats" in signals:
            self._tables["itself"] = Best(items, torch.ones_like(own))
        if self._ease:
            head = state["head"]
            self._in_head = values.new_zeros(n_items).index_fill_(0, head, 1)
            self._head_places = head.new_zeros(n_items).index_copy_(
                0, head, torch.arange(len(head), device=head.device)
            )
            self._highest = {
                n: table.amax(dim=1)[self._head_places] * self._in_head
                for n, table in self._ease.items()
            }

    def __call__(
        self, history: WeightedHistories, slots: Slots, *, by_item: bool = False
    ) -> tuple[dict[Term, Tensor], Tensor]:
        """Each term, and the history's `likeness` if there are dislikes to weigh against it.

        Each is (B, C) or, with `by_item`, (P, C): what each pair adds to it.
        """
        pairs, sums = history.pairs, {}
        entries = torch.arange(len(pairs.rows), device=pairs.rows.device)
        bags = replace(pairs, columns=entries, n_columns=len(entries))
        bags = replace(bags, rows=entries, n_rows=len(entries)) if by_item else bags
        items, filled = (t[pairs.rows] if by_item else t for t in (slots.items, slots.filled))

        def terms_of(table: str, highest: Tensor) -> Iterator[tuple[Term, SparseRows]]:
            for term in TERMS:
                if (
                    term.table == table
                    and (weights := history.weights.get(term.weighting)) is not None
                ):
                    most = pairs.per_entry(pairs.with_values(weights.abs() * highest).sums)
                    # How often the user had an item counts for itself, however long the history.
                    yield (
                        term,
                        bags.with_values(
                            weights / 10 if table == "itself" else weights / most.clamp_min(TINY)
                        ),
                    )

        likeness = pairs.values.new_zeros(items.shape)
        for table, spread, highest in self._spreads(pairs, slots):
            if table in LIKENESS_TABLES and len(history.disliked.rows):
                likeness += _relative_sums(bags, spread, highest).gather(1, filled)
            for term, weighted in terms_of(table, highest):
                sums[term] = weighted.times(spread).gather(1, filled)
        if self._ease:
            # Only the candidates' columns are read, once for all of a table's terms.
            cells = self._head_places[slots.items].index_select(0, pairs.rows)
            cells.add_(self._head_places[pairs.columns, None], alpha=len(self._ease["ease"]))
            sources, targets = self._in_head[pairs.columns], self._in_head[items]
        for table, matrix in self._ease.items():
            spread = take_cells(matrix, cells)
            for term, weighted in terms_of(table, self._highest[table][pairs.columns]):
                sums[term] = weighted.with_values(weighted.values * sources).times(spread) * targets
        return sums, likeness

    def typical_highest(self, pairs: SparseRows) -> Tensor:
        """How close the best neighbours of each history's items are, which the sums hide. (B,)."""
        highest = self._tables["cooccurrence"].values[:, 0][pairs.columns]
        return (pairs.with_values(highest).means + 1e-3).log()

    def of_disliked(self, history: WeightedHistories, items: Tensor) -> Tensor:
        """What EASE makes of the disliked items, which also tell what a user looks at. -> (B, C).

        They count for little in a short history, where a few of them could outweigh the rest.
        """
        own, kept = history.disliked, history.pairs.counts[:, None]
        values = self._in_head[own.columns]
        scores = replace(own, columns=self._head_places[own.columns], values=values).times(
            self._ease["ease_damped"]
        )
        scores = scores.gather(1, self._head_places[items]) * self._in_head[items]
        return scores * 10 * kept / (kept + own.counts[:, None] + SHORT_HISTORY).square()

    def likeness(self, pairs: SparseRows, slots: Slots) -> Tensor:
        """How like some items each candidate is, with 1 for an item's best neighbour. -> (B, C)."""
        bags = replace(pairs, columns=torch.arange(len(pairs.rows), device=pairs.rows.device))
        total = pairs.values.new_zeros(slots.items.shape)
        for name in self._tables.keys() & LIKENESS_TABLES if len(pairs.rows) else ():
            total += _relative_sums(bags, *self._spread(name, pairs, slots)).gather(1, slots.filled)
        return total

    def _spreads(self, pairs: SparseRows, slots: Slots) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each table's name, its entries for the candidates (P, C + 1), and its highest (P,)."""
        for name in self._tables:
            spread, highest = self._spread(name, pairs, slots)
            yield name, spread, highest
            if name == "cooccurrence":
                yield f"{name}_squared", spread.square_(), highest.square()
                yield f"{name}_count", spread.sign_(), torch.ones_like(highest)

    def _spread(self, name: str, pairs: SparseRows, slots: Slots) -> tuple[Tensor, Tensor]:
        items, values = (part.index_select(0, pairs.columns) for part in self._tables[name])
        return slots.spread(pairs.rows, items, values), values[:, 0]


def _relative_sums(bags: SparseRows, spread: Tensor, highest: Tensor) -> Tensor:
    """Each pair's entries count as shares of its highest. B x P, (P, W), (P,) -> (B, W)."""
    return bags.with_values(1 / highest.clamp_min(TINY)).times(spread)
