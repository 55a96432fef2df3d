"""The public model: any method, spoken to in the user's own ids."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, as_path
from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime
from peerage.data.events import EventLog
from peerage.data.io.frames import is_frame
from peerage.data.ratings import Ratings
from peerage.data.requests import read_ids, read_times
from peerage.methods import METHODS, method_class
from peerage.methods.base import HasNeighborhoods, Method, State
from peerage.methods.experts.pairs import Expertise
from peerage.model import frames
from peerage.model.explanations import most_similar, own_items_behind, prediction_parts
from peerage.model.fitted import Fitted, FittedRanker, Source
from peerage.model.lists import ListRequest, Order, top_lists
from peerage.model.requests import (
    audience,
    locate_ids,
    locate_rated,
    offered_items,
    split_candidates,
)
from peerage.model.storage import save_model
from peerage.model.tuning import Combination, choose, combinations

Tune = Mapping[str, Any] | Literal["usual"] | None

DEFAULT_RANKER = "ease"
MOSTLY = 0.9

log = logging.getLogger(__name__)


class Model:
    """A method, with ids, fallbacks, clipping, lists, saving and device placement around it.

    Once it is fitted, threads may share it.
    """

    def __init__(
        self,
        method: Method,
        *,
        ranker: "str | Method | Model | None" = DEFAULT_RANKER,
        tune: Tune = None,
        seed: int = 0,
        device: str = "auto",
        memory_gb: float | None = None,
        distributed: bool = False,
    ) -> None:
        """A method that only predicts ratings takes its lists' candidates from `ranker`.

        With `tune`, such as {"k": [10, 30]}, each fit picks settings on validation ratings.
        """
        self.method, self.ranker = method, None if method.ranks_items else _ranking_method(ranker)
        self._options, self._ranker_options = _combinations(method, self.ranker, tune or {})
        self._chosen: dict[str, Any] = {}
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
            return self._chosen
        tuned = self._ranker_options[0].settings
        return self._chosen | {f"ranker.{name}": getattr(ranker().method, name) for name in tuned}

    def fit(self, ratings: Any) -> Self:
        """Learn from `Ratings`, an `EventLog`, a frame of any library, or a SciPy matrix."""
        train = _as_ratings(ratings)
        self.require_memory(train)
        train, runtime, rankers = train.to(self.runtime.device), self.runtime, self._ranker_options
        chosen, method = choose(self._options, train, runtime)
        borrowed = Lazy(partial(fit_ranker, rankers, train, runtime)) if rankers else None
        self._fitted = Fitted.of(method, train, method.fit(train, runtime), runtime, borrowed)
        self._chosen, self.method = chosen, method
        return self

    def require_memory(self, ratings: Ratings) -> None:
        """Refuse at once if these ratings cannot be fitted within `memory_gb`."""
        least = max(method.least_memory(ratings) for _, method in self._options)
        self.runtime.require(least, f"{type(self.method).__name__} on {len(ratings):,} ratings")

    def withhold(self, ratings: Ratings) -> None:
        """Keep these pairs off the lists too, without learning from them."""
        self._fitted = self.fitted.withholding(*self.ratings.locate(ratings))

    def predict(self, users: Any, items: Any = None, times: Any = None) -> pd.DataFrame:
        """A row per pair, in order. Give a table or a list of pairs, or their users and items.

        One user may go with many items, or one item with many users. A frame's index is kept.
        `times`, as dates or Unix times, says when each rating is given, for a method that uses it.
        """
        if items is None:
            users, items = read_ids(users, self.ratings, user=None, item=None)
        user_ids, user_indices = locate_ids(self.ratings, users, "user")
        item_ids, item_indices = locate_ids(self.ratings, items, "item")
        if is_list_like(users) and is_list_like(items) and len(user_ids) != len(item_ids):
            raise PeerageError(f"got {len(user_ids)} users but {len(item_ids)} items")
        user_indices, item_indices = torch.broadcast_tensors(user_indices, item_indices)
        count = len(user_indices)
        if times is not None:
            times = read_times(times, count).to(self.runtime.device)
        answers = self.fitted.predict(user_indices, item_indices, times)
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
        candidates: Any = None,
        allow_rated: bool = False,
        order: Order = "joined",
    ) -> pd.DataFrame:
        """The n best items for some users, for all (None), or for a person's `profile`.

        A profile is {item: rating}, or a table of item and rating. Under a known user's id, it adds
        to their history. `candidates` are items, or a table of user and item. The model is not
        changed.
        """
        _require_count(n)
        if order not in get_args(Order):
            raise PeerageError(f"order={order!r}: should be one of {', '.join(get_args(Order))}")
        owners, items = split_candidates(self.ratings, candidates)
        people = audience(
            self.fitted, owners if users is None and profile is None else users, profile
        )
        if unknown := int((~people.fitted.has_history(people.users)).sum()):
            log.warning("%s user(s) have no known rating, and get popular items", unknown)
        offered = None if items is None else offered_items(self.ratings, people, owners, items)
        lists = top_lists(
            people.fitted, ListRequest(people.users, int(n), order, offered, allow_rated)
        )
        return frames.list_frame(self.ratings, people.labels, lists)

    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """The parts of one prediction. Their contributions sum to it."""
        return frames.parts_frame(
            self.ratings, prediction_parts(self.fitted, *self._pair(user, item))
        )

    def because(self, user: Any, item: Any, n: int = 5) -> pd.DataFrame:
        """The n of the user's own items that do most to put this item on their list."""
        found = own_items_behind(self.fitted, *self._pair(user, item))
        items, ratings, contributions = (part.cpu().numpy() for part in found)
        columns = {"rating": ratings, "contribution": contributions}
        frame = pd.DataFrame(frames.item_columns(self.ratings, items) | columns)
        return frame[contributions > 0].nlargest(n, "contribution").reset_index(drop=True)

    def similar_items(self, items: Any = None, n: int = 10) -> pd.DataFrame:
        """The n items most like each of some, or of all (None), going by the ratings."""
        return self._similar("item", items, n)

    def similar_users(self, users: Any = None, n: int = 10) -> pd.DataFrame:
        """The n users most like each of some, or of all (None), going by the ratings."""
        return self._similar("user", users, n)

    def title(self, item: Any) -> str:
        """The item's title, or "item" and its id."""
        texts, index = locate_ids(self.ratings, [item], "item")
        titles = frames.item_columns(self.ratings, index[index >= 0].cpu().numpy()).get("title", ())
        return next(filter(None, titles), f"item {texts[0]}")

    def experts(self, user: Any) -> pd.DataFrame:
        """The users who count most for this one, best first, with their expertise measures."""
        index = locate_rated(self.ratings, [user], "user")
        if not isinstance(self.fitted.predictor, HasNeighborhoods):
            raise PeerageError(f"{type(self.method).__name__} picks no neighbours among users")
        group = self.fitted.predictor.neighborhoods(index)
        group, expertise = group[group >= 0], Expertise(self.ratings, self.runtime)
        (pairs,) = expertise.with_everyone(index)
        frame = pd.DataFrame(pairs.take(group[None]).features()[0].cpu(), columns=expertise.names)
        frame.insert(0, "expert", self.ratings.user_index.labels[group.tolist()])
        return frame

    def save(self, folder: PathLike) -> None:
        """Write the model, training ratings included, so that `peerage.load` needs nothing else."""
        save_model(self.fitted, as_path(folder))

    def _similar(self, kind: str, ids: Any, n: int) -> pd.DataFrame:
        _require_count(n)
        rated = self.ratings.counts[kind == "item"].nonzero().squeeze(1)
        rows, places = (rated if ids is None else locate_rated(self.ratings, ids, kind)).unique(
            return_inverse=True
        )
        others, scores = most_similar(self.fitted, rows, n, items=kind == "item")
        return frames.similar_frame(
            self.ratings, kind, rows[places], others[places], scores[places]
        )

    def _pair(self, user: Any, item: Any) -> tuple[Tensor, Tensor]:
        if is_list_like(user) or is_list_like(item):
            raise PeerageError("an explanation is for one user and one item")
        return locate_ids(self.ratings, user, "user")[1], locate_ids(self.ratings, item, "item")[1]


