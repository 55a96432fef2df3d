"""Fit the ranker: hold events out, learn to find them among the candidates, and build all again."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor

from peerage.core.runtime import Runtime, evenly_spaced, progress
from peerage.core.topk import top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.splits import random_mask, validates_by_time, validation_parts
from peerage.data.updates import Change
from peerage.methods.learned.ranking.candidates import CANDIDATES, Candidates
from peerage.methods.learned.ranking.features import Inputs
from peerage.methods.learned.ranking.network import NO_CANDIDATE, RankingNetwork, softmax_loss
from peerage.methods.learned.ranking.new_items import match_new_items
from peerage.methods.learned.ranking.segments import fit_segments
from peerage.methods.learned.ranking.signals import Signal, usable_signals
from peerage.methods.learned.ranking.tables import TablesState, fit_tables, head_size, update_tables
from peerage.methods.metadata import descriptions
from peerage.methods.ranking import ItemFilter
from peerage.training.network import (
    Examples,
    Losses,
    TrainingConfig,
    Weights,
    initialized,
    weights_of,
)

# The less is held out, the more the signals are like the final ones, most of all by time.
HELD_OUT, HELD_OUT_BY_TIME = 0.1, 0.05
# An example has its hits, its first candidates, and a sample of the others that is this many for
# each hit of the average example.
FIRST_KEPT, LEAST_KEPT, KEPT_PER_HIT = 24, 64, 25
WANTED_EXAMPLES, MOST_EXAMPLES, FEWEST_EXAMPLES = 13_000, 18_000, 100
# Small data is cut several times, within this many events in all, or until it has so many hits.
EVENTS_IN_ALL_CUTS, WANTED_HITS = 3_000_000, 50_000
# Cuts by time stop before less than this share of the events is left.
LEAST_LEFT = 0.55
BYTES_PER_EXAMPLE = 2 * 120 * CANDIDATES
VALIDATING_EVERY = 8
BATCH_SIZE, LEARNING_RATE, MOST_STEPS_PER_EPOCH = 64, 0.01, 120
# With fewer steps in an epoch, there are more epochs.
EPOCHS, MOST_EPOCHS = 5, 8
# The weight decay is 1 for up to this many examples, and falls as there are more.
DECAYED_EXAMPLES = 2000


class ScorerState(TypedDict):
    network: Weights | None  # None if it gained nothing over a single signal.
    sizes: list[int]  # Of the network's inputs.
    single_signal: int  # The place of the best one among the features.
    # nDCG among the candidates: "network", and the best signal's name.
    validation: dict[str, float]
    training: Losses


class RankerState(ScorerState):
    signals: list[Signal]
    tables: TablesState


class HeldOut(NamedTuple):
    examples: Examples  # Their inputs are the network's, and their targets are (N, C).
    users: Tensor  # (N,)
    names: list[str]


def fit_ranker(
    train: Ratings,
    without: Collection[Signal],
    most_cuts: int,
    runtime: Runtime,
    key: str,
    earlier: RankerState | None,
) -> RankerState:
    """`key` is for the training loop's checkpoints. An `earlier` network is kept if it suits."""
    signals = [signal for signal in usable_signals(train) if signal not in without]
    described = descriptions(train.metadata, runtime.device) if "metadata" in signals else None
    segments = fit_segments(train) if "attributes" in signals else None
    signals = [signal for signal in signals if signal != "attributes" or segments is not None]
    head = head_size(train, runtime)

    def tables_of(events: Ratings) -> TablesState:
        tables = fit_tables(events, signals, described, head, runtime)
        own = segments if segments is None or events is train else fit_segments(events)
        if own is not None:
            tables["segments"] = own
        return tables

    kept = earlier if earlier and earlier["training"] else None
    if kept and (kept["signals"], "metadata" in kept["tables"]) != (signals, described is not None):
        kept = None
    # The network comes first, so that only one set of tables is in memory at a time.
    scorer = kept or _train(
        list(_held_out(train, signals, tables_of, most_cuts, runtime)), runtime, key
    )
    tables = tables_of(train)
    if described is not None:
        tables["new_items"] = match_new_items(described, train.activity[1], runtime)
    return {**scorer, "signals": signals, "tables": tables}


