"""The fitness of a weight w: the error on validation ratings, as a curve against w."""

from collections.abc import Sequence

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import sum_runs
from peerage.data.ratings import Ratings
from peerage.methods.genetic.similarity import weighted_neighborhood
from peerage.methods.shared_k import prefix_averages
from peerage.neighbors.similarity import SimilarityName

STANDARD_ERRORS = 3
SHRINKAGES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 0.0)


def error_curves(
    known: Ratings,
    validation: Ratings,
    scale: tuple[float, float],
    similarity: SimilarityName,
    ks: Sequence[int],
    points: int,
    runtime: Runtime,
) -> Tensor:
    """Summed absolute errors on each half of each user's ratings. -> (K, U, 2, W).

    They are measured for each k, at W = `points` evenly spaced values of w.
    """
    grid = torch.linspace(0, 1, points, device=known.values.device)
    neighborhood = weighted_neighborhood(
        known, similarity, grid.expand(known.n_users, -1), ks, runtime
    )
    users = validation.users.unique_consecutive()

    def work(own: Tensor) -> list[Tensor]:
        ratings = torch.isin(validation.users, users[own]).nonzero().squeeze(1)
        curves, done = grid.new_empty(len(own), 2, points, len(ks)), 0
        asked = validation.users[ratings], validation.items[ratings]
        for pairs, deviations in neighborhood.averages(
            *asked, "measuring fitness", prefix_averages(ks)
        ):
            pairs = ratings[pairs]
            owners, truth = validation.users[pairs], validation.values[pairs, None, None]
            predictions = deviations.nan_to_num_().add_(neighborhood.means[owners, None, None])
            errors = predictions.clamp_(*scale).sub_(truth).abs_()
            counts = owners.unique_consecutive(return_counts=True)[1]
            halves = torch.stack([pairs % 2 == 0, pairs % 2 == 1], dim=1)[..., None, None]
            curves[done : done + len(counts)] = sum_runs(errors[:, None] * halves, counts)
            done += len(counts)
        return [curves]

    curves = grid.new_zeros(len(ks), validation.n_users, 2, points)
    return curves.index_copy_(1, users, runtime.map_sharded(users, work)[0].movedim(3, 0))


def fitness(curves: Tensor, w: Tensor) -> Tensor:
    """Interpolate curves that are known at even steps over [0, 1]. (N, W), (N, P) -> (N, P).

    >>> fitness(torch.tensor([[4.0, 0.0, 2.0]]), torch.tensor([[0.25, 1.0]]))
    tensor([[2., 2.]])
    """
    places = w * (curves.size(1) - 1)
    left = places.long().clamp_max_(curves.size(1) - 2)
    return torch.lerp(curves.gather(1, left), curves.gather(1, left + 1), places - left)


def best_shrinkage(errors: Tensor, everyone: Tensor) -> float:
    """The shrinkage under which w picked on one half of a user's ratings best suits the other.

    The first stands unless another is clearly better. Summed errors (U, 2, W), mean errors (W,).
    """
    picks = [(errors + amount * everyone).argmin(dim=2) for amount in SHRINKAGES]
    losses = errors.flip(1).gather(2, torch.stack(picks, dim=2)).sum(dim=1).double()  # (U, S)
    gains = losses[:, :1] - losses
    return SHRINKAGES[int((gains.sum(dim=0) - STANDARD_ERRORS * gains.norm(dim=0)).argmax())]
