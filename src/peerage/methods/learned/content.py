"""Items as vectors of their metadata, and the rows of items that nobody has rated."""

from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from peerage.core.linalg import singular_vectors
from peerage.methods.metadata import TfIdf

DIMENSIONS = 256
RIDGES = (0.3, 1, 3, 10, 30, 100, 300, 1000, 1e6)
# An item with this many ratings has half the full weight in the regression.
HALF_WEIGHT = 10


class WordVectors:
    """The main directions of the TF-IDF of the tokens that several rows of a table share."""

    def __init__(self, table: pd.DataFrame, device: str) -> None:
        self._tf_idf, self._device = TfIdf(table, device), device
        matrix = self._tf_idf.matrix
        size = min(DIMENSIONS, matrix.n_columns)
        self._basis = singular_vectors(matrix, matrix.transposed(), size) if size else None

    def __call__(self, table: pd.DataFrame) -> Tensor:
        """A vector of length 1, or 0, for each of any rows. -> (R, D)."""
        if self._basis is None:
            return torch.zeros(len(table), 0, device=self._device)
        return normalize(self._tf_idf(table).times(self._basis))


class ContentRegression(NamedTuple):
    """A linear map from an item's content (C,) to its latent row (K,)."""

    weights: Tensor  # (C, K)
    intercept: Tensor  # (K,)
    left_out: Tensor  # (I, K): each fitted item's row, as the other items alone predict it

    def __call__(self, content: Tensor) -> Tensor:
        """(R, C) -> (R, K)."""
        return content @ self.weights + self.intercept


def regress_rows(content: Tensor, rows: Tensor, counts: Tensor) -> ContentRegression:
    """Ridge regression of latent rows on content. Leave-one-out error picks each column's ridge.

    (I, C), (I, K), and each item's number of ratings (I,).
    """
    shares = (counts / (counts + HALF_WEIGHT)).double()[:, None]
    content_mean, row_mean = ((shares * t).sum(dim=0) / shares.sum() for t in (content, rows))
    design, targets = content - content_mean, rows - row_mean
    values, axes = torch.linalg.eigh(design.T @ (shares * design))
    design = design @ axes
    right_hand_side, guesses = design.T @ (shares * targets), []
    for ridge in RIDGES:
        fitted = design / (values + ridge) @ right_hand_side
        leverage = shares * (design.square() / (values + ridge)).sum(dim=1, keepdim=True)
        guesses.append((fitted - leverage * targets) / (1 - leverage))
    stacked = torch.stack(guesses)  # (ridges, I, K)
    best = (shares * (stacked - targets).square()).sum(dim=1).argmin(dim=0)
    left_out = row_mean + stacked.take_along_dim(best[None, None], dim=0)[0]
    weights = axes @ (right_hand_side / (values[:, None] + values.new_tensor(RIDGES)[best]))
    intercept = row_mean - content_mean @ weights
    return ContentRegression(weights.float(), intercept.float(), left_out.float())
