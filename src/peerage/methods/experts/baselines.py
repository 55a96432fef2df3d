"""`su`, `ce` and `sce`, the paper's baselines, and `heavy`, which is ours."""

from collections.abc import Callable
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime
from peerage.core.topk import top_k
from peerage.data.ratings import Ratings
from peerage.methods.base import State
from peerage.methods.experts.base import GroupMethod, GroupState, note_missing_times
from peerage.methods.experts.measures import common_expertise
from peerage.methods.experts.pairs import Expertise, Pairs

COMMON_MEASURES = ("early_adopter", "niche_access", "heavy_access")


def by_similarity(pairs: Pairs) -> Tensor:
    return pairs.similarity + pairs.exclusion


def by_merit(merit: Tensor, pairs: Pairs) -> Tensor:
    """The same for every user, but that nobody is in their own group. (U,) -> (B, W)."""
    is_self = pairs.others == pairs.expertise.selves[pairs.users, None]
    return torch.where(is_self, -torch.inf, merit[pairs.others])


class SU(GroupMethod):
    """Similar users: the k with the highest Pearson correlation."""

    def _scorer(self, expertise: Expertise, state: State) -> Callable[[Pairs], Tensor]:
        return by_similarity


class Heavy(GroupMethod):
    """The k users with the most ratings, for everyone."""

    def least_memory(self, train: Ratings) -> float:
        pool = min(self._pool_size(), train.n_users)
        return max(super().least_memory(train), 4 * FLOAT * train.n_users * pool)

    def _merit(self, expertise: Expertise) -> Tensor:
        return expertise.sizes

    def _pool_size(self) -> int:
        # One more takes the user's place where the user is one of the k.
        return self.k + 1

    def _pool(self, expertise: Expertise) -> Tensor:
        merit = self._merit(expertise)[expertise.active]
        return expertise.active[top_k(merit[None], self._pool_size())[0]].sort().values

    def _scorer(self, expertise: Expertise, state: State) -> Callable[[Pairs], Tensor]:
        return partial(by_merit, self._merit(expertise))


class CE(Heavy):
    """Common experts: the k users with the largest norm of (EA, NA, HA), for everyone."""

    def fit(self, train: Ratings, runtime: Runtime) -> GroupState:
        note_missing_times(train)
        return super().fit(train, runtime)

    def _merit(self, expertise: Expertise) -> Tensor:
        measures = [expertise.by_name[name] for name in COMMON_MEASURES if name in expertise.names]
        return common_expertise(torch.stack(measures), expertise.active)


class SCE(CE):
    """Similar common experts: each user's k most similar of the `pool` x k best common experts."""

    pool: PositiveInt = 4

    def _pool_size(self) -> int:
        return self.pool * self.k + 1

    def _scorer(self, expertise: Expertise, state: State) -> Callable[[Pairs], Tensor]:
        return by_similarity
