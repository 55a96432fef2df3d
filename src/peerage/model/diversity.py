"""Vary a list by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime

FIRST_PAGE, POOL_PER_PLACE = 10, 5


def page_ends(n: int) -> list[int]:
    """Each page ends at twice the place of the one before.

    >>> page_ends(10), page_ends(50)
    ([10], [10, 20, 40, 80])
    """
    return [FIRST_PAGE << page for page in range(((n - 1) // FIRST_PAGE).bit_length() + 1)]


def pool_size(n: int) -> int:
    """A place draws on a fixed number of items, so a longer list begins with the shorter one."""
    return POOL_PER_PLACE * page_ends(n)[-1]


def diverse_places(
    items: Tensor, scores: Tensor, vectors: Tensor, n: int, diversity: float, runtime: Runtime
) -> Tensor:
    """Pick n places of longer lists, one by one. (B, C), (B, C), (I, D) -> (B, min(n, C)).

    Each pick has the highest (1 - diversity) relevance - diversity likeness. Relevance runs from 0
    to 1 over the first pool, and likeness is the highest cosine with an earlier pick.
    """
    size = runtime.block_size(FLOAT * items.size(1) * (vectors.size(1) + 8), cache_mb=16)
    blocks = zip(items.split(size), scores.split(size), strict=True)
    return torch.cat([_pick(*block, vectors, n, diversity) for block in blocks])


def _pick(items: Tensor, scores: Tensor, vectors: Tensor, n: int, diversity: float) -> Tensor:
    real, own = items >= 0, vectors[items]
    scores = torch.where(real, scores, scores[:, :1]).nan_to_num(neginf=0)
    lowest = scores[:, : pool_size(1)].amin(dim=1, keepdim=True)
    relevance = (scores - lowest) / (scores[:, :1] - lowest).clamp_min(1e-30)
    # A place with no item is picked only when nothing else is left.
    gains = ((1 - diversity) * relevance.clamp_min(-1e3)).masked_fill_(~real, -1e6)
    likeness, picks = torch.zeros_like(gains), []
    for place in range(min(n, items.size(1))):
        best = (gains - diversity * likeness)[:, : pool_size(place + 1)].argmax(1, keepdim=True)
        picked = own.take_along_dim(best[..., None], dim=1)
        likeness = likeness.maximum((own * picked).sum(dim=2))
        gains.scatter_(1, best, -torch.inf)
        picks.append(best)
    return torch.cat(picks, dim=1)