def update_ranker(state: RankerState, change: Change, runtime: Runtime) -> RankerState:
    """The network and its signals are kept."""
    return {**state, "tables": update_tables(state["tables"], state["signals"], change, runtime)}


def _held_out(
    train: Ratings,
    signals: list[Signal],
    tables_of: Callable[[Ratings], TablesState],
    most_cuts: int,
    runtime: Runtime,
) -> Iterator[HeldOut]:
    """Each cut by time goes further back, and each random one is drawn anew."""
    by_time, rest = validates_by_time(train), train
    cuts = min(most_cuts, max(1, EVENTS_IN_ALL_CUTS // train.n_events))
    share = HELD_OUT_BY_TIME if by_time else HELD_OUT
    room = min(MOST_EXAMPLES, int(runtime.budget / 2 / BYTES_PER_EXAMPLE))
    found, hits, kept = 0, 0, None
    for number in progress(range(cuts), "holding events out"):
        inner, held = validation_parts(rest, share, runtime.seed + 20 + number, known_items=True)
        if (
            found >= min(WANTED_EXAMPLES, room)
            or hits >= WANTED_HITS
            or inner.n_events <= (LEAST_LEFT * train.n_events if found else 0)
            or inner.is_implicit != train.is_implicit
        ):
            return
        inner = replace(inner, declared_scale=train.scale, declared_relevant=train.relevant)
        if part := _examples(inner, held, signals, tables_of, room - found, kept, runtime):
            kept = part.examples.targets.size(1)
            found += len(part.users)
            hits += int(part.examples.targets.count_nonzero())
            yield part
        rest = inner if by_time else train


def _examples(
    inner: Ratings,
    held: Ratings,
    signals: list[Signal],
    tables_of: Callable[[Ratings], TablesState],
    most: int,
    kept: int | None,
    runtime: Runtime,
) -> HeldOut | None:
    """One for each of at most `most` users who have a held-out item among their candidates."""
    wanted, _ = inner.relevant_pairs(held)
    users = ((wanted.counts > 0) & (inner.activity[0] > 0)).nonzero().squeeze(1)
    if len(users) == 0:
        return None
    generator = torch.Generator().manual_seed(runtime.seed)
    users = users[random_mask(len(users), 2 * most, generator).to(users.device)]
    candidates, everyone = (
        Candidates(inner, tables_of(inner), signals, runtime),
        Queries.of_all_users(inner),
    )
    queries = everyone.take(users)
    allowed = ItemFilter(inner.activity[1] > 0, [] if inner.repeats else [queries.events.pairs])
    items = candidates.find(queries, CANDIDATES, allowed).items
    cells = wanted.rows * inner.n_items + wanted.columns
    hits = torch.isin(users[:, None] * inner.n_items + items, cells) & (items >= 0)
    useful = hits.any(dim=1).nonzero().squeeze(1)
    useful = useful[random_mask(len(useful), most, generator).to(users.device)]
    if len(useful) == 0:
        return None
    kept = kept or min(
        max(KEPT_PER_HIT * int(hits.sum()) // int(hits.any(dim=1).sum()), LEAST_KEPT), hits.size(1)
    )
    places, shares = _sampled_places(hits[useful], kept, generator)
    users, blocks = users[useful], {}
    items, hits = items[useful].gather(1, places), hits[useful].gather(1, places)

    def keep(rows: slice, inputs: Inputs) -> None:
        offsets = (inputs.offsets - shares[rows].log()).masked_fill(items[rows] < 0, NO_CANDIDATE)
        blocks[rows.start] = inputs._replace(candidates=inputs.candidates.half(), offsets=offsets)

    candidates.for_blocks(everyone.take(users), items, keep)
    inputs = tuple(
        map(torch.cat, zip(*(blocks[start][:3] for start in sorted(blocks)), strict=True))
    )
    # A user with many held-out items counts for more, but not in proportion.
    targets = hits / wanted.counts[users, None].sqrt()
    return HeldOut(Examples(inputs, targets), users, blocks[0].names)


def _sampled_places(hits: Tensor, kept: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Which candidates to keep, and the chance that each had of it. (N, C) -> (N, kept) each."""
    first = torch.arange(hits.size(1), device=hits.device) < FIRST_KEPT
    sure = first | hits
    draws = torch.rand(hits.shape, generator=generator, device="cpu").to(hits.device)
    # In their own order, or a tie between scores would favour the hits.
    places = top_k(draws + sure, kept).sort(dim=1).values
    count = sure.sum(dim=1, keepdim=True)
    chance = (kept - count).clamp_min(1) / (hits.size(1) - count).clamp_min(1)
    return places, torch.where(sure.gather(1, places), 1, chance)


def _train(parts: list[HeldOut], runtime: Runtime, key: str) -> ScorerState:
    """Keep the network only if it beats the best single signal on users that neither has seen."""
    if sum(len(part.users) for part in parts) < FEWEST_EXAMPLES:
        return ScorerState(network=None, sizes=[], single_signal=0, validation={}, training=[])
    from peerage.training import loop

    names, users = parts[0].names, torch.cat([part.users for part in parts])
    validating = users.unique(return_inverse=True)[1] % VALIDATING_EVERY == 0
    marks = validating.split([len(part.users) for part in parts])
    examples, validation = (
        _joined(
            [
                part.examples.take((own == side).nonzero().squeeze(1))
                for part, own in zip(parts, marks, strict=True)
            ]
        )
        for side in (False, True)
    )
    parts.clear()
    sample = examples.take(
        evenly_spaced(torch.arange(len(examples.targets), device=users.device), 2000)
    )
    best = max(range(len(names)), key=lambda number: _ndcg(_single(sample, number), sample.targets))
    sizes = [part.size(1) for part in sample.inputs[:2]]
    network = initialized(lambda: RankingNetwork(*sizes), runtime)
    network.standardize_like(*sample.inputs[:2])
    count = len(examples.targets)
    batch_size = max(min(BATCH_SIZE, math.ceil(count / 20)), count // MOST_STEPS_PER_EPOCH)
    epochs = min(max(EPOCHS, EPOCHS * MOST_STEPS_PER_EPOCH * batch_size // count), MOST_EPOCHS)
    decay = min(1, DECAYED_EXAMPLES / count)
    config = TrainingConfig(epochs, batch_size, LEARNING_RATE, decay, loss=softmax_loss)
    losses = loop.train_network(network, examples, validation, config, runtime, key)
    with torch.no_grad():
        inputs = (*validation.inputs[:2], _padding(validation))
        blocks = zip(*(part.split(BATCH_SIZE) for part in inputs), strict=True)
        learned = _ndcg(torch.cat([network(*block) for block in blocks]), validation.targets)
    single = _ndcg(_single(validation, best), validation.targets)
    return ScorerState(
        network=weights_of(network) if learned > single else None,
        sizes=sizes,
        single_signal=best,
        validation={"network": learned, names[best]: single},
        training=losses,
    )


def _joined(parts: list[Examples]) -> Examples:
    inputs = tuple(map(torch.cat, zip(*(part.inputs for part in parts), strict=True)))
    return Examples(inputs, torch.cat([part.targets for part in parts]))


def _single(examples: Examples, number: int) -> Tensor:
    return examples.inputs[0][:, number].float() + _padding(examples)


def _padding(examples: Examples) -> Tensor:
    """The offsets without their part for sampling, which would favour scores of a wide range."""
    return NO_CANDIDATE * (examples.inputs[2] == NO_CANDIDATE).float()


def _ndcg(scores: Tensor, targets: Tensor) -> float:
    """Over all the candidates, which is steadier than over the first ten. (N, C) each."""
    hits = (targets > 0).gather(1, scores.argsort(dim=1, descending=True, stable=True)).float()
    gains = 1 / torch.arange(2, hits.size(1) + 2, device=hits.device).log2()
    return (hits @ gains / gains.cumsum(0)[hits.sum(dim=1).long() - 1]).mean().item()
