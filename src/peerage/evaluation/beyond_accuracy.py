"""What a fitted method's lists and neighbourhoods are like, by Chung et al.'s measures."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from peerage.core.runtime import evenly_spaced
from peerage.core.topk import top_k
from peerage.methods.base import HasNeighborhoods
from peerage.methods.experts import metrics
from peerage.methods.experts.pairs import Expertise, Pairs
from peerage.model.fitted import Fitted
from peerage.model.lists import ListRequest, top_lists

SAMPLED_USERS = 1000
BYTES_PER_PAIR = 100


def beyond_accuracy(fitted: Fitted, lengths: Sequence[int]) -> dict[str, float]:
    """Over all users, or `SAMPLED_USERS` evenly spaced ones."""
    user_counts, item_counts = fitted.train.counts if fitted.predictor else fitted.train.activity
    users = evenly_spaced(user_counts.nonzero().squeeze(1), SAMPLED_USERS)
    if fitted.predictor is None:
        lists = top_lists(fitted, ListRequest(users, max(lengths))).items
    else:
        lists = lists_by_rating(fitted, users, max(lengths))
    of_lists: dict[str, Callable[[Tensor], Tensor]] = {
        "item_coverage": partial(metrics.item_coverage, weights=item_counts > 0),
        "weighted_item_coverage": partial(metrics.item_coverage, weights=item_counts),
        "user_coverage": metrics.user_coverage,
        "diversity": metrics.diversity,
    }
    scores = {
        f"{name}_at_{length}": metric(lists[:, :length]).item()
        for name, metric in of_lists.items()
        for length in lengths
    }
    if isinstance(fitted.predictor, HasNeighborhoods):
        scores |= _neighborhoods(fitted, users, fitted.predictor.neighborhoods(users))
    return scores


def lists_by_rating(fitted: Fitted, users: Tensor, length: int) -> Tensor:
    """Unseen items predicted above the user's mean, best first, then -1. (B,) -> (B, length)."""
    matrix, lists = fitted.train.by_user, []
    size = fitted.runtime.block_size(BYTES_PER_PAIR * matrix.n_columns, cache_mb=torch.inf)
    for block in users.split(size):
        unseen = matrix.take(block).dense(torch.nan).isnan() & fitted.rated_items
        rows, items = unseen.nonzero().T
        values = fitted.predict(block[rows], items).values
        scores = values.new_full((len(block), max(matrix.n_columns, length)), -torch.inf)
        scores[rows, items] = values.masked_fill(values <= matrix.means[block[rows]], -torch.inf)
        best = top_k(scores, length, in_order=True)
        lists.append(best.masked_fill(scores.gather(1, best) == -torch.inf, -1))
    return torch.cat(lists)


def _neighborhoods(fitted: Fitted, users: Tensor, groups: Tensor) -> dict[str, float]:
    expertise = Expertise(fitted.train, fitted.runtime)
    members = Pairs.joined(
        [
            pairs.take(groups[torch.searchsorted(users, pairs.users)].clamp_min(0))
            for pairs in expertise.with_everyone(users)
        ]
    )
    means = metrics.mean_features(expertise.standardization()(members.features()), groups).tolist()
    return {
        "neighborhood_overlap": metrics.neighborhood_overlap(groups).item(),
        **{f"neighbors_{name}": mean for name, mean in zip(expertise.names, means, strict=True)},
    }
