"""Latent factors by variational Bayes, with priors that are learned from who rated what.

Each user and item has a row: an offset, then F factors. Its Gaussian prior is centred on a linear
function of its side features, so someone with few ratings leans on what they chose to rate. The
priors and the noise are estimated too, which leaves no regularisation to tune.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from peerage.core.linalg import positive_inverse, singular_vectors
from peerage.core.parallel import side_by_side
from peerage.core.runtime import progress, spans
from peerage.core.sparse import SparseRows

SIDE_DIMENSIONS, SIDE_RIDGE, ACTIVITY_WEIGHT = 64, 3.0, 0.3
ITEM_DAMPING, START_DAMPING = 0.25, 20
START_NOISE, START_VARIANCE, START_STD = 0.65, 0.1, 0.3
LEAST_NOISE = 0.01
RATINGS_PER_FACTOR = 2.5
SOLVED_AT_ONCE, SOLVED_ON_A_CARD = 512, 16_384


class Posterior(NamedTuple):
    """All users, or all items. K = 1 + F, and T is the number of side features."""

    means: Tensor  # (R, K)
    covariances: Tensor  # (R, K, K)
    side_weights: Tensor  # (T, K)
    prior_precision: Tensor  # (K, K)


class Latent(NamedTuple):
    """In standard units. What predicting and adding a user need of the two sides."""

    users: Tensor  # (U, K)
    user_variances: Tensor  # (U, K)
    items: Tensor  # (I, K)
    item_covariances: Tensor  # (I, K, K)
    side_basis: Tensor  # (I, SIDE_DIMENSIONS)
    side_weights: Tensor
    prior_precision: Tensor
    noise: Tensor

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """(P,), (P,) -> (P,)."""
        parts = zip(users.split(2**15), items.split(2**15), strict=True)
        return torch.cat([factor_rating(self.users[u], self.items[i]) for u, i in parts])

    def posterior_variances(self, users: Tensor, items: Tensor) -> Tensor:
        """The prediction's variance from the user's row, and from the item's. -> (P, 2)."""
        item_variances = self.item_covariances.diagonal(dim1=1, dim2=2)
        of_user = self.user_variances[users] * _as_design(self.items[items]).square()
        of_item = item_variances[items] * _as_design(self.users[users]).square()
        return torch.stack([of_user.sum(dim=1), of_item.sum(dim=1)], dim=1)

    def for_users(self, new: SparseRows) -> "Latent":
        """With other users, solved from their standardised ratings while the items stay fixed."""
        means, covariances = self.solve_users(new)
        return self._replace(users=means, user_variances=covariances.diagonal(dim1=1, dim2=2))

    def solve_users(self, new: SparseRows) -> tuple[Tensor, Tensor]:
        """Their posterior means (Q, K) and covariances (Q, K, K)."""
        priors = _side_features(new.pattern().times(self.side_basis), new) @ self.side_weights
        new, used = new.with_used_columns()
        items = self.items[used], self.item_covariances[used]
        return solve_rows(new, *items, priors, self.prior_precision, self.noise)[:2]


def factor_rating(users: Tensor, items: Tensor) -> Tensor:
    """The two offsets, plus the product of the factors. (..., K), (..., K) -> (...)."""
    return users[..., 0] + items[..., 0] + (users[..., 1:] * items[..., 1:]).sum(dim=-1)


def affordable_factors(ratings: int, rows: int, most: int) -> int:
    """Rows need several ratings for each factor, or the factors only cost time."""
    return min(most, max(2, int(ratings / rows / RATINGS_PER_FACTOR)))


def fit_latent(
    by_user: SparseRows,
    residuals: Tensor,
    item_offsets: Tensor,
    content: Tensor,
    factors: int,
    sweeps: int,
) -> Latent:
    """From standardised ratings, `bias`'s residuals (N,) and item offsets, and content (I, C)."""
    size, by_item = factors + 1, by_user.transposed()
    per_user, per_item = (
        by_user.counts.clamp_min(1) ** -0.5,
        by_item.counts.clamp_min(1) ** -ITEM_DAMPING,
    )
    pattern = (
        by_user.pattern().scaled(per_user, per_item),
        by_item.pattern().scaled(per_item, per_user),
    )
    directions = singular_vectors(*pattern, SIDE_DIMENSIONS)
    basis, placed = directions * per_item[:, None], pattern[0].times(directions)
    side_features = (
        _side_features(placed, by_user),
        torch.cat(
            [_side_features(pattern[1].times(normalize(placed, dim=0)), by_item), content], dim=1
        ),
    )

    scales = ((matrix.counts + START_DAMPING) ** -0.5 for matrix in (by_user, by_item))
    rest = by_user.with_values(residuals).scaled(*scales)
    start = singular_vectors(rest, rest.transposed(), factors) * START_STD * by_item.n_rows**0.5
    precision = torch.eye(size, device=start.device) / START_VARIANCE
    means = torch.cat([item_offsets[:, None], start], dim=1)
    user, item = (
        Posterior(
            means,
            means.new_zeros(len(means), size, size),
            means.new_zeros(t.size(1), size),
            precision,
        )
        for t in side_features
    )
    noise = means.new_tensor(START_NOISE)
    for _ in progress(range(sweeps), "fitting factors"):
        user, _ = _update(by_user, side_features[0], user, item, noise)
        item, noise = _update(by_item, side_features[1], item, user, noise)
    variances = user.covariances.diagonal(dim1=1, dim2=2).contiguous()
    return Latent(user.means, variances, *item[:2], basis, *user[2:], noise)


