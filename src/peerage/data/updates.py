"""Add events and side data to a model's training data, or take users out of it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.data.events import EventLog
from peerage.data.histories import Histories
from peerage.data.io.frames import is_frame
from peerage.data.ratings import Ratings
from peerage.data.reading import Reader
from peerage.data.repeats import sorted_pairs
from peerage.data.side import Role, read_side_table


class Change(NamedTuple):
    """From one training set to the next. Items keep their indices, and new ones follow them."""

    before: Ratings
    after: Ratings
    users: Tensor  # (U,), each user's index before, or -1
    changed: Tensor  # (N,) bool: which of the ratings are new, or have a new value

    @classmethod
    def between(cls, before: Ratings, after: Ratings) -> "Change":
        users = before.users.new_tensor(before.user_ids.get_indexer(after.user_ids))
        earlier = torch.nn.functional.pad(
            before.users * after.n_items + before.items, (0, 1), value=2**62
        )
        cells = users[after.users] * after.n_items + after.items
        places = torch.searchsorted(earlier, cells)
        values = torch.nn.functional.pad(before.values, (0, 1))[places]
        return cls(before, after, users, (earlier[places] != cells) | (values != after.values))

    def by_user(self, rows: Tensor, new: Tensor | float = 0) -> Tensor:
        """A row for each user now, from a row for each user before. A new user's is `new`."""
        return torch.cat([rows, torch.zeros_like(rows[:1]) + new])[self.users]

    def by_item(self, rows: Tensor) -> Tensor:
        """With a row of 0 for each new item."""
        return torch.cat([rows, rows.new_zeros(self.after.n_items - len(rows), *rows.shape[1:])])


def read_new_events(source: Any, train: Ratings, **options: Any) -> EventLog | None:
    """As the training events were read: by their column names, and on their scale."""
    if isinstance(source, Ratings | EventLog):
        return source.events if isinstance(source, Ratings) else source
    if isinstance(source, list) and all(isinstance(row, tuple | list | dict) for row in source):
        names = ["user", "item", "weight" if train.is_implicit else "rating", "timestamp"]
        source = pd.DataFrame(source).rename(columns=dict(enumerate(names)))
    if source is None or (is_frame(source) and len(source) == 0):
        return None
    low, high = train.scale
    usual = (
        {"feedback": "implicit"}
        if train.is_implicit
        else {"scale": (low, high) if low < high else None}
    )
    return Reader(**usual | options).read(source, train.column_names)


def unseen(new: EventLog, known: Histories, train: Ratings) -> EventLog:
    """The events that would change `known`, which has the same indices, with times for `train`.

    Two events are the same if they have one user, item and time. One with no time, as all are to
    a model with no dates, is the same as any other of its pair. A pair's latest rating counts.
    """
    given = np.full(len(new), np.nan) if new.timestamps is None else new.timestamps
    ratings = np.full_like(new.ratings, np.nan) if train.is_implicit else new.ratings
    width, own = len(new.item_ids), known.events
    cells = (own.rows * width + own.columns).cpu().numpy()
    near = np.flatnonzero(np.isin(cells, new.cells))
    cells, values = cells[near], own.values.cpu().numpy()[near]
    times = np.zeros(len(near)) if known.times is None else known.times.cpu().numpy()[near]
    dated = known.times is not None and not train.order_only and not new.order_only

    # An event with no time is the latest, and a complex number sorts by pair and then by time.
    new = replace(new, ratings=ratings, timestamps=np.nan_to_num(given, nan=np.inf))
    keys = new.cells + 1j * (np.nan_to_num(given) if dated else 0)
    repeated = np.where(
        dated & ~np.isnan(given), np.isin(keys, cells + 1j * times), np.isin(new.cells, cells)
    )
    unrated = np.flatnonzero(np.isnan(ratings) & ~repeated)
    if new.weights is not None:
        unrated = unrated[np.argsort(-new.weights[unrated], stable=True)]
    found = new.take(np.sort(unrated[np.unique(keys[unrated], return_index=True)[1]]))
    if len(rated := new.take(~np.isnan(ratings))):
        had = ~np.isnan(values)
        newer = _newer_ratings(rated, cells[had], values[had], times[had] if dated else None)
        found = found.joined(newer)
    return replace(found, timestamps=_times_for(train, found, dated), order_only=train.order_only)


def _newer_ratings(
    new: EventLog, cells: np.ndarray, values: np.ndarray, times: np.ndarray | None
) -> EventLog:
    """Each pair's latest, unless the pair has that already or a later one. `cells` is sorted."""
    users, items, ratings, when, _ = sorted_pairs(new.users, new.items, new.ratings, new.timestamps)
    assert when is not None
    latest = replace(new, users=users, items=items, ratings=ratings, timestamps=when, weights=None)
    if new.weights is not None:
        weights = np.zeros(len(latest), np.float32)
        np.maximum.at(weights, latest.cells.searchsorted(new.cells), new.weights)
        latest = replace(latest, weights=weights)
    places = cells.searchsorted(latest.cells)
    is_known = np.append(cells, -1)[places] == latest.cells
    changes = ratings != np.append(values, 0)[places]
    if times is not None:
        earlier = np.append(times, 0)[places]
        changes = (changes & (when >= earlier)) | ((when > earlier) & np.isfinite(when))
    return latest.take(changes | ~is_known)


