"""The one pipeline that makes every list: filters, candidates, scores and the top n."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import progress
from peerage.core.sparse import SparseRows
from peerage.core.topk import top_k
from peerage.methods.popular import PopularRanker, popularity
from peerage.methods.ranking import ItemFilter, RankedItems, Ranker, RanksNewItems
from peerage.model.diversity import diverse_places, page_ends, pool_size
from peerage.model.fitted import Fitted, Source

# joined: the ranker's score times `like_probability`. rating: the predicted rating alone.
Order = Literal["joined", "rating"]

CANDIDATES_PER_PLACE = 3
# `like_probability` is 1/2 this share of the scale below a liked rating; its slope is the inverse.
LIKING_WIDTH = 1 / 8
BYTES_PER_CANDIDATE, RANKED_AT_ONCE = 100, 4096


class Lists(NamedTuple):
    """(B, n) each, best first. Where there are too few items, the item is -1."""

    items: Tensor
    scores: Tensor
    sources: Tensor
    predictions: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Lists":
        return Lists(*(change(part) for part in self if part is not None))


class ListRequest(NamedTuple):
    users: Tensor  # (B,)
    n: int
    order: Order = "joined"
    candidates: Tensor | SparseRows | None = None  # On offer to all (I,) bool, or to each (B x I).
    allow_rated: bool | None = None  # None follows the training data's `repeats`.
    passing: Tensor | None = None  # (I,) bool: the items that the filters leave
    excluded: SparseRows | None = None  # B x I
    offset: int = 0
    diversity: float = 0.0
    predict: bool = True  # Whether to give predicted ratings where the order does not need them.


def like_probability(predictions: Tensor, scale: tuple[float, float], relevant: float) -> Tensor:
    """sigmoid(2 (prediction - 3.5)) on 1 to 5 stars, and the like on other scales."""
    width = LIKING_WIDTH * (scale[1] - scale[0] or 1)
    return torch.sigmoid((predictions - relevant) / width + 1)


def top_lists(fitted: Fitted, request: ListRequest) -> Lists:
    """The n places after the first `offset`."""
    end = min(request.offset + request.n, fitted.train.n_items)
    lists = _best_first(fitted, request._replace(n=pool_size(end) if request.diversity else end))
    if request.diversity:
        vectors = fitted.likeness.vectors()
        places = diverse_places(*lists[:2], vectors, end, request.diversity, fitted.runtime)
        lists = lists.map(lambda part: part.gather(1, places))
    lists = lists.map(lambda part: part[:, request.offset :])
    if request.predict and lists.predictions is None and fitted.predictor is not None:
        return lists._replace(predictions=_predict(fitted, request.users, lists.items)[0])
    return lists


def _best_first(fitted: Fitted, request: ListRequest) -> Lists:
    """A ranker's own lists, or its candidates as the method's predicted ratings reorder them."""
    if request.order == "rating" or fitted.ranker is None:
        return _by_rating(fitted, request)
    ranker = fitted.ranker().ranker
    if not fitted.borrows:
        return ranked_lists(fitted, ranker, request)
    ends, parts = page_ends(min(request.n, fitted.train.n_items)), []
    for users, ranked in _candidates(fitted, ranker, request, CANDIDATES_PER_PLACE * ends[-1]):
        predictions, sources = _predict(fitted, users, ranked.items)
        scores = ranked.scores * like_probability(
            predictions, fitted.train.scale, fitted.train.relevant
        )
        best, scores = _best_by_page(scores.masked_fill_(ranked.items < 0, -torch.inf), ends)
        items, sources, predictions = (
            t.gather(1, best) for t in (ranked.items, sources, predictions)
        )
        items.masked_fill_(scores == -torch.inf, -1)
        parts.append([part[:, : request.n] for part in (items, scores, sources, predictions)])
    return Lists(*map(torch.cat, zip(*parts, strict=True)))


def ranked_lists(fitted: Fitted, ranker: Ranker, request: ListRequest) -> Lists:
    """In the ranker's own order."""
    parts = (ranked for _, ranked in _candidates(fitted, ranker, request, request.n))
    items, scores = map(torch.cat, zip(*parts, strict=True))
    sources = torch.where(
        fitted.is_listed_for(request.users, ranker), Source.method, Source.unknown_user
    )
    return Lists(items, scores, sources[:, None].expand_as(items))


