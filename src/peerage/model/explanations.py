"""Why a prediction is what it is, why an item is on a list, and what is like what."""

import torch
from torch import Tensor

from peerage.methods.base import Explainer, Part
from peerage.methods.ranking import ExplainsRanks
from peerage.model.fitted import Fitted, Source
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import nearest
from peerage.neighbors.similarity import jaccard, pearson, scaled_rows
from peerage.neighbors.sums import Sums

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


def own_items_behind(fitted: Fitted, user: Tensor, item: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The user's items, their ratings, and what each adds to the ranker's score of this one."""
    ranker = fitted.ranker().ranker if fitted.ranker else None
    explained = isinstance(ranker, ExplainsRanks) and item >= 0
    own = fitted.queries.history.take(user if explained else torch.full_like(user, -1))
    if not isinstance(ranker, ExplainsRanks) or len(own.values) == 0:
        return own.columns, own.values, own.values
    return own.columns, own.values, ranker.contributions(own, item)


def most_similar(fitted: Fitted, rows: Tensor, n: int, *, items: bool) -> tuple[Tensor, Tensor]:
    """Each sorted row's n most similar, then -1, with scores in (0, 1]. (B,) -> (B, n)."""
    matrix = fitted.train.by_user.transposed() if items else fitted.train.by_user
    comparison = Comparison(scaled_rows("pearson", matrix, fitted.train.scale), _similarity)
    return nearest(comparison, rows, min(n, matrix.n_rows), fitted.runtime)


def _similarity(sums: Sums) -> list[Tensor]:
    """J (1 + Pearson) / 2: rated by the same people, and in the same way."""
    return [pearson(sums).add_(1).mul_(jaccard(sums)).div_(2)]