def fit_ranker(options: Sequence[Combination], train: Ratings, runtime: Runtime) -> FittedRanker:
    method = choose(options, train, runtime).method
    return FittedRanker.of(method, train, method.fit(train, runtime), runtime)


def _ranking_method(ranker: "str | Method | Model | None") -> Method | None:
    if ranker is None or ranker == "none":
        return None
    method = ranker.method if isinstance(ranker, Model) else ranker
    method = method_class(method)() if isinstance(method, str) and method in METHODS else method
    if not isinstance(method, Method) or not method.ranks_items:
        names = ", ".join(name for name in METHODS if method_class(name)().ranks_items)
        raise PeerageError(f"ranker={ranker!r} does not rank items; try {names} or none")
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


def _as_ratings(data: Any) -> Ratings:
    if isinstance(data, EventLog):
        return Ratings.from_events(data.with_sorted_ids()).learnable()
    if is_frame(data):
        return Ratings.from_frame(data)
    if hasattr(data, "tocoo"):
        return Ratings.from_sparse(data)
    if not isinstance(data, Ratings) or len(data) == 0:
        raise PeerageError("fit needs some Ratings or a DataFrame; see peerage.read_ratings")
    return data


def _require_count(n: Any) -> None:
    if not isinstance(n, int | np.integer) or n < 1:
        raise PeerageError(f"n={n!r}: should be a whole number from 1")


def warn_if_mostly_unknown(sources: Tensor) -> None:
    unknown = int((sources >= Source.unknown_user).sum())
    if unknown > MOSTLY * len(sources):
        log.warning(
            "%s of %s pairs have a user or item with no training ratings, and got the fallback. "
            "Are the columns swapped, or the ids written differently?",
            f"{unknown:,}",
            f"{len(sources):,}",
        )
