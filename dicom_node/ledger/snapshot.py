"""Copying the ledger while a node writes to it. Nothing here migrates or changes the original."""

import sqlite3
from contextlib import closing
from pathlib import Path

from dicom_node.config.errors import UserError

_FILES = """SELECT file, study_id FROM images WHERE file NOT NULL UNION ALL
            SELECT file, study_id FROM objects JOIN results ON results.id = result_id WHERE file NOT NULL"""


def copy_ledger(source: Path, target: Path) -> None:
    """Copy the ledger as it stands at one moment."""
    try:
        with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as snapshot:
            live.backup(snapshot)
    except sqlite3.Error as error:
        raise UserError(f"The backup failed: {error}") from None


def spool_files(ledger: Path) -> dict[str, int]:
    """Return every file in the spool that a ledger names, with its study's number."""
    try:
        with closing(sqlite3.connect(ledger)) as connection:
            return dict(connection.execute(_FILES).fetchall())
    except sqlite3.Error as error:
        raise UserError(f"The backup failed: {error}") from None
