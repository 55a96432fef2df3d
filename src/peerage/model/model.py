"""The public model: any method, spoken to in the user's own ids."""

import logging
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, as_path
from peerage.core.runtime import Runtime
from peerage.data.io.frames import is_frame
from peerage.data.ratings import Ratings
from peerage.data.requests import locate, read_ids, read_profiles, read_times
from peerage.methods.base import HasNeighborhoods, Method, State
from peerage.model import frames
from peerage.model.explanations import most_alike, own_items_behind, prediction_parts
from peerage.model.fitted import Fitted, Source
from peerage.model.lists import Order, top_lists
from peerage.model.profiles import with_profiles
from peerage.model.storage import save_model
from peerage.model.tuning import Choice, Grid, choose, combinations
from peerage.neighbors.pairs import Expertise

MOSTLY = 0.9

log = logging.getLogger(__name__)


class Model:
    """A method, with ids, fallbacks, clipping, saving and device placement around it."""

    def __init__(
        self,
        method: Method,
        *,
        tune: Grid | Literal["usual"] | None = None,
        seed: int = 0,
        device: str = "auto",
        memory_gb: float | None = None,
        distributed: bool = False,
    ) -> None:
        """With `tune`, such as {"k": [10, 30]}, each fit picks settings on validation ratings."""
        self.method, self._options = method, combinations(method, tune or {})
        self.chosen: Choice = {}
        self.runtime = Runtime(
            seed=seed, device=device, memory_gb=memory_gb, distributed=distributed
        )
        self._fitted: Fitted | None = None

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

    def fit(self, ratings: Any) -> Self:
        """Learn from `Ratings`, a pandas, Polars or Arrow table, or a SciPy sparse matrix."""
        if is_frame(ratings):
            ratings = Ratings.from_frame(ratings)
        elif hasattr(ratings, "tocoo"):
            ratings = Ratings.from_sparse(ratings)
        if not isinstance(ratings, Ratings) or len(ratings) == 0:
            raise PeerageError("fit needs some Ratings or a DataFrame; see peerage.read_ratings")
        self.require_memory(ratings)
        train = ratings.to(self.runtime.device)
        chosen, method = choose(self._options, train, self.runtime)
        self._fitted = Fitted(method, train, method.fit(train, self.runtime), self.runtime)
        self.chosen, self.method = chosen, method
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
        user_ids, user_indices = self._locate(users, "user")
        item_ids, item_indices = self._locate(items, "item")
        if is_list_like(users) and is_list_like(items) and len(user_ids) != len(item_ids):
            raise PeerageError(f"got {len(user_ids)} users but {len(item_ids)} items")
        user_indices, item_indices = torch.broadcast_tensors(user_indices, item_indices)
        count = len(user_indices)
        if times is not None:
            times = read_times(times, count).to(self.runtime.device)
        answers = self.fitted.answer(user_indices, item_indices, times)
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
        """The n best items for some users, for all (None), or for a new person's `profile`.

        A profile is {item: rating}, or a table of item and rating. The model is not changed.
        """
        _require_count(n)
        if order not in get_args(Order):
            raise PeerageError(f"order={order!r}: should be one of {', '.join(get_args(Order))}")
        fitted = self.fitted
        if profile is None and users is None:
            ids = self.ratings.user_index.labels
            indices = torch.arange(len(ids), device=self.runtime.device)
        elif profile is None:
            ids, indices = self._locate(users, "user", distinct=True)
        elif users is None:
            if not isinstance(profile, Ratings):
                profile = read_profiles(profile, self.ratings)
            (fitted, indices), ids = with_profiles(fitted, profile), profile.user_index.labels
        else:
            raise PeerageError("give users or a profile, not both")
        if unknown := int((~fitted.known_users(indices)).sum()):
            log.warning(
                "%s user(s) have no known rating, and get well-liked popular items", unknown
            )
        offered = None if candidates is None else self._offered(candidates)
        lists = top_lists(fitted, indices, n, order, offered, allow_rated=allow_rated)
        return frames.list_frame(self.ratings, ids, lists)

    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """The parts of one prediction. Their contributions sum to it."""
        return frames.parts_frame(
            self.ratings, prediction_parts(self.fitted, *self._pair(user, item))
        )

    def because(self, user: Any, item: Any, n: int = 5) -> pd.DataFrame:
        """The n of the user's own items that do most to put this item on their list."""
        pair = self._pair(user, item)
        found = own_items_behind(self.fitted, *(index.clamp_min(0) for index in pair))
        items, ratings, shares = (part.cpu().numpy() for part in found)
        frame = pd.DataFrame(
            frames.item_columns(self.ratings, items) | {"rating": ratings, "would_try": shares}
        )
        helping = (shares > 0) & bool(min(pair) >= 0)
        return frame[helping].nlargest(n, "would_try").reset_index(drop=True)

    def similar_items(self, items: Any = None, n: int = 10) -> pd.DataFrame:
        """The n items most like each of some, or of all (None), going by the ratings."""
        return self._similar("item", items, n)

    def similar_users(self, users: Any = None, n: int = 10) -> pd.DataFrame:
        """The n users most like each of some, or of all (None), going by the ratings."""
        return self._similar("user", users, n)

    def title(self, item: Any) -> str:
        """The item's title, or "item" and its id."""
        texts, index = self._locate([item], "item")
        titles = frames.item_columns(self.ratings, index[index >= 0].cpu().numpy()).get("title", ())
        return next(filter(None, titles), f"item {texts[0]}")

    def experts(self, user: Any) -> pd.DataFrame:
        """The users whom this one heeds most, best first, with their expertise measures."""
        index = self._known([user], "user")
        if not isinstance(self.fitted.predictor, HasNeighborhoods):
            raise PeerageError(f"{type(self.method).__name__} picks no neighbours among users")
        group = self.fitted.predictor.neighborhoods(index)
        group, expertise = group[group >= 0], Expertise(self.ratings, self.runtime)
        (pairs,) = expertise.with_everyone(index)
        frame = pd.DataFrame(pairs.take(group[None]).features()[0].cpu(), columns=expertise.names)
        frame.insert(0, "expert", self.ratings.user_index.labels[group.tolist()])
        return frame

    def svm_weights(self) -> pd.Series:
        """`pe`'s weight on each standardised expertise measure."""
        if "svm_weights" not in self.state:
            raise PeerageError(f"{type(self.method).__name__} has no SVM; PE has")
        return pd.Series(self.state["svm_weights"].tolist(), self.state["features"], name="weight")

    def save(self, folder: PathLike) -> None:
        """Write the model, training ratings included, so that `peerage.load` needs nothing else."""
        save_model(self.fitted, as_path(folder))

    def _similar(self, kind: str, ids: Any, n: int) -> pd.DataFrame:
        _require_count(n)
        rated = self.ratings.counts[kind == "item"].nonzero().squeeze(1)
        rows, places = (rated if ids is None else self._known(ids, kind)).unique(
            return_inverse=True
        )
        others, scores = most_alike(self.fitted, rows, n, items=kind == "item")
        return frames.similar_frame(
            self.ratings, kind, rows[places], others[places], scores[places]
        )

    def _offered(self, candidates: Any) -> Tensor:
        """-> (I,) bool."""
        texts, items = self._locate(candidates, "item", distinct=True)
        unknown = texts[(items < 0).cpu().numpy()]
        if len(unknown) == len(texts):
            raise PeerageError(f"the model knows none of the candidates {texts[:3].tolist()}")
        if len(unknown):
            log.warning(
                "%s unknown candidate(s) left out, such as %r", len(unknown), unknown.tolist()[0]
            )
        return items[items >= 0].bincount(minlength=self.ratings.n_items) > 0

    def _pair(self, user: Any, item: Any) -> tuple[Tensor, Tensor]:
        if is_list_like(user) or is_list_like(item):
            raise PeerageError("an explanation is for one user and one item")
        return self._locate(user, "user")[1], self._locate(item, "item")[1]

    def _known(self, ids: Any, kind: str) -> Tensor:
        """The indices of users or items that must have ratings."""
        side = kind == "item"
        texts, indices = self._locate(ids, kind)
        missing = (indices < 0) | (self.ratings.counts[side][indices] == 0)
        if missing.any() or len(texts) == 0:
            named = texts[missing.cpu().numpy()][:3].tolist()
            raise PeerageError(f"the model has no ratings for the {kind}(s) {named}")
        return indices

    def _locate(self, ids: Any, kind: str, *, distinct: bool = False) -> tuple[pd.Index, Tensor]:
        """Users or items as results show them, and their indices, or -1."""
        if is_frame(ids):
            (ids,) = read_ids(ids, self.ratings, **{kind: None})
        index = self.ratings.item_index if kind == "item" else self.ratings.user_index
        labels, places = locate(ids, index, distinct=distinct)
        return labels, torch.from_numpy(places).to(self.runtime.device)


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
