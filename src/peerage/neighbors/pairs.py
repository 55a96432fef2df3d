"""How users u see candidate experts v, block by block. No block holds all seven measures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from peerage.core.runtime import Runtime, spans
from peerage.data.ratings import Ratings
from peerage.neighbors.blocks import Block, padded_width
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.expertise import PAIR_MEASURES, common_access, own_measures, unknown_access
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.similarity import overlap, pearson, profiles_for

NOBODY = -1
MOMENT_USERS = 128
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
    def bar(self) -> Tensor:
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


class Expertise:
    """The measures of one set of training ratings."""

    def __init__(self, train: Ratings, runtime: Runtime) -> None:
        self.train, self.runtime = train, runtime
        self.matrix = SparseRows.by_user(train)
        self.by_name = own_measures(train)
        self.names = [*self.by_name, *PAIR_MEASURES]
        self.own = torch.stack(list(self.by_name.values()), dim=1)  # (U, F - 3)
        self.sizes = self.matrix.counts.float()
        self.active = self.matrix.counts.nonzero().squeeze(1)
        profiles = profiles_for("pearson", self.matrix, train.scale)
        self._comparison = Comparison(profiles, lambda sums: (pearson(sums), overlap(sums)), 2)

    def with_everyone(self, users: Tensor) -> Iterator[Pairs]:
        """Blocks of the sorted users, each against all users in order, and some padding."""
        return self._pairs(self._comparison.blocks(users, self.runtime, "comparing"), users)

    def with_acquaintances(self, users: Tensor) -> Iterator[Pairs]:
        """Blocks of the sorted users, in any order, each against all who share an item at least."""
        return self._pairs(self._comparison.acquaintances(users, self.runtime, "comparing"), users)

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
        """Blocks of users against a small pool. Measures are symmetric, so the pool's rows do."""
        flipped = Pairs.joined(
            [block.take(users.expand(len(block.users), -1)) for block in self.with_everyone(pool)]
        )
        pairs = Pairs(self, users, pool, flipped.similarity.T, flipped.shared.T)
        return (pairs.rows(span) for span in self._spans(len(users), len(pool)))

    def _spans(self, users: int, width: int) -> list[slice]:
        return spans(users, self.runtime.block_size(BYTES_PER_PAIR * width, cache_mb=16))

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """Each measure's mean and deviation over pairs of evenly spaced users. -> (F,), (F,)."""
        sample = spaced(self.active, MOMENT_USERS)
        others = spaced(self.active, 8 * MOMENT_USERS)
        blocks = self.with_everyone(sample)
        pairs = Pairs.joined([block.take(others.expand(len(block.users), -1)) for block in blocks])
        features = pairs.features()[sample[:, None] != others].double()
        if len(features) < 2:
            return features.new_zeros(len(self.names)).float(), self.own.new_ones(len(self.names))
        deviation = features.std(dim=0, correction=0).float()
        return features.mean(dim=0).float(), torch.where(deviation > 1e-6, deviation, 1)

    def standardized(self, features: Tensor) -> Tensor:
        """(..., F) -> (..., F)."""
        mean, deviation = self.moments
        return (features - mean) / deviation


def spaced(indices: Tensor, count: int) -> Tensor:
    """At most `count` of the indices, evenly spaced.

    >>> spaced(torch.arange(10), 4)
    tensor([0, 2, 5, 7])
    """
    count = min(count, len(indices))
    return indices[torch.arange(count, device=indices.device) * len(indices) // max(count, 1)]
