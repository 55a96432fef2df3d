"""Training examples from inner folds, so that no feature has seen its own label."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from peerage.core.runtime import Runtime, progress
from peerage.data.ratings import Ratings
from peerage.methods.learned.content import regress_rows
from peerage.methods.learned.effort import effort_for
from peerage.methods.learned.features import PairFeatures
from peerage.methods.learned.latent import Latent
from peerage.methods.learned.sources import NeighborFeatures
from peerage.training.network import Examples

FOLDS = 10
ENOUGH_EXAMPLES, MOST_EXAMPLES, EXAMPLE_SHARE = 80_000, 160_000, 0.2
# Lists and most requests give no time, so only every third example has one.
TIMED_EVERY = 3
SAMPLED_PAIRS, PRIME = 600, 2**31 - 1


class OutOfFold(NamedTuple):
    examples: Examples
    baseline: Tensor  # (N,), what `bias` predicts
    as_new: Tensor  # (N, 2), what `bias` and the item's content predict if it has no ratings
    in_sample: list[Tensor]  # The inputs for the `sampled_pairs` of one inner fold's own ratings.


def inner_folds(count: int, least: int, seed: int) -> list[Tensor]:
    """Disjoint random tenths of `count` ratings: all ten of small data, and a part of large."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed + 1), device="cpu")
    wanted = min(max(EXAMPLE_SHARE * count, least), ENOUGH_EXAMPLES)
    size = min(math.ceil(count / FOLDS), MOST_EXAMPLES)
    return list(order.split(size)[: max(1, round(wanted / size))])


def out_of_fold(
    train: Ratings,
    features_of: Callable[[Ratings], PairFeatures],
    content: Tensor,
    runtime: Runtime,
) -> tuple[OutOfFold, Latent]:
    """Also the last fold's factors. `content` (I, C) describes the items."""
    parts, in_sample = [], list[Tensor]()
    for fold in progress(
        inner_folds(len(train), effort_for(train).least_examples, runtime.seed), "inner folds"
    ):
        rows = fold.to(runtime.device)
        features = features_of(
            train.select(torch.ones_like(train.users).bool().index_fill(0, rows, False))
        )
        users, items = train.users[rows], train.items[rows]
        times = (
            torch.zeros_like(users).double() if train.timestamps is None else train.timestamps[rows]
        )
        times[torch.arange(len(times), device=times.device) % TIMED_EVERY > 0] = torch.nan
        in_sample = in_sample or _inputs(features, *sampled_pairs(features))
        baseline = features.known.biases.predict(users, items).values
        as_new = _as_if_new(features, content, users, items)
        parts.append(
            [
                train.values[rows],
                baseline,
                as_new,
                *_inputs(features, users, items, times),
            ]
        )
    targets, baseline, as_new, *inputs = map(torch.cat, zip(*parts, strict=True))
    return OutOfFold(Examples(tuple(inputs), targets), baseline, as_new, in_sample), features.latent


def sampled_pairs(features: PairFeatures) -> tuple[Tensor, Tensor, Tensor]:
    """Users, items and no times. A hash picks the pairs, so that two fits mostly pick the same."""
    own = features.known.matrix
    cells = (own.rows * own.n_columns + own.columns) % PRIME
    hashes = cells * (cells + 12_345) % PRIME * 48_271 % PRIME
    rows = hashes.topk(min(SAMPLED_PAIRS, len(hashes)), largest=False).indices
    return own.rows[rows], own.columns[rows], torch.full_like(rows, torch.nan, dtype=torch.float64)


def _as_if_new(features: PairFeatures, content: Tensor, users: Tensor, items: Tensor) -> Tensor:
    known, latent = features.known, features.latent
    rows = regress_rows(content, latent.items, known.matrix.column_counts).left_out
    guesses = known.rating(latent._replace(items=rows).predict(users, items))
    return torch.stack([known.biases.mean + known.biases.user[users], guesses], dim=1)


def _inputs(features: PairFeatures, users: Tensor, items: Tensor, times: Tensor) -> list[Tensor]:
    inputs = list(features.summary(users, items))
    for source in features.sources:
        entries, found = features.reduce_neighbors(
            source, users, items, times, partial(_padded, source.k)
        )
        inputs += [found, source.signals(entries)]
    return inputs


def _padded(k: int, found: NeighborFeatures) -> tuple[Tensor, Tensor]:
    """The entries (C, k) and features (C, k, D), with empty slots added."""
    missing = k - found.entries.size(1)
    return pad(found.entries, (0, missing), value=-1), pad(found.features, (0, 0, 0, missing))
