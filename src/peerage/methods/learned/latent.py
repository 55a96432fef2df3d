"""Latent factors by variational Bayes, with priors that are learned from who rated what.

Each user and item has a row: an offset, then F factors. Its Gaussian prior is centred on a linear
function of its side features, so someone with few ratings leans on what they chose to rate. The
priors and the noise are estimated too, which leaves no regularisation to tune.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from peerage.core.linalg import singular_vectors
from peerage.core.parallel import side_by_side
from peerage.core.runtime import progress, spans
from peerage.core.sparse import SparseRows
from peerage.methods.learned.content import regress_rows
from peerage.methods.learned.effort import has_full_rows
from peerage.methods.learned.posterior import Moments, as_design, solve_rows

SIDE_DIMENSIONS, SIDE_RIDGE, ACTIVITY_WEIGHT = 64, 3.0, 0.3
ITEM_DAMPING, START_DAMPING = 0.25, 20
START_NOISE, START_VARIANCE, START_STD = 0.65, 0.1, 0.3
LEAST_NOISE, LEAST_FROM_RATINGS = 0.01, 0.3
RATINGS_PER_FACTOR = 2.5
RELAXATION = 1.5
PAIRS_AT_ONCE, PAIRS_ON_A_CARD = 2**13, 2**18
# Larger data starts from the fit of a sample of its users, who have about this many ratings.
SAMPLED_RATINGS = 1_000_000
# Past this many, a start saves more sweeps, since each brings a long row nearer.
MANY_RATINGS = 3_000_000


class Posterior(NamedTuple):
    """The rows of all users, or of all items. K = 1 + F."""

    means: Tensor  # (R, K)
    covariances: Tensor  # (R, K, K)


class Prior(NamedTuple):
    means: Tensor  # (R, K)
    precision: Tensor  # (K, K)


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

        def rate(pairs: slice) -> Tensor:
            rows = embedding(users[pairs], self.users), embedding(items[pairs], self.items)
            return factor_rating(*rows)

        blocks = spans(len(users), PAIRS_AT_ONCE if users.is_cpu else PAIRS_ON_A_CARD)
        return torch.cat(side_by_side(rate, blocks or [slice(0)], users.is_cpu))

    def posterior_variances(self, users: Tensor, items: Tensor) -> Tensor:
        """The prediction's variance from the user's row, and from the item's. -> (P, 2)."""
        distinct, places = items.unique(return_inverse=True)
        item_variances = self.item_covariances.diagonal(dim1=1, dim2=2)[distinct]
        of_user = (
            embedding(users, self.user_variances) * as_design(embedding(items, self.items)).square()
        )
        of_item = (
            embedding(places, item_variances) * as_design(embedding(users, self.users)).square()
        )
        return torch.stack([of_user.sum(dim=1), of_item.sum(dim=1)], dim=1)

    def for_users(self, new: SparseRows, attributes: Tensor | None) -> "Latent":
        """With other users, solved from their standardised ratings while the items stay fixed."""
        means, covariances = self.solve_users(new, attributes)
        return self._replace(users=means, user_variances=covariances.diagonal(dim1=1, dim2=2))

    def user_priors(self, new: SparseRows) -> Tensor:
        """What users' rows should be, going by which items they rated. Q x I -> (Q, K)."""
        return _side_features(new.pattern().times(self.side_basis), new) @ self.side_weights

    def solve_users(
        self, new: SparseRows, attributes: Tensor | None, items: Moments | None = None
    ) -> tuple[Tensor, Tensor]:
        """Their posterior means (Q, K) and covariances (Q, K, K). `items` saves time if at hand."""
        priors = self.user_priors(new)
        if attributes is not None and self.attribute_weights is not None:
            priors += attributes @ self.attribute_weights[1]
        if items is None:
            new, used = new.with_used_columns()
            items = Moments.of(self.items[used], self.item_covariances[used])
        return solve_rows(new, items, priors, self.prior_precision, self.noise)[:2]


