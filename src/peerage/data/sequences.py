"""Read a line for each user: the id, and then the items in order."""

import csv
import io
import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from peerage.core.errors import PeerageError
from peerage.core.ownership import input_key
from peerage.data.events import EventLog
from peerage.data.ids import IdType, parse_ids
from peerage.data.io.formats import FileOptions, read_texts
from peerage.data.io.frames import is_frame, to_pandas
from peerage.data.io.packing import find_files
from peerage.data.io.table import Table
from peerage.data.names import is_usual

SEPARATORS = "\t,;|"


def read_sequences(source: Any, options: FileOptions) -> EventLog:
    """A frame has two columns: the user, and a list of items. A user's further lines come later."""
    inputs: tuple[str, ...] = ()
    if is_frame(source):
        frame, origin = to_pandas(source), "the table"
        if frame.shape[1] != 2 or not frame.iloc[:, 1].map(is_list_like).all():
            raise PeerageError("layout=sequences needs two columns: the user, and a list of items")
        rows = [[user, *items] for user, items in frame.itertuples(index=False)]
        places = [f"{origin}, row {number + 1}" for number in range(len(rows))]
    else:
        files, rows, places = find_files(source), [], []
        origin, inputs = files[0].origin, tuple(input_key(file.path) for file in files)
        for name, text in read_texts(files, options.encoding):
            for line, row in _rows(text, name, options):
                rows.append(row)
                places.append(f"{name}, line {line}")
    lengths = np.array([len(row) - 1 for row in rows], dtype=np.int64)
    if not lengths.any():
        raise PeerageError(f"{origin} has no line with a user and an item; set dataset.separator")
    owners = np.arange(len(rows)).repeat(lengths)
    cells = (
        pd.DataFrame({0: [row[0] for row in rows]}),
        pd.DataFrame({0: [i for r in rows for i in r[1:]]}),
    )
    users, user_ids = parse_ids(Table(cells[0], None, origin, places.__getitem__), 0)
    items, item_ids = parse_ids(Table(cells[1], None, origin, lambda n: places[owners[n]]), 0)
    users, alone = users[owners], int((lengths == 0).sum())
    notes = [
        "sequences, with an order and no times",
        *[f"{alone:,} line(s) with no item"] * bool(alone),
    ]
    return EventLog(
        user_ids,
        item_ids,
        users,
        items,
        np.full(len(items), np.nan, np.float32),
        pd.Series(users).groupby(users).cumcount().to_numpy(np.float64),
        tuple(notes),
        {} if inputs else {"user": IdType.of(cells[0][0]), "item": IdType.of(cells[1][0])},
        inputs=inputs,
        origin=origin,
        order_only=True,
    )


def _rows(text: str, origin: str, options: FileOptions) -> list[tuple[int, list[str]]]:
    """Each line's number and cells. A mark after the user may differ from those between items."""
    start = [line for line in text[:100_000].splitlines() if line.strip()]
    marks = [mark for mark in SEPARATORS if 2 * sum(mark in line for line in start) > len(start)]
    separator = options.separator or (marks[0] if marks else " ")
    if len(separator) > 1:
        text, separator = text.replace(separator, "\t"), "\t"
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        rows = [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
    except csv.Error as error:
        raise PeerageError(f"{origin}, line {reader.line_num} cannot be read: {error}") from None
    if rows and (is_usual("user", rows[0][1][0]) if options.header is None else options.header):
        rows = rows[1:]
    if not options.separator and all(len(row) <= 2 for _, row in rows):
        # As in `user<TAB>1 2 3` and `user,"1,2,3"`.
        joined = [row[1] for _, row in rows if len(row) == 2]
        inner = next((m for m in SEPARATORS + " " if any(m in cell for cell in joined)), "\t")
        rows = [(n, [row[0], *re.split(re.escape(inner), "".join(row[1:]))]) for n, row in rows]
    return [(n, [row[0], *(cell for cell in row[1:] if cell.strip())]) for n, row in rows]
