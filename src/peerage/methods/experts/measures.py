"""The seven expertise measures of Chung et al. (2018). Four describe a user v, three a pair."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from peerage.data.ratings import Ratings

PAIR_MEASURES = ("similarity", "common_access", "unknown_access")


def early_adopter(train: Ratings, times: Tensor) -> Tensor:
    """Mean of (T_ref - T_rated) / (T_ref - T_release), T_ref being the last rating. (N,) -> (U,).

    An item counts as released by its first rating at the latest, so each term is within [0, 1].
    """
    released = _release_dates(train).scatter_reduce(0, train.items, times, "amin")
    earliness = (times.max() - times) / (times.max() - released[train.items])
    return _user_means(train, earliness.nan_to_num(1.0))


def heavy_access(train: Ratings) -> Tensor:
    """log(1 + items rated). -> (U,)."""
    return train.counts[0].log1p()


def niche_access(train: Ratings) -> Tensor:
    """Mean of 1 / log(1 + the item's raters). -> (U,)."""
    return _user_means(train, 1 / train.counts[1].log1p()[train.items])


def eccentricity(train: Ratings) -> Tensor:
    """Mean of |rating - the item's mean| / range. -> (U,)."""
    item_means = train.by_user.transposed().means
    low, high = train.scale
    return _user_means(train, (train.values - item_means[train.items]).abs() / (high - low or 1))


def common_access(shared: Tensor) -> Tensor:
    """log(1 + items that both rated). (...) -> (...)."""
    return (1 + shared).log_()


def unknown_access(shared: Tensor, other_sizes: Tensor) -> Tensor:
    """log(1 + items that v rated and u did not). (...), (...) -> (...)."""
    return (other_sizes + 1 - shared).log_()


def common_expertise(measures: Tensor, active: Tensor) -> Tensor:
    """The norm of (EA, NA, HA), each scaled to [0, 1] over the active users. (3, U) -> (U,).

    Without the scaling, HA would be all of the norm.
    """
    low, high = measures[:, active].aminmax(dim=1, keepdim=True)
    return ((measures - low) / (high - low)).nan_to_num(0, 0, 0).norm(dim=0)


def own_measures(train: Ratings) -> dict[str, Tensor]:
    """The measures that describe one user, (U,) each. `early_adopter` needs timestamps."""
    times = train.timestamps
    return {
        **({} if times is None else {"early_adopter": early_adopter(train, times)}),
        "heavy_access": heavy_access(train),
        "niche_access": niche_access(train),
        "eccentricity": eccentricity(train),
    }


def _user_means(train: Ratings, values: Tensor) -> Tensor:
    return train.by_user.with_values(values).means


def _release_dates(train: Ratings) -> Tensor:
    """Unix seconds from the item table's `release_date`, infinite where unknown. -> (I,)."""
    seconds = np.full(train.n_items, np.inf)
    if train.item_table is not None and "release_date" in train.item_table:
        dates = pd.to_datetime(
            train.item_table["release_date"], format="mixed", utc=True, errors="coerce"
        )
        elapsed = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        seconds = elapsed.fillna(np.inf).to_numpy(copy=True)
    return torch.from_numpy(seconds).to(train.values.device)
