"""The similarity S^w J^(1 - w). Its logarithm is linear in w, so one block serves every w."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, spans
from peerage.core.sparse import SparseRows
from peerage.core.topk import ALIGNMENT, padded_width, take_cells
from peerage.data.ratings import Ratings
from peerage.neighbors.blocks import Block
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import Neighborhood
from peerage.neighbors.scores import Shortlist
from peerage.neighbors.search import NeighborSearch
from peerage.neighbors.similarity import SIMILARITIES, SimilarityName, jaccard, scaled_rows
from peerage.neighbors.sums import Sums

# Stands for log 0. It is finite, since 0 * inf is NaN, and its exponential is exactly 0.
LOG_ZERO = -1024.0
SMALLEST = 1e-30
# Where candidates are sought, as shares of the way from a row's lowest w to its highest.
ANCHORS = (0.0, 0.25, 0.5, 1.0)
SAMPLED_SHARE, SLACK = 8, 1e-4
# Pruning pays in rows that are this many times wider than a shortlist.
WIDE = 24


def log_weighted_similarity(log_jaccard: Tensor, log_similarity: Tensor, w: Tensor) -> Tensor:
    """log(S^w J^(1 - w)) = (1 - w) log J + w log S. (B, W), (B, W), (B, 1) -> (B, W)."""
    return torch.lerp(log_jaccard, log_similarity, w)


def logarithms(similarity: SimilarityName, sums: Sums) -> list[Tensor]:
    """log J and log S, both below LOG_ZERO unless S > 0. log 0 is slow, so it is not taken."""
    values = SIMILARITIES[similarity](sums)
    excluded = torch.le(values, 0, out=torch.empty_like(values))
    return [
        each.clamp_min_(SMALLEST).log_().add_(excluded, alpha=LOG_ZERO)
        for each in (jaccard(sums), values)
    ]


def weighted_neighborhood(
    train: Ratings, similarity: SimilarityName, w: Tensor, ks: Sequence[int], runtime: Runtime
) -> Neighborhood:
    """Each user has a ranking of the others for each of their values in `w` (U, M)."""
    matrix = train.by_user
    rows = scaled_rows(similarity, matrix, train.scale)
    comparison = Comparison(rows, partial(logarithms, similarity), outputs=2, floor=LOG_ZERO)
    search = NeighborSearch(
        matrix.centered().transposed(), max(ks), runtime, torch.exp, in_order=len(ks) > 1
    )
    return Neighborhood(comparison, search, matrix.means, matrix.means, partial(weighted_scores, w))


def weighted_scores(w: Tensor, block: Block) -> "WeightedScores":
    return WeightedScores(block.measures[0], block.measures[1], w[block.rows])


class WeightedScores(NamedTuple):
    """Each of B rows ranks W others under each of its M values of w."""

    log_jaccard: Tensor  # (B, W)
    log_similarity: Tensor  # (B, W)
    w: Tensor  # (B, M)

    @property
    def n_rankings(self) -> int:
        return self.w.size(1)

    def ranking(self, number: int) -> Tensor:
        return log_weighted_similarity(
            self.log_jaccard, self.log_similarity, self.w[:, number, None]
        )

    def at(self, rows: Tensor, others: Tensor) -> "WeightedScores":
        cells = others.add_(rows[:, None], alpha=self.log_jaccard.size(1))
        return WeightedScores(
            take_cells(self.log_jaccard, cells),
            take_cells(self.log_similarity, cells),
            self.w[rows],
        )

    def shortlists(self, length: int, runtime: Runtime) -> Iterator[Shortlist]:
        pays = self.n_rankings > len(ANCHORS) and self.log_jaccard.size(1) > WIDE * length
        if not (pruned := self._pruned(length, runtime) if pays else None):
            yield from (Shortlist.of(self.ranking(n), length) for n in range(self.n_rankings))
            return
        scores, others, bounds = pruned
        for number, bound in enumerate(bounds.T):
            places, best, last = Shortlist.of(scores.ranking(number), length)
            sure = best.masked_fill(best < bound[:, None], -torch.inf)
            yield Shortlist(others.gather(1, places), sure, torch.maximum(last, bound))

    def _pruned(
        self, length: int, runtime: Runtime
    ) -> tuple["WeightedScores", Tensor, Tensor] | None:
        """The scores of those who may be shortlisted, who they are (B, V), and a bound on the rest.

        A score is linear in w. Whoever is under a threshold at two anchors is therefore under the
        line between those thresholds, and a few passes over a row serve all of its rankings.
        """
        (log_j, log_s, w), (count, width) = self, self.log_jaccard.shape
        least, most = w.aminmax(dim=1, keepdim=True)
        shares = w.new_tensor(ANCHORS)
        anchors = torch.lerp(least, most, shares)  # (B, A)
        sampled = (
            logs.view(count, -1, ALIGNMENT)[..., : ALIGNMENT // SAMPLED_SHARE]
            for logs in (log_j, log_s)
        )
        sample = WeightedScores(next(sampled).flatten(1), next(sampled).flatten(1), anchors)
        depth = 1 + length // SAMPLED_SHARE
        thresholds = torch.stack([each.bound for each in sample.shortlists(depth, runtime)], dim=1)

        marks = torch.empty_like(log_j, dtype=torch.bool)
        for rows in spans(count, runtime.block_size(4 * FLOAT * width, cache_mb=3)):
            margin, *margins = (
                log_weighted_similarity(log_j[rows], log_s[rows], anchor).sub_(threshold)
                for anchor, threshold in zip(
                    anchors[rows].T[..., None], thresholds[rows].T[..., None], strict=True
                )
            )
            for other in margins:
                torch.maximum(margin, other, out=margin)
            torch.gt(margin, 0, out=marks[rows])
        cells = marks.view(-1).nonzero().squeeze(1)
        marked = SparseRows(cells // width, cells % width, cells, count, width)
        narrow = padded_width(max(int(marked.counts.max()), length))
        if 2 * narrow > width:
            return None
        others = marked.left_aligned(marked.columns, width - 1, narrow)

        along = ((w - least) / (most - least)).nan_to_num_()  # (B, M)
        left = torch.bucketize(along, shares[1:-1])
        between = (along - shares[left]) / shares.diff()[left]
        bounds = torch.lerp(thresholds.gather(1, left), thresholds.gather(1, left + 1), between)
        scores = WeightedScores(log_j.gather(1, others), log_s.gather(1, others), w)
        return scores, others, bounds + SLACK * (1 + thresholds.abs().amax(dim=1, keepdim=True))
