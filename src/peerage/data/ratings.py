"""`Ratings`: one rating for each pair of an event log, its scale, and the items' side data."""

import hashlib
import json
import math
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
from peerage.core.sparse import SparseRows
from peerage.data.events import EventLog
from peerage.data.ids import IdIndex, IdType
from peerage.data.io.packing import Paths
from peerage.data.reading import Reader
from peerage.data.repeats import sorted_pairs, with_missing_times_first

TENSORS = ("users", "items", "values", "timestamps")
RELEVANT_SHARE = 0.75


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """N ratings, one per (user, item), sorted by user and then item.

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
    # The events that no rating equals: those of repeated pairs, and those with no rating.
    other_events: EventLog | None = None
    name: str | None = None  # Of a named set.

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
        """Read a SciPy users x items matrix. Each stored entry is a rating, a stored 0 too."""
        entries, columns = matrix.tocoo(), {}
        sides = zip(("user", "item"), (user_ids, item_ids), matrix.shape, strict=True)
        for (role, ids, count), places in zip(sides, (entries.row, entries.col), strict=True):
            if ids is not None and len(ids) != count:
                raise PeerageError(f"the matrix has {count} {role}s, but {role}_ids has {len(ids)}")
            columns[role] = places if ids is None else pd.Index(ids)[places]
        return cls.from_frame(pd.DataFrame({**columns, "rating": entries.data}), **options)

    @classmethod
    def read(cls, source: Any, reader: Reader) -> Self:
        log = reader.read(source)
        # Arrow would keep the memory of the raw cells, which is several times that of the ratings.
        pa.default_memory_pool().release_unused()
        return cls.from_events(log, reader.scale).learnable()

    @classmethod
    def from_events(cls, log: EventLog, scale: tuple[float, float] | None = None) -> Self:
        """Drop empty ratings, sort, and resolve repeats: the latest counts, or else their mean."""
        rated = ~np.isnan(log.ratings)
        if not (count := int(np.count_nonzero(rated))):
            raise PeerageError(f"{log.origin} holds no ratings")
        rows = slice(None) if count == len(rated) else rated
        times = None if log.timestamps is None else log.timestamps[rows]
        users, items, values, times, others = sorted_pairs(
            log.users[rows], log.items[rows], log.ratings[rows], times
        )
        if count < len(rated):
            others = np.concatenate([np.flatnonzero(rated)[others], np.flatnonzero(~rated)])
        untimed = 0 if times is None else int(np.count_nonzero(np.isnan(times)))
        if times is not None and untimed:
            times = with_missing_times_first(users, times)
        repeats = count - len(users)
        rule = "their mean" if times is None else "the latest"
        notes = (
            *log.notes,
            f"{repeats:,} repeats resolved" + f" ({rule} counts)" * (repeats > 0),
            f"{len(rated) - count:,} empty ratings",
            *[f"{untimed:,} ratings with no time count as their user's earliest"] * (untimed > 0),
        )
        return cls(
            log.user_ids,
            log.item_ids,
            torch.from_numpy(users),
            torch.from_numpy(items),
            torch.from_numpy(values),
            None if times is None else torch.from_numpy(times),
            scale,
            notes=notes,
            id_types=log.id_types,
            column_names=log.column_names,
            inputs=log.inputs,
            other_events=log.take(np.sort(others)) if len(others) else None,
        )

    def as_if_from_a_file(self) -> Self:
        """With text ids and no trace of the source, as every named set has."""
        return replace(self, id_types={}, inputs=())

    def learnable(self) -> Self:
        if self.values.min() == self.values.max():
            raise PeerageError(
                f"every rating is {self.values[0]:g}: this looks like a log of purchases or "
                "clicks, and peerage needs ratings that differ"
            )
        return self

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Ratings({self.summary()})"

    def summary(self) -> str:
        users, items = (int(counts.count_nonzero()) for counts in self.counts)
        scale = "scale {:g} to {:g}".format(*self.scale)
        return f"{len(self):,} ratings, {users:,} users, {items:,} items, {scale}"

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
    def by_user(self) -> SparseRows:
        """The users x items matrix. It shares these tensors."""
        return SparseRows(self.users, self.items, self.values, self.n_users, self.n_items)

    @property
    def events(self) -> EventLog:
        """The log that these ratings are a view of."""
        log, others = self._as_events(), self.other_events
        if others is None:
            return log
        repeats = others.take(~np.isnan(others.ratings))
        return log.take(~np.isin(self._cells(log), self._cells(repeats))).append(others)

    def _as_events(self) -> EventLog:
        arrays = (tensor.cpu().numpy() for tensor in self.tensors().values())
        names = {"id_types": self.id_types, "column_names": self.column_names}
        return EventLog(self.user_ids, self.item_ids, *arrays, inputs=self.inputs, **names)  # type: ignore[arg-type, misc]

    def _cells(self, log: EventLog) -> np.ndarray:
        return log.users.astype(np.int64) * self.n_items + log.items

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
        return self.declared_scale or (self.values.min().item(), self.values.max().item())

    @cached_property
    def latest_time(self) -> float:
        return math.nan if self.timestamps is None else self.timestamps.max().item()

    @property
    def relevant(self) -> float:
        """The lowest rating that counts as liked."""
        if self.declared_relevant is not None:
            return self.declared_relevant
        low, high = self.scale
        return low + RELEVANT_SHARE * (high - low)

    def select(self, mask: Tensor) -> Self:
        """The marked ratings, with the events of those pairs alone, under the same ids. (N,)."""
        chosen = mask.to(self.values.device).nonzero().squeeze(1)
        part = replace(self, **{name: t[chosen] for name, t in self.tensors().items()})  # type: ignore[arg-type]
        if (others := self.other_events) is not None and len(part):
            cells, wanted = self._cells(part._as_events()), self._cells(others)
            found = cells[cells.searchsorted(wanted).clip(max=len(cells) - 1)]
            return replace(part, other_events=others.take(found == wanted))
        return replace(part, other_events=None)

    def reindexed(self, user_ids: pd.Index, item_ids: pd.Index) -> Self:
        """Under other ids, which hold all that have ratings, and keep them in the same order."""
        users, items = user_ids.get_indexer(self.user_ids), item_ids.get_indexer(self.item_ids)
        table, reviews, others = self.item_table, self.reviews, self.other_events
        if table is not None:
            table = table.set_axis(self.item_ids).reindex(item_ids, fill_value="")
        if reviews is not None:
            reviews = reviews.assign(item=items[reviews["item"]])
        return replace(
            self,
            user_ids=user_ids,
            item_ids=item_ids,
            users=torch.from_numpy(users).to(self.users.device)[self.users],
            items=torch.from_numpy(items).to(self.items.device)[self.items],
            item_table=None if table is None else table.reset_index(drop=True),
            reviews=None if reviews is None else reviews[reviews["item"] >= 0],
            other_events=None if others is None else others.reindexed(user_ids, item_ids),
        )

    def well_rated(self, least: int) -> Self:
        """Without the users and items that have fewer than `least` ratings, counted once."""
        if least <= 1:
            return self
        users, items = (counts >= least for counts in self.counts)
        kept = self.select(users[self.users] & items[self.items])
        if len(kept) == 0:
            raise PeerageError(f"dataset.min_ratings={least} leaves none of {len(self):,} ratings")
        kept = kept.reindexed(self.user_ids[users.numpy()], self.item_ids[items.numpy()])
        note = f"{len(self) - len(kept):,} ratings left out by min_ratings={least}"
        return replace(kept, notes=(*self.notes, note))

    def locate(self, other: "Ratings") -> tuple[Tensor, Tensor]:
        """The other's pairs in our index, with -1 for an id that we lack. (M,), (M,)."""
        users = torch.from_numpy(self.user_index.find(other.user_ids))[other.users.cpu()]
        items = torch.from_numpy(self.item_index.find(other.item_ids))[other.items.cpu()]
        return users.to(self.users.device), items.to(self.users.device)

    def to(self, device: str) -> Self:
        return replace(self, **{name: t.to(device) for name, t in self.tensors().items()})  # type: ignore[arg-type]

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name in TENSORS if (tensor := getattr(self, name)) is not None}

    def to_frame(self) -> pd.DataFrame:
        """A row per rating: user, item, rating and, where known, timestamp."""
        return self._as_events().to_frame()

    def digest(self) -> str:
        """Equal for equal ids, ratings and times, whatever file they came from."""
        ids = json.dumps([self.user_ids.tolist(), self.item_ids.tolist()])
        return tensor_digest(ids, self.tensors().values())[:16]

    def side_digest(self) -> str:
        """Equal for equal item tables and reviews."""
        tables = [None if t is None else t.to_dict("list") for t in (self.item_table, self.reviews)]
        return hashlib.sha256(json.dumps(tables).encode()).hexdigest()[:16]


def read_ratings(path: Paths, **options: Any) -> Ratings:
    """Read a file, a folder, a pattern or a list of files. See `Reader` for the options."""
    return Ratings.read(path, Reader(**options))


def read_events(source: Any, **options: Any) -> EventLog:
    """Read files or a frame, and keep every row. The options are those of `read_ratings`."""
    return Reader(**options).read(source)
