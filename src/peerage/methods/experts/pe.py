"""`pe` (Chung et al., 2018): search for each user's experts, and teach an SVM to know them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime, evenly_spaced
from peerage.core.settings import Fraction
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.methods.base import Chart, Diagnostics
from peerage.methods.experts.base import GroupMethod, GroupState, note_missing_times
from peerage.methods.experts.groups import Groups, GroupVotes, best_group
from peerage.methods.experts.labels import LabeledPairs, label_pairs
from peerage.methods.experts.measures import PAIR_MEASURES
from peerage.methods.experts.pairs import Expertise, Pairs
from peerage.methods.experts.svm import LinearSVM, fit_svm

# Seven weights need no more than this, and the search then costs the same on any data.
SEARCHED_RATINGS, MEASURES = 25_000, 7


class CandidatePool(NamedTuple):
    """A user's candidates: the `width` x k strongest on each measure. None is every measure."""

    measures: tuple[str, ...] | None
    width: int


POOLS = {
    "all": CandidatePool(None, 4),
    "personal": CandidatePool(PAIR_MEASURES, 2),
    "shared": CandidatePool(("similarity", "common_access"), 2),
}
Choices = Field(min_length=1)


class SVMState(TypedDict):
    features: list[str]
    svm_weights: Tensor  # (F,), on the standardised measures
    svm_bias: Tensor
    # What validation chose, unless there was too little to learn from.
    pool: NotRequired[str]
    cost_ratio: NotRequired[float]
    cost: NotRequired[float]
    validation_mae: NotRequired[Tensor]  # (pools, cost ratios, costs)


class PEState(GroupState, SVMState):
    pass


class PE(GroupMethod):
    """Personalized experts: each user's k best-scored by a linear SVM on the expertise measures.

    One SVM is trained for each of `pools` x `cost_ratios` x `costs`, and validation MAE picks one.
    `costs` is the negatives' total cost; the positives' total is `cost_ratios` times that.
    """

    validation: Fraction = 0.2
    swaps: NonNegativeInt = 1000
    swaps_at_once: Annotated[int, Field(ge=1, le=100)] = 25
    searched_users: PositiveInt = 1000
    pools: Annotated[tuple[Literal["all", "personal", "shared"], ...], Choices] = (
        "all",
        "personal",
        "shared",
    )
    cost_ratios: Annotated[tuple[PositiveFloat, ...], Choices] = (1.0, 3.0, 9.0)
    costs: Annotated[tuple[PositiveFloat, ...], Choices] = (0.3, 30.0)

    def least_memory(self, train: Ratings) -> float:
        """The search holds each candidate's vote on each validation rating."""
        pools = (POOLS[name] for name in self.pools)
        width = max(len(pool.measures or range(MEASURES)) * pool.width * self.k for pool in pools)
        validation = min(self.validation * len(train), SEARCHED_RATINGS)
        return max(super().least_memory(train), FLOAT * min(width, train.n_users) * validation)

    def fit(self, train: Ratings, runtime: Runtime) -> PEState:
        note_missing_times(train)
        svm = self._fit_svm(train, runtime)
        return {**svm, **self._groups(train, svm, runtime)}

    def diagnostics(self, state: PEState) -> Diagnostics:
        weights, axis = state["svm_weights"].tolist(), "weight on the standardised measure"
        return Diagnostics([Chart("bars", "The SVM", axis, "", weights, state["features"])])

    def _scorer(self, expertise: Expertise, state: SVMState) -> Callable[[Pairs], Tensor]:
        return partial(decision_values, state["svm_weights"] / expertise.standardization().std)

    def _fit_svm(self, train: Ratings, runtime: Runtime) -> SVMState:
        inner, validation = hold_out(train, self.validation, runtime.seed)
        expertise = Expertise(inner, runtime)
        users = self._searched(inner, validation)
        size = min(self.k, (len(expertise.active) - 1) // 2)
        if size < 1 or len(users) == 0:
            # Too little to learn from: the groups hold whoever shares an item.
            zero = train.values.new_zeros(len(expertise.names))
            return {"features": expertise.names, "svm_weights": zero, "svm_bias": zero.sum()}
        validation = validation.select(torch.isin(validation.users, users))
        pools = [
            (POOLS[name].measures or expertise.names, POOLS[name].width * self.k)
            for name in self.pools
        ]
        standardize = expertise.standardization()
        examples = label_pairs(
            expertise, standardize, users, validation, pools, size, self.swaps, self.swaps_at_once
        )
        grid = torch.cartesian_prod(*map(train.values.new_tensor, (self.cost_ratios, self.costs)))
        machines = LinearSVM(
            *map(torch.cat, zip(*(_train(e, grid) for e in examples), strict=True))
        )
        weights = machines.weights / standardize.std
        errors = torch.stack(list(self._errors(expertise, users, validation, weights)))
        best = int(errors.argmin())
        pool, costs = divmod(best, len(grid))
        return {
            "features": expertise.names,
            "svm_weights": machines.weights[best],
            "svm_bias": machines.bias[best],
            "pool": self.pools[pool],
            "cost_ratio": self.cost_ratios[costs // len(self.costs)],
            "cost": self.costs[costs % len(self.costs)],
            "validation_mae": errors.view(len(self.pools), len(self.cost_ratios), -1),
        }

    def _searched(self, inner: Ratings, validation: Ratings) -> Tensor:
        """Evenly spaced users who have ratings on both sides of the cut."""
        able = ((inner.counts[0] > 0) & (validation.counts[0] > 0)).nonzero().squeeze(1)
        affordable = 1 + SEARCHED_RATINGS * len(able) // max(len(validation), 1)
        return evenly_spaced(able, min(self.searched_users, affordable))

    def _errors(
        self, expertise: Expertise, users: Tensor, validation: Ratings, weights: Tensor
    ) -> Iterator[Tensor]:
        """The MAE on `validation` of the groups that each row of weights picks. (S, F)."""
        k = min(self.k, expertise.train.n_users)
        picked = [
            [(pairs.users, best_group(pairs, decision_values(row, pairs), k)) for row in weights]
            for pairs in expertise.with_co_raters(users)
        ]
        votes = GroupVotes(expertise.matrix, expertise.runtime)
        rows = torch.searchsorted(users, validation.users)
        for parts in zip(*picked, strict=True):
            shifts = votes.vote(Groups.in_order(parts), rows, validation.items).nan_to_num()
            predictions = (votes.means[validation.users] + shifts).clamp(*expertise.train.scale)
            yield (predictions - validation.values).abs().double().mean()


def decision_values(weights: Tensor, pairs: Pairs) -> Tensor:
    """The SVM's decision less a constant, from weights on the raw measures. (F,) -> (B, W)."""
    return pairs.score(weights).add_(pairs.exclusion)


def _train(examples: LabeledPairs, grid: Tensor) -> LinearSVM:
    """One machine for each row of (cost ratio, cost). (S, 2)."""
    features, positive = examples
    ratio, cost = grid.T
    positives, negatives = positive.sum(), (~positive).sum().clamp_min(1)
    return fit_svm(features, positive, ratio * cost / positives, cost / negatives)
