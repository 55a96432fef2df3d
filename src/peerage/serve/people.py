"""Turn the people of some requests into queries, with the events that the store has of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.events import EventLog
from peerage.data.histories import Histories
from peerage.data.ratings import Ratings
from peerage.data.requests import read_attributes
from peerage.data.updates import unseen
from peerage.model.fitted import Fitted
from peerage.model.profiles import with_added_events
from peerage.serve.errors import BadField, blaming
from peerage.serve.schemas import Entry, Person
from peerage.serve.store import EventStore

# An item's index, and its rating, weight and time, or None.
Row = tuple[int, float | None, float | None, float | None]


class Somebody(NamedTuple):
    user: int  # -1 if the model lacks them.
    stored: list[Row]
    history: list[Row]
    unknown_items: list[str]
    attributes: dict[str, str]


class Group(NamedTuple):
    """Some of the people, and the model that answers for them."""

    places: list[int]
    fitted: Fitted
    users: Tensor  # Their rows among its queries.


def find_items(
    train: Ratings, texts: Sequence[str], field: str, *, strict: bool = False
) -> list[int]:
    """By id or by title, or else -1. With `strict`, a title that names no one item is refused."""
    found = train.item_index.find(texts).tolist()
    with blaming(field):
        return [
            index if index >= 0 else train.catalog.by_title(text, strict=strict, advise=strict)
            for text, index in zip(texts, found, strict=True)
        ]


def require_on_scale(train: Ratings, entries: Sequence[Entry], field: str) -> None:
    """A model of clicks or purchases has no scale, and ignores ratings."""
    low, high = train.scale
    slack = 1e-6 * max(abs(low), abs(high))  # An inferred scale was rounded to float32.
    for number, entry in enumerate(() if train.is_implicit else entries):
        if entry.rating is not None and not low - slack <= entry.rating <= high + slack:
            raise BadField(f"{field}.{number}.rating", f"is outside the scale {low:g} to {high:g}")


def somebody(train: Ratings, store: EventStore, person: Person) -> Somebody:
    if person.user is None and person.history is None and person.attributes is None:
        raise BadField("user", "give a user, a history or attributes")
    user, stored, history, unknown = -1, list[Row](), list[Row](), []
    if person.user is not None:
        user, events = int(train.user_index.find([person.user])[0]), store.of_user(person.user)
        items = train.item_index.find(event.item for event in events).tolist()
        stored = [
            (item, *event[3:]) for item, event in zip(items, events, strict=True) if item >= 0
        ]
    if entries := person.history:
        require_on_scale(train, entries, "history")
        liked = train.scale[1] if all(entry.rating is None for entry in entries) else None
        for item, entry in zip(
            find_items(train, [e.item for e in entries], "history"), entries, strict=True
        ):
            rating = liked if entry.rating is None else entry.rating
            if item < 0:
                unknown.append(entry.item)
            else:
                history.append(
                    (
                        item,
                        rating,
                        entry.weight,
                        entry.timestamp.timestamp() if entry.timestamp else None,
                    )
                )
    with blaming("attributes"):
        attributes = read_attributes(person.attributes, train) if person.attributes else {}
    return Somebody(user, stored, history, unknown, attributes)


def groups(fitted: Fitted, people: Sequence[Somebody]) -> Iterator[Group]:
    """Those whom the model knows as they are, and those who have more events or attributes."""
    users = fitted.train.users.new_tensor([each.user for each in people])
    added, extended = None, np.array([bool(each.attributes) for each in people])
    if any(each.stored or each.history for each in people):
        added = _added_events(fitted, users, people)
        extended |= (added.events.counts > 0).cpu().numpy()
    if plain := np.flatnonzero(~extended).tolist():
        yield Group(plain, fitted, users[plain])
    if others := np.flatnonzero(extended).tolist():
        rows, given = users.new_tensor(others), [people[place].attributes for place in others]
        attributes = {
            name: np.array([own.get(name, "") for own in given], object)
            for name in set().union(*given)
        }
        answering = with_added_events(
            fitted, users[rows], None if added is None else added.take(rows), attributes
        )
        yield Group(others, answering, torch.arange(len(others), device=users.device))


def _added_events(fitted: Fitted, users: Tensor, people: Sequence[Somebody]) -> Histories:
    """The stored events that the model lacks, and then each request's own."""
    train, parts = fitted.train, []
    latest = np.full(len(people), train.latest_time)
    if any(each.stored for each in people):
        stored = _as_log(train, [each.stored for each in people])
        parts.append(stored := unseen(stored, fitted.queries.events.take(users), train))
        if stored.timestamps is not None:
            np.maximum.at(latest, stored.users, stored.timestamps)
    own = _as_log(train, [each.history for each in people])
    assert own.timestamps is not None
    if train.order_only:
        own.timestamps[:] = latest[own.users] + 1 + own.timestamps.argsort(stable=True).argsort()
    np.copyto(own.timestamps, latest[own.users], where=np.isnan(own.timestamps))
    log = parts[0].joined(own) if parts else own
    log = log.take(log.users.argsort(stable=True))
    rows, columns, values, times, weights = (
        None if array is None else torch.from_numpy(array).to(users.device)
        for array in (log.users, log.items, log.ratings, log.timestamps, log.weights)
    )
    assert rows is not None and columns is not None and values is not None
    return Histories(SparseRows(rows, columns, values, len(people), train.n_items), times, weights)


def _as_log(train: Ratings, rows: Sequence[Sequence[Row]]) -> EventLog:
    """Its users are places among the people."""
    items, ratings, weights, times = (
        np.array([row for own in rows for row in own], float).reshape(-1, 4).T.copy()
    )
    # Events may have been stored for an earlier model, which had another scale.
    ratings = np.full_like(ratings, np.nan) if train.is_implicit else ratings.clip(*train.scale)
    return EventLog(
        train.user_ids,
        train.item_ids,
        np.arange(len(rows)).repeat([len(own) for own in rows]),
        items.astype(np.int64),
        ratings.astype(np.float32),
        times,
        weights=None
        if np.isnan(weights).all()
        else np.nan_to_num(weights, nan=1).astype(np.float32),
    )
