"""Panels of ratings that may vote on a pair: like users', like items', and those near in time."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from peerage.core.runtime import Runtime, spans
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import polls
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.similarity import cosine, jaccard, overlap
from peerage.neighbors.sums import Profiles, Sums
from peerage.neighbors.voting import Voters

LIFT, OVERLAP_SHRINKAGE = 0.3, 50
# Residuals in these steps have exact sums.
RESIDUAL_STEPS = 20
NEIGHBOR_FEATURES, MOMENT_FEATURES = 8, 4
MOMENTS_AT_ONCE = 8192


class Ballots(NamedTuple):
    """K seats for each of C pairs. An empty seat has the entry -1."""

    pairs: Tensor  # (C,) positions among the pairs that were asked for
    entries: Tensor  # (C, K) positions among the training ratings
    features: Tensor  # (C, K, D)


class Panel(Protocol):
    seats: int

    def ballots(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[Ballots]:
        """Cover the pairs. A later ballot for a pair replaces an earlier one."""
        ...


def _affinity(sums: Sums) -> list[Tensor]:
    """(cosine + lift) n / (n + shrinkage) sqrt(J), which picks the candidates; and n."""
    shrunk = jaccard(sums).sqrt_().mul_(sums.n).div_(sums.n + OVERLAP_SHRINKAGE)
    return [cosine(sums).add_(LIFT).mul_(shrunk), overlap(sums)]


class Neighbors:
    """For a (row, column) pair, the ratings of the column by the k rows with most affinity.

    `residuals` is users x items. `traits` (R, T) starts with activity, offset and spread.
    """

    def __init__(
        self, residuals: SparseRows, traits: Tensor, k: int, runtime: Runtime, *, of_items: bool
    ) -> None:
        self._of_items, self._traits, self._runtime = of_items, traits, runtime
        entries = residuals.with_values(torch.arange(len(residuals.rows), device=traits.device))
        self._row_of = residuals.columns if of_items else residuals.rows
        by_item = entries.transposed()
        self._voters = Voters(entries if of_items else by_item, k, torch.relu, runtime)
        rounded = (residuals.values * RESIDUAL_STEPS).round() / RESIDUAL_STEPS
        own = by_item if of_items else entries
        profiles = Profiles(own.with_values(rounded[own.values]), 1, centered=False)
        self._comparison = Comparison(profiles, _affinity, outputs=2)
        self._sizes, self.seats = profiles.sizes, k

    def ballots(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[Ballots]:
        rows, columns = (items, users) if self._of_items else (users, items)
        for poll in polls(
            self._comparison, self._voters, rows, columns, self._runtime, "finding neighbours"
        ):
            shared = poll.block.measures[1]
            for _, chosen, affinities, entries in poll.chosen:
                missing = (0, self.seats - entries.size(1))
                affinities, entries = (
                    torch.nn.functional.pad(t, missing) for t in (affinities, entries)
                )
                pairs, others = poll.pairs[chosen], self._row_of.take(entries)
                n = shared.take(others + poll.places[chosen, None] * shared.size(1))
                features = self._features(rows[pairs], others, affinities, n)
                yield Ballots(pairs, entries.masked_fill(affinities == 0, -1), features)

    def _features(self, rows: Tensor, others: Tensor, affinities: Tensor, n: Tensor) -> Tensor:
        """(C,), and (C, K) each -> (C, K, D)."""
        n = n.clamp_min(1)
        root_j = (n / (self._sizes[rows, None] + self._sizes.take(others) - n).clamp_min(1)).sqrt()
        shrunk = n / (n + OVERLAP_SHRINKAGE)
        cosines = affinities / (root_j * shrunk) - LIFT
        activity, offset, spread = (trait.take(others) for trait in self._traits.T[:3].contiguous())
        gap = (offset - self._traits[rows, 1, None]).abs()
        lead = affinities / affinities.amax(dim=1, keepdim=True).clamp_min(1e-9)
        columns = [2 * cosines, 5 * cosines * shrunk, n.log() / 2 - 1.5, 4 * root_j - 2]
        return torch.stack([*columns, activity, 2 * gap, 3 * spread - 2.5, 2 * lead - 1], dim=2)


class Moments:
    """The user's k ratings that were given nearest in time, half before and half after."""

    def __init__(self, users: Tensor, times: Tensor, k: int) -> None:
        self._first, self._span, self.seats = times.min(), times.max() - times.min(), k
        self._keys, self._order = self._key(users, times).sort(stable=True)
        self._users, self._times = users[self._order], times[self._order]

    def _key(self, users: Tensor, times: Tensor) -> Tensor:
        return users * 2 + ((times - self._first) / self._span).nan_to_num().clamp(0, 1)

    def ballots(self, users: Tensor, items: Tensor, times: Tensor) -> Iterator[Ballots]:
        """A time of NaN is unknown, and nobody votes."""
        steps = torch.arange(self.seats, device=users.device) - self.seats // 2
        for span in spans(len(users), MOMENTS_AT_ONCE):
            own, now = users[span, None], times[span, None]
            places = torch.searchsorted(self._keys, self._key(own, now)) + steps
            inside = places.clamp(0, len(self._keys) - 1)
            seated = (places == inside) & (self._users[inside] == own) & ~now.isnan()
            waits = (self._times[inside] - now).nan_to_num().float()
            ranks = ((steps + 0.5).abs().log() - 1).expand_as(waits)
            columns = [waits.abs().log1p() / 4 - 1.5, (waits == 0).float(), waits.sign(), ranks]
            pairs = torch.arange(span.start, span.stop, device=users.device)
            yield Ballots(
                pairs, self._order[inside].masked_fill(~seated, -1), torch.stack(columns, 2)
            )
