"""`Catalog`: find items by their titles, and by what the item table says of them."""

import logging
import operator
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from peerage.core.errors import PeerageError
from peerage.data.ids import IdIndex
from peerage.data.io.table import cell_text

NEAREST, COMMON_VALUES = 5, 30
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
ARTICLES = "the|an?|les?|la|el|il|der|die|das"

log = logging.getLogger(__name__)


def phrases(cell: str) -> list[str]:
    """The values in one cell.

    >>> phrases("Comedy, Sci-Fi|Drama")
    ['comedy', 'sci-fi', 'drama']
    """
    return [phrase.strip() for phrase in re.split(r"[,;|]", cell.casefold())]


def title_key(title: str) -> str:
    """A title without its case, accents, punctuation or article.

    >>> title_key("Misérables, Les (1998)"), title_key("The Matrix")
    ('miserables 1998', 'matrix')
    """
    text = re.sub("[\u0300-\u036f'\u2019]", "", unicodedata.normalize("NFKD", title.casefold()))
    text = re.sub(rf"^({ARTICLES}) |, ({ARTICLES})(?=$| \(|\))", "", text.strip())
    return " ".join(re.findall(r"\w+", text)) or text


class Catalog:
    def __init__(self, index: IdIndex, table: pd.DataFrame | None, popularity: np.ndarray) -> None:
        self._index, self._table, self._popularity = index, table, popularity
        names = [name for name in ("title", "name") if table is not None and name in table]
        self.titles = table[names[0]].to_numpy() if table is not None and names else None

    def by_title(self, text: str, *, strict: bool, advise: bool = True) -> int:
        """The item of a title, with or without what it has in brackets, or else -1.

        With `strict`, a text that looks like a title but names no single item is refused.
        """
        # A number is an unknown id before it is a title, such as 300.
        if self.titles is None or text.isdigit() or not (key := title_key(text)):
            return -1
        whole, short = self._by_key
        found = whole.get(key) or short.get(key, [])
        if len(found) == 1 or not advise:
            return found[0] if len(found) == 1 else -1
        nearest = found or self._nearest(key)
        if not nearest and " " not in text:
            return -1
        named = "; ".join(
            f"{self.titles[n]} (id {self._index.texts[n]})" for n in nearest[:NEAREST]
        )
        problem = f"{text!r} is the title of {len(found) or 'no'} item{'s' * bool(found)}"
        problem += f". The nearest are: {named}" * bool(nearest)
        if strict:
            raise PeerageError(problem)
        log.warning("%s", problem)
        return -1

    def search(self, text: str, n: int) -> list[int]:
        """The item of this id, and then the most popular whose titles hold all the words."""
        words, own = title_key(text).split(), self._index.texts.get_indexer([text.strip()])
        found = [int(own[0])] if own[0] >= 0 else []
        titled = (
            items for key, items in self._by_key[0].items() if all(word in key for word in words)
        )
        others = (
            chain.from_iterable(titled)
            if words
            else np.argsort(-self._popularity, stable=True)[:n].tolist()
        )
        return list(dict.fromkeys([*found, *islice(others, n)]))[:n]

    def common_values(self) -> dict[str, list[str]]:
        """For each column but the title, the values that most items share."""
        return {
            name: column.common
            for name, column in self._columns.items()
            if name not in ("title", "name")
        }

    def passing(self, where: Mapping[str, Any]) -> np.ndarray:
        """The items that meet every condition. A list of values asks for any of them. (I,) bool."""
        if not isinstance(where, Mapping):
            raise PeerageError('where should map columns to values, as in {"genres": "Comedy"}')
        passes = np.ones(len(self._popularity), dtype=bool)
        for name, wanted in where.items():
            column = self._column(name)
            values = list(map(cell_text, wanted if is_list_like(wanted) else [wanted]))
            passes &= column.matching(values)
        return passes

    def _column(self, name: str) -> "_Column":
        if self._table is None:
            raise PeerageError(f"where.{name} needs an item table; train with dataset.items=FILE")
        if (key := str(name).strip().lower()) not in self._table:
            raise PeerageError(
                f"the item table has no column {name!r}; try {', '.join(self._table)}"
            )
        return self._columns[key]

    @cached_property
    def _columns(self) -> dict[str, "_Column"]:
        table = pd.DataFrame() if self._table is None else self._table
        return {name: _Column(name, table[name]) for name in table}

    @cached_property
    def _by_key(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The items of each whole title, and of each shortened one, the most popular first."""
        whole, short = defaultdict(list), defaultdict(list)
        titles = () if self.titles is None else self.titles
        for item in np.argsort(-self._popularity, stable=True).tolist():
            if title := titles[item]:
                whole[title_key(title)].append(item)
                start = title_key(title.partition(" (")[0])
                years = re.findall(r"\((\d{4})\)", title)[-1:]
                for key in (start, *(f"{start} {year}" for year in years)):
                    short[key].append(item)
        return dict(whole), dict(short)

    def _nearest(self, key: str) -> list[int]:
        """Those that hold the words, and then those that are spelt alike."""
        whole, short = self._by_key
        found = [items[0] for title, items in whole.items() if f" {key} " in f" {title} "]
        if len(found) < NEAREST:
            found += [short[each][0] for each in get_close_matches(key, short, NEAREST, cutoff=0.7)]
        return list(dict.fromkeys(found))


class _Column:
    """A column of the item table. Each distinct cell is read once."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self._name, self._cells = name, cells

    def matching(self, values: list[str]) -> np.ndarray:
        codes, texts = self._distinct
        matches = np.zeros(len(texts), dtype=bool)
        for value in values:
            matches[self._holding(value.casefold())] = True
        return matches[codes]

    def _holding(self, value: str) -> np.ndarray | list[int]:
        """The distinct cells that are or list the value, or that meet a bound such as <20."""
        sign = next((sign for sign in COMPARISONS if value.startswith(sign)), "")
        bound = value.removeprefix(sign).strip()
        if value in self._by_value and not np.isfinite(self._numbers).any():
            return self._by_value[value]
        number, texts = pd.to_numeric(bound, errors="coerce"), self._distinct[1]
        numeric = np.isfinite(number) and np.isfinite(self._numbers).any()
        if sign and numeric:
            return COMPARISONS[sign](self._numbers, number)
        if sign:
            # Cut to the bound's length, so that 1995-03-01 is <=1995.
            return np.array([bool(t) and COMPARISONS[sign](t[: len(bound)], bound) for t in texts])
        equal = np.flatnonzero(self._numbers == number).tolist() + self._by_value.get(value, [])
        if not equal:
            similar = get_close_matches(value, self._by_value, 3)
            hint = f"; did you mean {' or '.join(map(repr, similar))}?" * bool(similar)
            log.warning("No item has %s=%r%s", self._name, value, hint)
        return equal

    @cached_property
    def common(self) -> list[str]:
        counts = Counter(value for cell in self._cells for value in phrases(cell) if value)
        return sorted(value for value, count in counts.most_common(COMMON_VALUES) if count > 1)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[str]]:
        codes, texts = pd.factorize(self._cells.to_numpy())
        return codes, [text.casefold() for text in texts]

    @cached_property
    def _numbers(self) -> np.ndarray:
        """NaN throughout, unless most of the cells are numbers."""
        texts = pd.Series(self._distinct[1], dtype=object)
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
        return (
            numbers if 2 * np.isfinite(numbers).sum() >= (texts != "").sum() else numbers * np.nan
        )

    @cached_property
    def _by_value(self) -> dict[str, list[int]]:
        cells = defaultdict(list)
        for number, text in enumerate(self._distinct[1]):
            for value in {text, *phrases(text)}:
                cells[value].append(number)
        return dict(cells)
