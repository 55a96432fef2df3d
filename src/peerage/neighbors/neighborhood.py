"""The nearest-neighbour predictor, for any way of scoring pairs of rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from peerage.core.runtime import Runtime
from peerage.neighbors.blocks import Block, Comparer
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.scores import Scores
from peerage.neighbors.topk import top_k
from peerage.neighbors.votes import Votes, weighted_average
from peerage.neighbors.voting import Chosen, Voters, Weigh


class Poll(NamedTuple):
    """The P pairs whose rows are in one block, and their neighbours."""

    block: Block
    pairs: Tensor  # (P,) positions among all the pairs, in row order
    places: Tensor  # (P,) their rows' places in the block
    chosen: Iterator[Chosen]


def scores_of(block: Block, mixes: Tensor | None) -> Scores:
    """Rank by the first measure, or by each row's mixes (R, M) of the two."""
    return (
        Scores(block.measures[:1]) if mixes is None else Scores(block.measures, mixes[block.rows])
    )


def polls(
    comparer: Comparer,
    voters: Voters,
    rows: Tensor,
    columns: Tensor,
    runtime: Runtime,
    label: str,
    mixes: Tensor | None = None,
) -> Iterator[Poll]:
    """Cover the pairs, block by block. (P,), (P,)."""
    rows, order = rows.sort(stable=True)
    columns, wanted, by_column = columns[order], rows.unique_consecutive(), voters.by_column
    asked = SparseRows(rows, columns, order, by_column.n_columns, by_column.n_rows)
    shortlists = voters.shortlists_pay(len(wanted), columns)
    for block in comparer.blocks(wanted, runtime, label, asked):
        run = slice(*asked.offsets[torch.stack([block.rows[0], block.rows[-1] + 1])].tolist())
        if run.start < run.stop:
            places, scores = torch.searchsorted(block.rows, rows[run]), scores_of(block, mixes)
            chosen = voters.choose(scores, places, columns[run], shortlists=shortlists)
            yield Poll(block, order[run], places, chosen)


class Neighborhood:
    """mean(row) + sum(sim * deviation) / sum(sim), over the k best rows that rated the column.

    The best few of many neighbours are the best few of all, so one pass serves K values of k.
    """

    def __init__(
        self,
        matrix: SparseRows,
        comparer: Comparer,
        ks: Sequence[int],
        runtime: Runtime,
        weigh: Weigh = torch.relu,
    ) -> None:
        self.means, self.ks = matrix.means, ks
        self._comparer, self._runtime = comparer, runtime
        by_column = matrix.centered().transposed()
        self._voters = Voters(by_column, max(ks), weigh, runtime, in_order=len(ks) > 1)

    def votes(
        self, rows: Tensor, columns: Tensor, mixes: Tensor | None, label: str
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Some pairs' positions (C,), in row order, and the neighbours' mean deviation (C, M, K).

        That is NaN where nobody voted.
        """
        shape = 1 if mixes is None else mixes.size(1), len(self.ks)
        for poll in polls(self._comparer, self._voters, rows, columns, self._runtime, label, mixes):
            votes = self.means.new_empty(len(poll.pairs), *shape)
            for ranking, pairs, weights, values in poll.chosen:
                averages = [weighted_average(weights[:, :k], values[:, :k]) for k in self.ks]
                votes[pairs, ranking] = torch.stack(averages, dim=1)
            yield poll.pairs, votes

    def predict(
        self, rows: Tensor, columns: Tensor, mixes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Predictions, and whether anyone voted. `mixes` (R, K) has a column per k. -> (P, K)."""

        def work(own: Tensor) -> list[Tensor]:
            votes = self.means.new_empty(len(own), len(self.ks))
            for pairs, part in self.votes(rows[own], columns[own], mixes, "predicting"):
                votes[pairs] = part[:, 0] if mixes is None else part.diagonal(dim1=1, dim2=2)
            return [votes]

        (votes,) = self._runtime.shared_out(rows, work)
        return self.means[rows, None] + votes.nan_to_num(), ~votes.isnan()

    def nearest(self, rows: Tensor, mixes: Tensor | None = None) -> Tensor:
        voters = self._voters
        return nearest(self._comparer, rows, voters.k, self._runtime, mixes, voters.weigh)[0]

    def voters(self, row: Tensor, column: Tensor, mixes: Tensor | None = None) -> Votes:
        """Who votes on one pair. (1,), (1,)."""
        block = next(b for b in self._comparer.blocks(row, self._runtime, "") if row in b.rows)
        raters = self._voters.by_column.take(column)
        scores = scores_of(block, mixes).ranking(0)[block.rows == row][:, raters.columns]
        best = top_k(scores, self._voters.k)[0]
        weights = self._voters.weigh(scores[0, best])
        return Votes.of(raters.columns[best], weights, raters.values[best], self.means)


def nearest(
    comparer: Comparer,
    rows: Tensor,
    k: int,
    runtime: Runtime,
    mixes: Tensor | None = None,
    weigh: Weigh = torch.relu,
) -> tuple[Tensor, Tensor]:
    """Each sorted row's k best others, then -1, and their weights. (B,) -> (B, k), (B, k)."""
    others = rows.new_empty(len(rows), k)
    weights = torch.empty_like(others, dtype=torch.float32)
    for block in comparer.acquaintances(rows, runtime, "comparing"):
        scores, wanted = scores_of(block, mixes).ranking(0), torch.isin(block.rows, rows)
        best = top_k(scores, k, in_order=True)
        found = best if block.others is None else block.others.gather(1, best)
        places, missing = torch.searchsorted(rows, block.rows[wanted]), (0, k - best.size(1))
        others[places] = pad(found[wanted], missing)
        weights[places] = pad(weigh(scores.gather(1, best))[wanted], missing)
    return others.masked_fill_(weights == 0, -1), weights
