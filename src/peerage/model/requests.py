"""From the user's own ids to the indices that a fitted model takes."""

import logging
from typing import Any, NamedTuple

import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.sparse import SparseRows
from peerage.data.ids import IdIndex
from peerage.data.io.frames import is_frame
from peerage.data.ratings import Ratings
from peerage.data.requests import NEW_USER, locate, read_candidates, read_ids, read_profiles
from peerage.model.fitted import Fitted, Source
from peerage.model.profiles import for_profiles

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


def locate_rated(train: Ratings, ids: Any, kind: str) -> Tensor:
    """The indices of users or items that must have ratings."""
    labels, indices = locate_ids(train, ids, kind)
    missing = (indices < 0) | (train.counts[kind == "item"][indices] == 0)
    if missing.any() or len(labels) == 0:
        named = labels[missing.cpu().numpy()][:3].tolist()
        raise PeerageError(f"the model has no ratings for the {kind}(s) {named}")
    return indices


class Audience(NamedTuple):
    """The B people who get a list."""

    fitted: Fitted  # The model, answering for them.
    labels: pd.Index
    users: Tensor  # (B,) rows of its queries


def audience(fitted: Fitted, users: Any, profile: Any) -> Audience:
    """Some known users, all of them, or the people of a profile."""
    train = fitted.train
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
    answering = for_profiles(fitted, profiles, known)
    if answering.source is Source.bias:
        log.warning("%s cannot take a new profile, so bias answers", type(fitted.method).__name__)
    return Audience(answering, labels, torch.arange(len(known), device=known.device))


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
    labels, indices = locate_ids(train, items, "item")
    unknown = labels[(indices < 0).cpu().numpy()].unique().tolist()
    if not (indices >= 0).any():
        raise PeerageError(f"the model knows none of the candidates {unknown[:3]}")
    if unknown:
        log.warning("%s unknown candidate(s) left out, such as %r", len(unknown), unknown[0])
    if owners is None:
        return indices[indices >= 0].bincount(minlength=train.n_items) > 0
    rows = torch.from_numpy(locate(owners, IdIndex.of(people.labels)).places).to(indices.device)
    return SparseRows.marking(rows, indices, len(people.users), train.n_items)
