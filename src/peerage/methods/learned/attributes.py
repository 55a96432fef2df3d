"""Users' attributes as vectors. A gap, or a value that few users have, counts as average."""

import re
from collections import Counter
from typing import TypedDict

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from peerage.data.catalog import phrases
from peerage.data.ids import canonical
from peerage.data.queries import Attributes, Queries
from peerage.data.ratings import Ratings
from peerage.data.values import as_numbers

LEAST_USERS, MOST_CATEGORIES = 5, 100
# A column of numbers with more values than this is a measure, and with fewer may be codes.
MOST_CODES, KNOTS = 30, 8
DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


class Column(TypedDict):
    categories: list[str]
    knots: list[float]  # A number is shared between the two that it lies between.
    means: list[float]  # Of the categories' features, and then the knots'.


Coding = dict[str, Column]


def fit_coding(train: Ratings) -> Coding | None:
    """From the users who have events. None if no attribute tells any of them apart."""
    active, coding = (train.activity[0] > 0).cpu().numpy(), {}
    for name, cells in Queries.of_all_users(train).attributes.items():
        texts = pd.Series(cells[active & (cells != "")], dtype=object)
        numbers = _numbers(texts)
        counts = Counter(value for cell in texts for value in _values(cell))
        common = sorted(value for value in counts if LEAST_USERS <= counts[value] < len(texts))
        column = Column(
            categories=sorted(common, key=lambda value: -counts[value])[:MOST_CATEGORIES],
            knots=[],
            means=[],
        )
        if (
            len(texts)
            and np.isfinite(numbers).mean() > 0.9
            and len(distinct := np.unique(numbers[np.isfinite(numbers)])) > 2
        ):
            column["knots"] = np.unique(np.nanquantile(numbers, np.linspace(0, 1, KNOTS))).tolist()
            column["categories"] *= len(distinct) <= MOST_CODES
        if column["categories"] or column["knots"]:
            column["means"] = _features(texts, column).mean(axis=0, dtype=float).tolist()
            coding[name] = column
    return coding or None


def attribute_vectors(coding: Coding, attributes: Attributes, device: torch.device | str) -> Tensor:
    """Centred, so that 0 is the average user. -> (Q, A)."""
    parts = []
    for name, column in coding.items():
        codes, texts = pd.factorize(attributes[name])
        features = _features(pd.Series(texts, dtype=object), column)
        known = features.any(axis=1, keepdims=True)
        parts.append(((features - np.array(column["means"], np.float32)) * known)[codes])
    return torch.from_numpy(np.concatenate(parts, axis=1)).to(device)


def _features(texts: pd.Series, column: Column) -> np.ndarray:
    places, knots = {value: n for n, value in enumerate(column["categories"])}, column["knots"]
    features = np.zeros((len(texts), len(places) + len(knots)), np.float32)
    for row, text in enumerate(texts if places else ()):
        features[row, [places[value] for value in _values(text) if value in places]] = 1
    numbers = _numbers(texts) if knots else np.zeros(0)
    for place, peak in enumerate(np.eye(len(knots)), len(places)):
        features[:, place] = np.nan_to_num(np.interp(numbers, knots, peak))
    return features


def _numbers(texts: pd.Series) -> np.ndarray:
    numbers = as_numbers(texts)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _values(cell: str) -> set[str]:
    """The values that a cell lists. 25 and 25.0 are one."""
    cell = cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell
    return {canonical(value) or value for value in phrases(cell) if value}
