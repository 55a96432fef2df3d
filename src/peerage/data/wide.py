"""A wide table has an id at the start of each row, an id above each column, and ratings between."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from peerage.core.errors import PeerageError
from peerage.data.columns import ColumnChoice, chosen_column
from peerage.data.io.header import TOTAL, Row
from peerage.data.io.table import Table, as_text
from peerage.data.names import is_usual, plain
from peerage.data.values import as_numbers


@dataclass(frozen=True)
class WideHeader:
    """Any first row is the header of a wide table."""

    min_columns: int = 2

    def names_columns(self, row: Row) -> bool:
        return False

    def may_be_header(self, row: Row) -> bool:
        return True


class Melted(NamedTuple):
    """Three tables of one column each."""

    row_ids: Table
    column_ids: Table
    ratings: Table  # Column by column.


def melt(table: Table, role: str, choice: ColumnChoice) -> Melted:
    """`role` is what a row stands for. Its id is in the first column, unless `choice` names one."""
    names = table.names or [str(column) for column in range(table.width)]
    named = [n for n, name in enumerate(names[:2]) if name and is_usual(role, name)]
    # pandas writes its row numbers in a first column that has no name.
    numbered = names[0] == "" and named == [1]
    key = chosen_column(table, role, int(numbered) if choice is None else choice)
    columns = [n for n in range(int(numbered), table.width) if n != key]
    if columns and TOTAL.fullmatch(names[columns[-1]]):
        table = replace(table, notes=(*table.notes, f"column {names[columns.pop()]!r} passed over"))
    for column in [column for column in columns if not names[column]]:
        filled = (as_text(table.cells[column]) != "").to_numpy(bool)
        table.refuse(filled, column, "has no id above it")
    columns = [column for column in columns if names[column]]
    if not columns:
        raise PeerageError(f"{table.origin} has no columns of ratings")
    header = pd.Series([names[column] for column in columns], dtype=object)
    if header.duplicated().any():
        raise PeerageError(
            f"{table.origin} has {header[header.duplicated()].iloc[0]!r} above two columns. "
            "A wide table needs one header line, with another id above each column"
        )
    rows, body = len(table.cells), table.cells.iloc[:, columns]
    if body.dtypes.iloc[0] == np.dtype(object) or not (body.dtypes == body.dtypes.iloc[0]).all():
        numeric = all(map(is_numeric_dtype, set(body.dtypes)))
        grid = body.to_numpy(np.float64, na_value=np.nan) if numeric else body.to_numpy(object)
        stacked = pd.Series(grid.ravel("F"), dtype=grid.dtype)
    elif isinstance(body.dtypes.iloc[0], np.dtype):
        stacked = pd.Series(body.to_numpy().ravel("F"))
    else:
        stacked = pd.concat([cells for _, cells in body.items()], ignore_index=True)

    def place_of_rating(cell: int) -> str:
        return f"{table.place_of(cell % rows)}, column {table.label(columns[cell // rows])}"

    def place_of_id(row: int) -> str:
        return f"{table.place_of(row)}, column {table.label(key)}"

    note = f"a row per {role}, from column {table.label(key)}"
    return Melted(
        _one_column(replace(table, notes=(*table.notes, note)), table.cells[key], place_of_id),
        _one_column(table, header, lambda _: f"{table.origin}, header"),
        _one_column(table, stacked, place_of_rating),
    )


def _one_column(table: Table, cells: pd.Series, place_of: Callable[[int], str]) -> Table:
    return replace(table, cells=cells.to_frame(0), names=None, place_of=place_of)


def with_row_ids_first(frame: pd.DataFrame, role: str, choice: ColumnChoice) -> pd.DataFrame:
    """The rows' ids are in the index, as after `pivot`, unless the first column holds them."""
    frame = frame.set_axis(frame.columns.get_level_values(-1), axis=1)
    if frame.empty or (isinstance(choice, str) and choice not in frame.index.names):
        return frame
    index = frame.index.get_level_values(-1)
    name, first = frame.columns[0], frame.iloc[:, 0]
    if isinstance(choice, int):
        in_index = index.name is not None or not is_numeric_dtype(index)
    else:
        named = isinstance(name, str) and (is_usual(role, name) or plain(name) == "id")
        texts = not is_numeric_dtype(first) and np.isnan(as_numbers(first.dropna())).any()
        distinct = isinstance(name, str) and first.is_unique and first.notna().all()
        plain_index = index.name is None and index.equals(pd.RangeIndex(len(frame)))
        in_index = not (named or (index.name is None and texts) or (distinct and plain_index))
    if not in_index:
        return frame
    ids = pd.DataFrame({role if index.name is None else index.name: index})
    return pd.concat([ids, frame.reset_index(drop=True)], axis=1)


def looks_wide(table: Table) -> bool:
    """Whether all the columns but the first hold small numbers, if anything."""
    cells = pd.Series(
        table.cells.iloc[int(not table.names) : 50, 1:200].to_numpy(object).ravel(), dtype=object
    )
    numbers, filled = as_numbers(cells), (as_text(cells) != "").to_numpy(bool)
    return table.width > 2 and (np.abs(numbers[filled]) <= 100).sum() > 0.8 * filled.sum()
