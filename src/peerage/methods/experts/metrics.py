"""Chung et al.'s measures of lists and neighbourhoods. Each is (U, L), padded with -1."""

import torch
from torch import Tensor


def item_coverage(lists: Tensor, weights: Tensor) -> Tensor:
    """The share of the items' weight that is on some list. (U, L), (I,)."""
    return weights[lists[lists >= 0].unique()].sum() / weights.sum().double()


def user_coverage(lists: Tensor) -> Tensor:
    """The share of users whose list is full."""
    return (lists >= 0).all(dim=1).double().mean()


def diversity(lists: Tensor) -> Tensor:
    """The mean of 1 - overlap / L over pairs of users; 1 with no pair.

    >>> diversity(torch.tensor([[0, 1], [1, 2]])).item()
    0.5
    """
    users, length = lists.shape
    counts = lists[lists >= 0].bincount().double()
    return 1 - (counts * (counts - 1)).sum() / max(users * (users - 1) * length, 1)


def neighborhood_overlap(groups: Tensor) -> Tensor:
    """The mean Jaccard index over pairs of groups; 0 for two empty ones, and with no pair."""
    members, places = groups.unique(return_inverse=True)
    marks = groups.new_zeros(len(groups), len(members), dtype=torch.float32)
    marks = marks.scatter_(1, places, 1)[:, members >= 0]
    shared, sizes = (marks @ marks.T).double(), marks.sum(dim=1)
    indices = shared / (sizes[:, None] + sizes - shared).clamp_min(1)
    return indices.fill_diagonal_(0).sum() / max(len(groups) * (len(groups) - 1), 1)


def mean_features(features: Tensor, groups: Tensor) -> Tensor:
    """The mean over all members of all groups. (U, K, F), (U, K) -> (F,)."""
    return features[groups >= 0].double().mean(dim=0).nan_to_num()
