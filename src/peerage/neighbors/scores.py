"""The scores by which a block's rows rank the others: one measure, or mixes of two."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans
from peerage.neighbors.blocks import ALIGNMENT, padded_width
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.topk import top_k

# Where contenders are sought, as shares of the way from a row's lowest mix to its highest.
ANCHORS = (0.0, 0.25, 0.5, 1.0)
SAMPLED_SHARE = 8
# Seeking contenders pays in rows that are this many times wider than a shortlist.
WIDE = 24
SLACK = 1e-4


class Shortlist(NamedTuple):
    """Each row's best others, in order. The scores past those that are sure are -inf."""

    others: Tensor  # (B, L)
    scores: Tensor  # (B, L)
    bound: Tensor  # (B,), which nobody else exceeds


class Scores(NamedTuple):
    """M rankings. Ranking m is (1 - w) ends[0] + w ends[1], for w in mixes[:, m]."""

    ends: list[Tensor]  # (B, W) each
    mixes: Tensor | None = None  # (B, M); None for the one ranking by ends[0]

    @property
    def n_rankings(self) -> int:
        return 1 if self.mixes is None else self.mixes.size(1)

    def ranking(self, number: int) -> Tensor:
        """-> (B, W)."""
        if self.mixes is None:
            return self.ends[0]
        return torch.lerp(self.ends[0], self.ends[1], self.mixes[:, number, None])

    def at(self, rows: Tensor, others: Tensor) -> "Scores":
        """Uses up `others`. (P,), (P, V) -> Scores of (P, V)."""
        mixes = None if self.mixes is None else self.mixes[rows]
        cells = others.add_(rows[:, None], alpha=self.ends[0].size(1))
        return Scores([cells_of(end, cells) for end in self.ends], mixes)

    def shortlists(self, length: int, runtime: Runtime) -> Iterator[Shortlist]:
        """One for each ranking."""
        narrowed = None
        if self.n_rankings > len(ANCHORS) and self.ends[0].size(1) > WIDE * length:
            narrowed = self._contenders(length, runtime)
        scores, others, bounds = narrowed or (self, None, None)
        for number in range(self.n_rankings):
            ranking = scores.ranking(number)
            listed = top_k(ranking, length, in_order=True)
            best = ranking.gather(1, listed)
            if others is None or bounds is None:
                yield Shortlist(listed, best, best[:, -1])
            else:
                bound = torch.maximum(best[:, -1], bounds[:, number])
                best.masked_fill_(best < bounds[:, number, None], -torch.inf)
                yield Shortlist(others.gather(1, listed), best, bound)

    def _contenders(self, length: int, runtime: Runtime) -> tuple["Scores", Tensor, Tensor] | None:
        """Their scores, who they are (B, V), and a score above all the rest per ranking (B, M).

        A score is a straight line in w. So whoever stays under a bar at two anchors stays under
        the line between those bars, and a few passes over a row serve all of its rankings.
        """
        assert self.mixes is not None
        (low, high), (count, width) = self.ends, self.ends[0].shape
        least, most = self.mixes.aminmax(dim=1, keepdim=True)
        shares = low.new_tensor(ANCHORS)
        anchors = torch.lerp(least, most, shares)  # (B, A)
        spaced = (
            end.view(count, -1, ALIGNMENT)[..., : ALIGNMENT // SAMPLED_SHARE] for end in self.ends
        )
        sample = Scores([end.flatten(1) for end in spaced], anchors)
        depth = 1 + length // SAMPLED_SHARE
        bars = torch.stack([each.bound for each in sample.shortlists(depth, runtime)], dim=1)

        marks = torch.empty_like(low, dtype=torch.bool)
        for rows in spans(count, runtime.block_size(4 * FLOAT * width, cache_mb=3)):
            lead, *leads = (
                torch.lerp(low[rows], high[rows], mix).sub_(bar)
                for mix, bar in zip(
                    anchors[rows].T[..., None], bars[rows].T[..., None], strict=True
                )
            )
            for other in leads:
                torch.maximum(lead, other, out=lead)
            torch.gt(lead, 0, out=marks[rows])
        cells = marks.view(-1).nonzero().squeeze(1)
        marked = SparseRows(cells // width, cells % width, cells, count, width)
        narrow = padded_width(max(int(marked.counts.max()), length))
        if 2 * narrow > width:
            return None
        others = marked.packed(marked.columns, width - 1, narrow)

        along = ((self.mixes - least) / (most - least)).nan_to_num_()  # (B, M)
        left = torch.bucketize(along, shares[1:-1])
        between = (along - shares[left]) / shares.diff()[left]
        bounds = torch.lerp(bars.gather(1, left), bars.gather(1, left + 1), between)
        scores = Scores([end.gather(1, others) for end in self.ends], self.mixes)
        return scores, others, bounds + SLACK * (1 + bars.abs().amax(dim=1, keepdim=True))


def cells_of(matrix: Tensor, cells: Tensor) -> Tensor:
    """matrix.take(cells), faster. (P, V) -> (P, V)."""
    return matrix.view(1, -1).expand(len(cells), -1).gather(1, cells)
