"""The public model: any method, with how it is fitted, updated and saved."""

import logging
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self

from peerage.core.errors import MissingSideData, PeerageError
from peerage.core.files import PathLike, as_path
from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings, as_ratings
from peerage.data.updates import (
    read_new_events,
    with_events,
    with_fixed_settings,
    with_side_rows,
    without_users,
)
from peerage.methods import METHODS, is_registered, method_class, method_name
from peerage.methods.base import Method, State
from peerage.model.fitted import Fitted, FittedRanker
from peerage.model.measures import Measure
from peerage.model.questions import Questions
from peerage.model.refitting import FitStates, is_most_of
from peerage.model.requests import (
    locate_ids,
)
from peerage.model.storage import save_model
from peerage.model.tuning import Combination, choose, combinations, list_measure
from peerage.model.updates import Update, updated

Tune = Mapping[str, Any] | Literal["usual"] | None

DEFAULT_RANKER = "ease"

log = logging.getLogger(__name__)
# Two updates at once would each lose the other's events. A lock of its own would stop pickling.
_UPDATING = threading.Lock()


class Model(Questions):
    """A method, with ids, fallbacks, clipping, lists, saving and device placement around it.

    Once it is fitted, threads may share it.
    """

    def __init__(
        self,
        method: Method,
        *,
        ranker: "str | Method | Model | None" = DEFAULT_RANKER,
        tune: Tune = None,
        metric: str | None = None,
        seed: int = 0,
        device: str = "auto",
        memory_gb: float | None = None,
        distributed: bool = False,
    ) -> None:
        """A method that only predicts ratings takes its lists' candidates from `ranker`.

        With `tune`, such as {"k": [10, 30]}, each fit picks settings on validation events. It goes
        by `metric`, which is by default the MAE, or nDCG@10 for a ranker.
        """
        self.method, self.ranker = method, None if method.ranks_items else _ranking_method(ranker)
        self._options, self._ranker_options = _combinations(method, self.ranker, tune or {})
        self.measure = None if metric is None else Measure.checked(metric)
        self._choice = Combination({}, method)
        self.runtime = Runtime(
            seed=seed, device=device, memory_gb=memory_gb, distributed=distributed
        )

    @classmethod
    def around(cls, fitted: Fitted, ranker: Method | None) -> Self:
        """A model that is fitted already."""
        model = object.__new__(cls)
        Model.__init__(model, fitted.method, ranker=ranker, device=fitted.runtime.device)
        model.runtime, model._fitted = fitted.runtime, fitted
        return model

    def __repr__(self) -> str:
        return repr(self.method)

    @property
    def state(self) -> State:
        """What fitting learned. Per-user tensors follow `model.ratings.user_ids`."""
        return self.fitted.state

    @property
    def ratings(self) -> Ratings:
        return self.fitted.train

    @property
    def chosen(self) -> dict[str, Any]:
        """What `tune` chose. The ranker's settings follow once it is fitted."""
        ranker = self._fitted.ranker if self._fitted and self._ranker_options else None
        if ranker is None or not ranker.is_made:
            return self._choice.settings
        tuned = self._ranker_options[0].settings
        own = {f"ranker.{name}": getattr(ranker().method, name) for name in tuned}
        return self._choice.settings | own

    @property
    def settings_tried(self) -> int:
        """How many combinations the last fit chose from, its ranker's included."""
        tuned = any(name.startswith("ranker.") for name in self.chosen)
        return self._choice.tried + tuned * (len(self._ranker_options) - (self._choice.tried == 1))

    def fit(self, ratings: Any) -> Self:
        """Learn from `Ratings`, an `EventLog`, a frame of any library, or a SciPy matrix."""
        train = as_ratings(ratings)
        self.require_suited(train)
        train, runtime, rankers = train.to(self.runtime.device), self.runtime, self._ranker_options
        choice = choose(self._options, train, runtime, self.measure, self.ranker)
        fit = partial(_fit_ranker, rankers, train, runtime, self.measure)
        self._fitted = Fitted.fit(choice.method, train, runtime, Lazy(fit) if rankers else None)
        self._choice, self.method = choice, choice.method
        return self

    def refit(self, ratings: Any) -> Self:
        """As `fit`, for events that hold those of the last fit. `learned` keeps its networks.

        The model gives no answers meanwhile, so that two are never in memory.
        """
        train = as_ratings(ratings)
        is_tuned = max(len(self._options), len(self._ranker_options)) > 1
        if is_tuned or self.fitted.borrows or not is_most_of(self.ratings, train):
            return self.fit(train)
        self.require_suited(train)
        states, self._fitted = FitStates.of(self.fitted), None
        try:
            states = states.refitted(train.to(self.runtime.device))
        finally:
            self._fitted = states.as_fitted()
        return self

    def update(
        self, events: Any = None, *, items: Any = None, users: Any = None, **options: Any
    ) -> Update:
        """Take in new events, and rows of the item or user table, in place and with no refit.

        Each is a frame or a file. The options are those of `peerage.read_ratings`. Events that
        the model has already change nothing, and a new rating of an item replaces the old one.
        """
        with _UPDATING:
            before, added = self.fitted, 0
            train = start = with_fixed_settings(before.train)
            if (new := read_new_events(events, before.train, **options)) is not None:
                train, added = with_events(train, new)
            if items is not None:
                train = with_side_rows(train, items, "item")
            if users is not None:
                train = with_side_rows(train, users, "user")
            if train is not start:
                self._follow(train, added)
            report = Update.between(before, self.fitted)
        log.log(logging.WARNING if report.refit_due else logging.INFO, "%s", report)
        return report

    def forget(self, users: Any) -> int:
        """Remove these users' ids, events and rows, in place. Returns how many the model had."""
        with _UPDATING:
            found = locate_ids(self.ratings, users, "user", distinct=True)[1].cpu().numpy()
            if count := int((found >= 0).sum()):
                self._follow(without_users(with_fixed_settings(self.ratings), found[found >= 0]))
        return count

    def _follow(self, train: Ratings, added: int = 0) -> None:
        fit = partial(_fit_ranker, self._ranker_options, runtime=self.runtime, measure=self.measure)
        self._fitted = updated(self.fitted, train, added, fit)

    def require_suited(self, ratings: Ratings) -> None:
        """Refuse at once if the method cannot learn from these events, or within `memory_gb`."""
        if ratings.is_implicit and not self.method.ranks_items:
            raise MissingSideData(
                f"{method_name(type(self.method))} predicts ratings, and these events have none. "
                f"The methods that learn from clicks or purchases are {_ranker_names()}"
            )
        least = max(option.method.least_memory(ratings) for option in self._options)
        self.runtime.require(least, f"{type(self.method).__name__} on {ratings.counted()}")

    def withhold(self, ratings: Ratings) -> None:
        """Keep these pairs off the lists too, without learning from them."""
        self._fitted = self.fitted.withholding(*self.ratings.locate_events(ratings))

    def save(self, folder: PathLike) -> None:
        """Write the model, training ratings included, so that `peerage.load` needs nothing else."""
        save_model(self.fitted, as_path(folder))


