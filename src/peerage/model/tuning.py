"""Choose a method's settings on validation ratings that are cut from its training ratings."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Literal

from peerage.core.errors import MissingSideData, PeerageError
from peerage.core.runtime import Runtime, progress
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.methods import method_name
from peerage.methods.base import Method
from peerage.model.fitted import Fitted

Grid = Mapping[str, Sequence[Any]]
Choice = dict[str, Any]

VALIDATION = 0.15
_NEIGHBORS, _GROUPS = {"k": [15, 30, 60]}, {"k": [50, 100, 200]}
_FACTORS = {"regularization": [0.7, 1.0, 1.4]}
USUAL: dict[str, Grid] = {
    "bias": {"user_shrinkage": [2, 5, 15], "item_shrinkage": [2, 5, 15]},
    "knn": {**_NEIGHBORS, "jaccard": [False, True], "item_based": [False, True]},
    **dict.fromkeys(("wga", "pga", "bert_cf"), _NEIGHBORS),
    **dict.fromkeys(("su", "ce", "sce", "heavy", "pe"), _GROUPS),
    **dict.fromkeys(("mf", "bert_mf"), _FACTORS),
    "bert_hors": {"learning_rate": [0.003, 0.01]},
    "bert_more": {"use": [["sentiment", "metadata"], ["metadata"], ["sentiment"]]},
    "learned": {"objective": ["squared", "absolute"]},
}


def combinations(method: Method, grid: Grid | Literal["usual"]) -> list[tuple[Choice, Method]]:
    """Every combination, each checked now so that a bad value fails before any work."""
    grid = USUAL.get(method_name(type(method)), {}) if grid == "usual" else grid
    for name, values in grid.items():
        if not isinstance(values, list | tuple | range) or len(values) == 0:
            raise PeerageError(f"tune.{name}={values!r}: should be a list, such as [10,30]")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [(choice, method.changed(**choice)) for choice in choices]


def choose(
    options: Sequence[tuple[Choice, Method]], train: Ratings, runtime: Runtime
) -> tuple[Choice, Method]:
    """The lowest validation MAE, the first among equals, of those that the data allows."""
    if len(options) == 1 or int(VALIDATION * len(train)) == 0:
        return options[0]
    inner, held = hold_out(train, VALIDATION, runtime.seed + 10)
    errors, lacking = {}, []
    for number, (_, method) in enumerate(progress(options, "tuning")):
        try:
            fitted = Fitted(method, inner, method.fit(inner, runtime), runtime)
        except MissingSideData as error:
            lacking.append(error)
            continue
        values = fitted.answer(held.users, held.items, held.timestamps).values
        errors[number] = (values - held.values).abs().double().mean().item()
    if not errors:
        raise lacking[0]
    return options[min(errors, key=errors.__getitem__)]
