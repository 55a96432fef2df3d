"""Label each user's experts: search for the group that best predicts their held-out ratings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.sparse import sum_runs
from peerage.core.topk import top_k
from peerage.data.ratings import Ratings
from peerage.methods.experts.groups import GroupVotes
from peerage.methods.experts.pairs import NOBODY, Expertise, Pairs, Standardization
from peerage.methods.experts.swaps import search_groups

# Weights and deviations are rounded to these steps, so that every running sum is exact in float32
# for groups of up to 64, and a swap that changes nothing never looks like a gain.
WEIGHT_STEPS, DEVIATION_STEPS = 2**10, 2**8
EXAMPLES_PER_CLASS = 20_000


class LabeledPairs(NamedTuple):
    features: Tensor  # (E, F), standardised
    positive: Tensor  # (E,) bool


class GroupError:
    """Each user's summed absolute error on H held-out ratings, as a `RunningCost`.

    Each rating keeps the two sums of its weighted average, so a swap touches two members, not k.
    """

    def __init__(self, pool: Pairs, validation: Ratings) -> None:
        expertise, (low, high) = pool.expertise, pool.expertise.train.scale
        self._step = (high - low or 1) / DEVIATION_STEPS
        self._counts = validation.counts[0][pool.users]
        self._owners = torch.repeat_interleave(self._counts)  # (H,)
        self._places = torch.arange(len(validation), device=self._owners.device)
        self._weights = (pool.similarity * WEIGHT_STEPS).round_()  # (N, M)

        width = pool.others.size(1)
        votes = GroupVotes(expertise.matrix, expertise.runtime)
        table = validation.values.new_empty(width, len(validation))
        for pairs, deviations in votes.look_up(pool.others, self._owners, validation.items):
            table[:, pairs] = deviations.T
        self._deviations = table.div_(self._step).round_().flatten()  # (M x H,)

        means = votes.means[validation.users]
        self._targets, self._lowest, self._highest = (
            (values - means) / self._step for values in (validation.values, low, high)
        )

    def _terms(self, members: Tensor) -> Tensor:
        """What one member of each group adds to sum(w d) and to sum(|w|). (N,) -> (2, H)."""
        weights = self._weights.gather(1, members[:, None]).squeeze(1).gather(0, self._owners)
        places = (members * len(self._places)).gather(0, self._owners).add_(self._places)
        terms = weights.new_empty(2, len(weights))
        torch.mul(self._deviations.gather(0, places), weights, out=terms[0])
        # An item that the member did not rate is NaN, and 0 * NaN carries that to the weight.
        torch.add(weights.abs_(), terms[0], alpha=0, out=terms[1])
        return terms.nan_to_num_()

    def _errors(self, sums: Tensor) -> Tensor:
        shifts = (sums[0] / sums[1]).nan_to_num_(0, 0, 0).clamp_(self._lowest, self._highest)
        return sum_runs(shifts.sub_(self._targets).abs_(), self._counts) * self._step

    def start(self, members: Tensor) -> Tensor:
        self._sums = self._weights.new_zeros(2, len(self._owners))
        for member in members.T:
            self._sums += self._terms(member)
        return self._errors(self._sums)

    def try_swap(self, leaving: Tensor, joining: Tensor) -> Tensor:
        self._change = self._terms(joining).sub_(self._terms(leaving))
        return self._errors(self._sums + self._change)

    def keep(self, accepted: Tensor) -> None:
        self._sums.addcmul_(self._change, accepted.float().gather(0, self._owners))


def strongest_on(pairs: Pairs, measures: Sequence[str], count: int) -> Pairs:
    """Each user's `count` strongest others on each measure, by index. Some may repeat."""
    expertise = pairs.expertise
    count = min(count, len(expertise.active) - 1)
    absent = (pairs.others == NOBODY) | (expertise.sizes[pairs.others] == 0)
    exclusion = torch.where(absent | (pairs.others == pairs.users[:, None]), -torch.inf, 0)
    places = torch.cat([top_k(pairs.measure(name) + exclusion, count) for name in measures], dim=1)
    places = places.sort(dim=1).values
    # Repeats go last, so that no row need be wider than there are users.
    order = _repeats(places).argsort(dim=1, stable=True)[:, : len(expertise.active)]
    return pairs.take(places.gather(1, order))


def _repeats(ordered: Tensor) -> Tensor:
    """Mark what does not exceed all before it in its row. (N, M) -> (N, M) bool."""
    return ordered <= torch.nn.functional.pad(ordered.cummax(dim=1).values, (1, -1), value=-1)


def search_experts(
    pool: Pairs, validation: Ratings, size: int, swaps: int, generator: torch.Generator
) -> Pairs:
    """`size` of the pool for each of its N users, who own `validation`."""
    eligible = ~_repeats(pool.others)
    return pool.take(search_groups(GroupError(pool, validation), eligible, size, swaps, generator))


def label_pairs(
    expertise: Expertise,
    standardize: Standardization,
    users: Tensor,
    validation: Ratings,
    pools: Sequence[tuple[Sequence[str], int]],
    size: int,
    swaps: int,
) -> Iterator[LabeledPairs]:
    """For each pool of (measures, count): a sample of the experts found, and of everyone else."""
    generator = expertise.runtime.generator()
    each = min(size, 1 + EXAMPLES_PER_CLASS // len(users))
    draws = torch.randint(
        len(expertise.active), (len(users), each), generator=generator, device=users.device
    )
    drawn = expertise.active[draws]
    parts = [
        [
            pairs.take(drawn[torch.searchsorted(users, pairs.users)]),
            *(strongest_on(pairs, *pool) for pool in pools),
        ]
        for pairs in expertise.with_everyone(users)
    ]
    anyone, *candidates = map(Pairs.joined, zip(*parts, strict=True))
    for pool in candidates:
        experts = search_experts(pool, validation, size, swaps, generator)
        others = (drawn[..., None] != experts.others[:, None]).all(dim=2) & (
            drawn != users[:, None]
        )
        positives = experts.features()[:, :each].flatten(0, 1)
        features = torch.cat([positives, anyone.features()[others]])
        positive = torch.arange(len(features), device=users.device) < len(positives)
        yield LabeledPairs(standardize(features), positive)