def _fit_ranker(
    options: Sequence[Combination], train: Ratings, runtime: Runtime, measure: Measure | None
) -> FittedRanker:
    choice = choose(options, train, runtime, list_measure(measure))
    return FittedRanker.fit(choice.method, train, runtime)


def _ranker_names() -> str:
    return ", ".join(name for name in METHODS if method_class(name)().ranks_items)


def _ranking_method(ranker: "str | Method | Model | None") -> Method | None:
    if ranker is None or ranker == "none":
        return None
    method = ranker.method if isinstance(ranker, Model) else ranker
    method = method_class(method)() if isinstance(method, str) and is_registered(method) else method
    if not isinstance(method, Method) or not method.ranks_items:
        raise PeerageError(f"ranker={ranker!r} does not rank items; try {_ranker_names()} or none")
    return method


def _combinations(
    method: Method, ranker: Method | None, tune: Mapping[str, Any] | Literal["usual"]
) -> tuple[list[Combination], list[Combination]]:
    """For the method and for its ranker, whose grid is under the key "ranker"."""
    own, rankers = tune, {}
    if not isinstance(tune, str):
        own, rankers = (
            {n: values for n, values in tune.items() if n != "ranker"},
            tune.get("ranker", {}),
        )
    if rankers and (ranker is None or not isinstance(rankers, Mapping)):
        raise PeerageError(
            "tune.ranker needs a ranker's settings, as in +tune.ranker.ridge=[100,300]"
        )
    return combinations(method, own), [] if ranker is None else combinations(ranker, rankers)
