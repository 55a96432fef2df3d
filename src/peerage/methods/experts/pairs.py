"""How users u see candidate experts v, block by block. No block holds all seven measures."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from peerage.core.runtime import Runtime, evenly_spaced, spans
from peerage.core.topk import padded_width
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.experts.measures import (
    PAIR_MEASURES,
    common_access,
    own_measures,
    unknown_access,
)
from peerage.neighbors.blocks import Block
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.similarity import overlap, pearson, scaled_rows
from peerage.neighbors.sums import Sums

NOBODY = -1
SAMPLED_USERS = 128
BYTES_PER_PAIR = 40


@dataclass(frozen=True, eq=False)
class Pairs:
    """B users, and W candidates for each. `others` is (W,) if all have the same, else (B, W)."""

    expertise: "Expertise"
    users: Tensor  # (B,)
    others: Tensor  # may hold NOBODY
    similarity: Tensor  # (B, W)
    shared: Tensor  # (B, W), the number of items that both rated

    @cached_property
    def measures(self) -> tuple[Tensor, Tensor, Tensor]:
        """The pair measures, (B, W) each."""
        sizes = self.expertise.sizes[self.others]
        return self.similarity, common_access(self.shared), unknown_access(self.shared, sizes)

    @cached_property
    def exclusion(self) -> Tensor:
        """To add to scores: -inf for the user, and for whoever shares no item and so could carry no
        weight; else 0, which also turns -0 into 0, so that the two tie. (B, W).
        """
        return torch.threshold_(self.shared.clamp_max(1).sub_(1), -1, -torch.inf)

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        """One block from several, each with (B, W) others."""
        names = ("users", "others", "similarity", "shared")
        return cls(parts[0].expertise, *(torch.cat([getattr(p, n) for p in parts]) for n in names))

    def measure(self, name: str) -> Tensor:
        """-> (B, W)."""
        if name in PAIR_MEASURES:
            return self.measures[PAIR_MEASURES.index(name)]
        return self.expertise.by_name[name][self.others].expand_as(self.shared)

    def features(self) -> Tensor:
        """All the measures, for a small selection of pairs. -> (B, W, F)."""
        own = self.expertise.own[self.others].expand(*self.shared.shape, -1)
        return torch.cat([own, torch.stack(self.measures, dim=-1)], dim=-1)

    def score(self, weights: Tensor) -> Tensor:
        """features @ weights, without making the features. (F,) -> (B, W)."""
        own_weights, pair_weights = weights.split([len(weights) - 3, 3])
        total = (self.expertise.own * own_weights).sum(dim=1)[self.others]
        for measure, weight in zip(self.measures, pair_weights, strict=True):
            total = (measure * weight).add_(total)
        return total

    def take(self, places: Tensor) -> "Pairs":
        """Some of each user's candidates. (B, K)."""
        parts = (self.others.expand_as(self.shared), self.similarity, self.shared)
        return Pairs(self.expertise, self.users, *(part.gather(1, places) for part in parts))

    def rows(self, rows: Tensor | slice) -> "Pairs":
        others = self.others if self.others.dim() == 1 else self.others[rows]
        return Pairs(
            self.expertise, self.users[rows], others, self.similarity[rows], self.shared[rows]
        )


class Standardization(NamedTuple):
    """Each measure's mean and standard deviation. (F,) each."""

    mean: Tensor
    std: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        """(..., F) -> (..., F)."""
        return (features - self.mean) / self.std


def _pair_sums(sums: Sums) -> tuple[Tensor, Tensor]:
    return pearson(sums), overlap(sums)


class Expertise:
    """The measures of one set of training ratings."""

    def __init__(self, train: Ratings, runtime: Runtime) -> None:
        self.train, self.runtime = train, runtime
        self.matrix = train.by_user
        self.by_name = own_measures(train)
        self.names = [*self.by_name, *PAIR_MEASURES]
        self.own = torch.stack(list(self.by_name.values()), dim=1)  # (U, F - 3)
        self.sizes = self.matrix.counts.float()
        self.active = self.matrix.counts.nonzero().squeeze(1)
        rows = scaled_rows("pearson", self.matrix, train.scale)
        self._comparison = Comparison(rows, _pair_sums, outputs=2)
        self.selves = torch.arange(train.n_users, device=self.active.device)  # By query, or -1.
        self._has_queries = False

    def for_queries(self, queries: Queries) -> Self:
        """The same candidates, as seen by other users."""
        other = copy(self)
        other._comparison = self._comparison.for_rows(queries.history, queries.users)
        other.selves, other._has_queries = queries.users, True
        return other

    def with_everyone(self, users: Tensor) -> Iterator[Pairs]:
        """Blocks of the sorted users, each against all users in order, and some padding."""
        return self._pairs(self._comparison.blocks(users, self.runtime, "comparing"), users)

    def with_co_raters(self, users: Tensor) -> Iterator[Pairs]:
        """Blocks of the sorted users, in any order, each against all who share an item at least."""
        return self._pairs(self._comparison.sparse_blocks(users, self.runtime, "comparing"), users)

    def _pairs(self, blocks: Iterator[Block], users: Tensor) -> Iterator[Pairs]:
        everyone = torch.arange(padded_width(self.train.n_users), device=users.device)
        everyone[self.train.n_users :] = NOBODY
        for rows, measures, others in blocks:
            pairs = Pairs(self, rows, everyone if others is None else others, *measures)
            found = users[torch.searchsorted(users, rows).clamp_max_(len(users) - 1)]
            wanted = (found == rows).nonzero().squeeze(1)
            for span in self._spans(len(wanted), pairs.shared.size(1)):
                yield pairs.rows(span if len(wanted) == len(rows) else wanted[span])

    def with_pool(self, users: Tensor, pool: Tensor) -> Iterator[Pairs]:
        """Blocks of the sorted users, each against the sorted pool."""
        if self._has_queries:
            return (
                each.take(pool.expand(len(each.users), -1)) for each in self.with_everyone(users)
            )
        # The measures are symmetric, and the pool has far fewer rows to compare.
        flipped = Pairs.joined(
            [block.take(users.expand(len(block.users), -1)) for block in self.with_everyone(pool)]
        )
        pairs = Pairs(self, users, pool, flipped.similarity.T, flipped.shared.T)
        return (pairs.rows(span) for span in self._spans(len(users), len(pool)))

    def _spans(self, users: int, width: int) -> list[slice]:
        return spans(users, self.runtime.block_size(BYTES_PER_PAIR * width, cache_mb=16))

    def standardization(self) -> Standardization:
        """From pairs of evenly spaced training users."""
        sample = evenly_spaced(self.active, SAMPLED_USERS)
        others = evenly_spaced(self.active, 8 * SAMPLED_USERS)
        blocks = self.with_everyone(sample)
        pairs = Pairs.joined([block.take(others.expand(len(block.users), -1)) for block in blocks])
        features = pairs.features()[sample[:, None] != others].double()
        if len(features) < 2:
            return Standardization(
                self.own.new_zeros(len(self.names)), self.own.new_ones(len(self.names))
            )
        std = features.std(dim=0, correction=0).float()
        return Standardization(features.mean(dim=0).float(), torch.where(std > 1e-6, std, 1))
