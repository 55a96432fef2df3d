"""How good top-10 lists are: each user's liked test items, sought among all their unseen items."""

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.data.splits import random_mask
from peerage.model.fitted import Fitted
from peerage.model.lists import Order, shortlists, top_lists

LENGTH = 10
SAMPLED_USERS = 10_000
BASELINES: tuple[Order, ...] = ("popular", "would_try")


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


def ranking_scores(fitted: Fitted, test: Ratings) -> dict[str, float]:
    """For the default order, and under a prefix for each baseline. Empty if nothing is liked."""
    train = fitted.train
    liked = test.to(fitted.runtime.device)
    liked = liked.select(liked.values >= train.relevant)
    chosen = liked.counts[0].nonzero().squeeze(1)
    if len(chosen) == 0:
        return {}
    generator = torch.Generator().manual_seed(fitted.runtime.seed)
    chosen = chosen[random_mask(len(chosen), SAMPLED_USERS, generator).to(chosen.device)]
    users = torch.from_numpy(train.user_ids.get_indexer(liked.user_ids)).to(chosen.device)[chosen]
    items = train.locate(liked)[1]
    wanted = (liked.users * train.n_items + items)[items >= 0]

    length, offered = min(LENGTH, train.n_items), fitted.answerable
    lists = {"": top_lists(fitted, users, LENGTH).items} | {
        f"{order}_": shortlists(fitted, users, length, order, offered, allow_rated=False)[0]
        for order in BASELINES
    }
    scores = {"ranked_users": float(len(users))}
    for prefix, listed in lists.items():
        hits = torch.isin(chosen[:, None] * train.n_items + listed, wanted) & (listed >= 0)
        quality = list_quality(hits, liked.counts[0][chosen])
        quality["coverage"] = len(listed[listed >= 0].unique()) / offered.sum()
        scores |= {f"{prefix}{name}_at_{LENGTH}": value.item() for name, value in quality.items()}
    return scores
