"""The record of every study, job, result and delivery: one SQLite file.

Each module beside this one holds the SQL of one subject, as typed functions that take a `Transaction` and
return frozen records. Code outside this package passes transactions on, and reads only their time.
"""

import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dicom_node.config.errors import UserError
from dicom_node.ledger.records import R, from_row

log = logging.getLogger(__name__)

Clock = Callable[[], float]
Row = sqlite3.Row
LedgerUnavailable = sqlite3.OperationalError  # the disk is full or failing, or the file stays locked

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


class Transaction:
    """One consistent view of the ledger, at one moment. Table and column names never come from outside."""

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._connection = connection
        self.now = now

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def all(self, sql: str, *values: Any) -> list[Row]:
        return self.run(sql, *values).fetchall()

    def one(self, sql: str, *values: Any) -> Row | None:
        return self.run(sql, *values).fetchone()

    def value(self, sql: str, *values: Any) -> Any:
        row = self.one(sql, *values)
        return row[0] if row else None

    def record(self, record_type: type[R], sql: str, *values: Any) -> R | None:
        """Return a query's first row as a frozen dataclass whose fields are named after columns."""
        row = self.one(sql, *values)
        return from_row(record_type, row) if row else None

    def records(self, record_type: type[R], sql: str, *values: Any) -> list[R]:
        """Return all of a query's rows as frozen dataclasses whose fields are named after columns."""
        return [from_row(record_type, row) for row in self.run(sql, *values)]

    def get(self, table: str, row_id: int) -> Row:
        row = self.one(f"SELECT * FROM {table} WHERE id = ?", row_id)
        if row is None:
            raise LookupError(f"{table} has no number {row_id}")
        return row

    def insert(self, table: str, **columns: Any) -> int:
        marks = ", ".join("?" * len(columns))
        cursor = self.run(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values())
        return cursor.lastrowid or 0

    def update(self, table: str, row_id: int, **columns: Any) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        self.run(f"UPDATE {table} SET {changes} WHERE id = ?", *columns.values(), row_id)

    def note(self, study_id: int, kind: str, text: str) -> None:
        """Add to a study's timeline. The text may quote headers, so the log gets only the kind."""
        self.insert("events", study_id=study_id, at=self.now, kind=kind, text=text)
        log.info("study %d: %s", study_id, kind.replace("-", " "), extra={"study": study_id, "event": kind})


class Ledger:
    """One writer at a time, any number of readers. A commit is on the disk when it returns."""

    def __init__(self, path: Path, clock: Clock = time.time) -> None:
        self.path = path
        self.clock = clock
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
        self._lock = threading.Lock()
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        try:
            self._writer = self._connect()
            self._migrate()
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot open the ledger {path}: {error}") from error

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._lock, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield Transaction(self._writer, self.clock())

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        try:
            connection = self._readers.get_nowait()
        except queue.Empty:
            connection = self._connect()
            connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")
        try:
            yield Transaction(connection, self.clock())
        finally:
            connection.rollback()
            self._readers.put(connection)

    def close(self) -> None:
        while not self._readers.empty():
            self._readers.get().close()
        with self._lock:
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _migrate(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise UserError(f"The ledger {self.path} was written by a later release of Pulmonode. Upgrade.")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            with self._writer:
                self._writer.executescript(
                    f"BEGIN IMMEDIATE; {script.read_text()}; PRAGMA user_version = {number};"
                )
