"""Choose a method's settings on validation ratings that are cut from its training ratings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal, NamedTuple

from peerage.core.errors import MissingSideData, PeerageError
from peerage.core.runtime import Runtime, progress
from peerage.data.ratings import Ratings
from peerage.data.splits import Holdout, validation_parts
from peerage.methods.base import Grid, Method
from peerage.model.fitted import Fitted, predicts
from peerage.model.list_quality import RankingTask
from peerage.model.lists import top_lists

VALIDATION = 0.15


class Combination(NamedTuple):
    settings: dict[str, Any]  # The values that the grid gave.
    method: Method


def combinations(method: Method, grid: Grid | Literal["usual"]) -> list[Combination]:
    """Every combination, each checked now so that a bad value fails before any work."""
    grid = method.usual_grid if grid == "usual" else grid
    for name, values in grid.items():
        if not isinstance(values, list | tuple | range) or len(values) == 0:
            raise PeerageError(f"tune.{name}={values!r}: should be a list, such as [10,30]")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [Combination(settings, method.changed(**settings)) for settings in choices]


def choose(
    options: Sequence[Combination], train: Ratings, runtime: Runtime, *, for_lists: bool = False
) -> Combination:
    """The lowest validation loss, the first among equals, of those that the data allows."""
    if len(options) == 1:
        return options[0]
    if train.split is None and predicts(options[0].method, train) and not for_lists:
        train = replace(train, split=Holdout())
    inner, validation = validation_parts(train, VALIDATION, runtime.seed + 10)
    if min(len(part) if len(train) else part.n_events for part in (inner, validation)) == 0:
        return options[0]
    losses, lacking = {}, []
    for number, (_, method) in enumerate(progress(options, "tuning")):
        try:
            fitted = Fitted.fit(method, inner, runtime)
        except MissingSideData as error:
            lacking.append(error)
        else:
            losses[number] = _loss(fitted, validation, for_lists)
    if not losses:
        raise lacking[0]
    return options[min(losses, key=losses.__getitem__)]


def _loss(fitted: Fitted, validation: Ratings, for_lists: bool) -> float:
    """The MAE or, for a ranker, minus the nDCG."""
    if fitted.predictor is not None and not for_lists:
        values = fitted.predict(validation.users, validation.items, validation.timestamps).values
        return (values - validation.values).abs().double().mean().item()
    if (task := RankingTask.of(fitted.train, validation, fitted.runtime.seed)) is None:
        return 0.0
    return -task.per_user(top_lists(fitted, task.request()).items)["ndcg"].mean().item()
