"""BERT-More's sentences. The numbers come first, so a cut takes metadata and never a number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from peerage.core.errors import MissingSideData
from peerage.data.ratings import Ratings
from peerage.data.splits import random_folds

MEAN_FOLDS = 5
# Each of these marks would take a token.
PUNCTUATION = re.compile(r"[,;:|()]|\.(?!\d)")

Wording = Literal["short", "labelled"]


@dataclass(frozen=True)
class Sentences:
    """In the short wording, a number is one token from 10 to 50, and nothing has a label."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    sentiment: Sequence[float] | None
    descriptions: Sequence[str] | None
    attributes: Sequence[str] | None = None  # By user.
    wording: Wording = "labelled"
    scale: tuple[float, float] = (1, 5)

    def of_ratings(self, users: Tensor, items: Tensor, means: Tensor) -> list[str]:
        """(B,), (B,), (B, 2) -> B sentences.

        >>> sentences, first = Sentences(["7"], ["50"], [0.9], ["Heat; Crime"]), torch.tensor([0])
        >>> sentences.of_ratings(first, first, torch.tensor([[3.871, 4]]))
        ['user mean 3.87 item mean 4.00 sentiment 0.90 user 7 item 50 Heat; Crime']
        >>> from dataclasses import replace
        >>> replace(sentences, wording="short").of_ratings(first, first, torch.tensor([[3.871, 4]]))
        ['39 40 46 7 50 Heat Crime']
        """
        return list(map(self.sentence, users.tolist(), items.tolist(), *means.T.tolist()))

    def sentence(self, user: int, item: int, user_mean: float, item_mean: float) -> str:
        sentiment = [self.sentiment[item]] if self.sentiment else []
        texts = [
            lines[row]
            for lines, row in ((self.attributes, user), (self.descriptions, item))
            if lines
        ]
        if self.wording == "labelled":
            words = [
                f"user mean {user_mean:.2f} item mean {item_mean:.2f}",
                *(f"sentiment {s:.2f}" for s in sentiment),
            ]
            words += [f"user {self.user_ids[user]} item {self.item_ids[item]}", *texts]
        else:
            low, high = self.scale
            shares = [
                (mean - low) / (high - low or 1) for mean in (user_mean, item_mean)
            ] + sentiment
            words = [
                *(f"{10 + 40 * share:.0f}" for share in shares),
                self.user_ids[user],
                self.item_ids[item],
            ]
            words += PUNCTUATION.sub(" ", " ".join(texts)).split()
        return " ".join(words).rstrip()


def attribute_lines(ratings: Ratings) -> list[str]:
    """Each user's attributes in one line, with their names."""
    if (table := ratings.user_table) is None:
        raise MissingSideData("method.use has attributes, so set dataset.users to a table of them")
    rows = (zip(table.columns, row, strict=True) for row in table.to_numpy().tolist())
    return [" ".join(f"{name} {cell};" for name, cell in row if cell) for row in rows]


class MeanRatings:
    """Each user's mean and each item's, or the overall mean for one with no rating."""

    def __init__(self, ratings: Ratings) -> None:
        overall = ratings.values.double().mean().nan_to_num().float()
        sides = ratings.by_user, ratings.by_user.transposed()
        self._users, self._items = (torch.where(s.counts > 0, s.means, overall) for s in sides)

    def of(self, users: Tensor, items: Tensor) -> Tensor:
        """(P,), (P,) -> (P, 2)."""
        return torch.stack([self._users[users], self._items[items]], dim=1)

    def inputs(self, users: Tensor, items: Tensor) -> tuple[Tensor, ...]:
        """All that a sentence needs of a pair."""
        return users, items, self.of(users, items)


def means_out_of_fold(ratings: Ratings, seed: int) -> Tensor:
    """The two means for each rating, from the other folds alone. -> (N, 2).

    Leaving out only the rating itself would let a model that sees the id solve for it.
    """
    folds = random_folds(len(ratings), MEAN_FOLDS, torch.Generator().manual_seed(seed + 2))
    folds, means = folds.to(ratings.users.device), ratings.values.new_empty(len(ratings), 2)
    for fold in range(MEAN_FOLDS):
        own = folds == fold
        means[own] = MeanRatings(ratings.select(~own)).of(ratings.users[own], ratings.items[own])
    return means
