"""`ials`: implicit alternating least squares (Hu, Koren and Volinsky, 2008).

It minimises the sum over all pairs of c (p - x y)^2, plus `regularization` times the squares of the
factors. For a pair with events p = 1 and c = 1 + confidence log2(1 + amount), where the amount is
their summed weight; for any other pair p = 0 and c = 1.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypedDict

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.parallel import side_by_side
from peerage.core.runtime import FLOAT, Runtime, progress
from peerage.core.sparse import PaddedRows, SparseRows
from peerage.data.histories import Histories
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Method
from peerage.methods.popular import popularity
from peerage.methods.ranking import ItemFilter, RankedItems, positive_scores, rank_by_scores

START_STD, CONFIDENCE_IF_DENSE = 0.1, 0.5


class IALSState(TypedDict):
    items: Tensor  # (I, D)
    confidence: float


def usual_confidence(train: Ratings) -> float:
    """The sparser the events are, the more each must weigh against the empty pairs."""
    return max(1, CONFIDENCE_IF_DENSE / train.density**0.5)


def extra_confidence(histories: Histories, confidence: float) -> SparseRows:
    """c - 1 for each pair."""
    return histories.pairs.with_values(confidence * (1 + histories.amounts).log2().clamp_min(1e-6))


def whitening(factors: Tensor, regularization: float) -> Tensor:
    """W such that W W' is the inverse of Y'Y + regularization I. (R, D) -> (D, D)."""
    identity = torch.eye(factors.size(1), device=factors.device, dtype=torch.float64)
    root = torch.linalg.cholesky_ex((factors.T @ factors).double() + regularization * identity).L
    return torch.linalg.solve_triangular(root, identity, upper=False).T.float()


def blocks_of(extra: SparseRows, factors: int, runtime: Runtime) -> list[PaddedRows]:
    return list(extra.by_length(runtime.block_size(4 * FLOAT * factors, cache_mb=16)))


def solve_rows(extra: SparseRows, blocks: list[PaddedRows], others: Tensor) -> Tensor:
    """Each row's exact factors, from c - 1 (R x C) and the whitened other side (C, D). -> (R, D).

    With G the others of a row's L entries, times sqrt(c - 1), the row solves (I + G'G) x = G' t.
    That is also G' (I + G G')^-1 t, so the smaller of an L x L and a D x D system is enough.
    """
    size = others.size(1)
    solved = others.new_zeros(extra.n_rows, size)

    def solve(block: PaddedRows) -> None:
        rows, real = block
        places = torch.arange(real.size(1), device=rows.device)
        positions = (extra.offsets[rows, None] + places).mul_(real)
        roots = extra.values[positions].sqrt()[..., None]  # (B, L, 1)
        design = torch.nn.functional.embedding(extra.columns[positions], others)
        design, targets = design.mul_(roots * real[..., None]), roots + 1 / roots
        short = real.size(1) < size
        gram = design @ design.mT if short else design.mT @ design
        gram.diagonal(dim1=1, dim2=2).add_(1)
        root, right = torch.linalg.cholesky_ex(gram).L, targets if short else design.mT @ targets
        found = torch.linalg.solve_triangular(root, right, upper=False)
        found = torch.linalg.solve_triangular(root.mT, found, upper=True)
        solved[rows] = (found.mT @ design if short else found.mT).squeeze(1)

    side_by_side(solve, blocks, others.is_cpu)
    return solved


class IALS(Method):
    """Matrix factorisation for implicit feedback, with confidence from the weights.

    For `confidence="auto"`, see `usual_confidence`.
    """

    usual_grid: ClassVar[Grid] = {"confidence": ["auto", 1, 4, 16, 64], "regularization": [3, 30]}

    factors: PositiveInt = 64
    confidence: PositiveFloat | Literal["auto"] = "auto"
    regularization: PositiveFloat = 30.0
    sweeps: PositiveInt = 6

    def fit(self, train: Ratings, runtime: Runtime) -> IALSState:
        confidence = usual_confidence(train) if self.confidence == "auto" else self.confidence
        used = (train.activity[1] > 0).nonzero().squeeze(1)
        generator = torch.Generator().manual_seed(runtime.seed)
        start = torch.randn(len(used), self.factors, generator=generator, device="cpu")
        factors = train.values.new_zeros(train.n_items, self.factors)
        factors[used] = START_STD * start.to(factors.device)
        return self._sweep(train, factors, confidence, self.sweeps, runtime)

    def update(self, state: IALSState, change: Change, runtime: Runtime) -> IALSState:
        """One more sweep, from the factors that it has."""
        return self._sweep(
            change.after, change.by_item(state["items"]), state["confidence"], 1, runtime
        )

    def _sweep(
        self, train: Ratings, factors: Tensor, confidence: float, sweeps: int, runtime: Runtime
    ) -> IALSState:
        by_user = extra_confidence(train.histories, confidence)
        sides = [
            (side, blocks_of(side, self.factors, runtime))
            for side in (by_user, by_user.transposed())
        ]
        for side, blocks in progress(sides * sweeps, "fitting factors"):
            basis = whitening(factors, self.regularization)
            factors = solve_rows(side, blocks, factors @ basis) @ basis.T
        return {"items": factors, "confidence": confidence}

    def item_ranker(self, train: Ratings, state: IALSState, runtime: Runtime) -> "IALSRanker":
        items = state["items"] @ whitening(state["items"], self.regularization)
        return IALSRanker(state["confidence"], items, popularity(train), runtime)


@dataclass(frozen=True)
class IALSRanker:
    """A query's factors are solved from its history, as a training user's were."""

    confidence: float
    items: Tensor  # (I, D), whitened
    popularity: Tensor
    runtime: Runtime

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        history = extra_confidence(queries.events, self.confidence)
        blocks = blocks_of(history, self.items.size(1), self.runtime)
        users = solve_rows(history, blocks, self.items)

        def score(rows: slice) -> Tensor:
            return positive_scores(
                users[rows] @ self.items.T, history.counts[rows], self.popularity
            )

        return rank_by_scores(score, len(users), k, allowed, self.runtime)

    def contributions(self, queries: Queries, item: Tensor) -> Tensor:
        """The score is a sum over the user's items, as in section 5 of the paper."""
        extra = extra_confidence(queries.events, self.confidence)
        own = self.items[extra.columns]
        system = own.T @ (extra.values[:, None] * own)
        system.diagonal().add_(1)
        return (1 + extra.values) * (own @ torch.linalg.solve(system, self.items[item][0]))
