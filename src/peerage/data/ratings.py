"""`Ratings`: an event log as methods read it, with its scale and the items' side data."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.files import tensor_digest
from peerage.core.settings import Settings
from peerage.core.sparse import SparseRows
from peerage.data.catalog import Catalog
from peerage.data.events import EventLog
from peerage.data.histories import Histories
from peerage.data.ids import IdIndex, IdType
from peerage.data.io.frames import is_frame
from peerage.data.io.packing import Paths
from peerage.data.reading import Reader
from peerage.data.repeats import sorted_pairs, with_missing_times_first

TENSORS = ("users", "items", "values", "timestamps", "weights")
RELEVANT_SHARE = 0.75
# Lists hold a user's own items where this share of the unrated events repeat a pair.
REPEATING_SHARE = 0.1
IMPLICIT = "taken as implicit feedback"


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """N ratings, one per (user, item), sorted by user and then item; and the unrated events.

    A log of clicks or purchases has unrated events alone.

    Indices follow the sorted id text, so nothing depends on the order of a file's rows. An id may
    have no ratings: parts of a split share one index, and the item table may add items to it.
    """

    user_ids: pd.Index
    item_ids: pd.Index
    users: Tensor  # (N,) int64
    items: Tensor  # (N,) int64
    values: Tensor  # (N,) float32
    timestamps: Tensor | None = None  # (N,) float64, Unix seconds
    declared_scale: tuple[float, float] | None = None
    declared_relevant: float | None = None
    item_table: pd.DataFrame | None = None  # A row of text per item index; "" is unknown.
    reviews: pd.DataFrame | None = None  # item (an index), text and, where known, fresh
    notes: tuple[str, ...] = ()  # How the ratings were read.
    id_types: Mapping[str, IdType] = field(default_factory=dict)  # By role; a file has none.
    column_names: Mapping[str, str] = field(default_factory=dict)  # By role.
    inputs: tuple[str, ...] = ()  # The `input_key` of each file that was read.
    other_events: EventLog | None = None  # The rated events of the pairs that have several.
    name: str | None = None  # Of a named set.
    weights: Tensor | None = None  # (N,), summed over each pair's rated events
    unrated: EventLog | None = None  # Sorted by user, item and time.
    declared_repeats: bool | None = None
    order_only: bool = False  # The times are only places in each user's sequence.
    titles_from_log: bool = False  # Such titles may come from test events, so nothing learns them.
    split: Settings | None = None  # The one that a method's own validation follows.
    profiles: "Ratings | None" = None  # In a test part: the events that its new users come with.
    user_table: pd.DataFrame | None = None  # As `item_table`, for the users' attributes.

    @classmethod
    def from_frame(cls, frame: Any, **options: Any) -> Self:
        """Read a pandas, Polars or Arrow table. The options are those of `peerage.read_ratings`.

        >>> frame = pd.DataFrame({"user": [1, 1, 2], "item": list("xyx"), "rating": [5, 3, 4]})
        >>> Ratings.from_frame(frame)
        Ratings(3 ratings, 2 users, 2 items, scale 3 to 5)
        """
        return cls.read(frame, Reader(**options))

    @classmethod
    def from_sparse(
        cls, matrix: Any, user_ids: Any = None, item_ids: Any = None, **options: Any
    ) -> Self:
        """Read a SciPy users x items matrix. Each stored entry is a rating, a stored 0 too.

        With `feedback="implicit"`, each entry is an event's weight.
        """
        entries, columns = matrix.tocoo(), {}
        sides = zip(("user", "item"), (user_ids, item_ids), matrix.shape, strict=True)
        for (role, ids, count), places in zip(sides, (entries.row, entries.col), strict=True):
            if ids is not None and len(ids) != count:
                raise PeerageError(f"the matrix has {count} {role}s, but {role}_ids has {len(ids)}")
            columns[role] = places if ids is None else pd.Index(ids)[places]
        columns["weight" if options.get("feedback") == "implicit" else "rating"] = entries.data
        return cls.from_frame(pd.DataFrame(columns), **options)

    @classmethod
    def read(cls, source: Any, reader: Reader) -> Self:
        log = reader.read(source)
        # Arrow would keep the memory of the raw cells, which is several times that of the ratings.
        pa.default_memory_pool().release_unused()
        return cls.from_events(log, reader.scale).learnable(reader.feedback)

    @classmethod
    def from_events(cls, log: EventLog, scale: tuple[float, float] | None = None) -> Self:
        """Sort, and resolve repeated ratings: the latest counts, or else their mean."""
        rated = ~np.isnan(log.ratings)
        if len(log) == 0:
            raise PeerageError(f"{log.origin} holds no ratings and no events")
        own = log if rated.all() else log.take(rated)
        none = np.zeros(0, np.int64)
        users, items, values, times, others = (
            sorted_pairs(own.users, own.items, own.ratings, own.timestamps)
            if len(own)
            else (none, none, own.ratings, None, none)
        )
        untimed = 0 if log.timestamps is None else int(np.count_nonzero(np.isnan(log.timestamps)))
        if times is not None and untimed:
            times = with_missing_times_first(users, times)
        weights = None
        if own.weights is not None and len(own):
            places = (users * len(log.item_ids) + items).searchsorted(own.cells)
            weights = np.bincount(places, own.weights).astype(np.float32)
        repeats, unrated = len(own) - len(users), len(log) - len(own)
        rule = "their mean" if times is None else "the latest"
        notes = [
            f"{repeats:,} repeats resolved" + f" ({rule} counts)" * (repeats > 0),
            f"{unrated:,} empty ratings" + " (kept as events with no rating)" * (unrated > 0),
        ]
        notes = notes if len(own) else [f"no ratings, so it is {IMPLICIT}"]
        notes += [f"{untimed:,} rows with no time count as their user's earliest"] * (untimed > 0)
        table = None if log.titles is None else log.titles.reindex(log.item_ids, fill_value="")
        return cls(
            log.user_ids,
            log.item_ids,
            torch.from_numpy(users),
            torch.from_numpy(items),
            torch.from_numpy(values),
            None if times is None else torch.from_numpy(times),
            scale,
            item_table=None if table is None else table.to_frame("title").reset_index(drop=True),
            notes=(*log.notes, *notes),
            id_types=log.id_types,
            column_names=log.column_names,
            inputs=log.inputs,
            other_events=own.take(np.sort(others)) if len(others) else None,
            weights=None if weights is None else torch.from_numpy(weights),
            unrated=_unrated_events(log, ~rated) if unrated else None,
            order_only=log.order_only,
            titles_from_log=table is not None,
        )

    def as_if_from_a_file(self) -> Self:
        """With text ids and no trace of the source, as every named set has."""
        return replace(self, id_types={}, inputs=())

    def learnable(self, feedback: str = "auto") -> Self:
        """Ratings that are all equal only say that something happened."""
        if self.is_implicit or self.values.min() < self.values.max():
            return self
        cause = f"every rating is {self.values[0]:g}"
        if feedback == "ratings":
            raise PeerageError(f"{cause}, and dataset.feedback=ratings needs ratings that differ")
        return self.as_implicit(cause)

    def as_implicit(self, cause: str) -> Self:
        """The same events, with their ratings taken off."""
        log, none = self.events, self.select(torch.zeros_like(self.values, dtype=torch.bool))
        log = replace(log, ratings=np.full_like(log.ratings, np.nan))
        kept = (note for note in self.notes if not re.search("repeats resolved|empty rat", note))
        return replace(
            none,
            unrated=_unrated_events(log, np.ones(len(log), dtype=bool)),
            notes=(*kept, f"{cause}, so it is {IMPLICIT}"),
            declared_scale=None,
            declared_relevant=None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Ratings({self.summary()})"

    def summary(self) -> str:
        users, items = (int(counts.count_nonzero()) for counts in self.activity)
        sizes, unrated = f"{users:,} users, {items:,} items", self.n_events - len(self)
        if self.is_implicit:
            return f"{unrated:,} events, {sizes}"
        more = f" and {unrated:,} unrated events" * (unrated > 0)
        return f"{len(self):,} ratings{more}, {sizes}, " + "scale {:g} to {:g}".format(*self.scale)

    def counted(self, count: int | None = None) -> str:
        """Such as "1,000 ratings", or "1,000 events" where some have no rating."""
        count = self.n_events if count is None else count
        return f"{count:,} {'ratings' if self.unrated is None else 'events'}"

    @property
    def is_implicit(self) -> bool:
        return len(self) == 0

    @property
    def n_events(self) -> int:
        """The ratings and the unrated events."""
        return len(self) + len(self.unrated or ())

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def user_index(self) -> IdIndex:
        return IdIndex(self.user_ids, self.id_types.get("user"))

    @cached_property
    def item_index(self) -> IdIndex:
        return IdIndex(self.item_ids, self.id_types.get("item"))

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.item_index, self.item_table, self.activity[1].cpu().numpy())

    @property
    def metadata(self) -> pd.DataFrame | None:
        """The item table, if methods may learn from it."""
        return None if self.titles_from_log else self.item_table

    @cached_property
    def by_user(self) -> SparseRows:
        """The users x items matrix. It shares these tensors."""
        return SparseRows(self.users, self.items, self.values, self.n_users, self.n_items)

    @property
    def events(self) -> EventLog:
        """The log that these ratings are a view of."""
        log, others = self._as_events(), self.other_events
        if others is not None:
            log = log.take(~np.isin(log.cells, others.cells)).append(others)
        if self.unrated is not None:
            log = log.append(self.unrated)
        return replace(log, inputs=self.inputs)

    def _as_events(self) -> EventLog:
        arrays: dict[str, Any] = {name: t.cpu().numpy() for name, t in self.tensors().items()}
        return EventLog(
            self.user_ids,
            self.item_ids,
            ratings=arrays.pop("values"),
            id_types=self.id_types,
            column_names=self.column_names,
            inputs=self.inputs,
            order_only=self.order_only,
            **arrays,
        )

    @cached_property
    def histories(self) -> Histories:
        """The ratings and the unrated events together."""
        rated, log = Histories(self.by_user, self.timestamps, self.weights), self.unrated
        if log is None:
            return rated

        def tensor(array: np.ndarray | None) -> Any:
            return None if array is None else torch.from_numpy(array).to(self.users.device)

        cells = tensor(log.users).long(), tensor(log.items).long()
        events = SparseRows(*cells, tensor(log.ratings), self.n_users, self.n_items)
        unrated = Histories(events, tensor(log.timestamps), tensor(log.weights))
        return unrated if self.is_implicit else unrated.joined(rated)

    @cached_property
    def activity(self) -> tuple[Tensor, Tensor]:
        """How many items each user has had, and how many users each item. (U,), (I,)."""
        if self.unrated is None:
            return self.counts
        return self.histories.pairs.counts, self.histories.pairs.column_counts

    @property
    def density(self) -> float:
        """The share of the pairs that have an event, among the users and items that have any."""
        users, items = self.activity
        return int(users.sum()) / int(users.count_nonzero()) / int(items.count_nonzero())

    @cached_property
    def repeats(self) -> bool:
        """Whether lists may hold the items that a user has had."""
        if self.declared_repeats is not None or self.unrated is None:
            return bool(self.declared_repeats)
        return bool(np.mean(np.diff(self.unrated.cells, prepend=-1) == 0) >= REPEATING_SHARE)

    @cached_property
    def counts(self) -> tuple[Tensor, Tensor]:
        """How many ratings each user and each item has. (U,), (I,)."""
        return (
            self.users.bincount(minlength=self.n_users),
            self.items.bincount(minlength=self.n_items),
        )

    @cached_property
    def scale(self) -> tuple[float, float]:
        """As declared, or else the span of these very ratings, so a split leaks nothing."""
        if self.is_implicit:
            return self.declared_scale or (0.0, 1.0)
        return self.declared_scale or (self.values.min().item(), self.values.max().item())

    @cached_property
    def latest_time(self) -> float:
        times = self.histories.times
        return np.nan if times is None else times.max().item()

    @property
    def relevant(self) -> float:
        """The lowest rating that counts as liked."""
        if self.declared_relevant is not None:
            return self.declared_relevant
        low, high = self.scale
        return low + RELEVANT_SHARE * (high - low)

    @property
    def disliked(self) -> float:
        """The highest rating that counts as disliked: 2.5 on a scale of 1 to 5."""
        low, relevant = self.scale[0], self.relevant
        return (low + relevant) / 2 if low < relevant else -np.inf

    def select(self, mask: Tensor) -> Self:
        """The marked ratings and no unrated event, under the same ids. (N,)."""
        chosen = mask.to(self.values.device).nonzero().squeeze(1)
        tensors: dict[str, Any] = {name: t[chosen] for name, t in self.tensors().items()}
        part = replace(self, **tensors, other_events=None, unrated=None)
        if (others := self.other_events) is None or len(part) == 0:
            return part
        cells, wanted = part._as_events().cells, others.cells
        found = cells[cells.searchsorted(wanted).clip(max=len(cells) - 1)]
        return replace(part, other_events=others.take(found == wanted))

    def select_events(self, mask: Tensor) -> Self:
        """The marked events of `histories`, rated or not."""
        if self.unrated is None:
            return self.select(mask)
        unrated = self.histories.events.values.isnan()
        log = self.unrated.take(mask[unrated].cpu().numpy())
        return replace(self.select(mask[~unrated]), unrated=log if len(log) else None)

    def reindexed(self, user_ids: pd.Index, item_ids: pd.Index) -> Self:
        """Under other ids, which hold all that have ratings, and keep them in the same order."""
        users, items = user_ids.get_indexer(self.user_ids), item_ids.get_indexer(self.item_ids)
        reviews, others = self.reviews, self.other_events
        if reviews is not None:
            reviews = reviews.assign(item=items[reviews["item"]])
        return replace(
            self,
            user_ids=user_ids,
            item_ids=item_ids,
            users=torch.from_numpy(users).to(self.users.device)[self.users],
            items=torch.from_numpy(items).to(self.items.device)[self.items],
            item_table=_moved(self.item_table, self.item_ids, item_ids),
            user_table=_moved(self.user_table, self.user_ids, user_ids),
            reviews=None if reviews is None else reviews[reviews["item"] >= 0],
            other_events=None if others is None else others.reindexed(user_ids, item_ids),
            unrated=self.unrated and (self.unrated.reindexed(user_ids, item_ids) or None),
        )

    def with_log(self, log: EventLog) -> Self:
        """With other events under the same ids, and the same side data and settings."""
        made = Ratings.from_events(log).to(str(self.users.device))
        names = (*TENSORS, "other_events", "unrated")
        return replace(self, **{name: getattr(made, name) for name in names})

    def with_sorted_ids(self) -> Self:
        """An update appends its new ids, and a fit needs them all in order."""
        if self.user_ids.is_monotonic_increasing and self.item_ids.is_monotonic_increasing:
            return self
        moved = self.reindexed(self.user_ids.sort_values(), self.item_ids.sort_values())
        return moved.with_log(moved.events)

    def well_rated(self, least: int) -> Self:
        """Without the users and items that are in fewer than `least` pairs, counted once."""
        if least <= 1:
            return self
        users, items = (counts >= least for counts in self.activity)
        events = self.histories.events
        kept = self.select_events(users[events.rows] & items[events.columns])
        if kept.n_events == 0:
            raise PeerageError(f"dataset.min_ratings={least} leaves none of {self.counted()}")
        kept = kept.reindexed(self.user_ids[users.numpy()], self.item_ids[items.numpy()])
        note = f"{self.counted(self.n_events - kept.n_events)} left out by min_ratings={least}"
        return replace(kept, notes=(*self.notes, note))

    def locate(self, other: "Ratings") -> tuple[Tensor, Tensor]:
        """The other's pairs in our index, with -1 for an id that we lack. (M,), (M,)."""
        return self._located(other, other.users, other.items)

    def locate_events(self, other: "Ratings") -> tuple[Tensor, Tensor]:
        """As `locate`, for all the events of the other's `histories`."""
        events = other.histories.events
        return self._located(other, events.rows, events.columns)

    def relevant_pairs(self, test: "Ratings") -> tuple[SparseRows, Tensor]:
        """The test pairs that lists should find, and their items in our index, or -1.

        Those are liked or unrated, and new to their user unless lists may repeat items.
        """
        pairs = test.to(str(self.users.device)).histories.pairs
        users, items = self._located(test, pairs.rows, pairs.columns)
        relevant = ~(pairs.values < self.relevant)
        if not self.repeats and (self.unrated is not None or test.unrated is not None):
            had = self.histories.pairs
            cells = torch.where((users >= 0) & (items >= 0), users * self.n_items + items, -1)
            relevant &= ~torch.isin(cells, had.rows * self.n_items + had.columns)
        return pairs.where(relevant), items[relevant]

    def _located(self, other: "Ratings", users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        users = torch.from_numpy(self.user_index.find(other.user_ids))[users.cpu()]
        items = torch.from_numpy(self.item_index.find(other.item_ids))[items.cpu()]
        return users.to(self.users.device), items.to(self.users.device)

    def to(self, device: str) -> Self:
        if self.users.to(device) is self.users:
            return self
        return replace(self, **{name: t.to(device) for name, t in self.tensors().items()})  # type: ignore[arg-type]

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name in TENSORS if (tensor := getattr(self, name)) is not None}

    def to_frame(self) -> pd.DataFrame:
        """A row per rating: user, item, rating and, where known, timestamp and weight.

        A log of implicit feedback has a row per event, and no rating.
        """
        if self.is_implicit:
            return self.events.to_frame().drop(columns="rating")
        return self._as_events().to_frame()

    def digest(self) -> str:
        """Equal for equal ids, ratings and times, whatever file they came from."""
        ids = json.dumps([self.user_ids.tolist(), self.item_ids.tolist()])
        tensors = list(self.tensors().values())
        if self.unrated is not None:
            own = self.histories
            parts = (own.events.rows, own.events.columns, own.times, own.weights)
            tensors += [part for part in parts if part is not None]
        return tensor_digest(ids, tensors)[:16]

    def side_digest(self) -> str:
        """Equal for equal side tables and reviews."""
        tables = [None if t is None else t.to_dict("list") for t in (self.item_table, self.reviews)]
        tables += [] if self.user_table is None else [self.user_table.to_dict("list")]
        return hashlib.sha256(json.dumps(tables).encode()).hexdigest()[:16]


