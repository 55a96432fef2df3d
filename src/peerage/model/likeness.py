"""What is like what, from the events and the metadata. It is the same for every method."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from peerage.core.lazy import Lazy
from peerage.core.linalg import leading_eigenvectors, singular_vectors
from peerage.core.products import Best
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.core.topk import best_entries
from peerage.data.ratings import Ratings
from peerage.methods.cooccurrence import normalized_graph
from peerage.methods.metadata import described_alike, descriptions
from peerage.neighbors.blocks import Block
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import nearest
from peerage.neighbors.scores import SingleRanking
from peerage.neighbors.similarity import jaccard, pearson, scaled_rows
from peerage.neighbors.sums import Sums

# Events count half with this many users in common, and metadata with this many users.
HALF_EVIDENCE = 10
# The score of two items with no events and the same description.
MOST_FROM_METADATA = 0.25
DIMENSIONS = 32


class Likeness:
    """Each part is built on first use."""

    def __init__(self, train: Ratings, runtime: Runtime) -> None:
        self._train, self._runtime = train, runtime
        self._users = Lazy(partial(_comparison, train, items=False))
        self._items = Lazy(partial(_comparison, train, items=True))
        self.descriptions = Lazy(partial(descriptions, train.item_table, runtime.device))
        self.vectors = Lazy(self._vectors)

    def similar_users(self, users: Tensor, n: int) -> Best:
        """Each sorted user's n most similar, with scores in (0, 1]. (B,) -> (B, n)."""
        return Best(*nearest(self._users(), users, min(n, self._train.n_users), self._runtime))

    def similar_items(self, items: Tensor, n: int, offered: Tensor) -> Best:
        """The same among the `offered` (I,), by the higher of the events' and metadata's scores."""
        counts, n = self._train.activity[1], min(n, self._train.n_items)
        comparison = self._items()
        weights = pad(offered.float(), (0, comparison.width - len(offered)))

        def scoring(block: Block) -> SingleRanking:
            own = weights if block.others is None else weights[block.others]
            return SingleRanking(block.measures[0] * own)

        found = Best(*nearest(comparison, items, n, self._runtime, scoring))
        if (vectors := self.descriptions()) is None:
            return found
        alike = described_alike(vectors, items, (counts + 0.5) * offered, n, self._runtime)
        weight = MOST_FROM_METADATA * HALF_EVIDENCE / (HALF_EVIDENCE + counts[items, None])
        return _higher(found, Best(alike.columns, alike.values * weight), len(counts))

    def _vectors(self) -> Tensor:
        """Of length 1, and close for items that have like users or like metadata. (I, D)."""
        graph = normalized_graph(self._train.histories.pattern)
        values, vectors = leading_eigenvectors(graph, graph.transposed(), 1 + DIMENSIONS, passes=2)
        # The first eigenvector only tells popularity.
        parts = [normalize((vectors * values)[:, 1:])]
        if (own := self.descriptions()) is not None:
            basis = singular_vectors(own, own.transposed(), min(DIMENSIONS, own.n_columns))
            parts.append(normalize(own.times(basis)))
        return normalize(torch.cat(parts, dim=1))


def _comparison(train: Ratings, *, items: bool) -> Comparison:
    """An event with no rating counts as the top of the scale."""
    pairs = train.histories.pairs
    matrix = pairs.with_values(pairs.values.nan_to_num(train.scale[1]))
    rows = scaled_rows("pearson", matrix.transposed() if items else matrix, train.scale)
    return Comparison(rows, _by_overlap if train.is_implicit else _by_ratings)


def _by_overlap(sums: Sums) -> list[Tensor]:
    """The Jaccard index J, times n^2 / (n^2 + 100) for n in common."""
    squares = sums.n.square()
    return [jaccard(sums).mul_(squares).div_(squares.add_(HALF_EVIDENCE**2))]


def _by_ratings(sums: Sums) -> list[Tensor]:
    """That times (1 + Pearson) / 2: rated by the same people, and in the same way."""
    return [pearson(sums).add_(1).mul_(_by_overlap(sums)[0]).div_(2)]


def _higher(first: Best, second: Best, n_columns: int) -> Best:
    """The best of both, where a column that is in both has its higher value. (B, n) each."""
    both = SparseRows.of_entries([first.as_rows(n_columns), second.as_rows(n_columns)])
    cells, places = (both.rows * n_columns + both.columns).unique(return_inverse=True)
    values = both.values.new_zeros(len(cells)).scatter_reduce_(0, places, both.values, "amax")
    merged = SparseRows(cells // n_columns, cells % n_columns, values, both.n_rows, n_columns)
    best = Best(torch.full_like(first.columns, -1), torch.zeros_like(first.values))
    best_entries(merged, *best)
    return best
