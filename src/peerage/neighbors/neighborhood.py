"""The nearest-neighbour predictor, for any way of scoring pairs of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.core.topk import top_k
from peerage.neighbors.average import Votes, weighted_average
from peerage.neighbors.blocks import Asked, Block, Comparer
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.scores import Scores, by_first_measure
from peerage.neighbors.search import Chosen, NeighborSearch, Weigh

Scoring = Callable[[Block], Scores]
# From the neighbours' weights and values, (C, k) each, to (C, ...).
Average = Callable[[Tensor, Tensor], Tensor]


class QueryBlock(NamedTuple):
    """The P pairs whose rows are in one block, and their neighbours."""

    measures: list[Tensor]  # (B, W) each
    pairs: Tensor  # (P,) positions among all the pairs, in row order
    places: Tensor  # (P,) their rows' places in the block
    chosen: Iterator[Chosen]
    n_rankings: int


def query_blocks(
    comparer: Comparer,
    search: NeighborSearch,
    rows: Tensor,
    columns: Tensor,
    label: str,
    scoring: Scoring = by_first_measure,
) -> Iterator[QueryBlock]:
    """Cover the pairs, block by block. (P,), (P,)."""
    rows, order = rows.sort(stable=True)
    if len(rows) == 0:
        return
    columns, wanted = columns[order], rows.unique_consecutive()
    pairs = SparseRows(rows, columns, order, int(rows[-1]) + 1, search.by_column.n_rows)
    asked = Asked(pairs, search.by_column)
    shortlists = search.shortlists_pay(len(wanted), columns)
    for block in comparer.blocks(wanted, search.runtime, label, asked):
        ends = torch.stack([block.rows[0], block.rows[-1] + 1])
        run = slice(*torch.searchsorted(rows, ends).tolist())
        if run.start < run.stop:
            places, scores = torch.searchsorted(block.rows, rows[run]), scoring(block)
            chosen = search.choose(scores, places, columns[run], shortlists=shortlists)
            yield QueryBlock(block.measures, order[run], places, chosen, scores.n_rankings)


@dataclass(frozen=True)
class Neighborhood:
    """mean(row) + sum(sim * deviation) / sum(sim), over the k best rows that rated the column."""

    comparer: Comparer
    search: NeighborSearch  # Its values are deviations from `other_means`.
    means: Tensor  # of the rows that are asked about
    other_means: Tensor  # of the training rows
    scoring: Scoring = by_first_measure

    def for_rows(self, matrix: SparseRows, same_as: Tensor) -> Self:
        """Answer for other rows, such as new users. See `Comparison.for_rows`."""
        comparison = cast(Comparison, self.comparer).for_rows(matrix, same_as)
        return replace(self, comparer=comparison, means=matrix.means)

    def for_columns(self, by_column: SparseRows) -> Self:
        """Answer for other columns, such as new users when the rows are items."""
        deviations = by_column.with_values(by_column.values - self.other_means[by_column.columns])
        search = NeighborSearch(deviations, self.search.k, self.search.runtime, self.search.weigh)
        return replace(self, search=search)

    def averages(
        self, rows: Tensor, columns: Tensor, label: str, average: Average = weighted_average
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Some pairs' positions (C,), in row order, and an average for each ranking (C, M, ...)."""
        shape = average(*self.means.new_zeros(2, 0, 1)).shape[1:]
        for block in query_blocks(self.comparer, self.search, rows, columns, label, self.scoring):
            found = self.means.new_empty(len(block.pairs), block.n_rankings, *shape)
            for ranking, pairs, weights, values in block.chosen:
                found[pairs, ranking] = average(weights, values)
            yield block.pairs, found

    def ratings(self, rows: Tensor, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """Predictions, and whether any neighbour had weight. (P,), (P,) -> (P,), (P,)."""
        return self.means[rows] + deviations.nan_to_num(), ~deviations.isnan()

    def predict(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        def work(own: Tensor) -> list[Tensor]:
            deviations = self.means.new_empty(len(own))
            for pairs, found in self.averages(rows[own], columns[own], "predicting"):
                deviations[pairs] = found[:, 0]
            return [deviations]

        return self.ratings(rows, *self.search.runtime.map_sharded(rows, work))

    def nearest(self, rows: Tensor) -> Tensor:
        comparison, search = cast(Comparison, self.comparer), self.search
        return nearest(comparison, rows, search.k, search.runtime, self.scoring, search.weigh)[0]

    def votes(self, row: Tensor, column: Tensor) -> Votes:
        """The terms of one prediction. (1,), (1,)."""
        search = self.search
        block = next(b for b in self.comparer.blocks(row, search.runtime, "") if row in b.rows)
        raters = search.by_column.take(column)
        scores = self.scoring(block).ranking(0)[block.rows == row][:, raters.columns]
        best = top_k(scores, search.k)[0]
        weights = search.weigh(scores[0, best])
        return Votes.of(raters.columns[best], weights, raters.values[best], self.other_means)


def nearest(
    comparison: Comparison,
    rows: Tensor,
    k: int,
    runtime: Runtime,
    scoring: Scoring = by_first_measure,
    weigh: Weigh = torch.relu,
) -> tuple[Tensor, Tensor]:
    """Each sorted row's k best others, then -1, and their weights. (B,) -> (B, k), (B, k)."""
    others = rows.new_empty(len(rows), k)
    weights = torch.empty_like(others, dtype=torch.float32)
    for block in comparison.sparse_blocks(rows, runtime, "comparing"):
        scores, wanted = scoring(block).ranking(0), torch.isin(block.rows, rows)
        best = top_k(scores, k, in_order=True)
        found = best if block.others is None else block.others.gather(1, best)
        places, missing = torch.searchsorted(rows, block.rows[wanted]), (0, k - best.size(1))
        others[places] = pad(found[wanted], missing)
        weights[places] = pad(weigh(scores.gather(1, best))[wanted], missing)
    return others.masked_fill_(weights == 0, -1), weights
