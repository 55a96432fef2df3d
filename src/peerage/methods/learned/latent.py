"""Latent factors by variational Bayes, with priors that are learned from who rated what.

Each user and item has a row: an offset, then F factors. Its Gaussian prior is centred on a linear
function of its side features, so someone with few ratings leans on what they chose to rate. The
priors and the noise are estimated too, which leaves no regularisation to tune.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from peerage.core.linalg import singular_vectors
from peerage.core.runtime import progress
from peerage.core.sparse import SparseRows
from peerage.methods.learned.content import regress_rows
from peerage.methods.learned.posterior import Moments, as_design, solve_rows

SIDE_DIMENSIONS, SIDE_RIDGE, ACTIVITY_WEIGHT = 64, 3.0, 0.3
ITEM_DAMPING, START_DAMPING = 0.25, 20
START_NOISE, START_VARIANCE, START_STD = 0.65, 0.1, 0.3
LEAST_NOISE, LEAST_FROM_RATINGS = 0.01, 0.3
RATINGS_PER_FACTOR = 2.5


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
    # (2, A, K): what attributes say of a user's row, and what they add to its prior.
    attribute_weights: Tensor | None = None

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """(P,), (P,) -> (P,)."""
        parts = zip(users.split(2**15), items.split(2**15), strict=True)
        return torch.cat([factor_rating(self.users[u], self.items[i]) for u, i in parts])

    def posterior_variances(self, users: Tensor, items: Tensor) -> Tensor:
        """The prediction's variance from the user's row, and from the item's. -> (P, 2)."""
        item_variances = self.item_covariances.diagonal(dim1=1, dim2=2)
        of_user = self.user_variances[users] * as_design(self.items[items]).square()
        of_item = item_variances[items] * as_design(self.users[users]).square()
        return torch.stack([of_user.sum(dim=1), of_item.sum(dim=1)], dim=1)

    def for_users(self, new: SparseRows, attributes: Tensor | None) -> "Latent":
        """With other users, solved from their standardised ratings while the items stay fixed."""
        means, covariances = self.solve_users(new, attributes)
        return self._replace(users=means, user_variances=covariances.diagonal(dim1=1, dim2=2))

    def solve_users(
        self, new: SparseRows, attributes: Tensor | None, items: Moments | None = None
    ) -> tuple[Tensor, Tensor]:
        """Their posterior means (Q, K) and covariances (Q, K, K). `items` saves time if at hand."""
        priors = _side_features(new.pattern().times(self.side_basis), new) @ self.side_weights
        if attributes is not None and self.attribute_weights is not None:
            priors += attributes @ self.attribute_weights[1]
        if items is None:
            new, used = new.with_used_columns()
            items = Moments.of(self.items[used], self.item_covariances[used])
        return solve_rows(new, items, priors, self.prior_precision, self.noise)[:2]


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
    attributes: Tensor | None = None,
) -> Latent:
    """From standardised ratings, `bias`'s residuals (N,) and item offsets, and content (I, C).

    `attributes` (U, A) describes the users.
    """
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
    latent = Latent(user.means, variances, *item[:2], basis, *user[2:], noise)
    if attributes is None:
        return latent
    return _with_attributes(latent, user, side_features[0], attributes, by_user.counts)


def _with_attributes(
    latent: Latent, user: Posterior, side_features: Tensor, attributes: Tensor, counts: Tensor
) -> Latent:
    """They come last, by regressions that leave each user out, so that noise does no harm."""
    from_prior = user.covariances @ user.prior_precision  # How far each row follows its prior.
    from_ratings = 1 - from_prior.diagonal(dim1=1, dim2=2)[counts > 0].mean(dim=0)
    gaps = (user.means - side_features @ user.side_weights) / from_ratings.clamp_min(
        LEAST_FROM_RATINGS
    )
    rows, shifts = (regress_rows(attributes, each, counts) for each in (user.means, gaps))
    moved = (from_prior @ (shifts.left_out - shifts.intercept)[..., None]).squeeze(-1)
    return latent._replace(
        users=user.means + moved, attribute_weights=torch.stack([rows.weights, shifts.weights])
    )


def _side_features(placed: Tensor, matrix: SparseRows) -> Tensor:
    """A row's direction among the others, its activity, and a constant. -> (R, T)."""
    activity = ACTIVITY_WEIGHT * (matrix.counts[:, None].log1p() - 3)
    return torch.cat([normalize(placed), activity, torch.ones_like(activity)], dim=1)


def _update(
    matrix: SparseRows, side_features: Tensor, own: Posterior, other: Posterior, noise: Tensor
) -> tuple[Posterior, Tensor]:
    """One side's rows, then its prior, given the other side. Also the noise that is left."""
    priors, precision = side_features @ own.side_weights, own.prior_precision
    means, covariances, error = solve_rows(matrix, Moments.of(*other[:2]), priors, precision, noise)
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
