"""What comparing rows takes and yields: a block of rows at a time, measured against the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.core.topk import padded_width
from peerage.neighbors.sums import ScaledRows, Sums, Total

DENSE_OTHERS_CELLS = 2**25


class Block(NamedTuple):
    """B rows, and each measure between them and W others: (B, W).

    A row's own place and the padding hold the floor. The next block may reuse the memory.
    """

    rows: Tensor
    measures: list[Tensor]
    others: Tensor | None = None  # (B, W), ascending and then -1; None for all rows, in order


class Asked(NamedTuple):
    """The pairs that need neighbours. Their columns need not be those that rows are compared on."""

    pairs: SparseRows  # rows x columns
    raters: SparseRows  # columns x others


class Comparer(Protocol):
    def blocks(
        self, rows: Tensor, runtime: Runtime, label: str, asked: Asked | None = None
    ) -> Iterator[Block]:
        """Blocks against all the others, in order, that cover the sorted rows and perhaps more.

        With `asked`, only those who rated one of a row's columns there need be measured.
        """
        ...


@dataclass(frozen=True, eq=False)
class Operands:
    """The rows to compare with the training rows: those themselves, or else `queries`."""

    others: ScaledRows
    measures: Callable[[Sums], Sequence[Tensor]]  # It gives `outputs` symmetric measures.
    outputs: int = 1
    floor: float = 0.0  # Every measure of two rows that share no column.
    queries: SparseRows | None = None  # In the units of `others`.
    same_as: Tensor | None = None  # (Q,), the training row that each query extends, or -1

    @property
    def own(self) -> SparseRows:
        return self.others.matrix if self.queries is None else self.queries

    @property
    def width(self) -> int:
        return padded_width(self.others.matrix.n_rows)

    @property
    def exact_degree(self) -> int:
        return self.others.exact_degree if self.queries is None else 0

    @property
    def few_others(self) -> bool:
        """Whether the others are the dense side: fewer than the queries, and far longer each."""
        own, others = self.own, self.others.matrix
        longer = len(others.rows) * own.n_rows > 2 * len(own.rows) * others.n_rows
        fits = others.n_rows * others.n_columns <= DENSE_OTHERS_CELLS
        return others.n_rows < own.n_rows and longer and fits

    @cached_property
    def co_ratings(self) -> Tensor:
        """How many training ratings there are in each own row's columns."""
        return self.own.totals(self.others.matrix.column_counts)

    def own_places(self, rows: Tensor) -> Tensor:
        """Each row's own place among the others, or else the last place, which is padding."""
        return rows if self.same_as is None else self.same_as[rows] % self.width

    def measure(self, total: Total, x_sizes: Tensor, y_sizes: Tensor) -> Sequence[Tensor]:
        return self.measures(
            Sums(total, x_sizes, y_sizes, self.others.span, self.exact_degree == 2)
        )
