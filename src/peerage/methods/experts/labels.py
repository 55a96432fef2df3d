"""Label each user's experts: search for the group that best predicts their held-out ratings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.core.topk import take_cells, top_k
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
        step = (high - low or 1) / DEVIATION_STEPS
        places = torch.arange(len(validation), device=pool.users.device)
        steps = torch.full_like(validation.values, step)
        counts = validation.counts[0][pool.users]
        self._by_owner = SparseRows.of_runs(counts, places, steps, len(places))
        self._owners, self._places = self._by_owner.rows, places[:, None]
        self._weights = (pool.similarity * WEIGHT_STEPS).round_()  # (N, M)

        width = pool.others.size(1)
        votes = GroupVotes(expertise.matrix, expertise.runtime)
        table = validation.values.new_empty(width, len(validation))
        for pairs, deviations in votes.look_up(pool.others, self._owners, validation.items):
            table[:, pairs] = deviations.T
        self._deviations = table.div_(step).round_()  # (M, H)

        means = votes.means[validation.users]
        self._targets, self._lowest, self._highest = (
            (values - means)[:, None] / step for values in (validation.values, low, high)
        )

    def _terms(self, members: Tensor) -> Tensor:
        """What each of S members adds to sum(w d) and to sum(|w|). (N, S) -> (2, H, S)."""
        weights = self._weights.gather(1, members).index_select(0, self._owners)
        cells = (members * len(self._places)).index_select(0, self._owners).add_(self._places)
        terms = weights.new_empty(2, *weights.shape)
        torch.mul(take_cells(self._deviations, cells), weights, out=terms[0])
        # An item that the member did not rate is NaN, and 0 * NaN carries that to the weight.
        torch.add(weights.abs_(), terms[0], alpha=0, out=terms[1])
        return terms.nan_to_num_()

    def _errors(self, sums: Tensor) -> Tensor:
        """(2, H, S) -> (N, S)."""
        shifts = (sums[0] / sums[1]).nan_to_num_(0, 0, 0).clamp_(self._lowest, self._highest)
        return self._by_owner.times(shifts.sub_(self._targets).abs_())

    def start(self, members: Tensor) -> Tensor:
        self._sums = self._terms(members).sum(dim=2, keepdim=True)
        return self._errors(self._sums)[:, 0]

    def try_swaps(self, leaving: Tensor, joining: Tensor) -> Tensor:
        self._tried = self._terms(joining).sub_(self._terms(leaving)).add_(self._sums)
        return self._errors(self._tried)

    def keep(self, which: Tensor, accepted: Tensor) -> None:
        chosen = self._tried.gather(2, which[self._owners].expand(2, -1, -1))
        self._sums = torch.where(accepted[self._owners], chosen, self._sums)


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
    pool: Pairs,
    validation: Ratings,
    size: int,
    swaps: int,
    at_once: int,
    generator: torch.Generator,
) -> Pairs:
    """`size` of the pool for each of its N users, who own `validation`."""
    error, eligible = GroupError(pool, validation), ~_repeats(pool.others)
    return pool.take(search_groups(error, eligible, size, swaps, at_once, generator))


def label_pairs(
    expertise: Expertise,
    standardize: Standardization,
    users: Tensor,
    validation: Ratings,
    pools: Sequence[tuple[Sequence[str], int]],
    size: int,
    swaps: int,
    at_once: int,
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
        experts = search_experts(pool, validation, size, swaps, at_once, generator)
        others = (drawn[..., None] != experts.others[:, None]).all(dim=2) & (
            drawn != users[:, None]
        )
        positives = experts.features()[:, :each].flatten(0, 1)
        features = torch.cat([positives, anyone.features()[others]])
        positive = torch.arange(len(features), device=users.device) < len(positives)
        yield LabeledPairs(standardize(features), positive)
