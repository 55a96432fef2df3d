"""Latent factors by variational Bayes, with priors that are learned from who rated what.

Each user and item has a row: an offset, then F factors. Its Gaussian prior is centred on a linear
function of its traits, so someone with few ratings leans on what they chose to rate. The priors
and the noise are estimated too, which leaves no regularisation to tune.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from peerage.core.runtime import progress, spans
from peerage.learned.spectral import damped, main_directions
from peerage.neighbors.rows import SparseRows

TRAITS, TRAIT_RIDGE, ACTIVITY_WEIGHT = 64, 3.0, 0.3
ITEM_DAMPING, START_DAMPING = 0.25, 20
START_NOISE, START_VARIANCE, START_SPREAD = 0.65, 0.1, 0.3
LEAST_NOISE = 0.01
SOLVED_AT_ONCE = 2048


class Side(NamedTuple):
    """All users, or all items. K = 1 + F, and T is the number of traits."""

    means: Tensor  # (R, K)
    covariances: Tensor  # (R, K, K)
    trait_weights: Tensor  # (T, K)
    prior_precision: Tensor  # (K, K)


class Latent(NamedTuple):
    """In standard units. What predicting and adding a user need of the two sides."""

    users: Tensor  # (U, K)
    user_variances: Tensor  # (U, K)
    items: Tensor  # (I, K)
    item_covariances: Tensor  # (I, K, K)
    trait_basis: Tensor  # (I, TRAITS)
    trait_weights: Tensor
    prior_precision: Tensor
    noise: Tensor

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """(P,), (P,) -> (P,)."""
        parts = zip(users.split(2**15), items.split(2**15), strict=True)
        return torch.cat([joined(self.users[u], self.items[i]) for u, i in parts])

    def doubts(self, users: Tensor, items: Tensor) -> Tensor:
        """The variance that comes of not knowing the user, and the item. -> (P, 2)."""
        item_variances = self.item_covariances.diagonal(dim1=1, dim2=2)
        of_user = self.user_variances[users] * _as_design(self.items[items]).square()
        of_item = item_variances[items] * _as_design(self.users[users]).square()
        return torch.stack([of_user.sum(dim=1), of_item.sum(dim=1)], dim=1)

    def with_users(self, new: SparseRows) -> "Latent":
        """Solve for more users, from their standardised ratings, with the items fixed."""
        priors = _traits(new.pattern().times(self.trait_basis), new) @ self.trait_weights
        means, covariances, _ = _solve(
            new, self.items, self.item_covariances, priors, self.prior_precision, self.noise
        )
        variances = torch.cat([self.user_variances, covariances.diagonal(dim1=1, dim2=2)])
        return self._replace(users=torch.cat([self.users, means]), user_variances=variances)


def joined(users: Tensor, items: Tensor) -> Tensor:
    """The two offsets, plus the product of the factors. (..., K), (..., K) -> (...)."""
    return users[..., 0] + items[..., 0] + (users[..., 1:] * items[..., 1:]).sum(dim=-1)


def fit_latent(
    by_user: SparseRows,
    residuals: Tensor,
    item_offsets: Tensor,
    content: Tensor,
    factors: int,
    sweeps: int,
) -> Latent:
    """Standardised ratings; `bias`'s residuals (N,) and item offsets; more traits (I, C)."""
    size, by_item = factors + 1, by_user.transposed()
    per_user, per_item = (
        by_user.counts.clamp_min(1) ** -0.5,
        by_item.counts.clamp_min(1) ** -ITEM_DAMPING,
    )
    pattern = (
        damped(by_user.pattern(), per_user, per_item),
        damped(by_item.pattern(), per_item, per_user),
    )
    directions = main_directions(*pattern, TRAITS)
    basis, placed = directions * per_item[:, None], pattern[0].times(directions)
    traits = (
        _traits(placed, by_user),
        torch.cat([_traits(pattern[1].times(normalize(placed, dim=0)), by_item), content], dim=1),
    )

    dampers = ((matrix.counts + START_DAMPING) ** -0.5 for matrix in (by_user, by_item))
    rest = damped(by_user.with_values(residuals), *dampers)
    start = main_directions(rest, rest.transposed(), factors) * START_SPREAD * by_item.n_rows**0.5
    precision = torch.eye(size, device=start.device) / START_VARIANCE
    means = torch.cat([item_offsets[:, None], start], dim=1)
    user, item = (
        Side(
            means,
            means.new_zeros(len(means), size, size),
            means.new_zeros(t.size(1), size),
            precision,
        )
        for t in traits
    )
    noise = means.new_tensor(START_NOISE)
    for _ in progress(range(sweeps), "fitting factors"):
        user, _ = _update(by_user, traits[0], user, item, noise)
        item, noise = _update(by_item, traits[1], item, user, noise)
    variances = user.covariances.diagonal(dim1=1, dim2=2).contiguous()
    return Latent(user.means, variances, *item[:2], basis, *user[2:], noise)


