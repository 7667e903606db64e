"""The series of each study, and why each was or was not chosen."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from worker.intake.header import ImageHeader


@dataclass(frozen=True)
class Series:
    """One series that has arrived, in whole or in part."""

    uid: str
    number: int | None
    modality: str
    description: str
    caller: str
    image_count: int
    candidate: bool  # it could be analysed
    chosen: bool
    reason: str


def of_study(db: Transaction, study_id: int) -> list[Series]:
    """Return a study's series: the chosen one first, then by number."""
    return db.records(
        Series, "SELECT * FROM series WHERE study_id = ? ORDER BY chosen DESC, number", study_id
    )


def exists(db: Transaction, study_id: int, series_uid: str) -> bool:
    """Tell whether an image of this series has arrived."""
    return bool(db.one("SELECT 1 FROM series WHERE study_id = ? AND uid = ?", study_id, series_uid))


def count_image(db: Transaction, study_id: int, header: ImageHeader, caller: str, retrieved: bool) -> None:
    """Count one more image in its series, and enter the series if this is its first."""
    db.run(
        """INSERT INTO series (study_id, uid, number, modality, description, caller, retrieved, image_count)
           VALUES (?, ?, ?, ?, ?, ?, ?, 1)
           ON CONFLICT (study_id, uid) DO UPDATE SET image_count = image_count + 1""",
        *(study_id, header.series_uid, header.series_number),
        *(header.modality, header.series_description, caller, retrieved),
    )


def mark_as_sent(db: Transaction, study_id: int, caller: str) -> bool:
    """Credit the series that we retrieved as a prior to one who now sends the study. False if none was."""
    sql = "UPDATE series SET caller = ?, retrieved = 0 WHERE study_id = ? AND retrieved"
    return bool(db.run(sql, caller, study_id).rowcount)


def record_choice(
    db: Transaction, study_id: int, series_uid: str, *, candidate: bool, chosen: bool, reason: str
) -> None:
    """Record how one series was judged."""
    sql = "UPDATE series SET candidate = ?, chosen = ?, reason = ? WHERE study_id = ? AND uid = ?"
    db.run(sql, candidate, chosen, reason, study_id, series_uid)
