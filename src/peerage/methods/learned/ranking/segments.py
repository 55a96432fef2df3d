"""How much more often people with some attributes take up each item than others do."""

from typing import TypedDict

import torch
from torch import Tensor

from peerage.core.topk import top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.learned.attributes import Coding, attribute_vectors, fit_coding

ITEMS, RIDGES = 2048, (1, 3, 10, 30, 100, 300, 1000, 3000)
# Attributes are used only if they take this share off the error, for users who were left out.
LEAST_GAIN, LEAST_LIFT = 5e-4, 0.05


class SegmentsState(TypedDict):
    coding: Coding
    items: Tensor  # (H,), the most popular
    shares: Tensor  # (H,) of the users, who took up each
    lifts: Tensor  # (A, H): what each attribute adds to that share, as a multiple of it


def fit_segments(train: Ratings) -> SegmentsState | None:
    """Ridge regression of who liked what on the attributes. None if they tell nothing."""
    if (coding := fit_coding(train)) is None:
        return None
    users, pairs = (train.activity[0] > 0).nonzero().squeeze(1), train.histories.pairs
    liked = pairs.where(~(pairs.values < train.relevant)).pattern().take(users).transposed()
    items = liked.counts.argsort(descending=True, stable=True)[
        : min(ITEMS, int(liked.counts.count_nonzero()))
    ]
    if len(items) == 0:
        return None
    design = attribute_vectors(coding, Queries.of_all_users(train).attributes, users.device)[users]
    design, liked = design - design.mean(dim=0), liked.take(items)
    shares = liked.counts / len(users)
    values, axes = torch.linalg.eigh((design.T @ design).double())
    products = (liked.times(design).double() @ axes).T  # (A, H)
    total, explained = (len(users) * shares * (1 - shares)).sum(), products.square().sum(dim=1)

    def error(ridge: float) -> float:
        """Generalised cross-validation (Golub, Heath and Wahba, 1979), over that of the mean."""
        left = total - (explained * (values + 2 * ridge) / (values + ridge) ** 2).sum()
        return (left / total / (1 - (values / (values + ridge)).sum() / len(users)) ** 2).item()

    ridge = min(RIDGES, key=error)
    if not error(ridge) < 1 - LEAST_GAIN:
        return None
    lifts = (axes @ (products / (values[:, None] + ridge))).float() / shares
    return {"coding": coding, "items": items, "shares": shares, "lifts": lifts}


class Segments:
    def __init__(self, state: SegmentsState, train: Ratings) -> None:
        self._state, items, n_items = state, state["items"], train.n_items
        pairs = train.histories.pairs
        liked = pairs.where(~(pairs.values < train.relevant)).column_counts
        self._log_liked = ((liked + 1) / (train.activity[1] + 1)).log()
        # Any other item has the last place, whose lift is 1.
        self._places = items.new_full([n_items], len(items))
        self._places[items] = torch.arange(len(items), device=items.device)

    def vectors(self, queries: Queries) -> Tensor:
        return attribute_vectors(self._state["coding"], queries.attributes, queries.users.device)

    def log_lifts(self, queries: Queries, items: Tensor) -> Tensor:
        """(B, C) -> (B, C)."""
        lifts = torch.nn.functional.pad(self._lifts(queries), (0, 1), value=1)
        return lifts.gather(1, self._places[items]).log()

    def log_priors(self, queries: Queries, items: Tensor) -> Tensor:
        """Beside popularity, for a person with attributes alone: lifts are of likes. -> (B, C)."""
        described = self.vectors(queries).any(dim=1, keepdim=True)
        return self.log_lifts(queries, items) + described * self._log_liked[items]

    def favorites(self, queries: Queries, count: int) -> Tensor:
        """The items that such people take up most. -> (B, count or fewer)."""
        state = self._state
        return state["items"][top_k(self._lifts(queries) * state["shares"], count)]

    def _lifts(self, queries: Queries) -> Tensor:
        return (self.vectors(queries) @ self._state["lifts"]).add_(1).clamp_min_(LEAST_LIFT)
