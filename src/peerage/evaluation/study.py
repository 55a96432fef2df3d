"""One run, as the command line and `peerage.cross_validate` both make it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, as_path
from peerage.core.runtime import Runtime
from peerage.data.datasets.usual_splits import Auto
from peerage.data.ratings import Ratings, as_ratings
from peerage.data.reading import Reader
from peerage.data.splits import Fold, Split, validation_like
from peerage.evaluation.details import watching_memory
from peerage.evaluation.external import External, ExternalResults
from peerage.evaluation.protocol import Evaluation, evaluate
from peerage.evaluation.runs import require_writable, write_run
from peerage.methods import method_name
from peerage.model.list_quality import LENGTH, SAMPLED_USERS
from peerage.model.model import Model


@dataclass(frozen=True)
class Finished:
    evaluation: Evaluation
    description: dict[str, Any]
    usage: dict[str, Any]  # The peak memory.


def measure(
    model: Model | ExternalResults,
    ratings: Ratings,
    title: str,
    split: Split,
    seed: int,
    reader: Reader | None = None,
    **extras: Any,
) -> Finished:
    """`split` is the one for these ratings. See `Extras` for the options."""
    # Tuning changes the model's method, so it is described first.
    description, usage, runtime = _describe(model), dict[str, Any](), model.runtime
    with watching_memory(usage, runtime):
        evaluation = evaluate(model, split.cut(ratings, seed, reader), **extras)
    description |= {
        "test_times": any("test_times" in result.details for result in evaluation.results),
        "dataset": title,
        "ratings": len(ratings) or ratings.n_events,
        "data_digest": ratings.digest(),
        "split_digest": evaluation.split_digest,
        "split": split.name,
        "split_settings": split.model_dump(mode="json"),
        "seed": seed,
        "device": runtime.device,
        "ranks": int(os.environ["WORLD_SIZE"]) if runtime.distributed else 1,
    }
    return Finished(evaluation, description, usage)


def _describe(model: Model | ExternalResults) -> dict[str, Any]:
    if isinstance(model, ExternalResults):
        names = {"method": model.label, "title": model.label, "external": True}
        ranker = None if model.lists is None else model.label
        return names | {"settings": {}, "ranker": ranker, "ranker_settings": {}}
    method, borrowed = model.method, model.ranker
    own = method if method.ranks_items else borrowed
    return {
        "method": method_name(type(method)),
        "title": method.title,
        "settings": method.model_dump(mode="json"),
        "ranker": None if own is None else method_name(type(own)),
        "ranker_settings": {} if borrowed is None else borrowed.model_dump(mode="json"),
    }


def cross_validate(
    model: Model | External,
    data: Any,
    split: Split | None = None,
    *,
    seed: int | None = None,
    ranking: bool = True,
    cutoffs: Sequence[int] = (LENGTH,),
    ranked_users: int | Literal["all"] = SAMPLED_USERS,
    test_times: bool = False,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each fold, and a column for each metric. The model is left fitted on the last.

    `seed` cuts the folds, and is by default the model's. `out` gets a run's folder, with no model.
    """
    if not isinstance(model, Model | External) or not isinstance(split, Split | None):
        raise PeerageError(
            "expected a model, data and a split, such as peerage.KNN(), a frame and peerage.KFold()"
        )
    ratings = as_ratings(data)
    own = ExternalResults(model, Runtime(seed=seed or 0)) if isinstance(model, External) else model
    if out is not None:
        require_writable(
            as_path(out),
            [*ratings.inputs, *(own.inputs if isinstance(own, ExternalResults) else ())],
        )
    finished = measure(
        own,
        ratings,
        ratings.name or ratings.counted(),
        (split or Auto()).for_data(ratings),
        own.runtime.seed if seed is None else seed,
        ranking=ranking,
        cutoffs=cutoffs,
        ranked_users=ranked_users,
        test_times=test_times,
    )
    if out is not None:
        write_run(
            as_path(out), finished.evaluation, finished.description, {"key": ""} | finished.usage
        )
    return pd.DataFrame(finished.evaluation.folds).rename_axis("fold")


def score(
    train: Any,
    test: Any,
    *,
    predictions: Any = None,
    lists: Any = None,
    cutoffs: Sequence[int] = (LENGTH,),
    per_user: bool = False,
) -> pd.Series | pd.DataFrame:
    """A run's metrics for tables from any tool or, with `per_user`, each test user's own.

    `predictions` has user, item and prediction. `lists` has user, item, and rank or score.
    """
    train = as_ratings(train).to("cpu")
    if not isinstance(test, Ratings):
        reader = Reader(feedback="implicit" if train.is_implicit else "auto")
        test = Ratings.from_events(reader.read(test, train.column_names))
    if predictions is None and lists is None:
        raise PeerageError("score needs predictions or lists")
    train = replace(train, split=train.split or validation_like(train, test))
    given = ExternalResults(External(predictions=predictions, lists=lists), Runtime())
    evaluation = evaluate(given, [Fold(train, test)], cutoffs=cutoffs, ranked_users="all")
    if (users := evaluation.results[0].users) is None:
        raise PeerageError("the test part has no relevant item, so lists cannot be scored")
    return users.reset_index(drop=True) if per_user else pd.Series(evaluation.means)
