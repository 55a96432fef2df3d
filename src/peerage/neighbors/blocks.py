"""What comparing rows yields: a block of rows at a time, each measured against the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.sums import Sums

ALIGNMENT = 256

# From sums to one or more symmetric measures of the same shape.
Measures = Callable[[Sums], Sequence[Tensor]]


class Block(NamedTuple):
    """B rows, and each measure between them and W others: (B, W).

    A row's own place and the padding hold the floor. The next block may reuse the memory.
    """

    rows: Tensor
    measures: list[Tensor]
    others: Tensor | None = None  # (B, W), ascending and then -1; None for all rows, in order


class Comparer(Protocol):
    def blocks(
        self, rows: Tensor, runtime: Runtime, label: str, asked: SparseRows | None = None
    ) -> Iterator[Block]:
        """Blocks against all rows, in order, that cover the sorted rows and perhaps others.

        With `asked`, only those who rated one of a row's columns there need be measured.
        """
        ...

    def acquaintances(self, rows: Tensor, runtime: Runtime, label: str) -> Iterator[Block]:
        """As `blocks`, but in any order, and others at the floor may be left out."""
        ...


def padded_width(n_rows: int) -> int:
    """Room for a spare column, which stands for nobody, in a width that `top_k` can fold."""
    return (n_rows // ALIGNMENT + 1) * ALIGNMENT