def factor_rating(users: Tensor, items: Tensor) -> Tensor:
    """The two offsets, plus the product of the factors. (..., K), (..., K) -> (...)."""
    products = users * items
    products[..., 0] = users[..., 0] + items[..., 0]
    return products.sum(dim=-1)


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
    start: Latent | None = None,
) -> Latent:
    """From standardised ratings, `bias`'s residuals (N,) and item offsets, and content (I, C).

    `attributes` (U, A) describes the users. `start` is a fit of the same items, by any users.
    Where rows have many ratings, the sweeps are over-relaxed, and a start saves most of them.
    Where they have few, either would only switch factors off sooner.
    """
    dense, size = has_full_rows(by_user.counts, by_user.column_counts), 1 + factors
    if not dense or (start is not None and start.items.size(1) != size):
        start = None
    saving = 2 if len(residuals) > MANY_RATINGS else 1
    if start is not None:
        sweeps = math.ceil(sweeps / 3 / saving)
    elif dense and (sample := by_user.sampled(SAMPLED_RATINGS)) is not by_user:
        own = by_user.with_values(residuals).sampled(SAMPLED_RATINGS).values
        start = fit_latent(sample, own, item_offsets, content, factors, sweeps)
        sweeps = math.ceil(sweeps / 2 / saving)
    by_item = by_user.transposed()
    basis, of_users, of_items = _side_information(by_user, by_item)
    of_items = torch.cat([of_items, content], dim=1)
    if start is None:
        item = _first_items(by_user.with_values(residuals), item_offsets, factors)
        precision = torch.eye(size, device=basis.device) / START_VARIANCE
        priors = [Prior(basis.new_zeros(len(of), size), precision) for of in (of_users, of_items)]
        noise = basis.new_tensor(START_NOISE)
    else:
        item, noise = Posterior(start.items, start.item_covariances), start.noise
        item_means = of_items @ (_ridge_regression(of_items, by_item.counts) @ item.means)
        priors = [
            Prior(start.user_priors(by_user), start.prior_precision),
            Prior(item_means, _precision(item, item_means, by_item.counts)),
        ]
    users = _Side(by_user, of_users, priors[0], dense)
    items = _Side(by_item, of_items, priors[1], dense)
    items.rows = item
    for number in progress(range(sweeps), "fitting factors"):
        relaxation = RELAXATION if dense and 0 < number < sweeps - 1 else 1
        users.update(items.rows, noise, relaxation)
        noise = items.update(users.rows, noise, relaxation)
    variances = users.rows.covariances.diagonal(dim1=1, dim2=2).contiguous()
    latent = Latent(
        users.rows.means, variances, *items.rows, basis, users.weights, users.prior.precision, noise
    )
    if attributes is None:
        return latent
    return _with_attributes(latent, users.rows, users.prior, attributes, by_user.counts)


class _Side:
    """All users or all items, while they are fitted."""

    weights: Tensor  # (T, K), from the T side features to the prior's means

    def __init__(
        self, matrix: SparseRows, side_features: Tensor, prior: Prior, extrapolated: bool
    ) -> None:
        self.prior, self._matrix, self._side_features = prior, matrix, side_features
        self.rows, self._extrapolated = _certain(prior.means), extrapolated
        self._regression = _ridge_regression(side_features, matrix.counts)

    def update(self, other: Posterior, noise: Tensor, relaxation: float) -> Tensor:
        """The rows, then their prior, given the other side. Returns the noise that is left."""
        matrix, old = self._matrix, self.prior
        before = self.rows.means
        del self.rows  # The old covariances make room for the new.
        means, covariances, error = solve_rows(matrix, Moments.of(*other), *old, noise)
        self.weights = self._regression @ means
        moved = self._side_features @ self.weights
        means += (covariances @ ((moved - old.means) @ old.precision)[..., None]).squeeze(-1)
        precision = _precision(Posterior(means, covariances), moved, matrix.counts)
        if self._extrapolated:
            # Twice EM's slow step, along a path that stays positive definite.
            precision = precision @ torch.linalg.solve_ex(old.precision, precision)[0]
            precision = (precision + precision.T) / 2
        means = means if relaxation == 1 else before.lerp(means, relaxation)
        self.rows, self.prior = Posterior(means, covariances), Prior(moved, precision)
        return (error / len(matrix.values)).clamp_min(LEAST_NOISE)


