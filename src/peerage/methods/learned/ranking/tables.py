"""What the ranker learns of the items before its network: tables, vectors and rating factors."""

from collections.abc import Collection, Mapping
from typing import NotRequired, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import normalize

from peerage.core.errors import NeedsRefit
from peerage.core.linalg import leading_eigenvectors, singular_vectors
from peerage.core.products import Best, RightOperand, best_of_product
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.core.topk import top_k
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.cooccurrence import cooccurrence_table, inverse_root, normalized_graph
from peerage.methods.ease import affordable_items, ridge_inverse
from peerage.methods.item_tables import best_neighbors
from peerage.methods.learned.ranking.new_items import NewItemsState, match_new_items
from peerage.methods.learned.ranking.rating import RatingState, fit_rating, update_rating
from peerage.methods.learned.ranking.sampling import shortened, some_users, thinned
from peerage.methods.learned.ranking.segments import SegmentsState
from peerage.methods.learned.ranking.sequences import OFFSETS, Baskets
from peerage.methods.learned.ranking.signals import Signal, ease_size
from peerage.methods.metadata import described_alike, descriptions

NEIGHBORS = 100
# A table draws on about this many of a user's items, and on this many pairs of events in all.
MOST_ITEMS, MOST_TERMS = 300, 600_000_000
EIGENVECTORS, PASSES, METADATA_DIMENSIONS = 256, 1, 64
EIGENVECTORS_PER_ITEM, FEWEST_EIGENVECTORS = 12, 32
WALK_SOURCE_DAMPING, WALK_TARGET_DAMPING = 0.8, 0.2
# The power of 1 / length that a user counts with; and the ridge, as a share of the square root of
# the number of pairs plus a share of the item's count (Steck, 2020).
PLAIN_EASE, DAMPED_EASE, LIKED_EASE = (0, 0.3, 0), (0.5, 0.4, 0.7), (0, 1, 0)
LEAST_HEAD, HEAD_SHARE = 2048, 0.95
# What each table counts in the one that finds candidates.
CANDIDATE_SHARES = {"walk": 1.5, "cooccurrence": 0.5, "after": 1, "before": 0.5, "metadata": 0.3}


class TablesState(TypedDict):
    neighbors: dict[str, dict[str, Tensor]]  # By table, the fields of `Best`.
    candidates: dict[str, Tensor]  # The same, of the table that finds candidates.
    eigenvalues: NotRequired[Tensor]  # (D,)
    eigenvectors: NotRequired[Tensor]  # (I, D)
    metadata: NotRequired[Tensor]  # (I, M), of length 1 or 0
    head: NotRequired[Tensor]  # (H,) items, the most popular first, for the CPU's cache
    ease: NotRequired[dict[str, Tensor]]  # By table, B among the head. (H, H)
    rating: NotRequired[RatingState]
    segments: NotRequired[SegmentsState]
    new_items: NotRequired[NewItemsState]


