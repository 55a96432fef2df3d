"""From a table of raw cells to checked events: who did what with which item, and when."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pydantic import StrictBool, StrictInt, StrictStr, field_validator

from peerage.core.errors import PeerageError
from peerage.data.columns import ColumnChoice, Roles
from peerage.data.events import EventLog
from peerage.data.ids import IdType, parse_ids
from peerage.data.implicit import (
    is_melted,
    require_no_unnamed_rating,
    titles_in,
    with_weights,
    without_anonymous_rows,
)
from peerage.data.io.formats import FileOptions, open_table
from peerage.data.io.frames import is_frame, to_pandas
from peerage.data.io.header import TOTAL
from peerage.data.io.table import Table, as_text, cell_text
from peerage.data.names import CLOCKS, plain
from peerage.data.sequences import read_sequences
from peerage.data.times import DAY, PLAUSIBLE, holds_clocks, parse_clocks, parse_times
from peerage.data.values import DecimalMark, parse_ratings, require_clear_scale
from peerage.data.wide import WideHeader, looks_wide, melt, with_row_ids_first

Column = StrictInt | StrictStr | None
Feedback = Literal["auto", "ratings", "implicit"]

ID_ROLES = ("user", "item")


class Reader(FileOptions):
    """How to read a table of events. Columns are given by name, or by position from 0."""

    user: Column = None
    item: Column = None
    rating: Column = None
    timestamp: Column | StrictBool = None
    weight: Column | StrictBool = None
    feedback: Feedback = "auto"
    scale: tuple[float, float] | None = None
    unrated: tuple[float | str, ...] | None = None
    decimal: DecimalMark = None
    layout: Literal["long", "wide", "wide_items", "sequences"] = "long"
    date_format: str | None = None

    @field_validator("scale")
    @classmethod
    def _rising(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("should be [lowest,highest]")
        return scale

    @field_validator("unrated", mode="before")
    @classmethod
    def _listed(cls, unrated: Any) -> Any:
        def as_number(value: Any) -> Any:
            number = pd.to_numeric(value, errors="coerce")
            return float(number) if np.isfinite(number) else str(value)

        listed = unrated if isinstance(unrated, list | tuple) else [unrated]
        return None if unrated is None else [as_number(value) for value in listed]

    def read(self, source: Any, known: Mapping[str, str] | None = None) -> EventLog:
        """Read files or a frame. `known` has the names that the columns have elsewhere."""
        if self.layout == "long":
            roles = self.roles(known)
            return self.events(open_table(source, roles, self, "the table"), roles)
        if self.layout == "sequences":
            return read_sequences(source, self)
        by_row, by_column = ID_ROLES if self.layout == "wide" else ID_ROLES[::-1]
        if is_frame(source):
            frame = to_pandas(source)
            table = Table.from_frame(with_row_ids_first(frame, by_row, getattr(self, by_row)))
            log = self._wide(table, by_row, by_column)
            ids = frame.columns.get_level_values(-1).to_series()
            ids = ids[ids.map(cell_text).isin((table.names or [""])[1:])] if table.names else ids
            types = {**log.id_types, by_column: IdType.of(ids.infer_objects())}
            return replace(log, id_types=types)
        return self._wide(open_table(source, WideHeader(), self, ""), by_row, by_column)

    def roles(self, known: Mapping[str, str] | None = None) -> Roles:
        names = (*ID_ROLES, "rating", "timestamp", "weight")
        chosen: dict[str, ColumnChoice] = {role: getattr(self, role) for role in names}
        if self.feedback == "implicit":
            chosen["rating"] = False
        optional = names[3:] if self.feedback == "ratings" else names[2:]
        return Roles(chosen, known or {}, optional)

    def events(self, table: Table, roles: Roles) -> EventLog:
        """Read a long table: one with a row for each event."""
        _require_rows(table)
        try:
            columns = roles.find(table)
            table = _without_repeated_headers(_without_totals(table, columns), columns)
            if "rating" not in columns:
                if self.feedback == "auto":
                    require_no_unnamed_rating(table, columns)
                table = without_anonymous_rows(table, columns)
            return self._long(table, columns)
        except PeerageError as error:
            is_long = table.names is not None and roles.names_columns(table.names)
            if is_long or not looks_wide(table):
                raise
            raise PeerageError(
                f"{error}. If it has a row per user and a column per item, set dataset.layout=wide "
                "(wide_items for a row per item)"
            ) from None

    def _long(self, table: Table, columns: Mapping[str, int]) -> EventLog:
        weights, rated = None, "rating" in columns
        if "weight" in columns:
            table, weights = with_weights(table, columns["weight"], self.decimal)
        _require_rows(table)
        # Arrow and NumPy release the interpreter's lock, so the columns are parsed side by side.
        with ThreadPoolExecutor() as pool:
            ids = [pool.submit(parse_ids, table, columns[role]) for role in ID_ROLES]
            if rated:
                values = self._ratings(table, columns["rating"])
            else:
                values = np.full(len(table.cells), np.nan, np.float32)
            empty = np.isnan(values)
            times, clock = self.times(table, columns, ~empty | empty.all())
        (users, user_ids), (items, item_ids) = (parsed.result() for parsed in ids)
        used = ", ".join(f"{role}={table.label(column)}" for role, column in columns.items())
        used += "" if clock is None else f" with {table.label(clock)}"
        typed = () if table.inputs else ID_ROLES
        log = EventLog(
            user_ids,
            item_ids,
            users,
            items,
            values,
            times,
            (*table.notes, f"columns {used}"),
            {role: IdType.of(table.cells[columns[role]]) for role in typed},
            {role: table.names[column] for role, column in columns.items() if table.names},
            table.inputs,
            table.origin,
            weights,
            titles=None if rated else titles_in(table, columns, items, item_ids),
        )
        if rated and empty.any() and is_melted(users, items, len(user_ids), len(item_ids)):
            note = f"{empty.sum():,} empty rows passed over, since nearly every pair has a row"
            return replace(log.take(~empty), notes=(*log.notes, note))
        return log

    def _wide(self, table: Table, by_row: str, by_column: str) -> EventLog:
        _require_rows(table)
        last = np.arange(len(table.cells)) == len(table.cells) - 1
        totals = last & bool(TOTAL.fullmatch(cell_text(table.cells.iat[-1, 0])))
        melted = melt(table.without_rows(totals, "row of totals"), by_row, getattr(self, by_row))
        if implicit := self.feedback == "implicit":
            values = parse_ratings(melted.ratings, 0, decimal=self.decimal, role="weight")
        else:
            values = self._ratings(melted.ratings, 0)
        rated = np.flatnonzero(values > 0 if implicit else ~np.isnan(values))
        (rows, row_ids), (columns, column_ids) = (parse_ids(side, 0) for side in melted[:2])
        ids = {by_row: row_ids, by_column: column_ids}
        places = {by_row: rows[rated % len(rows)], by_column: columns[rated // len(rows)]}
        return EventLog(
            ids["user"],
            ids["item"],
            places["user"],
            places["item"],
            np.full(len(rated), np.nan, np.float32) if implicit else values[rated],
            weights=values[rated] if implicit else None,
            notes=melted.row_ids.notes,
            id_types={} if table.inputs else {by_row: IdType.of(melted.row_ids.cells[0])},
            inputs=table.inputs,
            origin=table.origin,
        )

    def _ratings(self, table: Table, column: int) -> np.ndarray:
        values = parse_ratings(table, column, self.scale, self.unrated or (), self.decimal)
        if self.scale is None:
            require_clear_scale(table, column, values)
        return values

    def times(
        self, table: Table, columns: Mapping[str, int], needed: np.ndarray
    ) -> tuple[np.ndarray | None, int | None]:
        """The times, and the column of times of day that was added to their dates."""
        if (column := columns.get("timestamp")) is None:
            return None, None
        times = parse_times(table, column, needed, self.date_format)
        if not needed.all():
            times = np.where((times > PLAUSIBLE[0]) & (times < PLAUSIBLE[1]), times, np.nan)
        names = [plain(name) for name in table.names or ()]
        clocks = [n for n, name in enumerate(names) if name in CLOCKS] if names else [column + 1]
        for clock in clocks:
            free = clock < table.width and clock not in columns.values()
            if free and holds_clocks(table.sample(clock)) and not (times % DAY > 0).any():
                return times + parse_clocks(table, clock, needed), clock
        return times, None


def _require_rows(table: Table) -> None:
    if table.cells.empty:
        raise PeerageError(f"{table.origin} has no rows")


def _without_totals(table: Table, columns: Mapping[str, int]) -> Table:
    """A file's last row may sum up the others. If it has both ids, it may be a rating too."""
    row = [cell_text(cell) for cell in table.cells.iloc[-1]]
    label = next((column for column, cell in enumerate(row) if cell), 0)
    if not table.inputs or not TOTAL.fullmatch(row[label]):
        return table
    last = np.arange(len(table.cells)) == len(table.cells) - 1
    if not all(row[columns[role]] for role in ID_ROLES):
        return table.without_rows(last, "row of totals")
    if (as_text(table.cells[label]) == row[label]).sum() == 1:
        table.refuse(last, label, "may begin a row of totals; delete the row, or move it up")
    return table


def _without_repeated_headers(table: Table, columns: Mapping[str, int]) -> Table:
    """Files that were joined end to end keep their headers."""
    if not table.names or not table.inputs:
        return table
    repeats = np.ones(len(table.cells), dtype=bool)
    # The first column comes last, since it may begin with a byte-order mark.
    known = sorted(
        (columns[role] for role in (*ID_ROLES, "rating") if role in columns), reverse=True
    )
    for column in known[:2] if len(known) > 2 or 0 not in known else known[:1]:
        cells = table.cells[column]
        name = table.names[column]
        if is_numeric_dtype(cells) or not (same := cells.isin([name, f" {name}"])).any():
            return table
        repeats &= same.to_numpy(bool)
    return table.without_rows(repeats, "repeated header line(s)")
