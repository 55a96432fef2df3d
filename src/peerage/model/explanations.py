"""Why a prediction is what it is, why an item is on a list, and what is like what."""

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT
from peerage.methods.base import Explainer, Part
from peerage.model.fitted import Fitted, Source
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import nearest
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.similarity import jaccard, pearson, profiles_for
from peerage.neighbors.sums import Sums

# What the parts may leave unexplained, as a share of the scale, for it to count as rounding.
ROUNDING = 1e-4


def prediction_parts(fitted: Fitted, user: Tensor, item: Tensor) -> list[Part]:
    """Parts whose contributions sum to the prediction. (1,), (1,)."""
    value, source = (result.item() for result in fitted.predict(user, item))
    predictor, (low, high) = fitted.predictor, fitted.train.scale
    if source >= Source.unknown_user:
        known = [True, *map(bool, fitted.known(user, item))]
        offsets = fitted.biases.explain(user, item)
        parts = [part for part, kept in zip(offsets, known, strict=True) if kept]
    elif isinstance(predictor, Explainer):
        parts = predictor.explain(user, item)
    else:
        parts = fitted.biases.explain(user, item)
        unclipped = predictor.predict(user, item).values.item()
        parts.append(Part("method's adjustment", unclipped - sum(p.contribution for p in parts)))
    rest = value - sum(part.contribution for part in parts)
    if value in (low, high) and abs(rest) > ROUNDING * (high - low):
        return [*parts, Part("clipped to the scale", rest)]
    assert abs(rest) <= ROUNDING * max(high - low, abs(value), 1), "the parts miss the prediction"
    return [parts[0]._replace(contribution=parts[0].contribution + rest), *parts[1:]]


def own_items_behind(fitted: Fitted, user: Tensor, item: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The user's items, their ratings, and what each adds to "would try" for this one. (n,)."""
    own, n_items = fitted.by_user.take(user), fitted.train.n_items
    rows = torch.arange(len(own.columns), device=user.device)
    alone = SparseRows(rows, own.columns, own.values, len(rows), n_items)
    size = fitted.runtime.block_size(4 * FLOAT * n_items, cache_mb=64)
    shares = [fitted.would_try.scores(alone.take(block))[:, item[0]] for block in rows.split(size)]
    return own.columns, own.values, torch.cat(shares)


def most_alike(fitted: Fitted, rows: Tensor, n: int, *, items: bool) -> tuple[Tensor, Tensor]:
    """Each sorted user's or item's n likest, then -1, with scores in (0, 1]. (B,) -> (B, n)."""
    matrix = fitted.by_user.transposed() if items else fitted.by_user
    comparison = Comparison(profiles_for("pearson", matrix, fitted.train.scale), _likeness)
    return nearest(comparison, rows, min(n, matrix.n_rows), fitted.runtime)


def _likeness(sums: Sums) -> list[Tensor]:
    """J (1 + Pearson) / 2: rated by the same people, and in the same way."""
    return [pearson(sums).add_(1).mul_(jaccard(sums)).div_(2)]
