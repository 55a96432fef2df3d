"""`cooccurrence`: the items that share most users with those of a history.

With X the users x items matrix of 0 and 1, and Du and Di its row and column sums, a history x
scores x P, for P = Di^-1/2 X' Du^-1/2 X Di^-1/2.
"""

from typing import ClassVar, TypedDict

from pydantic import PositiveInt
from torch import Tensor

from peerage.core.products import Best, RightOperand
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Method
from peerage.methods.item_tables import TableRanker, best_neighbors
from peerage.methods.popular import popularity


class TableState(TypedDict):
    """The fields of `Best`: each item's neighbours, and their weights. (I, k) each."""

    columns: Tensor
    values: Tensor


def inverse_root(counts: Tensor, power: float = 0.5) -> Tensor:
    return counts.clamp_min(1).float() ** -power


def normalized_graph(pattern: SparseRows) -> SparseRows:
    """Du^-1/2 X Di^-1/2, whose singular values are at most 1."""
    return pattern.scaled(inverse_root(pattern.counts), inverse_root(pattern.column_counts))


def cooccurrence_table(
    pattern: SparseRows, sources: SparseRows, targets: SparseRows, k: int, runtime: Runtime
) -> Best:
    """The k largest entries in each row of P, beside its diagonal. -> (I, k).

    `sources` is the left-hand X' and `targets` the right-hand X, each whole or a sample.
    """
    weights = inverse_root(pattern.counts, 0.25), inverse_root(pattern.column_counts)
    left, right = sources.scaled(*weights[::-1]), RightOperand(targets.scaled(*weights))
    return best_neighbors(left, right, k, runtime)


class Cooccurrence(Method):
    """Item neighbours by normalised co-occurrence. Each item keeps its `k` best."""

    usual_grid: ClassVar[Grid] = {"k": [20, 50, 100, 200]}

    k: PositiveInt = 100

    def fit(self, train: Ratings, runtime: Runtime) -> TableState:
        pattern, k = train.histories.pattern, min(self.k, train.n_items)
        best = cooccurrence_table(pattern, pattern.transposed(), pattern, k, runtime)
        return {"columns": best.columns, "values": best.values}

    def update(self, state: TableState, change: Change, runtime: Runtime) -> TableState:
        return self.fit(change.after, runtime)

    def item_ranker(self, train: Ratings, state: TableState, runtime: Runtime) -> TableRanker:
        return TableRanker(Best(**state).as_rows(train.n_items), popularity(train), runtime)
