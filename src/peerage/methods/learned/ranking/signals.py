"""Which signals there are, and which of them some data can give."""

from typing import Literal, NamedTuple, get_args

from peerage.data.histories import Histories
from peerage.data.ratings import Ratings
from peerage.data.splits import validates_by_time

Signal = Literal[
    "walk",  # three steps of a random walk, beside the co-occurrence that is always there
    "users",  # the items of the most similar users
    "spectrum",  # the graph's leading eigenvectors
    "ease",
    "sequence",  # what came soon after and before
    "baskets",  # what came at the same time
    "recency",  # the history, weighted toward its end
    "trend",  # popularity lately, and around the user's own time
    "repeats",  # how often and how lately the user had the item itself
    "weights",
    "metadata",
    "attributes",  # what people with the user's attributes take up
    "rating",  # the predicted rating, and the liked items alone
]

# EASE is exact among the items with at least so many users, and is used if they have most pairs.
EASE_ITEMS, EASE_LEAST_USERS, EASE_LEAST_SHARE = 4096, 8, 0.75
LEAST_IN_BASKETS = 0.2


class Term(NamedTuple):
    """A sum over the history: an item-to-item table, under one weighting of the history's items."""

    table: str
    weighting: str


# A term is used where both its table and its weighting exist.
TERMS = [
    Term(table, weighting)
    for table, weightings in {
        "cooccurrence": "all liked last fast slow",
        "cooccurrence_squared": "all",
        "cooccurrence_count": "all",
        "walk": "all slow amount",
        "next": "last fast",
        "after": "all last fast slow",
        "before": "all fast",
        "together": "all slow",
        "metadata": "all last fast",
        "ease": "all liked residual",
        "ease_damped": "all liked residual slow amount",
        "ease_liked": "liked residual",
        "itself": "all last fast slow count amount weeks months frequency",
    }.items()
    for weighting in weightings.split()
]


def ease_size(train: Ratings) -> int:
    return min(EASE_ITEMS, int((train.activity[1] >= EASE_LEAST_USERS).sum()))


def usable_signals(train: Ratings) -> list[Signal]:
    own, counts = train.histories, train.activity[1]
    timed = own.times is not None and bool(own.steps.any())
    dense = bool(counts.topk(ease_size(train)).values.sum() >= EASE_LEAST_SHARE * counts.sum())
    usable = {
        "users": not dense,
        "ease": dense,
        "sequence": timed,
        "baskets": timed and _has_baskets(own),
        "recency": timed and validates_by_time(train),
        "trend": own.times is not None and not train.order_only,
        "repeats": train.repeats,
        "weights": own.weights is not None or len(own.repeats) < len(own),
        "metadata": train.metadata is not None,
        "attributes": train.user_table is not None,
        "rating": not train.is_implicit,
    }
    return [signal for signal in get_args(Signal) if usable.get(signal, True)]


def _has_baskets(histories: Histories) -> bool:
    return len(histories.basket_sizes) < (1 - LEAST_IN_BASKETS) * len(histories)
