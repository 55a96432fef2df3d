"""Raw cells that remember where they came from, so that an error can point at one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError


@dataclass(frozen=True)
class Table:
    """`cells` has a column per position; `names` is None when the source has no header."""

    cells: pd.DataFrame
    names: list[str] | None
    origin: str
    place_of: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: tuple[str, ...] = ()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, origin: str = "the table") -> "Table":
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
        names = None if unnamed else [str(name) for name in frame.columns]
        return cls(frame.set_axis(range(frame.shape[1]), axis=1), names, origin)

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def label(self, column: int) -> str:
        return f"'{self.names[column]}'" if self.names else str(column)

    def refuse(self, bad: np.ndarray, column: int, problem: str) -> None:
        """Raise for the first row marked bad, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = str(self.cells[column].iloc[row])[:60]
            others = f" ({int(bad.sum()) - 1:,} more like it)" if bad.sum() > 1 else ""
            raise PeerageError(
                f"{self.origin}, {self.place_of(row)}, column {self.label(column)}: "
                f"{value!r} {problem}{others}"
            )
