"""`Ratings`: ids, index tensors, the scale, and what is known of the items."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_numeric_dtype
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike, tensor_digest
from peerage.data.io.table import Table
from peerage.data.reading import Entries, Reader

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

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **options: Any) -> Self:
        """Read a DataFrame. The options are those of `peerage.read_ratings`.

        >>> frame = pd.DataFrame({"user": [1, 1, 2], "item": list("xyx"), "rating": [5, 3, 4]})
        >>> Ratings.from_frame(frame)
        Ratings(3 ratings, 2 users, 2 items, scale 3 to 5)
        """
        reader = Reader(**options)
        if any(frame.index.names) or (
            reader.layout == "wide" and not is_numeric_dtype(frame.index)
        ):
            frame = frame.copy().reset_index()  # The copy spares a wide frame pandas' warning.
        return cls.from_table(Table.from_frame(frame), reader)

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
    def from_table(cls, table: Table, reader: Reader) -> Self:
        return cls.from_entries(reader.entries(table), table.origin, reader.scale).learnable()

    @classmethod
    def from_entries(
        cls, entries: Entries, origin: str, scale: tuple[float, float] | None = None
    ) -> Self:
        """Drop empty ratings, sort, and resolve repeats: the latest counts, or else their mean."""
        rated = ~np.isnan(entries.values)
        if not rated.any():
            raise PeerageError(f"{origin} holds no ratings")
        rows = slice(None) if rated.all() else rated
        pairs = torch.from_numpy(entries.users[rows] << 32 | entries.items[rows])
        pairs, order = pairs.sort(stable=True)

        def in_order(column: np.ndarray) -> Tensor:
            return torch.from_numpy(np.require(column[rows], requirements="W")).gather(0, order)

        values = in_order(entries.values)
        times = None if entries.timestamps is None else in_order(entries.timestamps)
        pairs, values, times = _resolve_repeats(pairs, values, times)
        repeats = len(order) - len(pairs)
        rule = "their mean" if times is None else "the latest"
        notes = (
            *entries.notes,
            f"{repeats:,} repeats resolved" + f" ({rule} counts)" * (repeats > 0),
            f"{int((~rated).sum()):,} empty ratings",
        )
        users, items = pairs >> 32, pairs & 0xFFFFFFFF
        ids = entries.user_ids, entries.item_ids
        return cls(*ids, users, items, values.float(), times, scale, notes=notes)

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
        users = torch.from_numpy(self.user_ids.get_indexer(other.user_ids))[other.users.cpu()]
        items = torch.from_numpy(self.item_ids.get_indexer(other.item_ids))[other.items.cpu()]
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
                "user": self.user_ids[arrays["users"]],
                "item": self.item_ids[arrays["items"]],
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


def _resolve_repeats(
    pairs: Tensor, values: Tensor, times: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Average each run of equal pairs over those at its latest time. Uses up the inputs."""
    again = torch.nn.functional.pad(pairs[1:] == pairs[:-1], (1, 0))
    runs = (again | again.roll(-1)).nonzero().squeeze(1)
    if len(runs) == 0:
        return pairs, values, times
    firsts, counts = runs[~again[runs]], pairs[runs].unique_consecutive(return_counts=True)[1]
    counted = values.new_ones(len(runs))
    if times is not None:
        latest = torch.segment_reduce(times[runs], "max", lengths=counts)
        counted = (times[runs] == latest.repeat_interleave(counts)).double()
        times[firsts] = latest
    total = torch.segment_reduce(values[runs] * counted, "sum", lengths=counts)
    values[firsts] = total / torch.segment_reduce(counted, "sum", lengths=counts)
    kept = (~again).nonzero().squeeze(1)
    return (
        pairs.gather(0, kept),
        values.gather(0, kept),
        None if times is None else times.gather(0, kept),
    )


def read_ratings(path: PathLike, **options: Any) -> Ratings:
    """Read a file of ratings. See `Reader` for the options."""
    reader = Reader(**options)
    return Ratings.from_table(reader.open(path), reader)
