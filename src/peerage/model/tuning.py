"""Choose a method's settings on validation ratings that are cut from its training ratings."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Literal, NamedTuple

from peerage.core.errors import MissingSideData, PeerageError
from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime, progress
from peerage.data.ratings import Ratings
from peerage.data.splits import Holdout, validation_parts
from peerage.methods import method_name
from peerage.methods.base import Grid, Method
from peerage.model.accuracy import rating_quality
from peerage.model.fitted import Fitted, FittedRanker, predicts
from peerage.model.list_quality import RankingTask
from peerage.model.lists import top_lists
from peerage.model.measures import USUAL_OF_LISTS, USUAL_OF_RATINGS, Measure

VALIDATION = 0.15

log = logging.getLogger(__name__)


class Combination(NamedTuple):
    settings: dict[str, Any]  # The values that the grid gave.
    method: Method
    tried: int = 1  # Of a chosen one: how many it was chosen from.


def combinations(method: Method, grid: Grid | Literal["usual"]) -> list[Combination]:
    """Every combination, each checked now so that a bad value fails before any work."""
    if grid == "usual" and not method.usual_grid:
        log.info("%s has no usual grid, so it is not tuned", method_name(type(method)))
    grid = method.usual_grid if grid == "usual" else grid
    for name, values in grid.items():
        if not isinstance(values, list | tuple | range) or len(values) == 0:
            raise PeerageError(f"tune.{name}={values!r}: should be a list, such as [10,30]")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [Combination(settings, method.changed(**settings)) for settings in choices]


def list_measure(wanted: Measure | None) -> Measure:
    return wanted if wanted is not None and wanted.of_lists else USUAL_OF_LISTS


def choose(
    options: Sequence[Combination],
    train: Ratings,
    runtime: Runtime,
    wanted: Measure | None,
    ranker: Method | None = None,
) -> Combination:
    """The best on validation events, the first among equals, of those that the data allows.

    A method that predicts no ratings is judged by its lists. `ranker` is the one that it borrows.
    """
    first = options[0].method
    measure = (wanted or USUAL_OF_RATINGS) if predicts(first, train) else list_measure(wanted)
    if measure.of_lists and first.rating_settings:
        options = _distinct_in_lists(options)
    if len(options) == 1:
        return options[0]
    if train.split is None and not measure.of_lists:
        train = replace(train, split=Holdout())
    inner, validation = validation_parts(train, VALIDATION, runtime.seed + 10)
    if min(len(part) if len(train) else part.n_events for part in (inner, validation)) == 0:
        return Combination({}, first)
    borrowed = None if ranker is None else Lazy(partial(FittedRanker.fit, ranker, inner, runtime))
    losses, lacking = {}, []
    for number, option in enumerate(progress(options, "tuning")):
        try:
            fitted = Fitted.fit(option.method, inner, runtime, borrowed)
        except MissingSideData as error:
            lacking.append(error)
        else:
            losses[number] = measure.sign * _score(fitted, validation, measure)
    if not losses:
        raise lacking[0]
    return options[min(losses, key=losses.__getitem__)]._replace(tried=len(losses))


def _distinct_in_lists(options: Sequence[Combination]) -> list[Combination]:
    found: dict[str, Combination] = {}
    for settings, method, _ in options:
        own = {
            name: value for name, value in settings.items() if name not in method.rating_settings
        }
        found.setdefault(repr(own), Combination(own, method))
    return list(found.values())


def _score(fitted: Fitted, validation: Ratings, measure: Measure) -> float:
    if measure.cutoff is None:
        answers = fitted.predict(validation.users, validation.items)
        scores = rating_quality(fitted.train, validation, answers)
        if measure.name not in scores:
            raise PeerageError(f"{type(fitted.method).__name__} has no {measure.name} to tune by")
        return scores[measure.name]
    if (task := RankingTask.of(fitted.train, validation, fitted.runtime.seed)) is None:
        return 0.0
    items = top_lists(fitted, task.request(measure.cutoff)).items
    if measure.base == "coverage":
        return task.coverage(items)
    return task.per_user(items, measure.cutoff)[measure.base].nanmean().item()
