"""Fit on each fold's training part, and score on its test part."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import pandas as pd
import torch
from pydantic import PositiveInt

from peerage.core.settings import Settings
from peerage.data.ratings import Ratings
from peerage.data.splits import Fold
from peerage.evaluation.beyond_accuracy import beyond_accuracy
from peerage.evaluation.details import mae_picked_on_test
from peerage.evaluation.external import ExternalResults
from peerage.evaluation.scoring import FoldResult, Metrics
from peerage.evaluation.sharing import SharedPass
from peerage.methods.base import Audited
from peerage.methods.popular import Popular
from peerage.model.fitted import Fitted, FittedRanker
from peerage.model.list_quality import LENGTH, SAMPLED_USERS, RankingTask
from peerage.model.lists import ranked_lists, top_lists
from peerage.model.model import Model
from peerage.model.profiles import for_profiles
from peerage.model.questions import warn_if_mostly_unknown

PREDICTION_COLUMNS = ["fold", "user", "item", "rating", "prediction", "source"]


@dataclass(frozen=True)
class Evaluation:
    results: list[FoldResult]
    split_digest: str  # Equal for runs that trained and tested on the same ratings.

    @property
    def folds(self) -> list[Metrics]:
        return [result.metrics for result in self.results]

    @property
    def means(self) -> Metrics:
        """Each score's mean over the folds that have it."""
        names = dict.fromkeys(name for fold in self.folds for name in fold)
        return {name: fmean(fold[name] for fold in self.folds if name in fold) for name in names}

    @property
    def chosen(self) -> list[dict[str, Any]]:
        return [result.chosen for result in self.results if result.chosen]

    @property
    def details(self) -> dict[str, Any]:
        return {"folds": [result.details for result in self.results if result.details]}

    @property
    def predictions(self) -> pd.DataFrame:
        found = self.table("predictions")
        return pd.DataFrame(columns=PREDICTION_COLUMNS) if found is None else found

    def table(
        self, name: Literal["losses", "predictions", "lists", "users"]
    ) -> pd.DataFrame | None:
        """All the folds' rows, after a column `fold`."""
        parts = {
            n: own
            for n, each in enumerate(self.results)
            if (own := getattr(each, name)) is not None
        }
        if not parts:
            return None
        return pd.concat(parts, names=["fold"]).reset_index(level=0).reset_index(drop=True)


class Extras(Settings):
    """How to measure, and what beyond accuracy."""

    ranking: bool = False  # lists
    cutoffs: tuple[PositiveInt, ...] = (LENGTH,)
    ranked_users: PositiveInt | Literal["all"] = SAMPLED_USERS
    test_times: bool = False  # give the method the time of each test rating
    list_lengths: tuple[PositiveInt, ...] = ()  # Chung et al.'s measures of lists and neighbours
    audit: bool = False  # the error if weights were picked on the test ratings
    # Keeps the test predictions for these values of k for the next calls. The model is not fitted.
    shared_k: tuple[PositiveInt, ...] = ()


def evaluate(model: Model | ExternalResults, folds: Iterable[Fold], **extras: Any) -> Evaluation:
    """Score a model on every fold. It is left fitted on the last. See `Extras` for the options."""
    wanted, digest, results = Extras(**extras), hashlib.sha256(), []
    for number, (train, test) in enumerate(folds):
        key = train.digest() + (test.digest() if test else "")
        digest.update(key.encode())
        if isinstance(model, Model):
            result = _fit_and_score(model, Fold(train, test), key, wanted)
        else:
            result = _score_external(model, number, Fold(train, test), wanted)
        if test is not None:
            density = int(train.activity[0].sum()) / (train.n_users * train.n_items)
            result.details |= {
                "density": density,
                "relevant": train.relevant,
                "repeats": train.repeats,
            }
        results.append(result)
    if isinstance(model, ExternalResults):
        model.require_no_more_folds(len(results))
    return Evaluation(results, digest.hexdigest()[:16])


