"""What text says of each item: its description, its reviews' sentiment, and embeddings of both."""

import logging
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from peerage.core.errors import MissingSideData, PeerageError
from peerage.core.sparse import sum_runs
from peerage.data.ratings import Ratings
from peerage.text.cache import encode_once
from peerage.text.encoder import Encoder, mean_token

NEUTRAL_SENTIMENT = 0.5

log = logging.getLogger(__name__)


class Sentiment(NamedTuple):
    scores: Tensor  # (I,) in [0, 1]
    agreement: float | None  # The share of scored reviews on their own verdict's side of 0.5.


def descriptions(ratings: Ratings) -> list[str]:
    """Each item's text columns in one line, or "" where there is none."""
    table = pd.DataFrame() if ratings.item_table is None else ratings.item_table
    rows = table.drop(columns="release_date", errors="ignore").to_numpy().tolist()
    lines = ["; ".join(filter(None, row)) for row in rows]
    if not any(lines):
        raise MissingSideData(
            "this method needs item metadata: set dataset.items to a table of item id and text "
            "columns (in Python, peerage.with_items). With method.use, a method can do without"
        )
    return lines


def note_undescribed(lines: list[str]) -> None:
    if count := lines.count(""):
        log.warning("%s of %s items have no metadata, and count as average", count, len(lines))


def item_sentiment(ratings: Ratings, model: str, per_item: int, device: str) -> Sentiment:
    """The mean of a classifier's scores over each item's reviews."""
    reviews = _sampled_reviews(ratings, per_item, f"a sentiment of {NEUTRAL_SENTIMENT}")
    classifier = Encoder.fetch(model, "sentiment_model", classifier=True).to(device)
    chances = encode_once(classifier, list(reviews["text"]), _chances, "sentiment")
    labels = [classifier.model.config.id2label[n] for n in range(chances.size(1))]
    scores = chances @ chances.new_tensor(label_scores(labels, model))
    agreement = None
    if "fresh" in reviews and (judged := reviews["fresh"].to_numpy() >= 0).any():
        agreed = (scores.numpy() > NEUTRAL_SENTIMENT) == reviews["fresh"].to_numpy()
        agreement = float(agreed[judged].mean())
        share, count = f"{agreement:.1%}", f"{judged.sum():,}"
        log.info("Sentiment agrees with the reviewer's own verdict on %s of %s", share, count)
    means = _item_means(scores, reviews, ratings.n_items).nan_to_num(NEUTRAL_SENTIMENT)
    return Sentiment(means.to(device), agreement)


def label_scores(labels: Sequence[str], model: str) -> list[float]:
    """From 0 for the most negative label to 1 for the most positive, going by their names.

    >>> label_scores(["Neutral", "Positive", "Negative"], "")
    [0.5, 1.0, 0.0]
    >>> label_scores(["2 stars", "1 star"], "")
    [1.0, 0.0]
    """

    def level(label: str) -> int | None:
        if number := re.search(r"\d+", label):  # "4 stars"; or LABEL_0, by custom the negative one.
            return int(number[0])
        strength = 2 if re.search("very|strong|extreme", label) else 1
        signs = {"neg|rotten": -1, "neu|mixed": 0, "pos|fresh": 1}
        found = (sign for names, sign in signs.items() if re.search(rf"(?<![a-z])({names})", label))
        return next((sign * strength for sign in found), None)

    levels = [found for label in labels if (found := level(label.lower())) is not None]
    if len(levels) < len(labels) or len(set(levels)) < 2:
        raise PeerageError(
            f"the labels of '{model}' should be negative, neutral, positive or numbers: {labels}"
        )
    return [(each - min(levels)) / (max(levels) - min(levels)) for each in levels]


def read_descriptions(encoder: Encoder, lines: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Embeddings less their mean, 0 for an empty line; and that mean. -> (I, D), (D,)."""
    vectors = encode_once(encoder, lines, mean_token, "embedding")
    vectors[[place for place, line in enumerate(lines) if not line]] = torch.nan
    return _centered(vectors), vectors.nanmean(dim=0)


def metadata_embeddings(ratings: Ratings, model: str, device: str) -> Tensor:
    """-> (I, D)."""
    lines = descriptions(ratings)
    note_undescribed(lines)
    return read_descriptions(Encoder.fetch(model, "encoder").to(device), lines)[0].to(device)


def review_embeddings(ratings: Ratings, model: str, per_item: int, device: str) -> Tensor:
    """Each item's mean, centred on the average item, so one with no review is 0. -> (I, D)."""
    reviews = _sampled_reviews(ratings, per_item, "the average review")
    encoder = Encoder.fetch(model, "encoder").to(device)
    vectors = encode_once(encoder, list(reviews["text"]), mean_token, "embedding")
    return _centered(_item_means(vectors, reviews, ratings.n_items)).to(device)


def _sampled_reviews(ratings: Ratings, per_item: int, neutral: str) -> pd.DataFrame:
    """By item. A hash picks them: it has no taste, and a higher cap keeps what a lower one took."""
    reviews = ratings.reviews
    if reviews is None or reviews.empty:
        raise MissingSideData(
            "this method needs reviews: set dataset.reviews to a table of item id and text "
            "(in Python, peerage.with_reviews). With method.use, a method can do without"
        )
    if count := ratings.n_items - reviews["item"].nunique():
        log.warning("%s of %s items have no review, and get %s", count, ratings.n_items, neutral)
    lots = [zlib.crc32(text.encode()) for text in reviews["text"]]
    return reviews.assign(lot=lots).sort_values(["item", "lot"]).groupby("item").head(per_item)


def _chances(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.softmax(dim=-1)


def _item_means(values: Tensor, reviews: pd.DataFrame, n_items: int) -> Tensor:
    """NaN for an item with no review. (R, ...) -> (I, ...)."""
    counts = torch.from_numpy(reviews["item"].to_numpy(copy=True)).bincount(minlength=n_items)
    return sum_runs(values, counts) / counts.view(-1, *[1] * (values.dim() - 1))


def _centered(vectors: Tensor) -> Tensor:
    return (vectors - vectors.nanmean(dim=0)).nan_to_num()
