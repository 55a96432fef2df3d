"""Top-n lists from any fitted method: what a user would try, joined with what they would like."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import progress
from peerage.model.fitted import Fitted
from peerage.neighbors.blocks import padded_width
from peerage.neighbors.topk import top_k

Order = Literal["joined", "rating", "would_try", "popular"]

SHORTLIST, SHORTLIST_PER_PLACE = 30, 3
# "Would like" is 1/2 this share of the scale below a liked rating, and its slope is the inverse.
LIKING_WIDTH = 1 / 8
# Where the user's items say nothing, popularity decides, and then the rating alone.
POPULARITY_WEIGHT, LEAST_CHANCE = 1e-3, 1e-12
BYTES_PER_PAIR, BYTES_PER_SCORE = 100, 24


class Lists(NamedTuple):
    """(B, n) each, best first. Where there are too few items, the item is -1."""

    items: Tensor
    scores: Tensor
    predictions: Tensor
    sources: Tensor


def would_like(predictions: Tensor, scale: tuple[float, float], relevant: float) -> Tensor:
    """In (0, 1): sigmoid(2 (prediction - 3.5)) on 1 to 5 stars, and the like on other scales."""
    width = LIKING_WIDTH * (scale[1] - scale[0] or 1)
    return torch.sigmoid((predictions - relevant) / width + 1)


def top_lists(
    fitted: Fitted,
    users: Tensor,
    n: int,
    order: Order = "joined",
    candidates: Tensor | None = None,
    *,
    allow_rated: bool = False,
) -> Lists:
    """For users (B,), -1 being an unknown one. `candidates` (I,) marks the items on offer."""
    train = fitted.train
    offered = fitted.answerable if candidates is None else candidates
    n = min(n, train.n_items)
    lengths = {"joined": max(SHORTLIST, SHORTLIST_PER_PLACE * n), "rating": train.n_items}
    length = min(lengths.get(order, n), train.n_items)
    size = fitted.runtime.block_size(BYTES_PER_PAIR * length, cache_mb=torch.inf)
    parts = []
    for block in users.split(size):
        items, chances = shortlists(fitted, block, length, order, offered, allow_rated=allow_rated)
        listed = items >= 0
        predictions, sources = torch.zeros_like(chances), torch.zeros_like(items)
        owners = block[:, None].expand_as(items)[listed]
        predictions[listed], sources[listed] = fitted.predict(owners, items[listed])
        scores = predictions if order == "rating" else chances
        if order == "joined":
            scores = chances * would_like(predictions, train.scale, train.relevant)
        best = top_k(scores.masked_fill(~listed, -torch.inf), n, in_order=True)
        parts.append([part.gather(1, best) for part in (items, scores, predictions, sources)])
    return Lists(*map(torch.cat, zip(*parts, strict=True)))


def shortlists(
    fitted: Fitted, users: Tensor, length: int, order: Order, offered: Tensor, *, allow_rated: bool
) -> tuple[Tensor, Tensor]:
    """The offered items with the best chance of a try, then -1; and that chance. (B, length)."""
    n_items = fitted.train.n_items
    popularity = fitted.train.counts[1] / fitted.train.n_users
    width = padded_width(n_items)

    def parts() -> Iterator[tuple[Tensor, Tensor]]:
        size = fitted.runtime.block_size(BYTES_PER_SCORE * width, cache_mb=64)
        for block in progress(users.split(size), "listing"):
            known = fitted.known_users(block)
            chances = popularity.expand(len(block), -1)
            if order in ("joined", "would_try") and known.any():
                scores = fitted.would_try.scores(fitted.by_user.take(block.clamp_min(0)))
                scores = scores.relu_().add_(popularity, alpha=POPULARITY_WEIGHT)
                chances = torch.where(known[:, None], scores, chances)
            padded = chances.new_zeros(len(block), width)
            padded[:, :n_items] = (chances + LEAST_CHANCE).mul_(offered)
            if not allow_rated:
                rated = fitted.rated.take(block.clamp_min(0))
                own = block[rated.rows] >= 0
                padded[rated.rows[own], rated.columns[own]] = 0
            items = top_k(padded, length, in_order=True)
            chances = padded.gather(1, items)
            yield items.masked_fill_(chances == 0, -1), chances

    items, chances = zip(*parts(), strict=True)
    return torch.cat(items), torch.cat(chances)
