"""The record of every study, job, result and delivery: one SQLite file.

Each module beside this one holds the SQL of one subject, as typed functions that take a `Transaction` and
return frozen records. Code outside this package passes transactions on, and reads only their time.
"""

import queue
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dicom_node.config.errors import UserError
from dicom_node.ledger.clock import Clock, SystemClock
from dicom_node.ledger.records import R, from_row
from dicom_node.ledger.search import search_text

LedgerError = sqlite3.Error
LedgerUnavailable = sqlite3.OperationalError  # the disk is full or failing, or the file stays locked

BUSY_SECONDS = 30
ERASE_WAIT_SECONDS = 0.25  # for readers; receiving waits meanwhile

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


class Transaction:
    """One consistent view of the ledger, at one moment. Table and column names never come from outside."""

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._connection = connection
        self.now = now

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Execute one statement."""
        return self._connection.execute(sql, values)

    def all(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        """Return all the rows of a query."""
        return self.run(sql, *values).fetchall()

    def one(self, sql: str, *values: Any) -> sqlite3.Row | None:
        """Return the first row of a query, if it has one."""
        return self.run(sql, *values).fetchone()

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first column of a query's first row, or None."""
        row = self.one(sql, *values)
        return row[0] if row else None

    def record(self, record_type: type[R], sql: str, *values: Any) -> R | None:
        """Return a query's first row as a frozen dataclass whose fields are named after columns."""
        row = self.one(sql, *values)
        return from_row(record_type, row) if row else None

    def records(self, record_type: type[R], sql: str, *values: Any) -> list[R]:
        """Return all of a query's rows as frozen dataclasses whose fields are named after columns."""
        return [from_row(record_type, row) for row in self.run(sql, *values)]

    def insert(self, table: str, **columns: Any) -> int:
        """Insert one row, and return its number."""
        marks = ", ".join("?" * len(columns))
        cursor = self.run(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values())
        return cursor.lastrowid or 0

    def update(self, table: str, row_id: int, **columns: Any) -> None:
        """Set columns of the row with this number."""
        changes = ", ".join(f"{column} = ?" for column in columns)
        self.run(f"UPDATE {table} SET {changes} WHERE id = ?", *columns.values(), row_id)


class Ledger:
    """The SQLite file, with one writer at a time and any number of readers."""

    def __init__(self, path: Path, system_clock: SystemClock = time) -> None:
        self.path = path
        self.clock = Clock(system_clock)
        self.erasure_due = True  # the last run may have ended before it could erase what it had deleted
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
        """Open a transaction that can write. It is on the disk when the block ends, unless that raises."""
        with self._lock, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield Transaction(self._writer, self.clock())

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Open a consistent view that waits for no writer."""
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

    def erase_deleted(self) -> None:
        """Empty the write-ahead log, which still holds the rows that have been deleted.

        A long read, such as a backup, prevents that. Then `erasure_due` stays true, for a later call.
        """
        with self._lock:
            self.erasure_due = True
            self._writer.execute(f"PRAGMA busy_timeout = {ERASE_WAIT_SECONDS * 1000:.0f}")
            try:
                (blocked, *_) = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                self._writer.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            self.erasure_due = bool(blocked)

    def close(self) -> None:
        """Close every connection."""
        while not self._readers.empty():
            self._readers.get().close()
        with self._lock:
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.row_factory = sqlite3.Row
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _migrate(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise UserError(f"The ledger {self.path} was written by a later release of Pulmonode. Upgrade.")
        self._writer.create_function("search_text", -1, search_text)
        # A script may rebuild a table, and dropping the old one must not delete the rows that refer to it.
        self._writer.execute("PRAGMA foreign_keys = OFF")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            with self._writer:
                self._writer.executescript(
                    f"BEGIN IMMEDIATE; {script.read_text()}; PRAGMA user_version = {number};"
                )
        self._writer.execute("PRAGMA foreign_keys = ON")
