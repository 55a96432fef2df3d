"""A pair's neighbours: ratings by similar users, of similar items, and those near in time."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.queries import Queries
from peerage.methods.learned.effort import has_full_rows
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import QueryBlock, query_blocks
from peerage.neighbors.search import NeighborSearch
from peerage.neighbors.similarity import cosine, jaccard, overlap
from peerage.neighbors.sums import ScaledRows, Sums

COSINE_SHIFT, OVERLAP_SHRINKAGE = 0.3, 50
# Residuals in these steps have exact sums.
RESIDUAL_STEPS = 20
PAIRS_AT_ONCE, LEAST_LOAD = 8192, 50
# Comparing everyone measures each pair once, so it costs no more up to about this many pools.
WHOLE_POOLS = 2.7
ITEM_POOLS, POOLED_ITEMS = 5, 8192


class UserSide(NamedTuple):
    """What is known of Q queries from their N ratings."""

    queries: Queries
    residuals: SparseRows  # from `bias`
    # (N + 1, 3): a 1, and the residuals from `bias` and from the factors. The last row is 0.
    signals: Tensor
    statistics: Tensor  # (Q, 6), starting with activity, offset and deviation

    def entries(self) -> SparseRows:
        """Each rating's own position, as its value."""
        positions = torch.arange(len(self.residuals.rows), device=self.signals.device)
        return self.residuals.with_values(positions)


class NeighborFeatures(NamedTuple):
    """K slots for each of C pairs, up to the source's `k`. An empty slot has the entry -1."""

    pairs: Tensor  # (C,) positions among the pairs that were asked for
    entries: Tensor  # (C, K) positions among the source's `ratings`
    features: Tensor  # (C, K, D)


