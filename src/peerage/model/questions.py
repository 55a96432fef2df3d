"""What a fitted model can be asked, in the user's own ids."""

import logging
from collections.abc import Mapping
from typing import Any, get_args

import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.data.ratings import Ratings
from peerage.data.requests import read_pairs, read_times
from peerage.methods.base import HasNeighborhoods
from peerage.methods.experts.pairs import Expertise
from peerage.model import frames
from peerage.model.diversity import diverse_places, pool_size
from peerage.model.explanations import brief_parts, prediction_parts, reasons
from peerage.model.fitted import Fitted, Source
from peerage.model.lists import ListRequest, Order, top_lists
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

MOSTLY = 0.9

log = logging.getLogger(__name__)


class Questions:
    """The calls of `Model` that change nothing. Each reads `fitted` once, as an update swaps it."""

    _fitted: Fitted | None = None

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise PeerageError("the model is not fitted yet; call fit(ratings) first")
        return self._fitted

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
            else read_times(times, count).to(fitted.runtime.device)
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
            picks = diverse_places(
                found, scores, likeness.vectors(), end, diversity, fitted.runtime
            )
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
            raise PeerageError(f"{type(fitted.method).__name__} picks no neighbours among users")
        group = fitted.predictor.neighborhoods(index)
        group, expertise = group[group >= 0], Expertise(fitted.train, fitted.runtime)
        (pairs,) = expertise.with_everyone(index)
        frame = pd.DataFrame(pairs.take(group[None]).features()[0].cpu(), columns=expertise.names)
        frame.insert(0, "expert", fitted.train.user_index.labels[group.tolist()])
        return frame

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


def warn_if_mostly_unknown(sources: Tensor) -> None:
    unknown = int((sources >= Source.unknown_user).sum())
    if unknown > MOSTLY * len(sources):
        log.warning(
            "%s of %s pairs have a user or item with no training ratings, and got the fallback. "
            "Are the columns swapped, or the ids written differently?",
            f"{unknown:,}",
            f"{len(sources):,}",
        )
