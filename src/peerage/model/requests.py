"""From the user's own ids to the indices that a fitted model takes."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.settings import Probability, Settings
from peerage.core.sparse import SparseRows
from peerage.data.ids import IdIndex
from peerage.data.io.frames import is_frame
from peerage.data.io.table import cell_text
from peerage.data.queries import Attributes
from peerage.data.ratings import Ratings
from peerage.data.requests import (
    NEW_USER,
    is_item_list,
    locate,
    read_attributes,
    read_candidates,
    read_ids,
    read_profiles,
)
from peerage.model.fitted import Fitted, Source
from peerage.model.profiles import for_profiles, with_added_events

MOST_ADVISED = 3

log = logging.getLogger(__name__)


def locate_ids(
    train: Ratings, ids: Any, kind: str, *, distinct: bool = False
) -> tuple[pd.Index, Tensor]:
    """Users or items as results show them, and their indices, or -1."""
    if is_frame(ids):
        (ids,) = read_ids(ids, train, **{kind: None})
    labels, places = locate(
        ids, train.item_index if kind == "item" else train.user_index, distinct=distinct
    )
    return labels, torch.from_numpy(places).to(train.users.device)


def locate_items(train: Ratings, given: Any, *, strict: bool) -> tuple[pd.Index, Tensor]:
    """As `locate_ids`, where a text that is no id may be a title. See `Catalog.by_title`."""
    labels, indices = locate_ids(train, given, "item")
    if train.catalog.titles is not None and len(unknown := (indices < 0).nonzero().squeeze(1)):
        texts = list(map(cell_text, labels[unknown.tolist()]))
        # Seeking the nearest matches is slow, so only the first few get them.
        found = {
            text: train.catalog.by_title(text, strict=strict, advise=number < MOST_ADVISED)
            for number, text in enumerate(dict.fromkeys(texts))
        }
        indices[unknown] = indices.new_tensor([found[text] for text in texts])
    return labels, indices


def locate_rated(train: Ratings, ids: Any, kind: str, known: Tensor) -> Tensor:
    """The indices of users or items that must be `known`, a mask over them all."""
    is_item = kind == "item"
    labels, indices = (
        locate_items(train, ids, strict=True) if is_item else locate_ids(train, ids, kind)
    )
    missing = (indices < 0) | ~known[indices]
    if missing.any() or len(labels) == 0:
        named = labels[missing.cpu().numpy()][:3].tolist()
        evidence = "events" if train.is_implicit else "ratings"
        raise PeerageError(f"the model has no {evidence} for the {kind}(s) {named}")
    return indices


class Audience(NamedTuple):
    """The B people who get a list."""

    fitted: Fitted  # The model, answering for them.
    labels: pd.Index
    users: Tensor  # (B,) rows of its queries


def audience(fitted: Fitted, users: Any, profile: Any, attributes: Any = None) -> Audience:
    """Some known users, all of them, or the people of a profile. `attributes` are everyone's."""
    train = fitted.train
    if profile is None and attributes is not None:
        labels, known = pd.Index([NEW_USER]), train.users.new_full([1], -1)
        if users is not None:
            labels, known = locate_ids(train, users, "user", distinct=True)
        answering = with_attributes(fitted, known, attributes)
        return Audience(answering, labels, torch.arange(len(known), device=known.device))
    if profile is None and users is None:
        return Audience(fitted, train.user_index.labels, fitted.queries.users)
    if profile is None:
        return Audience(fitted, *locate_ids(train, users, "user", distinct=True))
    profiles = profile if isinstance(profile, Ratings) else read_profiles(profile, train)
    unnamed = profiles.user_ids.tolist() == [NEW_USER]
    if users is not None and ((is_list_like(users) and len(users) != 1) or not unnamed):
        raise PeerageError("a profile goes with one user, or names its users in a column")
    if users is None and unnamed:
        labels, known = profiles.user_ids, train.users.new_full([1], -1)
    else:
        labels, known = locate_ids(
            train, profiles.user_index.labels if users is None else users, "user"
        )
    items = locate_items(train, profiles.item_ids, strict=is_item_list(profile))[1]
    answering = for_profiles(
        fitted, profiles, known, items, _for_each(train, attributes, len(known))
    )
    if answering.source is Source.bias:
        log.warning("%s cannot take a new profile, so bias answers", type(fitted.method).__name__)
    return Audience(answering, labels, torch.arange(len(known), device=known.device))


def with_attributes(fitted: Fitted, users: Tensor, attributes: Any) -> Fitted:
    """The model, answering for Q known users, or -1, who all have these attributes."""
    return with_added_events(fitted, users, None, _for_each(fitted.train, attributes, len(users)))


def _for_each(train: Ratings, attributes: Any, count: int) -> Attributes:
    given = {} if attributes is None else read_attributes(attributes, train)
    return {name: np.full(count, text, object) for name, text in given.items()}


def split_candidates(train: Ratings, candidates: Any) -> tuple[Any | None, Any]:
    """The user of each candidate, or None if they are for everyone; and the items."""
    pairs = isinstance(candidates, list) and all(isinstance(each, tuple) for each in candidates)
    if is_frame(candidates) or (pairs and candidates):
        return read_candidates(candidates, train)
    return None, candidates


def offered_items(
    train: Ratings, people: Audience, owners: Any | None, items: Any
) -> Tensor | SparseRows:
    """The candidates of everyone (I,) bool, or of each of the people (B x I)."""
    labels, indices = locate_items(train, items, strict=False)
    unknown = labels[(indices < 0).cpu().numpy()].unique().tolist()
    if not (indices >= 0).any():
        raise PeerageError(f"the model knows none of the candidates {unknown[:3]}")
    if unknown:
        log.warning("%s unknown candidate(s) left out, such as %r", len(unknown), unknown[0])
    return _marked(train, indices) if owners is None else _own(train, people, owners, indices)


def passing_items(train: Ratings, where: Any, exclude: Any) -> Tensor | None:
    """The items that meet `where` and are not in `exclude`, or None with neither. (I,) bool."""
    passing = None
    if where is not None:
        passing = torch.from_numpy(train.catalog.passing(where)).to(train.users.device)
    if exclude is None:
        return passing
    others = ~_marked(train, locate_items(train, exclude, strict=True)[1])
    return others if passing is None else passing & others


def filters(
    train: Ratings, people: Audience, where: Any, exclude: Any
) -> tuple[Tensor | None, SparseRows | None]:
    """`passing_items`, and each person's own exclusions if `exclude` has a user column."""
    owners, items = split_candidates(train, exclude)
    if owners is None:
        return passing_items(train, where, items), None
    indices = locate_items(train, items, strict=False)[1]
    return passing_items(train, where, None), _own(train, people, owners, indices)


def _marked(train: Ratings, items: Tensor) -> Tensor:
    return items[items >= 0].bincount(minlength=train.n_items) > 0


def _own(train: Ratings, people: Audience, owners: Any, items: Tensor) -> SparseRows:
    rows = torch.from_numpy(locate(owners, IdIndex.of(people.labels)).places).to(items.device)
    return SparseRows.marking(rows, items, len(people.users), train.n_items)


class Paging(Settings):
    """Which places of a list to give, and how varied."""

    n: PositiveInt
    offset: NonNegativeInt = 0
    diversity: Probability = 0.0
