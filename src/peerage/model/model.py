"""The public model: any method, spoken to in the user's own ids."""

import logging
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, get_args

import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from peerage.core.errors import MissingSideData, PeerageError
from peerage.core.files import PathLike, as_path
from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings, as_ratings
from peerage.data.requests import read_pairs, read_times
from peerage.data.updates import (
    read_new_events,
    with_events,
    with_fixed_settings,
    with_side_rows,
    without_users,
)
from peerage.methods import METHODS, is_registered, method_class, method_name
from peerage.methods.base import HasNeighborhoods, Method, State
from peerage.methods.experts.pairs import Expertise
from peerage.model import frames
from peerage.model.diversity import diverse_places, pool_size
from peerage.model.explanations import brief_parts, prediction_parts, reasons
from peerage.model.fitted import Fitted, FittedRanker, Source
from peerage.model.lists import ListRequest, Order, top_lists
from peerage.model.measures import Measure
from peerage.model.requests import (
    Paging,
    audience,
    filters,
    locate_ids,
    locate_items,
    locate_rated,
    offered_items,
    passing_items,
    split_candidates,
    with_attributes,
)
from peerage.model.storage import save_model
from peerage.model.tuning import Combination, choose, combinations, list_measure
from peerage.model.updates import Update, updated

Tune = Mapping[str, Any] | Literal["usual"] | None

DEFAULT_RANKER = "ease"
MOSTLY = 0.9
# A refit starts from a fit that had at least this share of its events.
MOST_OF = 0.6

log = logging.getLogger(__name__)
# Two updates at once would each lose the other's events. A lock of its own would stop pickling.
_UPDATING = threading.Lock()