def _by_rating(fitted: Fitted, request: ListRequest) -> Lists:
    """Every allowed item is a candidate, and the more popular wins a tie."""
    ranker, parts = PopularRanker(popularity(fitted.train)), []
    for users, (items, _) in _candidates(fitted, ranker, request, fitted.train.n_items):
        predictions, sources = _predict(fitted, users, items)
        best = top_k(predictions.masked_fill(items < 0, -torch.inf), request.n, in_order=True)
        parts.append([part.gather(1, best) for part in (items, predictions, sources, predictions)])
    return Lists(*map(torch.cat, zip(*parts, strict=True)))


def _candidates(
    fitted: Fitted, ranker: Ranker, request: ListRequest, count: int
) -> Iterator[tuple[Tensor, RankedItems]]:
    """Blocks of the users, with the ranker's best `count` allowed items for each."""
    users, candidates = request.users, request.candidates
    own = candidates if isinstance(candidates, SparseRows) else None
    offered = _offered(fitted, ranker, request)
    count = max(1, min(count, int(offered.count_nonzero() if own is None else own.counts.max())))
    allow_rated = fitted.train.repeats if request.allow_rated is None else request.allow_rated

    def rank(rows: Tensor) -> RankedItems:
        queries = fitted.queries.take(users[rows])
        withheld = [] if fitted.withheld is None else [fitted.withheld.take(users[rows])]
        excluded = [] if allow_rated else [queries.events.pairs, *withheld]
        excluded += [] if request.excluded is None else [request.excluded.take(rows)]
        allowed = ItemFilter(offered, excluded, None if own is None else own.take(rows))
        return ranker.rank(queries, count, allowed)

    size = fitted.runtime.block_size(BYTES_PER_CANDIDATE * count, cache_mb=torch.inf)
    for block in torch.arange(len(users), device=users.device).split(size):
        parts = map(rank, progress(block.split(RANKED_AT_ONCE), "listing"))
        yield users[block], RankedItems(*map(torch.cat, zip(*parts, strict=True)))


def _offered(fitted: Fitted, ranker: Ranker, request: ListRequest) -> Tensor:
    """Unless candidates are named, the items that the ranker knows something of. -> (I,) bool."""
    offered = fitted.train.activity[1] > 0
    if isinstance(request.candidates, SparseRows):
        offered = torch.ones_like(offered)
    elif request.candidates is not None:
        offered = request.candidates
    elif isinstance(ranker, RanksNewItems):
        offered |= ranker.new_items
    return offered if request.passing is None else offered & request.passing


def _predict(fitted: Fitted, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
    """The predictions and their sources, and 0 where there is no item. (B,), (B, C) -> (B, C)."""
    rows, places = (items >= 0).nonzero().T
    answers = fitted.predict(users[rows], items[rows, places], bounds=False)
    predictions, sources = answers.values.new_zeros(items.shape), torch.zeros_like(items)
    predictions[rows, places], sources[rows, places] = answers.values, answers.sources
    return predictions, sources


def _best_by_page(scores: Tensor, ends: list[int]) -> tuple[Tensor, Tensor]:
    """The places of the best candidates, and their scores. Overwrites `scores` (B, C).

    A page draws on a fixed number of the first candidates, so a longer list begins with the shorter
    one. A later page's scores are capped at the last one before it, so that they never rise.
    """
    places, found = [], []
    for start, end in zip([0, *ends], ends, strict=False):
        best = top_k(
            scores[:, : CANDIDATES_PER_PLACE * end].contiguous(), end - start, in_order=True
        )
        places.append(best)
        found.append(scores.gather(1, best))
        scores.scatter_(1, best, -torch.inf)
    return torch.cat(places, dim=1), torch.cat(found, dim=1).cummin(dim=1).values
