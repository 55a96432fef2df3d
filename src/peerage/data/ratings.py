"""`Ratings`: ids, index tensors, the scale, and what is known of the items."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.files import tensor_digest
from peerage.data.ids import IdIndex, IdType
from peerage.data.io.packing import Paths
from peerage.data.reading import Entries, Reader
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
        return cls.from_entries(reader.read(source), reader.scale).learnable()

    @classmethod
    def from_entries(cls, entries: Entries, scale: tuple[float, float] | None = None) -> Self:
        """Drop empty ratings, sort, and resolve repeats: the latest counts, or else their mean."""
        rated = ~np.isnan(entries.values)
        if not (count := int(np.count_nonzero(rated))):
            raise PeerageError(f"{entries.origin} holds no ratings")
        rows = slice(None) if count == len(rated) else rated
        times = None if entries.timestamps is None else entries.timestamps[rows]
        users, items, values, times = sorted_pairs(
            entries.users[rows], entries.items[rows], entries.values[rows], times
        )
        untimed = 0 if times is None else int(np.count_nonzero(np.isnan(times)))
        if times is not None and untimed:
            times = with_missing_times_first(users, times)
        repeats = count - len(users)
        rule = "their mean" if times is None else "the latest"
        notes = (
            *entries.notes,
            f"{repeats:,} repeats resolved" + f" ({rule} counts)" * (repeats > 0),
            f"{len(rated) - count:,} empty ratings",
            *[f"{untimed:,} ratings with no time count as their user's earliest"] * (untimed > 0),
        )
        return cls(
            entries.user_ids,
            entries.item_ids,
            torch.from_numpy(users),
            torch.from_numpy(items),
            torch.from_numpy(values),
            None if times is None else torch.from_numpy(times),
            scale,
            notes=notes,
            id_types=entries.id_types,
            column_names=entries.column_names,
            inputs=entries.inputs,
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

    @property
    def relevant(self) -> float:
        """The lowest rating that counts as liked."""
        if self.declared_relevant is not None:
            return self.declared_relevant
        low, high = self.scale
        return low + RELEVANT_SHARE * (high - low)

    def select(self, mask: Tensor) -> Self:
        """The marked ratings, under the same ids. (N,) bool."""
        chosen = mask.to(self.values.device).nonzero().squeeze(1)
        return replace(self, **{name: t[chosen] for name, t in self.tensors().items()})  # type: ignore[arg-type]

    def well_rated(self, least: int) -> Self:
        """Without the users and items that have fewer than `least` ratings, counted once."""
        if least <= 1:
            return self
        users, items = (counts >= least for counts in self.counts)
        kept = self.select(users[self.users] & items[self.items])
        if len(kept) == 0:
            raise PeerageError(f"dataset.min_ratings={least} leaves none of {len(self):,} ratings")
        moved, table, reviews = items.cumsum(0) - 1, self.item_table, self.reviews
        if reviews is not None:
            reviews = reviews[items.numpy()[reviews["item"]]]
            reviews = reviews.assign(item=moved.numpy()[reviews["item"]])
        note = f"{len(self) - len(kept):,} ratings left out by min_ratings={least}"
        return replace(
            kept,
            user_ids=self.user_ids[users.numpy()],
            item_ids=self.item_ids[items.numpy()],
            users=(users.cumsum(0) - 1)[kept.users],
            items=moved[kept.items],
            item_table=None if table is None else table[items.numpy()].reset_index(drop=True),
            reviews=reviews,
            notes=(*self.notes, note),
        )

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
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.tensors().items()}
        frame = pd.DataFrame(
            {
                "user": self.user_index.labels[arrays["users"]],
                "item": self.item_index.labels[arrays["items"]],
                "rating": arrays["values"],
            }
        )
        return frame if self.timestamps is None else frame.assign(timestamp=arrays["timestamps"])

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