class Model:
    """A method, with ids, fallbacks, clipping, lists, saving and device placement around it.

    Once it is fitted, threads may share it. A call reads `fitted` once, as an update swaps it.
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
        self._fitted: Fitted | None = None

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
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise PeerageError("the model is not fitted yet; call fit(ratings) first")
        return self._fitted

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
        """As `fit`, for events that hold those of the last fit. `learned` keeps its networks."""
        before, train = self.fitted, as_ratings(ratings)
        is_tuned = max(len(self._options), len(self._ranker_options)) > 1
        if is_tuned or before.borrows or not _is_most_of(before.train, train):
            return self.fit(train)
        self.require_suited(train)
        self._fitted = before.refitted(train.to(self.runtime.device))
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

    def predict(
        self, users: Any, items: Any = None, times: Any = None, *, attributes: Any = None
    ) -> pd.DataFrame:
        """A row per pair, in order. Give a table or a list of pairs, or their users and items.

        One user may go with many items, or one item with many users. A frame's index is kept.
        `times`, as dates or Unix times, says when each rating is given, for a method that uses it.
        By default they are those of the table's time column, which False ignores.
        `attributes`, such as {"age": 25}, are those of each user in the call.
        """
        fitted = self.fitted
        fitted.rating_predictor()
        if items is None:
            column = None if times is None and fitted.uses_times else False
            users, items, own = read_pairs(users, fitted.train, timestamp=column)
            times = own if times is None else times
        user_ids, user_indices = locate_ids(fitted.train, users, "user")
        item_ids, item_indices = locate_ids(fitted.train, items, "item")
        if is_list_like(users) and is_list_like(items) and len(user_ids) != len(item_ids):
            raise PeerageError(f"got {len(user_ids)} users but {len(item_ids)} items")
        if attributes is not None:
            people, user_indices = user_indices.unique(return_inverse=True)
            fitted = with_attributes(fitted, people, attributes)
        user_indices, item_indices = torch.broadcast_tensors(user_indices, item_indices)
        count = len(user_indices)
        times = (
            None
            if times is None or times is False
            else read_times(times, count).to(self.runtime.device)
        )
        answers = fitted.predict(user_indices, item_indices, times)
        warn_if_mostly_unknown(answers.sources)
        user_ids, item_ids = (
            ids if len(ids) == count else ids.repeat(count) for ids in (user_ids, item_ids)
        )
        index = next((ids.index for ids in (users, items) if isinstance(ids, pd.Series)), None)
        return frames.prediction_frame(user_ids, item_ids, answers, index)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        profile: Any = None,
        attributes: Any = None,
        candidates: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        offset: int = 0,
        diversity: float = 0.0,
        allow_rated: bool | None = None,
        order: Order = "joined",
    ) -> pd.DataFrame:
        """The n best items for some users, for all (None), or for a person's `profile`.

        A profile is a list of liked ids or titles, {item: rating}, or a table of events. Under a
        known user's id, it adds to their history. `candidates` and `exclude` are items, or tables
        of user and item. `where` maps columns of the item table to values. `attributes`, such
        as {"age": 25}, describe a new person, or take the place of a user's own.
        """
        fitted = self.fitted
        paging, train = Paging(n=n, offset=offset, diversity=diversity), fitted.train
        if order not in get_args(Order):
            raise PeerageError(f"order={order!r}: should be one of {', '.join(get_args(Order))}")
        owners, items = split_candidates(train, candidates)
        people = audience(
            fitted, owners if users is None and profile is None else users, profile, attributes
        )
        if unknown := int((~people.fitted.is_listed_for(people.users)).sum()):
            log.warning("%s user(s) have no known item, and get popular items", unknown)
        offered = None if items is None else offered_items(train, people, owners, items)
        passing, excluded = filters(train, people, where, exclude)
        request = ListRequest(
            people.users,
            paging.n,
            order,
            offered,
            allow_rated,
            passing,
            excluded,
            paging.offset,
            paging.diversity,
        )
        return frames.list_frame(
            train, people.labels, top_lists(people.fitted, request), paging.offset
        )

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        *,
        profile: Any = None,
        attributes: Any = None,
        full: bool = False,
    ) -> pd.DataFrame:
        """Why this item: the user's own liked items that did most, and then the rest by kind.

        The contributions sum to the predicted rating or, with none, to the list's score. `full`
        gives every term of the prediction, such as each neighbour's vote.
        """
        parts = prediction_parts if full else brief_parts
        fitted, user, item = self._pair(user, item, profile, attributes)
        return frames.parts_frame(fitted.train, parts(fitted, user, item))

    def because(
        self, user: Any = None, item: Any = None, n: int = 5, *, profile: Any = None
    ) -> pd.DataFrame:
        """The n of the user's own liked items that do most to put this item on their list."""
        fitted, user, item = self._pair(user, item, profile)
        return frames.reasons_frame(fitted.train, reasons(fitted, user, item)[: Paging(n=n).n])

    def similar_items(
        self,
        items: Any = None,
        n: int = 10,
        *,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        offset: int = 0,
        diversity: float = 0.0,
    ) -> pd.DataFrame:
        """The n items most like each of some, or of all (None). The options are `recommend`'s."""
        fitted = self.fitted
        paging, likeness = Paging(n=n, offset=offset, diversity=diversity), fitted.likeness
        known, described = fitted.train.activity[1] > 0, likeness.descriptions()
        known = known if described is None else known | (described.counts > 0)
        rows, places = _distinct(fitted.train, items, "item", known)
        passing = passing_items(fitted.train, where, split_candidates(fitted.train, exclude)[1])
        end, offered = paging.offset + paging.n, known if passing is None else known & passing
        found, scores = likeness.similar_items(rows, pool_size(end) if diversity else end, offered)
        if diversity:
            picks = diverse_places(found, scores, likeness.vectors(), end, diversity, self.runtime)
            found, scores = found.gather(1, picks), scores.gather(1, picks)
        found, scores = (part[places, paging.offset :] for part in (found, scores))
        return frames.similar_frame(
            fitted.train, "item", rows[places], found, scores, paging.offset
        )

    def similar_users(self, users: Any = None, n: int = 10, *, offset: int = 0) -> pd.DataFrame:
        """The n users most like each of some, or of all (None)."""
        fitted = self.fitted
        paging = Paging(n=n, offset=offset)
        rows, places = _distinct(fitted.train, users, "user", fitted.train.activity[0] > 0)
        best = fitted.likeness.similar_users(rows, paging.offset + paging.n)
        found, scores = (part[places, paging.offset :] for part in best)
        return frames.similar_frame(
            fitted.train, "user", rows[places], found, scores, paging.offset
        )

    def title(self, item: Any) -> str:
        """The item's title, or "item" and its id."""
        fitted = self.fitted
        texts, index = locate_items(fitted.train, [item], strict=False)
        titles = frames.item_columns(fitted.train, index[index >= 0].cpu().numpy()).get("title", ())
        return next(filter(None, titles), f"item {texts[0]}")

    def experts(self, user: Any) -> pd.DataFrame:
        """The users who count most for this one, best first, with their expertise measures."""
        fitted = self.fitted
        index = locate_rated(fitted.train, [user], "user", fitted.train.counts[0] > 0)
        if not isinstance(fitted.predictor, HasNeighborhoods):
            raise PeerageError(f"{type(self.method).__name__} picks no neighbours among users")
        group = fitted.predictor.neighborhoods(index)
        group, expertise = group[group >= 0], Expertise(fitted.train, self.runtime)
        (pairs,) = expertise.with_everyone(index)
        frame = pd.DataFrame(pairs.take(group[None]).features()[0].cpu(), columns=expertise.names)
        frame.insert(0, "expert", fitted.train.user_index.labels[group.tolist()])
        return frame

    def save(self, folder: PathLike) -> None:
        """Write the model, training ratings included, so that `peerage.load` needs nothing else."""
        save_model(self.fitted, as_path(folder))

    def _pair(
        self, user: Any, item: Any, profile: Any, attributes: Any = None
    ) -> tuple[Fitted, Tensor, Tensor]:
        fitted = self.fitted
        lacking = item is None or (user is None and profile is None and attributes is None)
        people = (
            None
            if lacking or is_list_like(user) or is_list_like(item)
            else audience(fitted, user, profile, attributes)
        )
        if people is None or len(people.users) != 1:
            raise PeerageError("an explanation is for one user or profile, and one item")
        return people.fitted, people.users, locate_items(fitted.train, item, strict=True)[1]


def _distinct(train: Ratings, ids: Any, kind: str, known: Tensor) -> tuple[Tensor, Tensor]:
    """The sorted indices of some ids, or of all that are known; and each id's place there."""
    rows = known.nonzero().squeeze(1) if ids is None else locate_rated(train, ids, kind, known)
    return rows.unique(return_inverse=True)


def _is_most_of(part: Ratings, whole: Ratings) -> bool:
    kinds = [(each.is_implicit, each.timestamps is None) for each in (part, whole)]
    return kinds[0] == kinds[1] and part.n_events >= MOST_OF * whole.n_events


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


def warn_if_mostly_unknown(sources: Tensor) -> None:
    unknown = int((sources >= Source.unknown_user).sum())
    if unknown > MOSTLY * len(sources):
        log.warning(
            "%s of %s pairs have a user or item with no training ratings, and got the fallback. "
            "Are the columns swapped, or the ids written differently?",
            f"{unknown:,}",
            f"{len(sources):,}",
        )