class NeighborSource:
    label: ClassVar[str]  # For explanations.
    n_features: ClassVar[int]
    k: int
    ratings: UserSide  # The neighbours are among these.

    def for_users(self, users: UserSide) -> Self:
        raise NotImplementedError

    def neighbors(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[NeighborFeatures]:
        """Cover the pairs (P,). Where one comes twice, the later stands."""
        raise NotImplementedError

    def signals(self, entries: Tensor) -> Tensor:
        """0 for an empty slot. (C, K) -> (C, K, 3)."""
        table = self.ratings.signals
        return table.index_select(0, entries.flatten().remainder(len(table))).view(
            *entries.shape, -1
        )

    def _none_for(self, pairs: Tensor) -> Iterator[NeighborFeatures]:
        for some in pairs.split(PAIRS_AT_ONCE) if len(pairs) else ():
            features = self.ratings.signals.new_zeros(len(some), 1, self.n_features)
            yield NeighborFeatures(some, torch.full_like(some[:, None], -1), features)


def _rounded(residuals: SparseRows) -> SparseRows:
    return residuals.with_values((residuals.values * RESIDUAL_STEPS).round() / RESIDUAL_STEPS)


def _affinity(sums: Sums) -> list[Tensor]:
    """(cosine + shift) n / (n + shrinkage) sqrt(J), which picks the neighbours; and n."""
    shrunk = jaccard(sums).sqrt_().mul_(sums.n).div_(sums.n + OVERLAP_SHRINKAGE)
    return [cosine(sums).add_(COSINE_SHIFT).mul_(shrunk), overlap(sums)]


class _Rows(NamedTuple):
    sizes: Tensor  # (R,)
    statistics: Tensor  # (R, 3 or more)


class _SimilarRows(NeighborSource):
    """For a (row, column) pair, the ratings of the column by the k rows with most affinity."""

    n_features = 8
    _search: NeighborSearch
    _row_of_entry: Tensor

    def __init__(self, residuals: SparseRows, statistics: Tensor, k: int, runtime: Runtime) -> None:
        rows = ScaledRows(residuals, 1, centered=False)
        self._comparison = Comparison(rows, _affinity, outputs=2)
        self._own = self._others = _Rows(rows.sizes, statistics)
        self._by_statistic, self.k, self._runtime = statistics.T[:3].contiguous(), k, runtime

    def _neighbors(self, rows: Tensor, columns: Tensor) -> Iterator[NeighborFeatures]:
        for block in self._blocks(rows, columns):
            shared = block.measures[1]
            for _, chosen, affinities, entries in block.chosen:
                pairs, others = block.pairs[chosen], self._row_of_entry.take(entries).long()
                n = shared.take(others + block.places[chosen, None] * shared.size(1))
                features = self._features(rows[pairs], others, affinities, n)
                yield NeighborFeatures(pairs, entries.masked_fill(affinities == 0, -1), features)

    def _blocks(self, rows: Tensor, columns: Tensor) -> Iterator[QueryBlock]:
        """A long tail of rows is compared apart from the head, since another way suits it."""
        in_tail = self._comparison.in_long_tail(rows)
        for own in (in_tail.nonzero().squeeze(1), (~in_tail).nonzero().squeeze(1)):
            for block in query_blocks(
                self._comparison, self._search, rows[own], columns[own], "finding neighbours"
            ):
                yield block._replace(pairs=own[block.pairs])

    def _features(self, rows: Tensor, others: Tensor, affinities: Tensor, n: Tensor) -> Tensor:
        """(C,), and (C, K) each -> (C, K, D)."""
        n = n.clamp_min(1)
        union = self._own.sizes[rows, None] + self._others.sizes.take(others) - n
        root_j, shrunk = (n / union.clamp_min(1)).sqrt(), n / (n + OVERLAP_SHRINKAGE)
        cosines = affinities / (root_j * shrunk) - COSINE_SHIFT
        activity, offset, std = (statistic.take(others) for statistic in self._by_statistic)
        gap = (offset - self._own.statistics[rows, 1, None]).abs()
        relative = affinities / affinities.amax(dim=1, keepdim=True).clamp_min(1e-9)
        columns = [2 * cosines, 5 * cosines * shrunk, n.log() / 2 - 1.5, 4 * root_j - 2]
        return torch.stack([*columns, activity, 2 * gap, 3 * std - 2.5, 2 * relative - 1], dim=2)


def heavy_raters(counts: Tensor, ratings: int | None, slack: float = 1) -> Tensor:
    """The sorted users with most ratings, who have about so many in all.

    Everyone is taken for None, or if they have up to `slack` times as many.
    Each counts as having at least `LEAST_LOAD`, since comparing with a user has a cost of its own.
    """
    order = counts.argsort(descending=True, stable=True)
    loads = counts[order].clamp_min(LEAST_LOAD)
    if ratings is None or loads.sum() <= slack * ratings:
        return order.sort().values
    return order[loads.cumsum(0) - loads < ratings].sort().values


class SimilarUsers(_SimilarRows):
    """The neighbours come from a pool of heavy raters, so the work for a user has a bound."""

    label = "neighbor"

    def __init__(self, users: UserSide, k: int, pool: int | None, runtime: Runtime) -> None:
        members, everyone = (
            heavy_raters(users.residuals.counts, pool, WHOLE_POOLS),
            users.queries.users,
        )
        super().__init__(
            _rounded(users.residuals.take(members)), users.statistics[members], k, runtime
        )
        self._search = NeighborSearch(users.entries().take(members).transposed(), k, runtime)
        # One place more, which the user -1 finds.
        self._places = members.new_full([len(everyone) + 1], -1)
        self._places[members] = torch.arange(len(members), device=members.device)
        self.ratings = users
        self._row_of_entry = users.residuals.per_entry(self._places.int()).clamp_min_(0)
        if len(members) < len(everyone):
            self._ask_for(users)

    def for_users(self, users: UserSide) -> Self:
        other = copy(self)
        other._ask_for(users)
        return other

    def _ask_for(self, users: UserSide) -> None:
        self._comparison = self._comparison.for_rows(
            _rounded(users.residuals), self._places[users.queries.users]
        )
        self._own = _Rows(users.residuals.counts.float(), users.statistics)

    def neighbors(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[NeighborFeatures]:
        return self._neighbors(users, items)


class SimilarItems(_SimilarRows):
    """On large data, the most rated items alone are compared, on the ratings of a larger pool.

    Heavy raters have most of the co-ratings, but few of a rare item's. Sparse data is used whole.
    """

    label = "similar item"

    def __init__(
        self, users: UserSide, statistics: Tensor, k: int, pool: int | None, runtime: Runtime
    ) -> None:
        ratings, members = users.residuals, None
        items = torch.arange(ratings.n_columns, device=statistics.device)
        if pool is not None and has_full_rows(ratings.counts, ratings.column_counts):
            members = heavy_raters(ratings.counts, ITEM_POOLS * pool)
        if members is not None and len(members) < ratings.n_rows:
            most_rated = ratings.column_counts.argsort(descending=True, stable=True)
            items = most_rated[:POOLED_ITEMS].sort().values
            by_item = ratings.take(members).transposed().take(items)
        else:
            by_item = ratings.transposed()
        super().__init__(_rounded(by_item), statistics[items], k, runtime)
        self._places = items.new_full([ratings.n_columns], -1)
        self._places[items] = torch.arange(len(items), device=items.device)
        self._search_among(users)

    def for_users(self, users: UserSide) -> Self:
        other = copy(self)
        other._search_among(users)
        return other

    def _search_among(self, users: UserSide) -> None:
        entries, count = users.entries(), len(self._others.sizes)
        self.ratings, self._row_of_entry = users, entries.columns
        if count < entries.n_columns:
            places = self._places.index_select(0, entries.columns)
            entries = replace(entries, columns=places, n_columns=count).where(places >= 0)
            self._row_of_entry = places.int().clamp_min_(0)
        self._search = NeighborSearch(entries, self.k, self._runtime)

    def neighbors(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[NeighborFeatures]:
        places = self._places[items]
        compared = (places >= 0).nonzero().squeeze(1)
        yield from self._none_for((places < 0).nonzero().squeeze(1))
        for found in self._neighbors(places[compared], users[compared]):
            yield found._replace(pairs=compared[found.pairs])


class TemporalNeighbors(NeighborSource):
    """The user's k ratings that were given nearest in time, half before and half after."""

    label, n_features = "rated near in time", 4

    def __init__(self, users: UserSide, k: int) -> None:
        assert users.queries.times is not None
        self.ratings, self.k, self._times = users, k, users.queries.times

    def for_users(self, users: UserSide) -> Self:
        return type(self)(users, self.k)

    @cached_property
    def _time_range(self) -> tuple[Tensor, Tensor]:
        return self._times.aminmax()

    @cached_property
    def _sorted(self) -> tuple[Tensor, Tensor]:
        """The ratings' keys, and their positions. Most requests give no time, and need neither."""
        return self._key(self.ratings.residuals.rows, self._times).sort(stable=True)

    def _key(self, users: Tensor, times: Tensor) -> Tensor:
        """Sorts by user, and then by time."""
        first, last = self._time_range
        return users * 2 + ((times - first) / (last - first)).nan_to_num().clamp(0, 1)

    def neighbors(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[NeighborFeatures]:
        """A time of NaN is unknown, and has no neighbours."""
        everyone = torch.arange(len(users), device=users.device)
        if times.isnan().all():
            yield from self._none_for(everyone)
            return
        steps = torch.arange(self.k, device=users.device) - self.k // 2
        (keys, order), owners = self._sorted, self.ratings.residuals.rows
        for pairs in everyone.split(PAIRS_AT_ONCE):
            own, now = users[pairs, None], times[pairs, None]
            places = torch.searchsorted(keys, self._key(own, now)) + steps
            inside = places.clamp(0, len(keys) - 1)
            entries = order[inside]
            filled = (places == inside) & (owners[entries] == own) & ~now.isnan()
            gaps = (self._times[entries] - now).nan_to_num().float()
            ranks = ((steps + 0.5).abs().log() - 1).expand_as(gaps)
            columns = [gaps.abs().log1p() / 4 - 1.5, (gaps == 0).float(), gaps.sign(), ranks]
            yield NeighborFeatures(pairs, entries.masked_fill(~filled, -1), torch.stack(columns, 2))
