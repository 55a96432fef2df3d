"""Bring the latent factors up to date with new ratings, in time that follows those ratings."""

import torch
from torch import Tensor

from peerage.core.linalg import positive_inverse
from peerage.core.sparse import SparseRows
from peerage.methods.learned.latent import Latent
from peerage.methods.learned.posterior import Moments, solve_rows

SWEEPS = 2


def with_more_items(
    latent: Latent, old: Tensor, new: Tensor, priors: Tensor | None = None
) -> Latent:
    """With a row for each of `new` (M,), which holds all of `old`. Both are sorted items.

    A new row starts at `priors` (M, K) or else the items' mean, and is as unsure as items differ.
    """
    if len(old) == len(new):
        return latent
    places, mean = torch.searchsorted(new, old), latent.items.mean(dim=0)
    gaps = latent.items - mean
    spread = gaps.T @ gaps / len(gaps) + latent.item_covariances.mean(dim=0)
    return latent._replace(
        items=(mean.repeat(len(new), 1) if priors is None else priors).index_copy(
            0, places, latent.items
        ),
        item_covariances=spread.repeat(len(new), 1, 1).index_copy_(
            0, places, latent.item_covariances
        ),
        side_basis=mean.new_zeros(len(new), latent.side_basis.size(1)).index_copy_(
            0, places, latent.side_basis
        ),
    )


def with_new_ratings(
    latent: Latent, histories: SparseRows, is_new: Tensor, attributes: Tensor | None = None
) -> Latent:
    """From all the standardised ratings of T users, of which some (N,) are new. It has T users.

    The users are solved anew. An item's posterior so far is the prior for its new ratings.
    """
    added, items = histories.where(is_new).with_used_columns()
    by_item = added.transposed()
    priors = latent.items[items], positive_inverse(latent.item_covariances[items])
    for _ in range(SWEEPS):
        users, covariances = latent.solve_users(histories, attributes)
        rows, spreads, _ = solve_rows(
            by_item, Moments.of(users, covariances), *priors, latent.noise
        )
        latent = latent._replace(
            users=users,
            user_variances=covariances.diagonal(dim1=1, dim2=2),
            items=latent.items.index_copy(0, items, rows),
            item_covariances=latent.item_covariances.index_copy(0, items, spreads),
        )
    return latent


def changed_histories(matrix: SparseRows, changed: Tensor) -> tuple[Tensor, SparseRows, Tensor]:
    """The users who have a `changed` (N,) rating, their rows, and which entries there changed."""
    users = matrix.rows[changed].unique()
    return users, matrix.take(users), changed[matrix.entries_of(users)[0]]
