"""Raw cells that remember where they came from, so that an error can point at one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from peerage.core.errors import PeerageError

TEXT = pd.ArrowDtype(pa.string())
SAMPLE_SIZE = 5_000


@dataclass(frozen=True)
class Table:
    """`cells` has a column per position; `names` is None when the source has no header."""

    cells: pd.DataFrame
    names: list[str] | None
    origin: str
    place_of: Callable[[int], str]  # Such as "ratings.csv, line 3", from a row's position.
    notes: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # The `input_key` of each file; a frame has none.

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, origin: str = "the table") -> Self:
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
        names = None if unnamed else [cell_text(name) for name in frame.columns]
        cells = frame.set_axis(range(frame.shape[1]), axis=1)
        return cls(cells, names, origin, lambda row: f"{origin}, row {row + 1}")

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def label(self, column: int) -> str:
        return f"'{self.names[column]}'" if self.names else str(column)

    def sample(self, column: int) -> pd.Series:
        """Cells from the whole length of a column."""
        return self.cells[column].iloc[:: max(1, len(self.cells) // SAMPLE_SIZE)]

    def refuse(self, bad: np.ndarray, column: int, problem: str) -> None:
        """Raise for the first row marked bad, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = str(self.cells[column].iloc[row])[:60]
            others = f" ({int(bad.sum()) - 1:,} more like it)" if bad.sum() > 1 else ""
            within = f", column {self.label(column)}" if self.names or self.width > 1 else ""
            raise PeerageError(f"{self.place_of(row)}{within}: {value!r} {problem}{others}")

    def without_rows(self, dropped: np.ndarray, what: str) -> Self:
        """Pass over the marked rows, and count them in the notes."""
        if not dropped.any():
            return self
        kept = np.flatnonzero(~dropped)
        return replace(
            self,
            cells=self.cells.iloc[kept],
            place_of=lambda row: self.place_of(int(kept[row])),
            notes=(*self.notes, f"{int(dropped.sum()):,} {what} passed over"),
        )

    def with_constants(self, names: Sequence[str], values: Sequence[Any]) -> Self:
        """Add named columns that hold one value each."""
        cells = self.cells.copy(deep=False)
        for value in values:
            cells[cells.shape[1]] = value
        return replace(self, cells=cells, names=[*(self.names or ()), *names])


def cell_text(value: Any) -> str:
    """A cell as the user would write it. Spreadsheets and NaN turn 7 into 7.0, which is undone.

    >>> cell_text(7.0), cell_text(" 007"), cell_text(None), cell_text(b"ann")
    ('7', '007', '', 'ann')
    """
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        # A float this large may stand for several whole numbers, so it keeps its exponent.
        exact = abs(float(value)) < 2.0 ** (np.finfo(type(value)).nmant + 1)
        return str(int(value)) if exact else f"{value:.5E}"
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text.strip() if text.isprintable() else value.hex()
    if isinstance(value, list | np.ndarray):
        return ", ".join(map(cell_text, value))
    return "" if pd.isna(value) is True else str(value).strip()


def distinct_texts(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place in a list of texts, which has one entry for each distinct cell."""
    if column.dtype == TEXT:
        # Arrow's own codes are half the size of pandas', and need no copy.
        coded = pa.chunked_array(pa.array(column)).dictionary_encode("encode").combine_chunks()
        return coded.indices.to_numpy(), list(map(cell_text, coded.dictionary.to_pylist()))
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):  # Lists and records have no hash.
        codes, distinct = pd.factorize(column.astype(object).map(cell_text))
    values = distinct.to_numpy()
    texts = list(map(cell_text, values if values.dtype.kind == "f" else distinct.astype(object)))
    # The code -1 marks a missing cell, and picks the last text.
    return codes, texts + [""] * bool(codes.min(initial=0) < 0)


def as_text(column: pd.Series) -> pd.Series:
    """Any column as trimmed text, with "" where nothing is."""
    if column.dtype == TEXT:
        return column.fillna("").str.strip()
    codes, texts = distinct_texts(column)
    return pd.Series(pd.array(texts, dtype=TEXT).take(codes), index=column.index)