def _side_information(by_user: SparseRows, by_item: SparseRows) -> tuple[Tensor, Tensor, Tensor]:
    """From who rated what: the basis (I, D), and the users' and items' side features (R, T)."""
    per_user = by_user.counts.clamp_min(1) ** -0.5
    per_item = by_item.counts.clamp_min(1) ** -ITEM_DAMPING
    users = by_user.pattern().scaled(per_user, per_item)
    items = by_item.pattern().scaled(per_item, per_user)
    directions = singular_vectors(users, items, SIDE_DIMENSIONS)
    placed = users.times(directions)
    return (
        directions * per_item[:, None],
        _side_features(placed, by_user),
        _side_features(items.times(normalize(placed, dim=0)), by_item),
    )


def _first_items(residuals: SparseRows, offsets: Tensor, factors: int) -> Posterior:
    """The factors start as the residuals' leading singular vectors."""
    counts = residuals.counts, residuals.column_counts
    rest = residuals.scaled(*((each + START_DAMPING) ** -0.5 for each in counts))
    vectors = singular_vectors(rest, rest.transposed(), factors) * START_STD * len(offsets) ** 0.5
    return _certain(torch.cat([offsets[:, None], vectors], dim=1))


def _certain(means: Tensor) -> Posterior:
    return Posterior(means, means.new_zeros(()).expand(*means.shape, means.size(1)))


def _with_attributes(
    latent: Latent, user: Posterior, prior: Prior, attributes: Tensor, counts: Tensor
) -> Latent:
    """They come last, by regressions that leave each user out, so that noise does no harm."""
    from_prior = user.covariances @ prior.precision  # How far each row follows its prior.
    from_ratings = 1 - from_prior.diagonal(dim1=1, dim2=2)[counts > 0].mean(dim=0)
    gaps = (user.means - prior.means) / from_ratings.clamp_min(LEAST_FROM_RATINGS)
    rows, shifts = (regress_rows(attributes, each, counts) for each in (user.means, gaps))
    moved = (from_prior @ (shifts.left_out - shifts.intercept)[..., None]).squeeze(-1)
    return latent._replace(
        users=user.means + moved, attribute_weights=torch.stack([rows.weights, shifts.weights])
    )


def _side_features(placed: Tensor, matrix: SparseRows) -> Tensor:
    """A row's direction among the others, its activity, and a constant. -> (R, T)."""
    activity = ACTIVITY_WEIGHT * (matrix.counts[:, None].log1p() - 3)
    return torch.cat([normalize(placed), activity, torch.ones_like(activity)], dim=1)


def _ridge_regression(side_features: Tensor, counts: Tensor) -> Tensor:
    """The map from targets to weights, among the rows that have ratings. (R, T), (R,) -> (T, R)."""
    used = side_features * (counts > 0)[:, None]
    ridge = SIDE_RIDGE * torch.eye(used.size(1), device=used.device)
    return torch.linalg.inv_ex((used.T @ used + ridge).double())[0].float() @ used.T


def _precision(rows: Posterior, prior_means: Tensor, counts: Tensor) -> Tensor:
    """The inverse of the expected scatter of the rows that have ratings. -> (K, K)."""
    active = (counts > 0).float()
    gaps = (rows.means - prior_means) * active[:, None]
    scatter = gaps.T @ gaps + (active @ rows.covariances.flatten(1)).view(gaps.size(1), -1)
    return torch.linalg.inv_ex(scatter / active.sum())[0]
