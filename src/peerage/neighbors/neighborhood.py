"""The nearest-neighbour predictor, for any way of scoring pairs of rows."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from peerage.neighbors.blocks import Block, Comparer, pairs_by_block
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.topk import top_k
from peerage.neighbors.voting import Voters, Votes, Weigh
from peerage.runtime import Runtime

# From a block's measures to one or more matrices of scores.
Rankings = Callable[[Block], Iterable[Tensor]]


def as_measured(block: Block) -> list[Tensor]:
    return block.measures


class Neighborhood:
    """mean(row) + sum(sim * deviation) / sum(sim), over the k best rows that rated the column."""

    def __init__(
        self,
        matrix: SparseRows,
        comparison: Comparer,
        k: int,
        runtime: Runtime,
        weigh: Weigh = torch.relu,
    ) -> None:
        self.means = matrix.means
        self._comparison, self._runtime, self._weigh = comparison, runtime, weigh
        self._voters = Voters(matrix.centered().transposed(), k, runtime)

    def predict(
        self,
        rows: Tensor,
        columns: Tensor,
        rankings: Rankings = as_measured,
        label: str = "predicting",
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Predict under each of the W rankings that a block's measures give, block by block.

        Yields the positions of the block's pairs (P,), in row order; their predictions (P, W);
        and whether any neighbour voted (P, W). With none, the prediction is the row's mean.
        """
        rows, order = rows.sort(stable=True)
        columns = columns[order]
        wanted = rows.unique_consecutive()
        shortlists = self._voters.shortlists_pay(len(wanted), columns)
        blocks = self._comparison.blocks(wanted, self._runtime, label)
        for block, run, places in pairs_by_block(blocks, rows):
            votes = torch.stack(
                [
                    self._voters.vote(
                        scores, self._weigh, places, columns[run], shortlists=shortlists
                    )
                    for scores in rankings(block)
                ],
                dim=1,
            )
            yield order[run], self.means[rows[run], None] + votes.nan_to_num(), ~votes.isnan()

    def nearest(self, rows: Tensor, ranking: Rankings = as_measured) -> Tensor:
        return nearest(self._comparison, rows, self._voters.k, self._runtime, ranking, self._weigh)[
            0
        ]

    def voters(self, row: Tensor, column: Tensor, ranking: Rankings = as_measured) -> Votes:
        """Who votes on one pair. (1,), (1,)."""
        block = next(b for b in self._comparison.blocks(row, self._runtime, "") if row in b.rows)
        (scores,) = ranking(block)
        raters = self._voters.by_column.take(column)
        scores = scores[block.rows == row][:, raters.columns]
        best = top_k(scores, self._voters.k)[0]
        weights = self._weigh(scores[0, best])
        return Votes.of(raters.columns[best], weights, raters.values[best], self.means)


def nearest(
    comparison: Comparer,
    rows: Tensor,
    k: int,
    runtime: Runtime,
    ranking: Rankings = as_measured,
    weigh: Weigh = torch.relu,
) -> tuple[Tensor, Tensor]:
    """Each sorted row's k best others, then -1, and their weights. (B,) -> (B, k), (B, k)."""
    others, weights = [], []
    for block in comparison.blocks(rows, runtime, "comparing"):
        (scores,) = ranking(block)
        wanted, best = torch.isin(block.rows, rows), top_k(scores, k, in_order=True)
        weights.append(weigh(scores.gather(1, best))[wanted])
        others.append(best[wanted].masked_fill_(weights[-1] == 0, -1))
    return torch.cat(others), torch.cat(weights)
