"""Results as DataFrames, in the user's own ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.methods.base import Part
from peerage.model.fitted import Answers, Source
from peerage.model.lists import Lists

LABELS = np.array([source.label for source in Source], dtype=object)


def prediction_frame(
    users: Any, items: Any, answers: Answers, index: pd.Index | None = None
) -> pd.DataFrame:
    values, sources, bounds = answers
    columns = {"prediction": values.cpu().numpy(), "source": LABELS[sources.cpu().numpy()]}
    if bounds is not None:
        columns["lower"], columns["upper"] = bounds.cpu().numpy()
    frame = pd.DataFrame({"user": users, "item": items, **columns})
    return frame if index is None else frame.set_axis(index)


def item_columns(ratings: Ratings, items: np.ndarray, name: str = "item") -> dict[str, Any]:
    """The ids of some indices, and their titles where the item table has any."""
    columns = {name: ratings.item_index.labels[items]}
    titles = ratings.catalog.titles
    return columns if titles is None else columns | {"title": titles[items]}


def list_frame(ratings: Ratings, users: pd.Index, lists: Lists, offset: int) -> pd.DataFrame:
    items = lists.items.cpu().numpy()
    at = rows, places = np.nonzero(items >= 0)
    named = item_columns(ratings, items[at])
    columns = {"user": users[rows], "rank": places + 1 + offset, "item": named.pop("item")}
    columns["score"] = lists.scores.cpu().numpy()[at]
    if lists.predictions is not None:
        columns["prediction"] = lists.predictions.cpu().numpy()[at]
    return pd.DataFrame(columns | named | {"source": LABELS[lists.sources.cpu().numpy()[at]]})


def similar_frame(
    ratings: Ratings, kind: str, rows: Tensor, others: Tensor, scores: Tensor, offset: int
) -> pd.DataFrame:
    found = others.cpu().numpy()
    at = owners, places = np.nonzero(found >= 0)
    ids = (ratings.item_index if kind == "item" else ratings.user_index).labels
    named = item_columns(ratings, found[at], "similar") if kind == "item" else {}
    columns = {
        kind: ids[rows.cpu().numpy()[owners]],
        "rank": places + 1 + offset,
        "similar": ids[found[at]],
    }
    return pd.DataFrame(columns | {"score": scores.cpu().numpy()[at]} | named)


def parts_frame(ratings: Ratings, parts: Sequence[Part]) -> pd.DataFrame:
    frame = pd.DataFrame(parts)
    users, items = frame["user"].to_numpy(), frame["item"].to_numpy()
    columns = item_columns(ratings, items).items()
    named = {name: np.where(items >= 0, np.asarray(v, object), "") for name, v in columns}
    user_ids = ratings.user_index.labels[users].to_numpy(object)
    frame["id"] = np.where(users >= 0, user_ids, named.pop("item"))
    named = named if (items >= 0).any() else {}
    numbers = ["weight", *["rating"] * (not ratings.is_implicit), "contribution"]
    return frame.assign(**named)[["part", "id", *named, *numbers]]


def reasons_frame(ratings: Ratings, parts: Sequence[Part]) -> pd.DataFrame:
    frame = pd.DataFrame(parts, columns=Part._fields)
    items = item_columns(ratings, frame["item"].to_numpy(int))
    names = ["contribution"] if ratings.is_implicit else ["rating", "contribution"]
    return pd.DataFrame(items | {name: frame[name].to_numpy(float) for name in names})
