"""For each (row, column) pair, choose the k best rows that rated the column."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import Runtime, spans
from peerage.core.sparse import SparseRows
from peerage.core.topk import look_up, padded_width, take_cells, top_k
from peerage.neighbors.scores import Scores, Shortlist

# From ranking scores to weights: it keeps their order, and gives 0 to whoever may not vote.
Weigh = Callable[[Tensor], Tensor]

SHORTLIST_PER_NEIGHBOR = 8
# Making one shortlist costs about as much as scanning this many raters per place on it, and this
# many per row that it is picked from.
SHORTLIST_COST, ROW_COST = 30, 0.2
SCANNED_TOGETHER, FEW_RATERS = 3, 6
BYTES_PER_CANDIDATE = 40
CACHE_MB = 64


class Chosen(NamedTuple):
    """The neighbours of C pairs under one ranking. A place with no neighbour has no weight."""

    ranking: int
    pairs: Tensor  # (C,)
    weights: Tensor  # (C, k or fewer)
    values: Tensor


class _Bucket(NamedTuple):
    """The columns with about W raters: who they are, and their values. (columns, W) each."""

    raters: Tensor
    values: Tensor


class NeighborSearch:
    """`by_column` has the raters of each column, with a value for each, such as a deviation.

    A pair is settled by scanning its column's raters. Where columns have many, it is cheaper to
    sort each row's best few hundred once and walk down that shortlist; a pair that the shortlist
    leaves short of k is scanned after all. Both ways pick the same neighbours, in order if asked.
    """

    def __init__(
        self,
        by_column: SparseRows,
        k: int,
        runtime: Runtime,
        weigh: Weigh = torch.relu,
        *,
        in_order: bool = False,
    ) -> None:
        self.by_column, self._n_rows = by_column, by_column.n_columns
        self.k, self.weigh = min(k, self._n_rows), weigh
        self.runtime, self._in_order = runtime, in_order
        self._length = SHORTLIST_PER_NEIGHBOR * self.k + 16
        self._popular = by_column.counts * SHORTLIST_PER_NEIGHBOR >= self._n_rows
        self._popular &= self.by_column.counts > 2 * self._length
        self._fill_buckets()

    def shortlists_pay(self, n_rows: int, columns: Tensor) -> bool:
        """Whether to use shortlists for pairs with these columns, spread over `n_rows` rows."""
        scanned = (self.by_column.counts * self._popular)[columns].sum()
        return bool(scanned > n_rows * (SHORTLIST_COST * self._length + ROW_COST * self._n_rows))

    def choose(
        self, scores: Scores, rows: Tensor, columns: Tensor, *, shortlists: bool
    ) -> Iterator[Chosen]:
        """Cover the pairs (P,) under each ranking. Where one comes twice, the later stands."""
        unsettled = rows.new_ones(scores.n_rankings, len(rows), dtype=torch.bool)
        if shortlists:
            for ranking, shortlist in enumerate(scores.shortlists(self._length, self.runtime)):
                yield from self._walk(ranking, shortlist, rows, columns, unsettled[ranking])
        # Rankings that scan the same pair share its lookups, and near ones mostly scan the same.
        always = unsettled.all(dim=0)
        yield from self._scan(scores, slice(0, scores.n_rankings), rows, columns, always)
        if shortlists and scores.n_rankings > 1:
            for near in spans(scores.n_rankings, SCANNED_TOGETHER):
                wanted = unsettled[near].any(dim=0) & ~always
                yield from self._scan(scores, near, rows, columns, wanted)

    def _chunks(self, pairs: Tensor, candidates: int) -> tuple[Tensor, ...]:
        size = self.runtime.block_size(candidates * BYTES_PER_CANDIDATE, cache_mb=CACHE_MB)
        return pairs.split(size) if len(pairs) else ()

    def _scan(
        self, scores: Scores, rankings: slice, rows: Tensor, columns: Tensor, wanted: Tensor
    ) -> Iterator[Chosen]:
        pairs = wanted.nonzero().squeeze(1)
        buckets, order = self._bucket_of[columns[pairs]].sort(stable=True)
        sizes = buckets.bincount(minlength=len(self._buckets)).tolist()
        for bucket, members in zip(self._buckets, pairs[order].split(sizes), strict=True):
            width = bucket.raters.size(1)
            for part in self._chunks(members, width):
                slots = self._slot_of[columns[part]]
                candidates = scores.at(rows[part], bucket.raters.index_select(0, slots))  # (P, W)
                for ranking in range(rankings.start, rankings.stop):
                    scored = candidates.ranking(ranking)
                    if width <= self.k and not self._in_order:
                        yield Chosen(ranking, part, self.weigh(scored), bucket.values[slots])
                        continue
                    chosen = top_k(scored, self.k, in_order=self._in_order)  # (P, k)
                    weights = self.weigh(scored.gather(1, chosen))
                    yield Chosen(ranking, part, weights, look_up(bucket.values, slots, chosen))

    def _walk(
        self, ranking: int, shortlist: Shortlist, rows: Tensor, columns: Tensor, short: Tensor
    ) -> Iterator[Chosen]:
        """Choose for the popular columns, and clear in `short` the pairs that this settles."""
        rated, values, slot_of = self._popular_columns
        listed_weights, more = self.weigh(shortlist.scores), self.weigh(shortlist.bound) > 0
        ranks = torch.arange(1, self.k + 1, dtype=torch.int32, device=rows.device)
        pairs = (short & self._popular[columns]).nonzero().squeeze(1)
        for part in self._chunks(pairs, self._length):
            own, slots = rows[part], slot_of[columns[part]]
            has_rated = look_up(rated, slots, shortlist.others.index_select(0, own))  # (P, L)
            counts = has_rated.cumsum(1, dtype=torch.int32)
            places = torch.searchsorted(counts, ranks.repeat(len(own), 1))  # of the first k raters
            found = places < self._length
            places = places.clamp_max_(self._length - 1).add_(own[:, None], alpha=self._length)
            weights = take_cells(listed_weights, places).mul_(found)
            short[part] = (weights[:, -1] == 0) & more[own]
            others = take_cells(shortlist.others, places)
            yield Chosen(ranking, part, weights, look_up(values, slots, others))

    @cached_property
    def _popular_columns(self) -> tuple[Tensor, Tensor, Tensor]:
        """Popular columns as dense rows (who rated, their values), and each column's row there."""
        popular = self.by_column.take(self._popular.nonzero().squeeze(1))
        marks = popular.with_values(torch.ones_like(popular.rows, dtype=torch.bool))
        width = padded_width(self._n_rows)
        return marks.dense(0, width), popular.dense(0, width), self._popular.cumsum(0) - 1

    def _fill_buckets(self) -> None:
        """Pad each column's raters to the next of 6, k, 32, 48, 64, 96 .., so that pairs batch."""
        by_column, counts = self.by_column, self.by_column.counts
        steps = [step << power for power in range(3, 30) for step in (2, 3)]
        ladder = counts.new_tensor(
            [min(FEW_RATERS, self.k), self.k, *(step for step in steps if step > self.k)]
        )
        widths, self._bucket_of, sizes = ladder[torch.searchsorted(ladder, counts)].unique(
            return_inverse=True, return_counts=True
        )
        order = self._bucket_of.argsort(stable=True)
        self._slot_of = order.argsort() - (sizes.cumsum(0) - sizes)[self._bucket_of]
        areas = widths * sizes
        starts = (areas.cumsum(0) - areas)[self._bucket_of]
        cells = (
            by_column.per_entry(starts + self._slot_of * widths[self._bucket_of]) + by_column.places
        )
        raters, values = (
            part.new_full([int(areas.sum())], blank)
            .index_copy_(0, cells, part)
            .split(areas.tolist())
            for part, blank in ((by_column.columns, self._n_rows), (by_column.values, 0))
        )
        self._buckets = [
            _Bucket(some.view(size, -1), theirs.view(size, -1))
            for some, theirs, size in zip(raters, values, sizes.tolist(), strict=True)
        ]
