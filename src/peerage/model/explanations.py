"""Why a prediction is what it is, and why an item is on a list."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.methods.base import Explainer, Part
from peerage.methods.ranking import ExplainsRanks
from peerage.model.fitted import Fitted, Source
from peerage.model.lists import ListRequest, top_lists

LEADING = 3
# What the parts may leave unexplained, as a share of the scale, for it to count as rounding.
ROUNDING = 1e-4


def prediction_parts(fitted: Fitted, user: Tensor, item: Tensor) -> list[Part]:
    """Parts whose contributions sum to the prediction. (1,), (1,)."""
    value, source = (result.item() for result in fitted.predict(user, item)[:2])
    predictor, (low, high) = fitted.rating_predictor(), fitted.train.scale
    if source >= Source.unknown_user:
        known = [True, *map(bool, fitted.known(user, item))]
        offsets = fitted.biases().explain(user, item)
        parts = [part for part, kept in zip(offsets, known, strict=True) if kept]
    elif isinstance(predictor, Explainer):
        parts = predictor.explain(user, item)
    else:
        parts = fitted.biases().explain(user, item)
        unclipped = predictor.predict(user, item).values.item()
        parts.append(Part("method's adjustment", unclipped - sum(p.contribution for p in parts)))
    rest = value - sum(part.contribution for part in parts)
    if value in (low, high) and abs(rest) > ROUNDING * (high - low):
        return [*parts, Part("clipped to the scale", rest)]
    assert abs(rest) <= ROUNDING * max(high - low, abs(value), 1), "the parts miss the prediction"
    return [parts[0]._replace(contribution=parts[0].contribution + rest), *parts[1:]]


def reasons(fitted: Fitted, user: Tensor, item: Tensor) -> list[Part]:
    """The user's liked items that add to the ranker's score of this one, those that add most first.

    A part's weight is its share of what all the user's items add. (1,), (1,).
    """
    ranker = fitted.ranker().ranker if fitted.ranker else None
    if not isinstance(ranker, ExplainsRanks) or item < 0 or not fitted.has_events(user):
        return []
    query = fitted.queries.take(user)
    own, added = query.events.pairs, ranker.contributions(query, item).clamp_min(0)
    order = added.argsort(descending=True, stable=True)
    order = order[((added > 0) & ~(own.values < fitted.train.relevant))[order]]
    columns = (added, own.columns, added / added.sum(), own.values)
    return [
        Part("you had" if math.isnan(rating) else "you liked", amount, -1, other, share, rating)
        for amount, other, share, rating in zip(*(t[order].tolist() for t in columns), strict=True)
    ]


def brief_parts(fitted: Fitted, user: Tensor, item: Tensor) -> list[Part]:
    """The leading `reasons`, and the rest by kind. They sum to the prediction, or to the score."""
    leading = reasons(fitted, user, item)[:LEADING]
    if fitted.predictor is None:
        return _parts_of_score(fitted, user, item, leading)
    votes, kinds = {part.item: 0.0 for part in leading}, defaultdict(list)
    for part in prediction_parts(fitted, user, item):
        if part.item in votes:
            votes[part.item] += part.contribution
        else:
            kinds[part.part, max(part.user, part.item) >= 0].append(part.contribution)
    return [
        *(part._replace(contribution=votes[part.item]) for part in leading),
        *(
            Part(f"{kind}: {len(each)} in all" if is_vote else kind, math.fsum(each))
            for (kind, is_vote), each in kinds.items()
        ),
    ]


def _parts_of_score(fitted: Fitted, user: Tensor, item: Tensor, leading: list[Part]) -> list[Part]:
    """The score is shared out among the user's items. If none adds to it, popularity gave it."""
    if item < 0:
        raise PeerageError("the model does not know this item, so it has no score to explain")
    alone = torch.zeros_like(fitted.rated_items).index_fill_(0, item, True)
    request = ListRequest(user, 1, candidates=alone, allow_rated=True)
    score = top_lists(fitted, request).scores.item()
    parts = [part._replace(contribution=part.weight * score) for part in leading]
    rest = 1 - math.fsum(part.weight for part in parts)
    if not parts:
        return [Part("popularity", score)]
    return [*parts, *[Part("your other items", rest * score, weight=rest)] * (rest > ROUNDING)]