def _traits(placed: Tensor, matrix: SparseRows) -> Tensor:
    """A row's direction among the others, its activity, and a constant. -> (R, TRAITS + 2)."""
    activity = ACTIVITY_WEIGHT * (matrix.counts[:, None].log1p() - 3)
    return torch.cat([normalize(placed), activity, torch.ones_like(activity)], dim=1)


def _as_design(rows: Tensor) -> Tensor:
    """What the other side's row is multiplied by: 1 for its offset, then the factors."""
    return torch.nn.functional.pad(rows[:, 1:], (1, 0), value=1)


def _update(
    matrix: SparseRows, traits: Tensor, own: Side, other: Side, noise: Tensor
) -> tuple[Side, Tensor]:
    """One side's rows, then its prior, given the other side. Also the noise that is left."""
    priors, precision = traits @ own.trait_weights, own.prior_precision
    means, covariances, error = _solve(matrix, *other[:2], priors, precision, noise)
    active = (matrix.counts > 0).float()
    used, ridge = traits * active[:, None], torch.eye(traits.size(1), device=traits.device)
    weights = torch.linalg.solve(used.T @ used + TRAIT_RIDGE * ridge, used.T @ means)
    moved = traits @ weights
    means = means + (covariances @ ((moved - priors) @ precision)[..., None]).squeeze(-1)
    gaps = (means - moved) * active[:, None]
    spread = (gaps.T @ gaps + (active @ covariances.flatten(1)).view_as(precision)) / active.sum()
    noise = (error / len(matrix.values)).clamp_min(LEAST_NOISE)
    return Side(means, covariances, weights, torch.linalg.inv(spread)), noise


def _solve(
    matrix: SparseRows,
    others: Tensor,
    other_covariances: Tensor,
    priors: Tensor,
    precision: Tensor,
    noise: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's posterior mean (R, K) and covariance (R, K, K), and the expected squared error."""
    size, design, pattern = others.size(1), _as_design(others), matrix.pattern()
    # Second moments are symmetric, so only their upper triangles are summed.
    first, second = torch.triu_indices(size, size, device=others.device)
    unpack = first.new_empty(size, size)
    unpack[first, second] = unpack[second, first] = torch.arange(len(first), device=first.device)
    moments = other_covariances.flatten(1).index_select(1, first * size + second) * (first > 0)
    moments.addcmul_(design[:, first], design[:, second])
    targets = matrix.values - others[:, 0].gather(0, matrix.columns)
    with_offset = other_covariances[:, 0].contiguous()
    doubt = pattern.times(with_offset)  # (R, K)
    pulls = matrix.with_values(targets).times(design) - torch.nn.functional.pad(
        doubt[:, 1:], (1, 0)
    )
    error = targets.square().sum() + doubt[:, 0].sum()

    means, covariances = torch.empty_like(priors), priors.new_empty(len(priors), size, size)
    packed, identity = pattern.times(moments), torch.eye(size, device=others.device)
    for rows in spans(len(priors), SOLVED_AT_ONCE):
        gram = packed[rows].index_select(1, unpack.flatten()).view(-1, size, size)
        lower = torch.linalg.cholesky(gram / noise + precision)
        root = torch.linalg.solve_triangular(lower, identity, upper=False)
        covariances[rows] = covariance = root.mT @ root
        mean = covariance @ (pulls[rows] / noise + priors[rows] @ precision)[..., None]
        means[rows] = mean.squeeze(-1)
        error += (gram * torch.baddbmm(covariance, mean, mean.mT)).sum()
    return means, covariances, error - 2 * (means * pulls).sum()
