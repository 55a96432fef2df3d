"""The nearest-neighbour predictor, for any way of scoring pairs of rows."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from peerage.neighbors.blocks import Block, Comparer, pairs_by_block
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.topk import top_k
from peerage.neighbors.voting import Voters, Weigh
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
        self._means = matrix.means
        self._comparison, self._runtime, self._weigh = comparison, runtime, weigh
        self._voters = Voters(matrix, k, runtime)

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
            yield order[run], self._means[rows[run], None] + votes.nan_to_num(), ~votes.isnan()

    def nearest(self, rows: Tensor, ranking: Rankings = as_measured) -> tuple[Tensor, Tensor]:
        """Each sorted row's k best others, then -1, and their weights. (B,) -> (B, k), (B, k)."""
        others, weights = [], []
        for block in self._comparison.blocks(rows, self._runtime, "comparing"):
            (scores,) = ranking(block)
            wanted = torch.isin(block.rows, rows)
            best = top_k(scores, self._voters.k, in_order=True)
            weights.append(self._weigh(scores.gather(1, best))[wanted])
            others.append(best[wanted].masked_fill_(weights[-1] == 0, -1))
        return torch.cat(others), torch.cat(weights)
