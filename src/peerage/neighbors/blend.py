"""Lee's similarity S^w * J^(1 - w), ranked by its logarithm, which is a straight line in w."""

from collections.abc import Sequence

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import Neighborhood
from peerage.neighbors.rows import SparseRows, sum_runs
from peerage.neighbors.similarity import SIMILARITIES, SimilarityName, jaccard, profiles_for
from peerage.neighbors.sums import Sums

# Stands for log 0. It is finite, since 0 * inf is NaN, and its exponential is exactly 0.
LOG_ZERO = -1024.0
SMALLEST = 1e-30


class Blend:
    """User neighbourhoods under any w, which is their mix. Only users with S > 0 count."""

    def __init__(
        self, train: Ratings, similarity: SimilarityName, ks: Sequence[int], runtime: Runtime
    ) -> None:
        matrix = SparseRows.by_user(train)
        self._similarity, self._runtime = SIMILARITIES[similarity], runtime
        profiles = profiles_for(similarity, matrix, train.scale)
        comparison = Comparison(profiles, self._logs, outputs=2, floor=LOG_ZERO)
        self.neighborhood = Neighborhood(matrix, comparison, ks, runtime, weigh=torch.exp)

    def _logs(self, sums: Sums) -> tuple[Tensor, Tensor]:
        """log J and log S, both below LOG_ZERO unless S > 0. log 0 is slow, so it is not taken."""
        similarity = self._similarity(sums)
        excluded = torch.le(similarity, 0, out=torch.empty_like(similarity))
        log_j, log_s = (
            values.clamp_min_(SMALLEST).log_().add_(excluded, alpha=LOG_ZERO)
            for values in (jaccard(sums), similarity)
        )
        return log_j, log_s

    def error_curves(self, held: Ratings, grid: Tensor, scale: tuple[float, float]) -> Tensor:
        """Summed absolute errors on each half of each user's ratings. (W,) -> (K, U, 2, W)."""
        neighborhood, mixes = self.neighborhood, grid.expand(held.n_users, -1)
        users = held.users.unique_consecutive()

        def work(own: Tensor) -> list[Tensor]:
            ratings = torch.isin(held.users, users[own]).nonzero().squeeze(1)
            curves = grid.new_empty(len(own), 2, len(grid), len(neighborhood.ks))
            asked, done = (held.users[ratings], held.items[ratings]), 0
            for pairs, votes in neighborhood.votes(*asked, mixes, "measuring fitness"):
                pairs = ratings[pairs]
                owners, truth = held.users[pairs], held.values[pairs, None, None]
                errors = votes.nan_to_num_().add_(neighborhood.means[owners, None, None])
                errors = errors.clamp_(*scale).sub_(truth).abs_()
                counts = owners.unique_consecutive(return_counts=True)[1]
                halves = torch.stack([pairs % 2 == 0, pairs % 2 == 1], dim=1)[..., None, None]
                curves[done : done + len(counts)] = sum_runs(errors[:, None] * halves, counts)
                done += len(counts)
            return [curves]

        curves = grid.new_zeros(len(neighborhood.ks), held.n_users, 2, len(grid))
        return curves.index_copy_(1, users, self._runtime.shared_out(users, work)[0].movedim(3, 0))
