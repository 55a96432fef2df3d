"""`Histories`: each user's events as tensors, which is what rankers and splits read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows, sum_runs
from peerage.core.topk import as_integers


@dataclass(frozen=True, eq=False)
class Histories:
    """N events of R users, sorted by user and item. A repeated pair has its rating last."""

    events: SparseRows  # R x I: the rating, or NaN for an event with none
    times: Tensor | None = None  # (N,) float64
    weights: Tensor | None = None  # (N,)

    def __len__(self) -> int:
        return len(self.events.rows)

    @cached_property
    def repeats(self) -> Tensor:
        """How many events each of the P pairs has. (P,)."""
        counts = self._cells.unique_consecutive(return_counts=True)[1]
        # Where no pair repeats, one number stands for all.
        return counts.new_ones(1).expand(len(self)) if len(counts) == len(self) else counts

    @cached_property
    def pairs(self) -> SparseRows:
        """One entry for each pair: its rating, or NaN."""
        if len(self.repeats) == len(self):
            return self.events
        return self.events.select(self.repeats.cumsum(0) - 1)

    @cached_property
    def pattern(self) -> SparseRows:
        """X: 1 for each pair."""
        return self.pairs.pattern()

    @cached_property
    def amounts(self) -> Tensor:
        """Each pair's summed weights, or else its number of events. (P,)."""
        return self.repeats.float() if self.weights is None else self.by_pair(self.weights)

    @cached_property
    def steps(self) -> Tensor:
        """How many of the user's distinct times are later than each event. (N,) int32."""
        events, order = self.events, self.in_time_order
        if self.times is None or len(self) == 0:
            return torch.zeros_like(events.rows, dtype=torch.int32)
        times = self.times[order]
        # `order` keeps each user's events together, so `events.rows` holds for it too.
        begins = (times != times.roll(1)) | (events.rows != events.rows.roll(1))
        numbers = begins.cumsum(0, dtype=torch.int32)
        latest = numbers[events.per_entry(events.offsets[1:]) - 1]
        return torch.empty_like(numbers).index_copy_(0, order, latest - numbers)

    @cached_property
    def in_time_order(self) -> Tensor:
        """The events' positions, sorted by user and then time. (N,)."""
        rows = self.events.rows
        if self.times is None:
            return torch.arange(len(rows), device=rows.device)
        order = as_integers(self.times + 0.0).argsort(stable=True)
        return order[rows[order].int().argsort(stable=True)]

    @cached_property
    def basket_sizes(self) -> Tensor:
        """How many events each of a user's distinct times has, along `in_time_order`."""
        keys = self.events.rows * len(self) - self.steps[self.in_time_order]
        return keys.unique_consecutive(return_counts=True)[1]

    def by_pair(self, values: Tensor) -> Tensor:
        """Sum over each pair's events. (N, ...) -> (P, ...)."""
        return values if len(self.repeats) == len(self) else sum_runs(values, self.repeats)

    def by_event(self, values: Tensor) -> Tensor:
        """Give each event its pair's value. (P,) -> (N,)."""
        if len(self.repeats) == len(self):
            return values
        return values.repeat_interleave(self.repeats, output_size=len(self))

    def take(self, rows: Tensor) -> Self:
        """Some users' events, where -1 gives none. (B,)."""
        positions, runs = self.events.entries_of(rows)
        return self._at(positions, runs, len(rows))

    def select(self, positions: Tensor) -> Self:
        """Some events, by their rising positions. (M,)."""
        return self._at(positions, self.events.rows[positions], self.events.n_rows)

    def joined(self, later: "Histories") -> Self:
        """With more events, in any order. A later rating of a pair replaces the earlier one."""
        old, new = self.events, later.events
        rows, columns, values = (
            torch.cat([getattr(old, name), getattr(new, name)])
            for name in ("rows", "columns", "values")
        )
        times = weights = None
        if self.times is not None and later.times is not None:
            times = torch.cat([self.times, later.times])
        if self.weights is not None or later.weights is not None:
            weights = torch.cat([self._weights_or_ones(), later._weights_or_ones()])
        rated = ~values.isnan()
        keys, order = (2 * (rows * old.n_columns + columns) + rated).sort(stable=True)
        replaced = torch.nn.functional.pad(keys[1:] == keys[:-1], (0, 1))[: len(keys)]
        order = order[~(replaced & rated[order])]
        both = type(self)(
            SparseRows(rows, columns, values, old.n_rows, old.n_columns), times, weights
        )
        return both._at(order, rows[order], old.n_rows)

    @property
    def _cells(self) -> Tensor:
        return self.events.rows * self.events.n_columns + self.events.columns

    def _weights_or_ones(self) -> Tensor:
        return torch.ones_like(self.events.values) if self.weights is None else self.weights

    def _at(self, positions: Tensor, rows: Tensor, n_rows: int) -> Self:
        events = self.events
        columns, values = (t.index_select(0, positions) for t in (events.columns, events.values))
        times, weights = (t if t is None else t[positions] for t in (self.times, self.weights))
        return type(self)(
            SparseRows(rows, columns, values, n_rows, events.n_columns), times, weights
        )
