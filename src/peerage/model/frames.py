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


def prediction_frame(users: Any, items: Any, answers: Answers) -> pd.DataFrame:
    values, sources, bounds = answers
    columns = {"prediction": values.cpu().numpy(), "source": LABELS[sources.cpu().numpy()]}
    if bounds is not None:
        columns["lower"], columns["upper"] = bounds.cpu().numpy()
    return pd.DataFrame({"user": users, "item": items, **columns})


def item_columns(ratings: Ratings, items: np.ndarray, name: str = "item") -> dict[str, np.ndarray]:
    """The ids of some indices, and their titles where the item table has any."""
    columns = {name: ratings.item_ids.to_numpy()[items]}
    table = ratings.item_table
    for title in ("title", "name"):
        if table is not None and title in table:
            return columns | {"title": table[title].to_numpy()[items]}
    return columns


def list_frame(ratings: Ratings, users: np.ndarray, lists: Lists) -> pd.DataFrame:
    items, scores, predictions, sources = (part.cpu().numpy() for part in lists)
    at = rows, places = np.nonzero(items >= 0)
    named = item_columns(ratings, items[at])
    return pd.DataFrame(
        {
            "user": users[rows],
            "rank": places + 1,
            "item": named.pop("item"),
            "score": scores[at],
            "prediction": predictions[at],
            **named,
            "source": LABELS[sources[at]],
        }
    )


def similar_frame(
    ratings: Ratings, kind: str, rows: Tensor, others: Tensor, scores: Tensor
) -> pd.DataFrame:
    found = others.cpu().numpy()
    at = owners, places = np.nonzero(found >= 0)
    ids = (ratings.item_ids if kind == "item" else ratings.user_ids).to_numpy()
    named = item_columns(ratings, found[at], "similar") if kind == "item" else {}
    columns = {kind: ids[rows.cpu().numpy()[owners]], "rank": places + 1, "similar": ids[found[at]]}
    return pd.DataFrame(columns | {"score": scores.cpu().numpy()[at]} | named)


def parts_frame(ratings: Ratings, parts: Sequence[Part]) -> pd.DataFrame:
    frame = pd.DataFrame(parts)
    users, items = frame["user"].to_numpy(), frame["item"].to_numpy()
    named = {name: np.where(items >= 0, v, "") for name, v in item_columns(ratings, items).items()}
    frame["id"] = np.where(users >= 0, ratings.user_ids.to_numpy()[users], named.pop("item"))
    named = named if (items >= 0).any() else {}
    return frame.assign(**named)[["part", "id", *named, "weight", "rating", "contribution"]]
