"""Items as TF-IDF vectors of their metadata, and the items that are described most alike."""

import math
import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

import pandas as pd
import torch
from torch import Tensor

from peerage.core.products import Best, RightOperand, best_of_product
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.catalog import phrases

LONG_TEXT = 100
# Two titles often share a rare word by chance, which should not outweigh a genre or a brand.
TITLE_WEIGHT = 0.35
# A token leads to at most this many items, the most popular, so that a genre costs no I x I.
ITEMS_PER_TOKEN = 500

# From a column's name and a cell to its tokens.
Tokens = Callable[[str, str], set[str]]


def tokens(column: str, cell: str) -> set[str]:
    """A cell's phrases between commas, and its words; a date's decade and half-decade."""
    if column == "release_date":
        years = map(int, re.findall(r"\d{4}", cell)[:1])
        return {f"{span}:{year // span}" for year in years for span in (5, 10, 30)}
    is_text = column == "title" or len(cell) > LONG_TEXT
    words = re.findall(r"\w{4,}", cell.casefold()) if is_text else []
    return {f"{column}:{token}" for token in (*phrases(cell), *words) if token}


def tokens_and_word_pairs(column: str, cell: str) -> set[str]:
    """A title's pairs of words too, which tell that two items are of one series."""
    if column not in ("title", "name"):
        return tokens(column, cell)
    words = re.findall(r"[^\W\d]{2,}", cell.casefold())
    return {f"{column}:{token}" for token in (*words, *map(" ".join, pairwise(words)))}


class TfIdf:
    """Weighs the tokens that several rows of a table share. `matrix` holds those rows."""

    def __init__(self, table: pd.DataFrame, device: str, tokenize: Tokens = tokens) -> None:
        self._device, self._tokenize = device, tokenize
        bags = self._bags(table)
        counts = Counter(token for bag in bags for token in bag)
        self.tokens = shared = sorted(token for token in counts if counts[token] > 1)
        self._columns = {token: column for column, token in enumerate(shared)}
        self._idf = (1 + len(bags) / torch.tensor([counts[t] for t in shared], device=device)).log()
        self.matrix = self._weighted(bags)
        self.sizes = torch.tensor(list(map(len, bags)), device=device)  # Shared or not.

    def __call__(self, table: pd.DataFrame) -> SparseRows:
        return self._weighted(self._bags(table))

    def _bags(self, table: pd.DataFrame) -> list[list[str]]:
        names, rows = list(table.columns), table.to_numpy().tolist()
        return [sorted(set().union(*map(self._tokenize, names, row))) for row in rows]

    def _weighted(self, bags: list[list[str]]) -> SparseRows:
        known = self._columns
        cells = [(row, known[t]) for row, bag in enumerate(bags) for t in bag if t in known]
        pairs = torch.tensor(cells, dtype=torch.long, device=self._device).view(-1, 2)
        rows, columns = pairs.T.contiguous()
        return SparseRows(rows, columns, self._idf[columns], len(bags), len(known))


def descriptions(table: pd.DataFrame | None, device: str) -> SparseRows | None:
    """Each item's vector, of length at most 1. None if no two items share a token. -> I x T."""
    if table is None:
        return None
    described = (table != "").to_numpy().any(axis=1)
    tf_idf = TfIdf(table[described], device, tokens_and_word_pairs)
    if len((own := tf_idf.matrix).values) == 0:
        return None
    in_title = own.values.new_tensor(
        [token.startswith(("title:", "name:")) for token in tf_idf.tokens]
    )
    own = own.with_values(own.values * TITLE_WEIGHT ** in_title[own.columns])
    # A token that no other item has still makes its own item less like the others.
    unshared = (tf_idf.sizes - own.counts) * (TITLE_WEIGHT * math.log(1 + own.n_rows)) ** 2
    lengths = (own.with_values(own.values.square()).sums + unshared).sqrt()
    items = torch.from_numpy(described).to(device).nonzero().squeeze(1)
    values = own.values / own.per_entry(lengths)
    return SparseRows(items[own.rows], own.columns, values, len(table), own.n_columns)


def described_alike(
    vectors: SparseRows,
    items: Tensor,
    popularity: Tensor,
    k: int,
    runtime: Runtime,
    per_token: int = ITEMS_PER_TOKEN,
) -> Best:
    """For each of some items, the k others of the highest cosine. (R,) -> (R, k).

    Only items with a `popularity` (I,) above 0 are found.
    """
    by_popularity = popularity.argsort(descending=True, stable=True)[: popularity.count_nonzero()]
    holders = vectors.take(by_popularity).transposed()
    holders = holders.where(holders.places < per_token)
    own_places = torch.full_like(popularity, -1, dtype=torch.long)
    own_places[by_popularity] = torch.arange(len(by_popularity), device=items.device)

    def without_itself(block: SparseRows, start: int) -> None:
        own = block.per_entry(own_places[items[start : start + block.n_rows]])
        block.values.masked_fill_(block.columns == own, 0)

    # Columns count by popularity here, so the more popular item wins a tie.
    best = best_of_product(vectors.take(items), RightOperand(holders), k, runtime, without_itself)
    found = torch.nn.functional.pad(by_popularity, (0, 1), value=-1)[best.columns]
    return Best(found, best.values)
