"""Lee's similarity S^w * J^(1 - w), ranked by its logarithm, which is a straight line in w."""

from collections.abc import Iterator

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.neighbors.blocks import Block, Comparison
from peerage.neighbors.neighborhood import Neighborhood, Rankings
from peerage.neighbors.rows import SparseRows, sum_runs
from peerage.neighbors.similarity import SIMILARITIES, SimilarityName, jaccard, profiles_for
from peerage.neighbors.sums import Sums
from peerage.runtime import Runtime

# Stands for log 0. It is finite, since 0 * inf is NaN, and its exponential is exactly 0.
LOG_ZERO = -1024.0
SMALLEST = 1e-30


def weighted_by(weights: Tensor) -> Rankings:
    """Rank with each user's own w. (U,)."""
    return lambda block: [
        torch.lerp(block.measures[0], block.measures[1], weights[block.rows, None])
    ]


class Blend:
    """User neighbourhoods under any w. Whatever w is, only users with S > 0 count."""

    def __init__(
        self, train: Ratings, similarity: SimilarityName, k: int, runtime: Runtime
    ) -> None:
        matrix = SparseRows.by_user(train)
        self._similarity = SIMILARITIES[similarity]
        profiles = profiles_for(similarity, matrix, train.scale)
        comparison = Comparison(profiles, self._logs, outputs=2, floor=LOG_ZERO)
        self.neighborhood = Neighborhood(matrix, comparison, k, runtime, weigh=torch.exp)

    def _logs(self, sums: Sums) -> tuple[Tensor, Tensor]:
        """log J and log S, both below LOG_ZERO unless S > 0. log 0 is slow, so it is not taken."""
        similarity = self._similarity(sums)
        excluded = similarity.clone().le_(0)
        log_j, log_s = (
            values.clamp_min_(SMALLEST).log_().add_(excluded, alpha=LOG_ZERO)
            for values in (jaccard(sums), similarity)
        )
        return log_j, log_s

    def error_curves(self, held: Ratings, grid: Tensor, scale: tuple[float, float]) -> Tensor:
        """Summed absolute errors on each half of each user's `held` ratings. (W,) -> (U, 2, W)."""

        def rankings(block: Block) -> Iterator[Tensor]:
            log_j, log_s = block.measures
            scores = torch.empty_like(log_j)
            for weight in grid.tolist():
                ends = {0.0: log_j, 1.0: log_s}
                yield (
                    ends[weight] if weight in ends else torch.lerp(log_j, log_s, weight, out=scores)
                )

        curves = grid.new_zeros(held.n_users, 2, len(grid))
        parts = self.neighborhood.predict(held.users, held.items, rankings, "measuring fitness")
        for pairs, predictions, _ in parts:
            errors = (predictions.clamp_(*scale) - held.values[pairs, None]).abs_()
            users, counts = held.users[pairs].unique_consecutive(return_counts=True)
            halves = torch.stack([pairs % 2 == 0, pairs % 2 == 1], dim=1)
            curves[users] = sum_runs(errors[:, None] * halves[..., None], counts)
        return curves
