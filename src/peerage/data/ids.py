"""Ids are compared as text. This decides which spellings are one id, and gives types back."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Self
from uuid import UUID

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.io.table import Table, cell_text, distinct_texts

# Three zeros may be a thousands group, as in 1.000.
WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?!000$)0+")
# "1e3" is an ordinary id: a program that shortens a number writes a point or a plus.
SCIENTIFIC = re.compile(r"-?(\d(?:[.,]\d+)?)(?:(?<=[.,]\d)|(?<=\d\d)|(?=.\+))[eE]\+?(\d\d?)")
FIRST_INEXACT_FLOAT = 2**53
# Spreadsheets shorten numbers from this power of ten on.
FIRST_SHORTENED_EXPONENT = 11
LOST_DIGITS = (
    "is an id that has lost digits by being stored as a decimal number; "
    "export the ids again as text or whole numbers"
)


def canonical(text: str) -> str | None:
    """The one spelling of an id, or None if it has lost digits.

    >>> [canonical(text) for text in ("17850.0", "1.10", "1e3", "1e+05", "9.78044E+12")]
    ['17850', '1.10', '1e3', '100000', None]
    """
    if text.isalnum() and text.isascii():
        return text
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1] if len(text) < 40 and abs(int(whole[1])) < FIRST_INEXACT_FLOAT else None
    if scientific := SCIENTIFIC.fullmatch(text):
        digits, exponent = len(re.sub(r"\D", "", scientific[1])), int(scientific[2])
        number = Decimal(text.replace(",", "."))
        # R writes 100000 as 1e+05, since that is shorter.
        shorter = exponent < FIRST_SHORTENED_EXPONENT and digits <= max(1, exponent - 5)
        if not (digits > exponent or shorter) or abs(number) >= FIRST_INEXACT_FLOAT:
            return None
        return text if number % 1 else str(int(number))
    # JSON can hold half of a surrogate pair, which no file can.
    return unicodedata.normalize("NFC", text).encode(errors="backslashreplace").decode()


def sorted_ids(texts: Sequence[str]) -> tuple[np.ndarray, pd.Index]:
    """Each text's place among the sorted ids, or -1 if it has lost digits; and those ids."""
    places, ids = pd.factorize(np.array(list(map(canonical, texts)), dtype=object), sort=True)
    return places.astype(np.int32), pd.Index(ids, dtype=object)


def parse_ids(table: Table, column: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the sorted ids, and those ids."""
    codes, texts = distinct_texts(table.cells[column])
    places, ids = sorted_ids(texts)
    if places.min(initial=0) < 0:
        table.refuse(places[codes] < 0, column, LOST_DIGITS)
    if len(ids) and ids[0] == "":
        table.refuse(places[codes] == 0, column, "is empty, where an id should be")
    return places[codes], ids


@dataclass(frozen=True)
class IdType:
    """How the ids of a frame were typed. `originals` has those that their text does not give."""

    dtype: str
    categorical: bool = False
    originals: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        distinct = column.dropna().drop_duplicates()
        if categorical := isinstance(column.dtype, pd.CategoricalDtype):
            distinct = distinct.astype(column.dtype.categories.dtype)
        dtype = distinct.dtype
        name = f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)
        if dtype.kind in "iuf":
            return cls(name, categorical)
        pairs = ((canonical(cell_text(value)) or "", value) for value in distinct.astype(object))
        changed = {text: v for text, v in pairs if not isinstance(v, str) or text != v}
        return cls(name, categorical, changed)

    def restore(self, ids: pd.Index) -> pd.Index:
        """The ids in their own type. If some do not fit it, all become Python objects."""
        values = [self._value(text) for text in ids]
        typed = pd.Index(values, dtype=object, tupleize_cols=False)
        with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
            if not self._number_type or not any(isinstance(value, str) for value in values):
                typed = pd.Index(pd.array(values, dtype=self.dtype), dtype=self.dtype)
        return pd.CategoricalIndex(typed) if self.categorical else typed

    @cached_property
    def _number_type(self) -> type | None:
        if re.match("u?int", self.dtype, re.IGNORECASE):
            return int
        return float if re.match("float|double", self.dtype, re.IGNORECASE) else None

    def _value(self, text: str) -> Any:
        if self._number_type:
            with suppress(ValueError):
                # The id 007 is not the number 7.
                if cell_text(number := self._number_type(text)) == text:
                    return number
        return self.originals.get(text, text)

    def to_json(self) -> dict[str, Any]:
        originals = {text: _to_json(value) for text, value in self.originals.items()}
        return {"dtype": self.dtype, "categorical": self.categorical, "originals": originals}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        originals = {text: _from_json(value) for text, value in saved["originals"].items()}
        return cls(saved["dtype"], saved["categorical"], originals)


def _to_json(value: Any) -> Any:
    if isinstance(value, bytes | UUID):
        return {"bytes": value.hex()} if isinstance(value, bytes) else {"uuid": value.hex}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, str | int | float) else str(value)


def _from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, text),) = value.items()
    return (
        bytes.fromhex(text) if kind == "bytes" else UUID(text) if kind == "uuid" else Decimal(text)
    )


@dataclass(frozen=True, eq=False)
class IdIndex:
    """The users or the items of some ratings: finds an id, and writes it as it was given."""

    texts: pd.Index
    id_type: IdType | None = None  # None for text, as every file has.

    @classmethod
    def of(cls, ids: pd.Index) -> Self:
        """From ids of any type, in their order."""
        return cls(pd.Index([cell_text(each) for each in ids], dtype=object))

    @cached_property
    def labels(self) -> pd.Index:
        """The ids as results show them."""
        return self.id_type.restore(self.texts) if self.id_type else self.texts.astype(str)

    def find(self, texts: Iterable[str]) -> np.ndarray:
        """The index of each text, or -1."""
        known = self._places
        places = [known[t] if t in known else known.get(_required(t), -1) for t in texts]
        return np.array(places, dtype=np.int64)

    def appended(self, texts: pd.Index) -> tuple[pd.Index, np.ndarray]:
        """These ids and then the new ones of the distinct `texts`; and each text's index."""
        places = self.find(texts)
        new = places < 0
        places[new] = len(self.texts) + np.arange(new.sum())
        return self.texts.append(texts[new]).astype(object), places

    def labels_of(self, texts: Sequence[str], places: np.ndarray) -> pd.Index:
        """Like `labels[places]`, but with the unknown ids too."""
        if places.min(initial=0) >= 0:
            return self.labels[places]
        known = self.texts.to_numpy()[places]
        shown = [
            own if place >= 0 else _required(text)
            for text, own, place in zip(texts, known, places, strict=True)
        ]
        return IdIndex(pd.Index(shown, dtype=object), self.id_type).labels

    @cached_property
    def _places(self) -> dict[str | None, int]:
        """Unlike pandas' own lookup, a dict is safe to share among threads."""
        places: dict[str | None, int] = {text: n for n, text in enumerate(self.texts.tolist())}
        # A saved model may hold ids such as 10.0, as they were typed.
        others = {canonical(text): n for text, n in places.items() if text and not text.isalnum()}
        return others | places


def _required(text: str) -> str:
    if (spelt := canonical(text)) is None:
        raise PeerageError(f"{text!r} {LOST_DIGITS}")
    return spelt
