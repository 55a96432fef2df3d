"""`su`, `ce`, `sce` and `heavy` (Chung et al., 2018): one fixed group of neighbours per user."""

import logging
from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, Part, Prediction, State, vote_parts
from peerage.neighbors.groups import Groups, GroupVotes, best_group
from peerage.neighbors.pairs import Expertise, Pairs
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.topk import top_k
from peerage.neighbors.votes import Votes

COMMON_MEASURES = ("early_adopter", "niche_access", "heavy_access")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FixedGroups:
    groups: Groups
    votes: GroupVotes

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        votes = self.votes.vote(self.groups, users, items)
        return Prediction(self.votes.means[users] + votes.nan_to_num(), ~votes.isnan())

    def neighborhoods(self, users: Tensor) -> Tensor:
        return self.groups.members[users]

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        ((_, (deviations,)),) = self.votes.look_up(self.groups.members, user, item)
        members, weights, _ = (part[user[0]] for part in self.groups)
        means = self.votes.means
        votes = Votes.of(members, weights * ~deviations.isnan(), deviations.nan_to_num(), means)
        return [Part("user's mean", means[user].item()), *vote_parts("expert", "user", *votes)]


class GroupMethod(Method):
    """Each user's k best-scored candidates vote, weighted by Pearson, on every item."""

    k: PositiveInt = 50

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        learned = self._learn(train, runtime)
        everyone = torch.arange(train.n_users, device=train.users.device)
        k = min(self.k, train.n_users)
        return learned | self._pick(Expertise(train, runtime), learned, everyone, k)._asdict()

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> FixedGroups:
        return FixedGroups(_groups_in(state), GroupVotes(SparseRows.by_user(train), runtime))

    def fold_in(self, train: Ratings, state: State, users: Tensor, runtime: Runtime) -> State:
        old = _groups_in(state)
        new = self._pick(Expertise(train, runtime), state, users, old.members.size(1))
        return state | Groups.joined([old, new])._asdict()

    def _pick(self, expertise: Expertise, learned: State, users: Tensor, k: int) -> Groups:
        pool = self._pool(expertise)

        def work(own: Tensor) -> Groups:
            blocks = (
                expertise.with_acquaintances(users[own])
                if pool is None
                else expertise.with_pool(users[own], pool)
            )
            return Groups.in_order(
                (pairs.users, best_group(pairs, self._score(pairs, learned), k)) for pairs in blocks
            )

        return Groups(*expertise.runtime.shared_out(users, work))

    def _learn(self, train: Ratings, runtime: Runtime) -> State:
        return {}

    def _pool(self, expertise: Expertise) -> Tensor | None:
        """The sorted candidates, or None for everyone."""
        return None

    def _score(self, pairs: Pairs, learned: State) -> Tensor:
        return pairs.similarity + pairs.bar


class SU(GroupMethod):
    """Similar users: the k with the highest Pearson correlation."""


class Heavy(GroupMethod):
    """The k users with the most ratings, for everyone."""

    def _merit(self, expertise: Expertise) -> Tensor:
        return expertise.sizes

    def least_memory(self, train: Ratings) -> float:
        pool = min(self._pool_size(), train.n_users)
        return max(super().least_memory(train), 4 * FLOAT * train.n_users * pool)

    def _pool_size(self) -> int:
        # One more, to stand in where the user is one of the k.
        return self.k + 1

    def _pool(self, expertise: Expertise) -> Tensor:
        return strongest(self._merit(expertise), expertise.active, self._pool_size())

    def _score(self, pairs: Pairs, learned: State) -> Tensor:
        merit = self._merit(pairs.expertise)[pairs.others]
        return torch.where(pairs.others == pairs.users[:, None], -torch.inf, merit)


class CE(Heavy):
    """Common experts: the k users with the largest norm of (EA, NA, HA), for everyone."""

    def _learn(self, train: Ratings, runtime: Runtime) -> State:
        note_missing_times(train)
        return {}

    def _merit(self, expertise: Expertise) -> Tensor:
        """Each measure is scaled to [0, 1] first, or HA would be all of the norm."""
        measures = [expertise.by_name[name] for name in COMMON_MEASURES if name in expertise.names]
        stacked = torch.stack(measures)
        low, high = stacked[:, expertise.active].aminmax(dim=1, keepdim=True)
        return ((stacked - low) / (high - low)).nan_to_num(0, 0, 0).norm(dim=0)


class SCE(CE):
    """Similar common experts: each user's k most similar of the `pool` x k best common experts."""

    pool: PositiveInt = 4

    def _pool_size(self) -> int:
        return self.pool * self.k + 1

    def _score(self, pairs: Pairs, learned: State) -> Tensor:
        return pairs.similarity + pairs.bar


def _groups_in(state: State) -> Groups:
    return Groups(*(state[name] for name in Groups._fields))


def strongest(merit: Tensor, users: Tensor, count: int) -> Tensor:
    """The `count` of `users` with the most merit, sorted by index. (U,), (A,) -> (count,)."""
    return users[top_k(merit[users][None], count)[0]].sort().values


def note_missing_times(train: Ratings) -> None:
    if train.timestamps is None:
        log.warning("The ratings have no timestamps, so the early-adopter measure is left out")