def head_size(train: Ratings, runtime: Runtime) -> int:
    """EASE's cost is cubic in its items, so a large head stops where it has nearly all pairs."""
    totals = train.activity[1].sort(descending=True).values.cumsum(0)
    enough = max(LEAST_HEAD, int((totals < HEAD_SHARE * totals[-1]).sum()))
    return max(1, min(ease_size(train), enough, affordable_items(runtime) // 2))


def fit_tables(
    train: Ratings,
    signals: Collection[Signal],
    described: SparseRows | None,
    head: int,
    runtime: Runtime,
    rating: RatingState | None = None,
) -> TablesState:
    """`described` has the items' metadata vectors, and `head` is the size of EASE's."""
    tables = _neighbors(train, signals, described, runtime)
    state = TablesState(
        neighbors={name: table._asdict() for name, table in tables.items()},
        candidates=_merged(tables, train.n_items, runtime)._asdict(),
    )
    if "spectrum" in signals:
        state["eigenvalues"], state["eigenvectors"] = _spectrum(train.histories.pattern)
    if described is not None:
        size = min(METADATA_DIMENSIONS, described.n_columns)
        state["metadata"] = normalize(
            described.times(singular_vectors(described, described.transposed(), size))
        )
    if "ease" in signals:
        state["head"] = items = top_k(train.activity[1].float()[None], head, in_order=True)[0]
        pairs = some_users(train.histories.pairs)
        state["ease"] = {
            "ease": _ease(pairs.pattern(), items, *PLAIN_EASE, runtime),
            "ease_damped": _ease(pairs.pattern(), items, *DAMPED_EASE, runtime),
        }
        if "rating" in signals:
            liked = pairs.where(~(pairs.values < train.relevant)).pattern()
            state["ease"]["ease_liked"] = _ease(liked, items, *LIKED_EASE, runtime)
    if "rating" in signals:
        state["rating"] = rating or fit_rating(train, runtime)
    return state


def update_tables(
    state: TablesState, signals: Collection[Signal], change: Change, runtime: Runtime
) -> TablesState:
    """All is built again but the rating factors, which only take in the change."""
    train = change.after
    described = descriptions(train.metadata, runtime.device) if "metadata" in state else None
    if described is None and "metadata" in state:
        raise NeedsRefit("the items would have no metadata in common, so the model needs a refit")
    rating = update_rating(state["rating"], change) if "rating" in state else None
    tables = fit_tables(train, signals, described, head_size(train, runtime), runtime, rating)
    if "segments" in state:
        tables["segments"] = state["segments"]
    if described is not None:
        tables["new_items"] = match_new_items(described, train.activity[1], runtime)
    return tables


def _neighbors(
    train: Ratings, signals: Collection[Signal], described: SparseRows | None, runtime: Runtime
) -> dict[str, Best]:
    items = train.activity[1]
    k = min(NEIGHBORS, int(items.count_nonzero()))
    tables = _by_shared_users(train, "walk" in signals, k, runtime)
    if "sequence" in signals:
        baskets = Baskets(train.histories, runtime.seed)
        needs = {"next": "recency", "together": "baskets"}
        for name, offsets in OFFSETS.items():
            if needs.get(name, "sequence") in signals:
                tables[name] = baskets.table(offsets, k, runtime)
    if described is not None:
        known = (items > 0).nonzero().squeeze(1)
        alike = described_alike(described, known, items.float(), k, runtime)
        tables["metadata"] = table = Best(*(torch.zeros_like(t) for t in tables["cooccurrence"]))
        table.columns.fill_(-1)[known] = alike.columns.int()
        table.values[known] = alike.values.square()
    return tables


def _by_shared_users(train: Ratings, walk: bool, k: int, runtime: Runtime) -> dict[str, Best]:
    pattern, (users, items) = train.histories.pattern, train.activity
    targets = shortened(pattern, MOST_ITEMS, runtime.seed)
    terms_each = (users * targets.counts).sum().item() / max(len(pattern.rows), 1)
    sources = thinned(pattern.transposed(), MOST_TERMS / max(terms_each, 1), runtime.seed + 1)
    tables = {"cooccurrence": cooccurrence_table(pattern, sources, targets, k, runtime)}
    if walk:
        out = sources.scaled(inverse_root(items, WALK_SOURCE_DAMPING), inverse_root(users, 1))
        back = targets.scaled(inverse_root(users, 0), inverse_root(items, WALK_TARGET_DAMPING))
        tables["walk"] = best_neighbors(out, RightOperand(back), k, runtime)
    return tables


def _spectrum(pattern: SparseRows) -> tuple[Tensor, Tensor]:
    """The graph's leading eigenvalues (D,) and vectors (I, D)."""
    sample = some_users(pattern)
    graph = normalized_graph(sample)
    values, vectors = leading_eigenvectors(
        graph, graph.transposed(), _spectrum_size(pattern), PASSES
    )
    if sample is pattern:
        return values, vectors
    # One step on the whole graph places the items that the sample has seldom or never.
    graph = normalized_graph(pattern)
    return values, normalize(graph.transposed().times(graph.times(vectors)), dim=0)


def _spectrum_size(pattern: SparseRows) -> int:
    """Short histories cannot be placed in many dimensions, and each one slows every list."""
    length = len(pattern.rows) / max(int(pattern.counts.count_nonzero()), 1)
    return min(max(round(EIGENVECTORS_PER_ITEM * length), FEWEST_EIGENVECTORS), EIGENVECTORS)


def _merged(tables: Mapping[str, Best], n_items: int, runtime: Runtime) -> Best:
    """The largest entries of a weighted sum of the tables, each scaled to a mean row sum of 1."""
    used = [name for name in CANDIDATE_SHARES if name in tables]
    stacked = Best(
        *(torch.cat(parts) for parts in zip(*(tables[name] for name in used), strict=True))
    )
    weights = torch.stack([CANDIDATE_SHARES[name] / _mean_row_sum(tables[name]) for name in used])
    rows = torch.arange(n_items, device=weights.device).repeat_interleave(len(used))
    columns = rows + n_items * torch.arange(len(used), device=rows.device).repeat(n_items)
    left = SparseRows(rows, columns, weights.repeat(n_items), n_items, n_items * len(used))
    k = stacked.columns.size(1) * 3 // 2
    best = best_of_product(left, RightOperand(stacked.as_rows(n_items)), k, runtime)
    return best._replace(columns=best.columns.int())


def _mean_row_sum(table: Best) -> Tensor:
    sums = table.values.sum(dim=1)
    return sums[sums > 0].double().mean().nan_to_num(1).float()


def _ease(
    pattern: SparseRows, head: Tensor, power: float, shared: float, own: float, runtime: Runtime
) -> Tensor:
    pairs, lengths = max(len(pattern.rows), 1), pattern.counts
    weights = inverse_root(lengths, power / 2) * (pairs / lengths.count_nonzero().clamp_min(1)) ** (
        power / 2
    )
    matrix = pattern.with_values(pattern.per_entry(weights))
    columns = matrix.transposed().take(head)
    ridges = shared * pairs**0.5 + own * columns.with_values(columns.values.square()).sums
    inverse = ridge_inverse(columns, ridges, runtime)
    weights = inverse.div_(-inverse.diagonal())
    weights.diagonal().zero_()
    return weights
