"""How good lists are: each user's relevant test items, sought among all that may be listed."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import random_mask
from peerage.model.lists import ListRequest

LENGTH = 10
SAMPLED_USERS = 10_000


def list_quality(hits: Tensor, liked: Tensor, cutoff: int = LENGTH) -> dict[str, Tensor]:
    """Each user's figures, from which places hit (U, L) and how many items each liked (U,)."""
    hits = hits[:, :cutoff]
    length = min(cutoff, max(hits.size(1), int(liked.max())))
    gains = 1 / torch.arange(2, length + 2, device=hits.device).double().log2()
    ideal = gains.cumsum(0)[liked.clamp_max(cutoff) - 1]
    found = hits.sum(dim=1).double()
    ndcg = hits.double() @ gains[: hits.size(1)] / ideal
    return {"ndcg": ndcg, "precision": found / cutoff, "recall": found / liked}


class RankingTask(NamedTuple):
    """The users who have a relevant test item, or a seeded sample of them."""

    train: Ratings
    users: Tensor  # (B,), their indices among the training users, or -1
    rows: Tensor  # (B,), their indices among the test users
    liked_counts: Tensor  # (B,)
    liked_cells: Tensor  # row x items + item

    @classmethod
    def of(cls, train: Ratings, test: Ratings, seed: int, most: int = SAMPLED_USERS) -> Self | None:
        """None if nothing is relevant. See `Ratings.relevant_pairs`."""
        liked, items = train.relevant_pairs(test)
        rows = liked.counts.nonzero().squeeze(1)
        if len(rows) == 0:
            return None
        sampled = random_mask(len(rows), most, torch.Generator().manual_seed(seed))
        rows = rows[sampled.to(rows.device)]
        users = torch.from_numpy(train.user_index.find(test.user_ids)).to(rows.device)[rows]
        cells = (liked.rows * train.n_items + items)[items >= 0]
        return cls(train, users, rows, liked.counts[rows], cells)

    @property
    def is_known(self) -> Tensor:
        """Which users have training events. (B,) bool."""
        return (self.users >= 0) & (self.train.activity[0][self.users] > 0)

    def request(self, length: int = LENGTH) -> ListRequest:
        return ListRequest(self.users, length, predict=False)

    def per_user(self, items: Tensor, cutoff: int = LENGTH) -> dict[str, Tensor]:
        """From the lists that answer `request`. (B, L) -> (B,) each."""
        cells = self.rows[:, None] * self.train.n_items + items
        hits = torch.isin(cells, self.liked_cells) & (items >= 0)
        return list_quality(hits, self.liked_counts, cutoff)

    def coverage(self, items: Tensor) -> float:
        """The share of the items with training events that are on some list."""
        known = self.train.activity[1] > 0
        return known[items[items >= 0].unique()].sum().item() / known.sum().item()
