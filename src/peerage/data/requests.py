"""What users send to a fitted model: pairs, lists of ids, and new people's ratings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from peerage.core.errors import PeerageError
from peerage.data.cells import parse_ids, parse_times
from peerage.data.columns import Choice, find_columns, is_header, names_a
from peerage.data.io.formats import read_table
from peerage.data.io.table import Table
from peerage.data.ratings import Ratings
from peerage.data.reading import Reader
from peerage.data.side import Source

NEW_USER = "profile"


def _open(source: Source, chosen: Mapping[str, Choice], encoding: str | None) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source)
    return read_table(
        source, lambda row: is_header(row, chosen), min_columns=len(chosen), encoding=encoding
    )


def read_ids(source: Source, encoding: str | None = None, **chosen: Choice) -> pd.DataFrame:
    """The id columns of a table, in its order. `chosen` names the roles, as in `user=None`."""
    table = _open(source, chosen, encoding)
    columns = {role: parse_ids(table, at) for role, at in find_columns(table, chosen).items()}
    return pd.DataFrame({role: columns[role][1][columns[role][0]] for role in chosen})


def read_times(times: Any, count: int) -> torch.Tensor:
    """One time, or one for each of `count` pairs, as Unix seconds. A missing one is NaN."""
    table = Table.from_frame(pd.Series(times).to_frame("time"), "times")
    if len(table.cells) not in (1, count):
        raise PeerageError(f"got {len(table.cells)} times for {count} pairs")
    given = table.cells[0].notna().to_numpy()
    seconds = parse_times(table, 0, given, None) if given.any() else np.full(len(given), np.nan)
    return torch.from_numpy(seconds.copy()).expand(count)


def read_profiles(
    source: Source | Mapping[object, float], scale: tuple[float, float], encoding: str | None = None
) -> Ratings:
    """A table of item and rating, or {item: rating}. With a user column, it may hold several."""
    if isinstance(source, Mapping):
        source = pd.DataFrame(
            {"item": pd.Series(list(source), dtype=object), "rating": source.values()}
        )
    table = _open(source, {"item": None, "rating": None}, encoding)
    if table.width < 2:
        raise PeerageError(f"{table.origin} needs two columns: item and rating")
    if not (names_a("user", table.names) if table.names else table.width > 2):
        cells = table.cells.assign(user=NEW_USER).set_axis(range(table.width + 1), axis=1)
        names = [*(table.names or ["item", "rating"]), "user"]
        table = replace(table, cells=cells, names=names)
    reader = Reader(scale=scale if scale[0] < scale[1] else None)
    return Ratings.from_entries(reader.entries(table), table.origin)
