"""The scores by which a block's rows rank the others."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.topk import look_up, top_k
from peerage.neighbors.blocks import Block


class Shortlist(NamedTuple):
    """Each row's best others, in order. The scores past those that are sure are -inf."""

    others: Tensor  # (B, L)
    scores: Tensor  # (B, L)
    bound: Tensor  # (B,), which nobody else exceeds

    @classmethod
    def of(cls, scores: Tensor, length: int) -> "Shortlist":
        others = top_k(scores, length, in_order=True)
        best = scores.gather(1, others)
        return cls(others, best, best[:, -1])


class Scores(Protocol):
    """One or more rankings of W others by each of B rows."""

    @property
    def n_rankings(self) -> int: ...

    def ranking(self, number: int) -> Tensor: ...  # (B, W)

    def at(self, rows: Tensor, others: Tensor) -> "Scores":
        """The scores of some others for each of some rows. Overwrites `others`. (P,), (P, V)."""
        ...

    def shortlists(self, length: int, runtime: Runtime) -> Iterator[Shortlist]: ...


class SingleRanking(NamedTuple):
    values: Tensor  # (B, W)
    n_rankings: int = 1

    def ranking(self, number: int) -> Tensor:
        return self.values

    def at(self, rows: Tensor, others: Tensor) -> "SingleRanking":
        return SingleRanking(look_up(self.values, rows, others))

    def shortlists(self, length: int, runtime: Runtime) -> Iterator[Shortlist]:
        yield Shortlist.of(self.values, length)


def by_first_measure(block: Block) -> Scores:
    return SingleRanking(block.measures[0])
