"""For each (row, column) pair, let the k best rows that rated the column vote."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.neighbors.blocks import padded_width
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.topk import top_k
from peerage.runtime import Runtime, spans

# From ranking scores to weights: it keeps their order, and gives 0 to whoever may not vote.
Weigh = Callable[[Tensor], Tensor]

SHORTLIST_PER_NEIGHBOR = 8
# Making one shortlist costs about as much as scanning this many raters per place on it.
SHORTLIST_COST = 50
BYTES_PER_CANDIDATE = 40
CACHE_MB = 24


def weighted_average(weights: Tensor, deviations: Tensor) -> Tensor:
    """sum(w d) / sum(|w|), or NaN where nobody has weight. (..., K), (..., K) -> (...)."""
    return (weights * deviations).sum(dim=-1) / weights.abs().sum(dim=-1)


class Votes(NamedTuple):
    """The terms of one weighted average. (K,) each."""

    others: Tensor
    weights: Tensor
    ratings: Tensor
    contributions: Tensor

    @classmethod
    def of(cls, others: Tensor, weights: Tensor, deviations: Tensor, means: Tensor) -> "Votes":
        contributions = weights * deviations / weights.abs().sum()
        # Adding the mean back leaves rounding error in the rating's last digits.
        ratings = (deviations.double() + means[others]).round(decimals=5)
        return cls(others, weights, ratings, contributions)


class Chosen(NamedTuple):
    """The neighbours of C pairs. A place with no neighbour has no weight."""

    pairs: Tensor  # (C,)
    weights: Tensor  # (C, k)
    values: Tensor  # (C, k)


class _Bucket(NamedTuple):
    """The columns with about W raters: who they are, and their values. (columns, W) each."""

    raters: Tensor
    values: Tensor


class Voters:
    """Who rated each column of `by_column`, with a value for each, such as their deviation.

    A pair is settled by scanning its column's raters. Where columns have many, it is cheaper to
    sort each row's best few hundred once and walk down that shortlist; a pair that the shortlist
    leaves short of k is scanned after all. Both ways pick the same neighbours.
    """

    def __init__(self, by_column: SparseRows, k: int, runtime: Runtime) -> None:
        self.by_column, self._nobody = by_column, by_column.n_columns
        self.k = min(k, self._nobody)
        self._runtime = runtime
        self._length = SHORTLIST_PER_NEIGHBOR * self.k + 16
        self._popular = by_column.counts * SHORTLIST_PER_NEIGHBOR >= self._nobody
        self._popular &= self.by_column.counts > 2 * self._length
        self._fill_buckets()

    def shortlists_pay(self, n_rows: int, columns: Tensor) -> bool:
        """Whether to use shortlists for pairs with these columns, spread over `n_rows` rows."""
        scanned = (self.by_column.counts * self._popular)[columns].sum()
        return bool(scanned > SHORTLIST_COST * self._length * n_rows)

    def vote(
        self, scores: Tensor, weigh: Weigh, rows: Tensor, columns: Tensor, *, shortlists: bool
    ) -> Tensor:
        """The neighbours' mean value, NaN with none. (B, padded R), (P,), (P,) -> (P,)."""
        votes = scores.new_empty(len(rows))
        for pairs, weights, values in self.choose(
            scores, weigh, rows, columns, shortlists=shortlists
        ):
            votes[pairs] = weighted_average(weights, values)
        return votes

    def choose(
        self, scores: Tensor, weigh: Weigh, rows: Tensor, columns: Tensor, *, shortlists: bool
    ) -> Iterator[Chosen]:
        """Cover the pairs. Where one comes twice, the later choice stands."""
        unsettled = torch.ones_like(rows, dtype=torch.bool)
        if shortlists:
            pairs = self._popular[columns].nonzero().squeeze(1)
            yield from self._walk(scores, weigh, rows, columns, pairs, unsettled)
        pairs = unsettled.nonzero().squeeze(1)
        buckets, order = self._bucket_of[columns[pairs]].sort(stable=True)
        sizes = buckets.bincount(minlength=len(self._buckets)).tolist()
        for bucket, members in zip(self._buckets, pairs[order].split(sizes), strict=True):
            for part in self._chunks(members, bucket.raters.size(1)):
                yield Chosen(part, *self._scan(scores, weigh, rows[part], columns[part], bucket))

    def _chunks(self, pairs: Tensor, candidates: int) -> list[Tensor]:
        size = self._runtime.block_size(candidates * BYTES_PER_CANDIDATE, cache_mb=CACHE_MB)
        return [pairs[span] for span in spans(len(pairs), size)]

    def _scan(
        self, scores: Tensor, weigh: Weigh, rows: Tensor, columns: Tensor, bucket: _Bucket
    ) -> tuple[Tensor, Tensor]:
        slots = self._slot_of[columns]
        candidates = _lookup(scores, rows, bucket.raters.index_select(0, slots))  # (P, W)
        if candidates.size(1) <= self.k:
            return weigh(candidates), bucket.values[slots]
        chosen = top_k(candidates, self.k)  # (P, k)
        return weigh(candidates.gather(1, chosen)), _lookup(bucket.values, slots, chosen)

    def _walk(
        self,
        scores: Tensor,
        weigh: Weigh,
        rows: Tensor,
        columns: Tensor,
        pairs: Tensor,
        short: Tensor,
    ) -> Iterator[Chosen]:
        """Choose for `pairs` from shortlists, and mark in `short` those that were left short."""
        listed = top_k(scores, self._length, in_order=True)  # (B, L)
        listed_weights = weigh(scores.gather(1, listed))
        rated, values, slot_of = self._popular_columns
        ranks = torch.arange(1, self.k + 1, dtype=torch.int32, device=rows.device)
        for part in self._chunks(pairs, self._length):
            own, slots = rows[part], slot_of[columns[part]]
            met = _lookup(rated, slots, listed.index_select(0, own))  # (P, L)
            places = torch.searchsorted(met.cumsum(1, dtype=torch.int32), ranks.repeat(len(own), 1))
            found = places < self._length  # (P, k)
            places = places.clamp_max_(self._length - 1).add_(own[:, None], alpha=self._length)
            weights = listed_weights.take(places).mul_(found)
            short[part] = ~found[:, -1] & (listed_weights[own, -1] > 0)
            yield Chosen(part, weights, _lookup(values, slots, listed.take(places)))

    @cached_property
    def _popular_columns(self) -> tuple[Tensor, Tensor, Tensor]:
        """Popular columns as dense rows (who rated, their values), and each column's row there."""
        popular = self.by_column.take(self._popular.nonzero().squeeze(1))
        marks = popular.with_values(torch.ones_like(popular.rows, dtype=torch.bool))
        width = padded_width(self._nobody)
        return marks.dense(0, width), popular.dense(0, width), self._popular.cumsum(0) - 1

    def _fill_buckets(self) -> None:
        """Pad each column's raters to the next of k, 32, 48, 64, 96 .., so that pairs batch."""
        counts = self.by_column.counts
        widths = [step << power for power in range(3, 30) for step in (2, 3)]
        ladder = counts.new_tensor([self.k, *(width for width in widths if width > self.k)])
        used, self._bucket_of = ladder[torch.searchsorted(ladder, counts)].unique(
            return_inverse=True
        )
        self._slot_of = torch.empty_like(counts)
        self._buckets = []
        for number, width in enumerate(used.tolist()):
            columns = (self._bucket_of == number).nonzero().squeeze(1)
            self._slot_of[columns] = torch.arange(len(columns), device=columns.device)
            taken = self.by_column.take(columns)
            filled = torch.arange(width, device=columns.device) < counts[columns, None]
            raters = counts.new_full(filled.shape, self._nobody).masked_scatter_(
                filled, taken.columns
            )
            values = taken.values.new_zeros(filled.shape).masked_scatter_(filled, taken.values)
            self._buckets.append(_Bucket(raters, values))


def _lookup(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """matrix[rows[:, None], columns], faster; uses up `columns`. (P,), (P, W) -> (P, W)."""
    places = columns.add_(rows[:, None], alpha=matrix.size(1))
    return matrix.view(1, -1).expand(len(rows), -1).gather(1, places)
