"""`pe` (Chung et al., 2018): search for each user's experts, and teach an SVM to know them."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime
from peerage.core.settings import Fraction
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.methods.base import State
from peerage.methods.experts import GroupMethod, note_missing_times
from peerage.neighbors.expertise import PAIR_MEASURES
from peerage.neighbors.groups import Groups, GroupVotes, best_group
from peerage.neighbors.labels import Examples, label_examples
from peerage.neighbors.pairs import Expertise, Pairs, spaced
from peerage.optim.svm import LinearSVM, fit_svm

# Seven weights need no more than this, and the search then costs the same on any data.
SEARCHED_RATINGS, MEASURES = 25_000, 7


class Pool(NamedTuple):
    """A user's candidates: the `width` x k strongest on each measure. None is every measure."""

    measures: tuple[str, ...] | None
    width: int


POOLS = {
    "all": Pool(None, 4),
    "personal": Pool(PAIR_MEASURES, 2),
    "shared": Pool(("similarity", "common_access"), 2),
}
Choices = Field(min_length=1)


class PE(GroupMethod):
    """Personalized experts: each user's k best-scored by a linear SVM on the expertise measures.

    One SVM is trained for each of `pools` x `cost_ratios` x `costs`, and validation MAE picks one.
    `costs` is the negatives' total cost; the positives' total is `cost_ratios` times that.
    """

    validation: Fraction = 0.2
    swaps: NonNegativeInt = 1000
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
        held = min(self.validation * len(train), SEARCHED_RATINGS)
        return max(super().least_memory(train), FLOAT * min(width, train.n_users) * held)

    def _learn(self, train: Ratings, runtime: Runtime) -> State:
        note_missing_times(train)
        inner, held = hold_out(train, self.validation, runtime.seed)
        expertise = Expertise(inner, runtime)
        users = self._searched(inner, held)
        size = min(self.k, (len(expertise.active) - 1) // 2)
        if size < 1 or len(users) == 0:
            # Too little to learn from: the groups hold whoever shares an item.
            zero = train.values.new_zeros(len(expertise.names))
            return {"features": expertise.names, "svm_weights": zero, "svm_bias": zero.sum()}
        held = held.select(torch.isin(held.users, users))
        pools = [
            (POOLS[name].measures or expertise.names, POOLS[name].width * self.k)
            for name in self.pools
        ]
        examples = label_examples(expertise, users, held, pools, size, self.swaps)
        grid = torch.cartesian_prod(*map(train.values.new_tensor, (self.cost_ratios, self.costs)))
        machines = LinearSVM(
            *map(torch.cat, zip(*(_train(e, grid) for e in examples), strict=True))
        )
        errors = torch.stack(list(self._errors(expertise, users, held, machines.weights)))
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

    def _searched(self, inner: Ratings, held: Ratings) -> Tensor:
        """Evenly spaced users who have ratings on both sides of the cut."""
        able = ((inner.counts[0] > 0) & (held.counts[0] > 0)).nonzero().squeeze(1)
        affordable = 1 + SEARCHED_RATINGS * len(able) // max(len(held), 1)
        return spaced(able, min(self.searched_users, affordable))

    def _errors(
        self, expertise: Expertise, users: Tensor, held: Ratings, weights: Tensor
    ) -> Iterator[Tensor]:
        """The MAE on `held` of the groups that each row of weights picks. (S, F)."""
        k = min(self.k, expertise.train.n_users)
        picked = [
            [(pairs.users, best_group(pairs, _scores(pairs, row), k)) for row in weights]
            for pairs in expertise.with_acquaintances(users)
        ]
        votes = GroupVotes(expertise.matrix, expertise.runtime)
        rows = torch.searchsorted(users, held.users)
        for parts in zip(*picked, strict=True):
            shifts = votes.vote(Groups.in_order(parts), rows, held.items).nan_to_num()
            predictions = (votes.means[held.users] + shifts).clamp(*expertise.train.scale)
            yield (predictions - held.values).abs().double().mean()

    def _score(self, pairs: Pairs, learned: State) -> Tensor:
        return _scores(pairs, learned["svm_weights"])


def _scores(pairs: Pairs, weights: Tensor) -> Tensor:
    """The SVM's decision, less a constant. Its weights are for standardised measures."""
    return pairs.score(weights / pairs.expertise.moments[1]).add_(pairs.bar)


def _train(examples: Examples, grid: Tensor) -> LinearSVM:
    """One machine for each row of (cost ratio, cost). (S, 2)."""
    features, positive = examples
    ratio, cost = grid.T
    positives, negatives = positive.sum(), (~positive).sum().clamp_min(1)
    return fit_svm(features, positive, ratio * cost / positives, cost / negatives)