def _fit_and_score(model: Model, fold: Fold, key: str, wanted: Extras) -> FoldResult:
    (train, test), runtime = fold, model.runtime
    model.require_suited(train)
    started, profiles = runtime.clock(), None if test is None else test.profiles
    ks = () if profiles is not None else wanted.shared_k
    shared = SharedPass.of(model.method, train, key, ks, runtime)
    fitted = shared.fit() if shared else model.fit(train).fitted
    result = FoldResult({"fit_seconds": runtime.clock() - started})
    diagnostics = fitted.method.diagnostics(fitted.state)
    result.losses = pd.DataFrame(diagnostics.losses) if diagnostics.losses else None
    if test is not None:
        fitted = fitted if profiles is None else _with_profiles(fitted, profiles)
        result.details["charts"] = [chart._asdict() for chart in diagnostics.charts]
        if fitted.predictor is not None and len(test):
            audited = fitted.method if wanted.audit and isinstance(fitted.method, Audited) else None
            _test_ratings(result, fitted, test, wanted.test_times, audited and (shared or audited))
        tuned = (
            [] if model.measure is None or model.measure.cutoff is None else [model.measure.cutoff]
        )
        if wanted.ranking or tuned or fitted.predictor is None:
            _test_lists(result, fitted, test, wanted, tuned)
        if wanted.list_lengths:
            result.metrics |= beyond_accuracy(fitted, wanted.list_lengths)
    result.metrics |= dict(diagnostics.metrics) | (shared.timings if shared else {})
    if model.chosen:
        result.chosen, result.metrics["settings_tried"] = model.chosen, model.settings_tried
    return result


def _score_external(given: ExternalResults, number: int, fold: Fold, wanted: Extras) -> FoldResult:
    (train, test), result = fold, FoldResult()
    if test is not None and given.predictions is not None:
        result.score_ratings(train, test, given.answers(number, train, test))
    if (
        test is not None
        and given.lists is not None
        and (task := _task(train, test, given.runtime.seed, wanted))
    ):
        cutoffs = sorted({*wanted.cutoffs, LENGTH})
        items, scores = given.ranked(number, task, cutoffs[-1])
        popular = Fitted.fit(Popular(), train, given.runtime)
        popular = popular if test.profiles is None else _with_profiles(popular, test.profiles)
        lists = {"": items, "popular_": top_lists(popular, task.request(cutoffs[-1])).items}
        result.score_lists(task, lists, scores, cutoffs)
    return result


def _with_profiles(fitted: Fitted, profiles: Ratings) -> Fitted:
    """The model, answering for new users who share its index."""
    users = torch.full_like(fitted.queries.users, -1)
    items = torch.arange(fitted.train.n_items, device=users.device)
    return for_profiles(fitted, profiles, users, items, fitted.queries.attributes)


def _test_ratings(
    result: FoldResult, fitted: Fitted, test: Ratings, with_times: bool, audited: Audited | None
) -> None:
    started, times = fitted.runtime.clock(), None
    if with_times and fitted.uses_times and test.timestamps is not None:
        times, result.details["test_times"] = test.timestamps.to(fitted.runtime.device), True
    answers = fitted.predict(*fitted.train.locate(test), times)
    result.metrics["predict_seconds"] = fitted.runtime.clock() - started
    # Another file may have its columns swapped.
    if test.user_ids is not fitted.train.user_ids:
        warn_if_mostly_unknown(answers.sources)
    result.score_ratings(fitted.train, test, answers)
    if audited is not None:
        errors = (answers.values.cpu() - test.values.cpu()).abs()
        result.details["mae_picked_on_test"] = mae_picked_on_test(fitted, audited, test, errors)


def _task(train: Ratings, test: Ratings, seed: int, wanted: Extras) -> RankingTask | None:
    most = test.n_users if wanted.ranked_users == "all" else wanted.ranked_users
    return RankingTask.of(train, test, seed, most)


def _test_lists(
    result: FoldResult, fitted: Fitted, test: Ratings, wanted: Extras, more_cutoffs: Sequence[int]
) -> None:
    """Beside `popular`, and any borrowed ranker alone. Reports compare lists of `LENGTH`."""
    runtime = fitted.runtime
    if fitted.ranker is not None and fitted.predictor is not None:
        started = runtime.clock()
        fitted.ranker().built()
        result.metrics["rank_seconds"] = runtime.clock() - started
    if (task := _task(fitted.train, test, runtime.seed, wanted)) is None:
        return
    cutoffs = sorted({*wanted.cutoffs, *more_cutoffs, LENGTH})
    request, started = task.request(cutoffs[-1]), runtime.clock()
    own = top_lists(fitted, request)
    result.metrics["list_seconds"] = runtime.clock() - started
    popular = FittedRanker.fit(Popular(), fitted.train, runtime).ranker
    lists = {"": own.items, "popular_": ranked_lists(fitted, popular, request).items}
    if fitted.ranker is not None and fitted.borrows:
        lists["ranker_"] = ranked_lists(fitted, fitted.ranker().ranker, request).items
    result.score_lists(task, lists, own.scores, cutoffs)