def _times_for(train: Ratings, new: EventLog, dated: bool) -> np.ndarray | None:
    """An event with no time gets the latest there is. In sequences, new events come last."""
    if train.histories.times is None or new.timestamps is None:
        return None
    if train.order_only:
        return train.latest_time + 1 + new.timestamps.argsort(stable=True).argsort()
    given = np.isfinite(new.timestamps) & dated
    return np.where(given, new.timestamps, new.timestamps[given].max(initial=train.latest_time))


def with_events(train: Ratings, log: EventLog) -> tuple[Ratings, int]:
    """The training data with these events too, and how many of them were new."""
    low, high = train.scale
    if not train.is_implicit and len(
        odd := log.ratings[(log.ratings < low) | (log.ratings > high)]
    ):
        raise PeerageError(f"the rating {odd[0]:g} is outside the scale {low:g} to {high:g}")
    after = _with_ids(train, log.user_ids, log.item_ids)
    users, items = after.user_index.find(log.user_ids), after.item_index.find(log.item_ids)
    ids: Any = {"user_ids": after.user_ids, "item_ids": after.item_ids}
    new = replace(log, users=users[log.users], items=items[log.items], **ids)
    if len(new := unseen(new, train.histories, train)) == 0:
        return train, 0
    old = replace(train.events, **ids)
    # An earlier rating stays in the log only where the times tell which one counts.
    replaced = np.isin(old.cells, new.cells[~np.isnan(new.ratings)]) & ~np.isnan(old.ratings)
    if old.timestamps is not None and new.timestamps is not None:
        keys = old.cells[replaced] + 1j * old.timestamps[replaced]
        replaced[replaced] = np.isin(keys, new.cells + 1j * new.timestamps)
    types = {
        role: replace(kind, originals={**log.id_types.get(role, kind).originals, **kind.originals})
        for role, kind in train.id_types.items()
    }
    after = replace(after.with_log(old.take(~replaced).joined(new)), id_types=types)
    if train.titles_from_log and log.titles is not None:
        titles = log.titles[~log.titles.index.isin(train.item_ids)]
        after = _with_rows(after, titles.to_frame("title"), "item")
    return _with_inputs(after, log.inputs), len(new)


def with_side_rows(train: Ratings, source: Any, role: Role) -> Ratings:
    """Each of the table's cells replaces the one that its user or item had in that column."""
    text, inputs = read_side_table(source, train, role, may_be_new=True)
    none = text.index[:0]
    after = _with_ids(train, *((text.index, none) if role == "user" else (none, text.index)))
    after = _with_inputs(_with_rows(after, text, role), inputs)
    return replace(after, titles_from_log=train.titles_from_log and role == "user")


def without_users(train: Ratings, users: np.ndarray) -> Ratings:
    """Without these users' ids, events and attributes. (B,) indices."""
    kept = np.ones(train.n_users, bool)
    kept[users] = False
    after = train.select_events(
        torch.from_numpy(kept).to(train.users.device)[train.histories.events.rows]
    )
    if after.n_events == 0 or after.is_implicit != train.is_implicit:
        raise PeerageError("without these users, the model would have nothing left to go by")
    types = dict(train.id_types)
    if (kind := types.get("user")) is not None:
        gone = set(train.user_ids[~kept])
        originals = {text: value for text, value in kind.originals.items() if text not in gone}
        types["user"] = replace(kind, originals=originals)
    return replace(after.reindexed(train.user_ids[kept], train.item_ids), id_types=types)


def with_fixed_settings(train: Ratings) -> Ratings:
    """What was inferred from the events must not drift, since a model has learned by it."""
    scale = train.declared_scale if train.is_implicit else train.scale
    return replace(train, declared_scale=scale, declared_repeats=train.repeats)


def _with_ids(train: Ratings, users: pd.Index, items: pd.Index) -> Ratings:
    user_ids, item_ids = train.user_index.appended(users)[0], train.item_index.appended(items)[0]
    if (len(user_ids), len(item_ids)) == (train.n_users, train.n_items):
        return train
    return train.reindexed(user_ids, item_ids if len(item_ids) > train.n_items else train.item_ids)


def _with_rows(train: Ratings, text: pd.DataFrame, role: Role) -> Ratings:
    index = train.item_index if role == "item" else train.user_index
    table = getattr(train, f"{role}_table")
    table = pd.DataFrame(index=range(len(index.texts))) if table is None else table
    table = table.reindex(
        columns=table.columns.union(text.columns, sort=False), fill_value=""
    ).astype(object)
    table.loc[index.find(text.index), list(text.columns)] = text.to_numpy(object)
    changed: Any = {f"{role}_table": table}
    return replace(train, **changed)


def _with_inputs(train: Ratings, inputs: tuple[str, ...]) -> Ratings:
    return replace(train, inputs=tuple(dict.fromkeys((*train.inputs, *inputs))))
