"""How good top-10 lists are: each user's liked test items, sought among all their unseen items."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import random_mask
from peerage.model.lists import ListRequest

LENGTH = 10
SAMPLED_USERS = 10_000


def list_quality(hits: Tensor, liked: Tensor) -> dict[str, Tensor]:
    """Means over users, from which places hit (U, <= LENGTH) and how many items each liked (U,)."""
    gains = 1 / torch.arange(2, LENGTH + 2, device=hits.device).double().log2()
    ideal = gains.cumsum(0)[liked.clamp_max(LENGTH) - 1]
    found = hits.sum(dim=1).double()
    return {
        "ndcg": (hits.double() @ gains[: hits.size(1)] / ideal).mean(),
        "precision": found.mean() / LENGTH,
        "recall": (found / liked).mean(),
    }


class RankingTask(NamedTuple):
    """The users who liked a test item, or a seeded sample of them."""

    train: Ratings
    request: ListRequest
    rows: Tensor  # (B,), the users' indices among the test ratings
    liked_counts: Tensor  # (B,)
    liked_cells: Tensor  # row x items + item

    @classmethod
    def of(cls, train: Ratings, test: Ratings, seed: int) -> Self | None:
        """None if nobody liked anything."""
        liked = test.to(str(train.values.device))
        liked = liked.select(liked.values >= train.relevant)
        rows = liked.counts[0].nonzero().squeeze(1)
        if len(rows) == 0:
            return None
        rows = rows[
            random_mask(len(rows), SAMPLED_USERS, torch.Generator().manual_seed(seed)).to(
                rows.device
            )
        ]
        users = torch.from_numpy(train.user_index.find(liked.user_ids)).to(rows.device)[rows]
        items = train.locate(liked)[1]
        cells = (liked.users * train.n_items + items)[items >= 0]
        return cls(train, ListRequest(users, LENGTH), rows, liked.counts[0][rows], cells)

    def measure(self, items: Tensor) -> dict[str, float]:
        """From the lists that answer `request`. (B, <= LENGTH)."""
        cells = self.rows[:, None] * self.train.n_items + items
        quality = list_quality(
            torch.isin(cells, self.liked_cells) & (items >= 0), self.liked_counts
        )
        quality["coverage"] = len(items[items >= 0].unique()) / self.train.counts[1].count_nonzero()
        return {name: value.item() for name, value in quality.items()}
