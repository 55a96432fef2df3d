"""How good lists are: each user's relevant test items, sought among all that may be listed."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from peerage.data.ratings import Ratings
from peerage.data.splits import random_mask
from peerage.model.lists import ListRequest

LENGTH = 10
SAMPLED_USERS = 10_000


def list_quality(hits: Tensor, liked: Tensor, cutoff: int = LENGTH) -> dict[str, Tensor]:
    """Each user's figures, from which places hit (U, L) and how many items each liked (U,).

    They are trec_eval's, so precision is over the cut-off, and MAP over all the liked items.
    """
    hits = hits[:, :cutoff].double()
    length = min(cutoff, max(hits.size(1), int(liked.max())))
    places = torch.arange(1, length + 1, device=hits.device).double()
    gains, shares = 1 / (places + 1).log2(), hits / places[: hits.size(1)]
    found = hits.sum(dim=1)
    return {
        "ndcg": hits @ gains[: hits.size(1)] / gains.cumsum(0)[liked.clamp_max(cutoff) - 1],
        "precision": found / cutoff,
        "recall": found / liked,
        "hit_rate": found.clamp_max(1),
        "mrr": shares.amax(dim=1),
        "map": (shares * hits.cumsum(1)).sum(dim=1) / liked,
    }


class RankingTask(NamedTuple):
    """The users who have a relevant test item, or a seeded sample of them.

    An item that the training index lacks has the number I + its test index.
    """

    train: Ratings
    test: Ratings
    users: Tensor  # (B,), their indices among the training users, or -1
    rows: Tensor  # (B,), their indices among the test users
    liked_counts: Tensor  # (B,)
    liked_cells: Tensor  # item x test users + row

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
        items = torch.where(items >= 0, items, train.n_items + liked.columns)
        return cls(train, test, users, rows, liked.counts[rows], items * test.n_users + liked.rows)

    @property
    def is_known(self) -> Tensor:
        """Which users have training events. (B,) bool."""
        return (self.users >= 0) & (self.train.activity[0][self.users] > 0)

    def request(self, length: int = LENGTH) -> ListRequest:
        return ListRequest(self.users, length, predict=False)

    def per_user(self, items: Tensor, cutoff: int = LENGTH) -> dict[str, Tensor]:
        """From the lists that answer `request`. (B, L) -> (B,) each, NaN where undefined."""
        items, (users, counts) = items[:, :cutoff], self.train.activity
        hits = torch.isin(items * self.test.n_users + self.rows[:, None], self.liked_cells)
        listed = pad(counts, (0, 1))[items.clamp_max(len(counts))].double()
        listed = listed.masked_fill(items < 0, torch.nan)
        # The popularity of the item of an average training pair.
        usual = counts.double().square().sum() / counts.sum()
        return list_quality(hits, self.liked_counts, cutoff) | {
            "novelty": (users.count_nonzero() / listed.clamp_min(1)).log2().nanmean(dim=1),
            "popularity_bias": listed.nanmean(dim=1) / usual,
        }

    def coverage(self, items: Tensor) -> float:
        """The share of the items with training events that are on some list."""
        known = self.train.activity[1] > 0
        listed = items[(items >= 0) & (items < len(known))].unique()
        return known[listed].sum().item() / known.sum().item()
