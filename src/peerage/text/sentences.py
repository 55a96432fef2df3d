"""BERT-More's sentences. The numbers come first, so a cut takes metadata and never a number."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import random_folds
from peerage.neighbors.rows import SparseRows

MEAN_FOLDS = 5


@dataclass(frozen=True)
class Sentences:
    user_ids: Sequence[str]
    item_ids: Sequence[str]
    sentiment: Sequence[float] | None
    descriptions: Sequence[str] | None

    def of_ratings(self, users: Tensor, items: Tensor, means: Tensor) -> list[str]:
        """(B,), (B,), (B, 2) -> B sentences.

        >>> sentences, first = Sentences(["7"], ["50"], [0.9], ["Heat; Crime"]), torch.tensor([0])
        >>> sentences.of_ratings(first, first, torch.tensor([[3.871, 4]]))
        ['user mean 3.87 item mean 4.00 sentiment 0.90 user 7 item 50 Heat; Crime']
        """
        return list(map(self._sentence, users.tolist(), items.tolist(), *means.T.tolist()))

    def _sentence(self, user: int, item: int, user_mean: float, item_mean: float) -> str:
        numbers = f"user mean {user_mean:.2f} item mean {item_mean:.2f}"
        if self.sentiment:
            numbers += f" sentiment {self.sentiment[item]:.2f}"
        described = self.descriptions[item] if self.descriptions else ""
        return (
            f"{numbers} user {self.user_ids[user]} item {self.item_ids[item]} {described}".rstrip()
        )


def mean_ratings(ratings: Ratings, users: Tensor, items: Tensor) -> Tensor:
    """The user's mean and the item's; the overall mean for one with no rating. -> (P, 2)."""
    by_user = SparseRows.by_user(ratings)
    overall = ratings.values.double().mean().nan_to_num().float()
    sides = ((by_user, users), (by_user.transposed(), items))
    return torch.stack([torch.where(m.counts > 0, m.means, overall)[at] for m, at in sides], dim=1)


def means_out_of_fold(ratings: Ratings, seed: int) -> Tensor:
    """`mean_ratings` for each rating, from the other folds alone. -> (N, 2).

    Leaving out only the rating itself would let a model that sees the id solve for it.
    """
    folds = random_folds(len(ratings), MEAN_FOLDS, torch.Generator().manual_seed(seed + 2))
    folds, means = folds.to(ratings.users.device), ratings.values.new_empty(len(ratings), 2)
    for fold in range(MEAN_FOLDS):
        own = folds == fold
        means[own] = mean_ratings(ratings.select(~own), ratings.users[own], ratings.items[own])
    return means
