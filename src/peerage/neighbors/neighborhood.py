"""The nearest-neighbour predictor, for any way of scoring pairs of rows."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from peerage.neighbors.blocks import Block, Comparison, compare_rows, pairs_by_block
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.voting import Voters, Weigh
from peerage.runtime import Runtime


class Neighborhood:
    """mean(row) + sum(sim * deviation) / sum(sim), over the k best rows that rated the column."""

    def __init__(
        self,
        matrix: SparseRows,
        comparison: Comparison,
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
        rankings: Callable[[Block], Iterable[Tensor]] = lambda block: block.measures,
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
        blocks = compare_rows(self._comparison, wanted, self._runtime, label)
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
