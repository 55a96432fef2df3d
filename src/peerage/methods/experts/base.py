"""What the paper's methods have in common: each user has one fixed group of neighbours."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, TypedDict

import torch
from pydantic import PositiveInt
from torch import Tensor

from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.base import Grid, Method, Part, Prediction, vote_parts
from peerage.methods.experts.groups import Groups, GroupVotes, best_group
from peerage.methods.experts.pairs import Expertise, Pairs
from peerage.neighbors.average import Votes

log = logging.getLogger(__name__)


class GroupState(TypedDict):
    """(U, k) each, as in `Groups`."""

    members: Tensor
    similarity: Tensor
    shared: Tensor


@dataclass(frozen=True)
class Selection:
    """A user's group is their k best-scored candidates."""

    expertise: Expertise
    k: int
    score: Callable[[Pairs], Tensor]  # -> (B, W), and -inf for whoever may not be a member
    pool: Tensor | None = None  # The sorted candidates, or None for all who share an item.

    def groups(self, queries: Queries | None = None) -> Groups:
        """For each query, or for each training user."""
        expertise = self.expertise if queries is None else self.expertise.for_queries(queries)
        rows = torch.arange(len(expertise.selves), device=expertise.selves.device)

        def work(own: Tensor) -> Groups:
            pool = self.pool
            blocks = (
                expertise.with_co_raters(own) if pool is None else expertise.with_pool(own, pool)
            )
            return Groups.in_order(
                (pairs.users, best_group(pairs, self.score(pairs), self.k)) for pairs in blocks
            )

        return Groups(*expertise.runtime.map_sharded(rows, work))


@dataclass(frozen=True)
class GroupPredictor:
    groups: Groups  # of each query
    means: Tensor  # (Q,)
    votes: GroupVotes
    selection: Lazy[Selection]

    def for_queries(self, queries: Queries) -> Self:
        return replace(self, groups=self.selection().groups(queries), means=queries.history.means)

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        votes = self.votes.vote(self.groups, users, items)
        return Prediction(self.means[users] + votes.nan_to_num(), ~votes.isnan())

    def neighborhoods(self, users: Tensor) -> Tensor:
        return self.groups.members[users]

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        ((_, (deviations,)),) = self.votes.look_up(self.groups.members, user, item)
        members, weights, _ = (part[user][0] for part in self.groups)
        weights, deviations = weights * ~deviations.isnan(), deviations.nan_to_num()
        votes = vote_parts(
            "expert", "user", *Votes.of(members, weights, deviations, self.votes.means)
        )
        return [Part("user's mean", self.means[user].item()), *votes]


class GroupMethod(Method):
    """Each user's k best-scored candidates vote, weighted by Pearson, on every item."""

    usual_grid: ClassVar[Grid] = {"k": [50, 100, 200]}

    k: PositiveInt = 50

    def fit(self, train: Ratings, runtime: Runtime) -> GroupState:
        return self._groups(train, {}, runtime)

    def predictor(self, train: Ratings, state: GroupState, runtime: Runtime) -> GroupPredictor:
        groups = Groups(state["members"], state["similarity"], state["shared"])
        selection = Lazy(partial(self._selection, train, state, runtime))
        votes = GroupVotes(train.by_user, runtime)
        return GroupPredictor(groups, votes.means, votes, selection)

    def _groups(self, train: Ratings, state: Any, runtime: Runtime) -> GroupState:
        members, similarity, shared = self._selection(train, state, runtime).groups()
        return {"members": members, "similarity": similarity, "shared": shared}

    def _selection(self, train: Ratings, state: Any, runtime: Runtime) -> Selection:
        expertise = Expertise(train, runtime)
        score, k = self._scorer(expertise, state), min(self.k, train.n_users)
        return Selection(expertise, k, score, self._pool(expertise))

    def _scorer(self, expertise: Expertise, state: Any) -> Callable[[Pairs], Tensor]:
        raise NotImplementedError

    def _pool(self, expertise: Expertise) -> Tensor | None:
        return None


def note_missing_times(train: Ratings) -> None:
    if train.timestamps is None:
        log.warning("The ratings have no timestamps, so the early-adopter measure is left out")
