"""Items as vectors of their metadata, and the rows of items that nobody has rated."""

import re
from collections import Counter
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from peerage.learned.spectral import main_directions
from peerage.neighbors.rows import SparseRows

DIMENSIONS = 256
RIDGES = (0.3, 1, 3, 10, 30, 100, 1e6)
# An item's row is half trusted at this many ratings.
HALF_TRUST = 10


def _tokens(column: str, cell: str) -> set[str]:
    """A cell's phrases between commas, and its words; a date's decade and half-decade."""
    if column == "release_date":
        years = map(int, re.findall(r"\d{4}", cell)[:1])
        return {f"{span}:{year // span}" for year in years for span in (5, 10, 30)}
    phrases = [phrase.strip() for phrase in re.split(r"[,;|]", cell.casefold())]
    words = re.findall(r"\w{4,}", cell.casefold()) if column == "title" or len(cell) > 100 else []
    return {f"{column}:{token}" for token in (*phrases, *words) if token}


def word_vectors(table: pd.DataFrame, device: str) -> Tensor:
    """The main directions of the TF-IDF of tokens that several items share. -> (I, D)."""
    bags = [set().union(*map(_tokens, table.columns, row)) for row in table.itertuples(index=False)]
    counts = Counter(token for bag in bags for token in bag)
    shared = {token: n for n, token in enumerate(sorted(t for t in counts if counts[t] > 1))}
    cells = [(n, shared[t]) for n, bag in enumerate(bags) for t in sorted(bag) if t in shared]
    if not cells:
        return torch.zeros(len(table), 0, device=device)
    rows, columns = torch.tensor(cells, device=device).T.contiguous()
    rarity = (1 + len(table) / columns.bincount()).log()
    matrix = SparseRows(rows, columns, rarity[columns], len(table), len(shared))
    directions = main_directions(matrix, matrix.transposed(), min(DIMENSIONS, len(shared)))
    return normalize(matrix.times(directions))


class Guessed(NamedTuple):
    rows: Tensor  # (I, K); a rated item's is guessed from the other items alone
    described: Tensor  # (I,) bool


def guess_rows(content: Tensor, rows: Tensor, counts: Tensor) -> Guessed:
    """Ridge regression of latent rows on content. Leave-one-out error picks each column's ridge.

    (I, C), (I, K), and each item's number of ratings (I,).
    """
    trust = (counts / (counts + HALF_TRUST)).double()[:, None]
    design, targets = (
        t - (trust * t).sum(0) / trust.sum() for t in (content.double(), rows.double())
    )
    values, axes = torch.linalg.eigh(design.T @ (trust * design))
    design = design @ axes
    pulls, guesses = design.T @ (trust * targets), []
    for ridge in RIDGES:
        fitted = design / (values + ridge) @ pulls
        leverage = trust * (design.square() / (values + ridge)).sum(dim=1, keepdim=True)
        guesses.append((fitted - leverage * targets) / (1 - leverage))
    stacked = torch.stack(guesses)  # (ridges, I, K)
    best = (trust * (stacked - targets).square()).sum(dim=1).argmin(dim=0)
    chosen = stacked.take_along_dim(best[None, None], dim=0)[0]
    return Guessed((rows - targets + chosen).float(), content.any(dim=1))