def _moved(table: pd.DataFrame | None, ids: pd.Index, new_ids: pd.Index) -> pd.DataFrame | None:
    if table is None or ids is new_ids:
        return table
    return table.set_axis(ids).reindex(new_ids, fill_value="").reset_index(drop=True)


def _unrated_events(log: EventLog, chosen: np.ndarray) -> EventLog:
    if log.timestamps is not None and np.isnan(log.timestamps).any():
        log = replace(log, timestamps=with_missing_times_first(log.users, log.timestamps))
    return replace(log, titles=None).take(chosen).in_order()


def read_ratings(path: Paths, **options: Any) -> Ratings:
    """Read a file, a folder, a pattern or a list of files. See `Reader` for the options."""
    return Ratings.read(path, Reader(**options))


def read_events(source: Any, **options: Any) -> EventLog:
    """Read files or a frame, and keep every row. The options are those of `read_ratings`."""
    return Reader(**options).read(source)


def as_ratings(data: Any) -> Ratings:
    """From `Ratings`, an `EventLog`, a frame of any library, or a SciPy matrix."""
    if isinstance(data, EventLog):
        return Ratings.from_events(data.with_sorted_ids()).learnable()
    if is_frame(data):
        return Ratings.from_frame(data)
    if hasattr(data, "tocoo"):
        return Ratings.from_sparse(data)
    if not isinstance(data, Ratings) or data.n_events == 0:
        raise PeerageError("fit needs some Ratings or a DataFrame; see peerage.read_ratings")
    return data.with_sorted_ids()
