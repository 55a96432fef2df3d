"""From a table of raw cells to checked entries: who gave what which rating, and when."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import StrictBool, StrictInt, StrictStr, field_validator

from peerage.core.errors import PeerageError
from peerage.core.files import PathLike
from peerage.core.settings import Settings
from peerage.data.cells import encode_text, parse_ids, parse_ratings, parse_times
from peerage.data.columns import Choice, find_columns, is_header
from peerage.data.io.formats import read_table
from peerage.data.io.table import Table

Column = StrictInt | StrictStr | None


@dataclass(frozen=True)
class Entries:
    """One entry per input row or cell, repeats included. An empty rating is NaN."""

    user_ids: pd.Index
    item_ids: pd.Index
    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    timestamps: np.ndarray | None = None
    notes: tuple[str, ...] = ()


class Reader(Settings):
    """How to read a table of ratings. Columns are given by name, or by position from 0."""

    user: Column = None
    item: Column = None
    rating: Column = None
    timestamp: Column | StrictBool = None
    scale: tuple[float, float] | None = None
    layout: Literal["long", "wide"] = "long"
    encoding: str | None = None
    date_format: str | None = None

    @field_validator("scale")
    @classmethod
    def _rising(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("should be [lowest,highest]")
        return scale

    @property
    def _chosen(self) -> dict[str, Choice]:
        return {role: getattr(self, role) for role in ("user", "item", "rating", "timestamp")}

    def open(self, path: PathLike) -> Table:
        def has_names(row: Any) -> bool:
            return self.layout == "wide" or is_header(row, self._chosen)

        return read_table(path, has_names, min_columns=3, encoding=self.encoding)

    def entries(self, table: Table) -> Entries:
        if table.cells.empty:
            raise PeerageError(f"{table.origin} has no rows")
        return self._wide(table) if self.layout == "wide" else self._long(table)

    def _long(self, table: Table) -> Entries:
        columns = find_columns(table, self._chosen)
        # Arrow and NumPy release the interpreter's lock, so the columns are parsed side by side.
        with ThreadPoolExecutor() as pool:
            ids = [pool.submit(parse_ids, table, columns[role]) for role in ("user", "item")]
            values, times = parse_ratings(table, columns["rating"], self.scale), None
            if "timestamp" in columns:
                times = parse_times(
                    table, columns["timestamp"], ~np.isnan(values), self.date_format
                )
        (users, user_ids), (items, item_ids) = (parsed.result() for parsed in ids)
        used = ", ".join(f"{role}={table.label(column)}" for role, column in columns.items())
        notes = (*table.notes, f"columns {used}")
        return Entries(user_ids, item_ids, users, items, values, times, notes)

    def _wide(self, table: Table) -> Entries:
        """A row per user, whose id is in the first column unless `user` says otherwise."""
        key = find_columns(table, {"user": self.user or 0})["user"]
        others = [column for column in range(table.width) if column != key]
        names = table.names or [str(column) for column in range(table.width)]
        grid = {column: parse_ratings(table, column, self.scale) for column in others}
        for column in others:
            if not names[column]:
                table.refuse(~np.isnan(grid[column]), column, "has no item id above it")
        if not others:
            raise PeerageError(f"{table.origin} has no item columns")
        users, user_ids = parse_ids(table, key)
        items, item_ids = encode_text([names[column] for column in others])
        rated = [np.flatnonzero(~np.isnan(values)) for values in grid.values()]
        return Entries(
            user_ids,
            item_ids,
            users[np.concatenate(rated)],
            items.repeat([len(rows) for rows in rated]),
            np.concatenate(
                [grid[column][rows] for column, rows in zip(others, rated, strict=True)]
            ),
            notes=(*table.notes, f"a row per user, from column {table.label(key)}"),
        )
