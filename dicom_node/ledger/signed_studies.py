"""What an export reads of the ledger, which may be that of a running node."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from dicom_node.config.errors import UserError
from dicom_node.ledger.database import MIGRATIONS, Ledger, Transaction


@dataclass(frozen=True)
class SignedStudy:
    """A study whose current result is a verified one, and the patient under whom that was made."""

    id: int
    uid: str
    result_id: int
    patient_id: str
    patient_name: str
    birth_date: str


def open_unchanged(path: Path) -> Ledger:
    """Open a ledger that needs no migration, which a node of an earlier release would not survive."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        raise UserError(f"Cannot open the ledger {path}: {error}") from None
    if version < len(MIGRATIONS):
        raise UserError(f"The ledger {path} is of an earlier release. Start this release's node once first.")
    return Ledger(path)


def every_signed_study(db: Transaction) -> list[SignedStudy]:
    """Return the signed studies, in the order of their arrival."""
    sql = """SELECT studies.id, studies.uid, results.id AS result_id, identities.patient_id,
                    identities.patient_name, birth_date
             FROM results JOIN studies ON studies.id = results.study_id
             JOIN identities ON identities.id =
                 (SELECT identity_id FROM objects WHERE result_id = results.id ORDER BY id LIMIT 1)
             WHERE results.state = 'current' AND signature_id NOT NULL ORDER BY studies.id"""
    return db.records(SignedStudy, sql)


def pseudonym_key(db: Transaction) -> bytes:
    """Return the secret from which this node's pseudonyms are derived."""
    return db.value("SELECT secret FROM secrets WHERE name = 'pseudonyms'")
