"""The images that readers look at: where they lie, and when they were last needed."""

import json
from collections.abc import Iterable

from dicom_node.ledger.database import Transaction


def files(db: Transaction, study_uid: str, sop_uids: Iterable[str]) -> dict[str, str]:
    """Return the file of each of these images that the spool holds, by its SOP Instance UID."""
    sql = """SELECT uid, file FROM images WHERE study_id = (SELECT id FROM studies WHERE uid = ?)
             AND uid IN (SELECT value FROM json_each(?)) AND file NOT NULL"""
    return dict(map(tuple, db.run(sql, study_uid, json.dumps(list(sop_uids)))))


def record(db: Transaction, study_uid: str) -> None:
    """Record that a reader needs a study's images, so that retention counts anew from now."""
    db.run("INSERT OR REPLACE INTO readings VALUES (?, ?)", study_uid, db.now)


def forget_before(db: Transaction, moment: float) -> None:
    """Forget the readings that no longer hold any image back."""
    db.run("DELETE FROM readings WHERE at < ?", moment)