def _side_features(placed: Tensor, matrix: SparseRows) -> Tensor:
    """A row's direction among the others, its activity, and a constant. -> (R, T)."""
    activity = ACTIVITY_WEIGHT * (matrix.counts[:, None].log1p() - 3)
    return torch.cat([normalize(placed), activity, torch.ones_like(activity)], dim=1)


def _as_design(rows: Tensor) -> Tensor:
    """What the other side's row is multiplied by: 1 for its offset, then the factors."""
    return torch.nn.functional.pad(rows[:, 1:], (1, 0), value=1)


def _update(
    matrix: SparseRows, side_features: Tensor, own: Posterior, other: Posterior, noise: Tensor
) -> tuple[Posterior, Tensor]:
    """One side's rows, then its prior, given the other side. Also the noise that is left."""
    priors, precision = side_features @ own.side_weights, own.prior_precision
    means, covariances, error = solve_rows(matrix, *other[:2], priors, precision, noise)
    active = (matrix.counts > 0).float()
    used, ridge = (
        side_features * active[:, None],
        torch.eye(side_features.size(1), device=side_features.device),
    )
    weights = torch.linalg.solve_ex(used.T @ used + SIDE_RIDGE * ridge, used.T @ means)[0]
    moved = side_features @ weights
    means = means + (covariances @ ((moved - priors) @ precision)[..., None]).squeeze(-1)
    gaps = (means - moved) * active[:, None]
    prior_covariance = (
        gaps.T @ gaps + (active @ covariances.flatten(1)).view_as(precision)
    ) / active.sum()
    noise = (error / len(matrix.values)).clamp_min(LEAST_NOISE)
    return Posterior(means, covariances, weights, torch.linalg.inv_ex(prior_covariance)[0]), noise


def solve_rows(
    matrix: SparseRows,
    others: Tensor,
    other_covariances: Tensor,
    priors: Tensor,
    precision: Tensor,
    noise: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's posterior mean (R, K) and covariance (R, K, K), and the expected squared error.

    The priors' precision is (K, K), or (R, K, K).
    """
    size, design, pattern = others.size(1), _as_design(others), matrix.pattern()
    # Second moments are symmetric, so only their upper triangles are summed.
    first, second = torch.triu_indices(size, size, device=others.device)
    unpack = first.new_empty(size, size)
    unpack[first, second] = unpack[second, first] = torch.arange(len(first), device=first.device)
    moments = other_covariances.flatten(1).index_select(1, first * size + second) * (first > 0)
    moments.addcmul_(design[:, first], design[:, second])
    targets = matrix.values - others[:, 0].gather(0, matrix.columns)
    with_offset = other_covariances[:, 0].contiguous()
    offset_covariances = pattern.times(with_offset)  # (R, K)
    right_hand_side = matrix.with_values(targets).times(design) - torch.nn.functional.pad(
        offset_covariances[:, 1:], (1, 0)
    )
    error = targets.square().sum() + offset_covariances[:, 0].sum()

    means, covariances = torch.empty_like(priors), priors.new_empty(len(priors), size, size)
    packed = pattern.times(moments)
    pulls = right_hand_side / noise + (priors[:, None] @ precision).squeeze(1)
    precisions = precision.expand(len(priors), -1, -1)

    def solve(rows: slice) -> Tensor:
        gram = packed[rows].index_select(1, unpack.flatten()).view(-1, size, size)
        covariances[rows] = covariance = positive_inverse(gram / noise + precisions[rows])
        mean = covariance @ pulls[rows, :, None]
        means[rows] = mean.squeeze(-1)
        return (gram * torch.baddbmm(covariance, mean, mean.mT)).sum()

    at_once = SOLVED_AT_ONCE if priors.is_cpu else SOLVED_ON_A_CARD
    error += sum(side_by_side(solve, spans(len(priors), at_once), priors.is_cpu))
    return means, covariances, error - 2 * (means * right_hand_side).sum()
