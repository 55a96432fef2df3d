"""The events that a server has acknowledged, in a SQLite file beside the model."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.events import EventLog
from peerage.data.ids import canonical

APPLICATION_ID, FORMAT, WAIT_SECONDS = 0x50454552, 1, 10
SCHEMA = [
    """CREATE TABLE events (
        id TEXT, user TEXT NOT NULL, item TEXT NOT NULL,
        rating REAL, weight REAL, time REAL NOT NULL
    )""",
    "CREATE UNIQUE INDEX by_id ON events (id) WHERE id IS NOT NULL",
    "CREATE INDEX by_user ON events (user, item, time)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
]
INSERT = """
    INSERT OR IGNORE INTO events SELECT :id, :user, :item, :rating, :weight, :time
    WHERE :id IS NOT NULL
    OR NOT EXISTS (SELECT 1 FROM events WHERE user = :user AND item = :item AND time = :time)
"""
SELECT = "SELECT id, user, item, rating, weight, time FROM events"


class StoredEvent(NamedTuple):
    id: str | None
    user: str
    item: str
    rating: float | None
    weight: float | None
    time: float


class StoreUnavailable(PeerageError):
    """The disk is full, another process holds the file, or it is damaged."""


def store_path(model: Path) -> Path:
    """Outside the model's folder, so that it outlasts each model that is saved there."""
    return Path(f"{os.path.abspath(model)}.events.sqlite")  # noqa: PTH100  (A link stays a link.)


class EventStore:
    """Threads and processes may share one file. A write is on the disk when its call returns."""

    def __init__(self, path: Path) -> None:
        self.path, self._own = path, threading.local()
        if not path.exists():
            path.touch(0o600)
        with self._transaction() as database:
            marks = [
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            ]
            if not any(marks):
                for statement in SCHEMA:
                    database.execute(statement)
            elif marks[:2] != [APPLICATION_ID, FORMAT]:
                raise PeerageError(f"{path} is not an event store that this peerage can read")
        with self._connection() as database:
            database.execute("PRAGMA journal_mode = WAL")

    def add(self, batches: Sequence[Sequence[StoredEvent]]) -> list[int]:
        """Write all in one transaction, and count each batch's new events."""
        with self._transaction() as database:
            return [
                database.executemany(INSERT, (e._asdict() for e in each)).rowcount
                for each in batches
            ]

    def of_user(self, user: str) -> list[StoredEvent]:
        with self._connection() as database:
            return list(
                map(
                    StoredEvent._make,
                    database.execute(f"{SELECT} WHERE user = ? ORDER BY rowid", [user]),
                )
            )

    def log(self) -> EventLog:
        with self._connection() as database:
            frame = pd.read_sql_query(f"{SELECT} ORDER BY rowid", database)
        (users, user_ids), (items, item_ids) = (
            pd.factorize(frame[role].to_numpy(object)) for role in ("user", "item")
        )
        weights = frame["weight"].to_numpy(np.float32, na_value=np.nan)
        return EventLog(
            pd.Index(user_ids, dtype=object),
            pd.Index(item_ids, dtype=object),
            users,
            items,
            frame["rating"].to_numpy(np.float32, na_value=np.nan),
            frame["time"].to_numpy(float),
            origin=str(self.path),
            weights=None if np.isnan(weights).all() else np.nan_to_num(weights, nan=1),
        )

    def forget(self, users: Sequence[str]) -> int:
        return self._delete("user = ?", [canonical(user) or user for user in users])

    def delete_before(self, time: float) -> int:
        return self._delete("time < ?", [time])

    def _delete(self, condition: str, values: Sequence[str | float]) -> int:
        with self._transaction() as database:
            count = database.executemany(
                f"DELETE FROM events WHERE {condition}", zip(values)
            ).rowcount
        with self._connection() as database:
            # The write-ahead log still holds the pages as they were.
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return count

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._own, "database"):
                database = sqlite3.connect(self.path, WAIT_SECONDS, isolation_level=None)
                database.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
                self._own.database = database
            yield self._own.database
        except sqlite3.DatabaseError as error:
            raise StoreUnavailable(
                f"the event store {self.path.name} cannot be used: {error}"
            ) from None
