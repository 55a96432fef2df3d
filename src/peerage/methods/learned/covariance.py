"""For a small catalogue that most users have rated much of: one Gaussian over all the items."""

from collections.abc import Iterator

import torch
from torch import Tensor

from peerage.core.linalg import positive_inverse
from peerage.core.runtime import evenly_spaced
from peerage.core.sparse import SparseRows

MOST_ITEMS, USERS_PER_ITEM, LEAST_DENSITY = 256, 10, 0.1
FITTED_USERS, STEPS, PRIOR_USERS = 25_000, 2, 20
USERS_AT_ONCE = 128


def suits(matrix: SparseRows) -> bool:
    few_items = matrix.n_columns <= min(MOST_ITEMS, matrix.n_rows / USERS_PER_ITEM)
    return few_items and len(matrix.values) >= LEAST_DENSITY * matrix.n_rows * matrix.n_columns


def fit_gaussian(matrix: SparseRows) -> Tensor:
    """The items' means in row 0, and their covariance below, by EM. -> (1 + I, I)."""
    users = evenly_spaced(matrix.counts.nonzero().squeeze(1), FITTED_USERS)
    ratings = matrix.take(users).dense(torch.nan)
    mean, rated = ratings.nanmean(dim=0).nan_to_num(), (~ratings.isnan()).float()
    gaps, prior = (
        (ratings - mean).nan_to_num(),
        PRIOR_USERS * torch.eye(len(mean), device=mean.device),
    )
    values, axes = torch.linalg.eigh((gaps.T @ gaps + prior) / (rated.T @ rated + PRIOR_USERS))
    covariance = axes * values.clamp_min(0.1) @ axes.T
    for _ in range(STEPS):
        total, scatter = torch.zeros_like(mean), prior.clone()
        for filled, inverses in _conditioned(ratings, mean, covariance):
            total += filled.sum(dim=0)
            unknown = len(filled) * covariance - covariance @ inverses.sum(dim=0) @ covariance
            scatter += filled.T @ filled + unknown
        shift = total / len(users)
        mean, covariance = mean + shift, scatter / (len(users) + PRIOR_USERS) - shift.outer(shift)
    return torch.cat([mean[None], covariance])


def expected(gaussian: Tensor, matrix: SparseRows, users: Tensor, items: Tensor) -> Tensor:
    """Each pair's conditional mean and variance, given the user's ratings. -> (P, 2)."""
    mean, covariance = gaussian[0], gaussian[1:]
    distinct, places = users.unique(return_inverse=True)
    parts = [
        torch.stack(
            [mean + filled, covariance.diag() - (inverses @ covariance * covariance).sum(1)], 2
        )
        for filled, inverses in _conditioned(
            matrix.take(distinct).dense(torch.nan), mean, covariance
        )
    ]
    return torch.cat(parts)[places, items]


def _conditioned(
    ratings: Tensor, mean: Tensor, covariance: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Blocks of expected deviations (B, I), and of inverse covariances of rated items (B, I, I)."""
    identity = torch.eye(len(mean), device=mean.device)
    for block in ratings.split(USERS_AT_ONCE):
        rated = ~block.isnan()
        both = rated[:, :, None] & rated[:, None]
        inverses = positive_inverse(torch.where(both, covariance, identity)).mul_(both)
        yield (inverses @ (block - mean).nan_to_num()[..., None]).squeeze(-1) @ covariance, inverses
