"""Which items the factors model, and rows for the unrated ones from what describes them."""

from collections.abc import Callable

import torch
from torch import Tensor

from peerage.core.linalg import principal_components
from peerage.core.runtime import Runtime, evenly_spaced
from peerage.data.ratings import Ratings
from peerage.methods.learned.content import WordVectors, regress_rows
from peerage.methods.learned.settings import LearnedSettings
from peerage.methods.learned.state import ColdState
from peerage.text.items import NEUTRAL_SENTIMENT, item_sentiment, metadata_embeddings

TEXT_DIMENSIONS = 64
# At least this many unrated items are modelled, and else as many as there are rated ones.
UNRATED_ITEMS = 1000
BYTES_PER_DESCRIBED_ITEM = 8000

# From some items (R,) to what is known of them apart from their ratings (R, C).
Content = Callable[[Tensor], Tensor]


def modelled_items(train: Ratings) -> Tensor:
    """All the rated items and a sample of the others, so a large item table costs little. (M,)."""
    rated, unrated = (
        mask.nonzero().squeeze(1) for mask in (train.counts[1] > 0, train.counts[1] == 0)
    )
    return torch.cat([rated, evenly_spaced(unrated, max(len(rated), UNRATED_ITEMS))]).sort().values


def with_items(train: Ratings, items: Tensor) -> Ratings:
    if len(items) == train.n_items:
        return train
    return train.reindexed(train.user_ids, train.item_ids[items.tolist()])


def item_content(
    settings: LearnedSettings, train: Ratings, modelled: Tensor, device: str
) -> Content:
    parts, table = [train.values.new_zeros(train.n_items, 0)], train.item_table
    if settings.encoder:
        embeddings = metadata_embeddings(train, settings.encoder, device)
        parts.append(principal_components(embeddings, TEXT_DIMENSIONS) / TEXT_DIMENSIONS**0.5)
    if "sentiment" in settings.use:
        found = item_sentiment(train, settings.sentiment_model, settings.reviews_per_item, device)
        parts.append(4 * (found.scores[:, None] - NEUTRAL_SENTIMENT))
    from_models = torch.cat(parts, dim=1)
    if "metadata" not in settings.use or table is None:
        return lambda items: from_models[items]
    words = WordVectors(table.iloc[modelled.tolist()], device)
    return lambda items: torch.cat([words(table.iloc[items.tolist()]), from_models[items]], 1)


def cold_rows(
    train: Ratings,
    modelled: Tensor,
    known_rows: Tensor,
    content_of: Content,
    runtime: Runtime,
    content: Tensor | None = None,
) -> ColdState:
    """From the rows (M, K) of the `modelled` items, whose `content` saves time if it is at hand."""
    content = content_of(modelled) if content is None else content
    regression = regress_rows(content, known_rows, train.counts[1][modelled])
    unrated = train.counts[1] == 0
    rows, cold = known_rows.new_zeros(train.n_items, known_rows.size(1)), unrated.clone()
    size = runtime.block_size(BYTES_PER_DESCRIBED_ITEM, cache_mb=32)
    for items in unrated.nonzero().squeeze(1).split(size) if unrated.any() else ():
        own = content_of(items)
        rows[items], cold[items] = regression(own), own.any(dim=1)
    return {"cold_items": cold, "cold_rows": rows}
