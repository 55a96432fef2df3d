"""One fixed group of neighbours for each user, and the predictions that it gives."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans
from peerage.core.sparse import SparseRows
from peerage.core.topk import top_k
from peerage.methods.experts.pairs import NOBODY, Pairs
from peerage.neighbors.average import weighted_average

BYTES_PER_VOTE = 40


class Groups(NamedTuple):
    """(U, K) each, best first. An empty place holds NOBODY and has no weight."""

    members: Tensor
    similarity: Tensor
    shared: Tensor

    @classmethod
    def joined(cls, parts: Iterable["Groups"]) -> "Groups":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @classmethod
    def in_order(cls, parts: Iterable[tuple[Tensor, "Groups"]]) -> "Groups":
        """From blocks of users, in any order, and their groups."""
        users, groups = zip(*parts, strict=True)
        order = torch.cat(users).argsort()
        return cls(*(part[order] for part in cls.joined(groups)))


def best_group(pairs: Pairs, scores: Tensor, k: int) -> Groups:
    """Each user's k best candidates, never one at -inf. (B, W) -> (B, k)."""
    places = top_k(scores.contiguous(), k, in_order=True)
    chosen = pairs.take(places)
    empty = (scores.gather(1, places) == -torch.inf) | (chosen.others == NOBODY)
    parts = zip((chosen.others, chosen.similarity, chosen.shared), (NOBODY, 0, 0), strict=True)
    missing = (0, k - places.size(1))
    return Groups(
        *(
            torch.nn.functional.pad(part.masked_fill(empty, blank), missing, value=blank)
            for part, blank in parts
        )
    )


class GroupVotes:
    """Looks up what given users thought of given items, a dense band of items at a time."""

    def __init__(self, matrix: SparseRows, runtime: Runtime) -> None:
        self.means, self._runtime = matrix.means, runtime
        self._by_item = matrix.centered().transposed()

    def vote(self, groups: Groups, rows: Tensor, items: Tensor) -> Tensor:
        """The mean deviation of group `rows` on each item, NaN for a miss. (P,), (P,) -> (P,)."""
        votes = self.means.new_empty(len(items))
        for pairs, deviations in self.look_up(groups.members, rows, items):
            weights = groups.similarity[rows[pairs]] * ~deviations.isnan()
            votes[pairs] = weighted_average(weights, deviations.nan_to_num_())
        return votes

    def look_up(
        self, members: Tensor, rows: Tensor, items: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Some pairs' positions (C,), and their members' deviations (C, K), NaN where unrated."""
        by_item, runtime = self._by_item, self._runtime
        wanted, slots, counts = items.unique(return_inverse=True, return_counts=True)
        order, ends = slots.argsort(stable=True), counts.cumsum(0).tolist()
        width = by_item.n_columns + 1  # NOBODY reads the spare last column.
        band_size = min(runtime.block_size(FLOAT * width, cache_mb=8), max(len(wanted), 1))
        band = self.means.new_full((band_size, width), torch.nan)
        chunk_size = runtime.block_size(BYTES_PER_VOTE * members.size(1), cache_mb=16)
        for span in spans(len(wanted), band_size):
            entries = by_item.take(wanted[span])
            band[entries.rows, entries.columns] = entries.values
            first = ends[span.start - 1] if span.start else 0
            for pairs in order[first : ends[span.stop - 1]].split(chunk_size):
                yield pairs, band[slots[pairs, None] - span.start, members[rows[pairs]]]
            # Erasing costs only as much as there are ratings; a fresh band would cost its area.
            band[entries.rows, entries.columns] = torch.nan
