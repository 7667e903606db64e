"""The `studies` table."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import StudyState
from worker.protocol.findings import AnalysisStatus


@dataclass(frozen=True)
class Study:
    """One study, with the patient that its images name and how far it has come."""

    id: int
    uid: str
    patient_id: str
    patient_name: str
    accession: str
    description: str
    study_date: str  # YYYYMMDD, or empty
    study_time: str
    state: StudyState
    outcome: AnalysisStatus | None  # of the current result
    nodule_count: int | None  # None unless the current result comes from an analysis
    files_removed_at: float | None


def find(db: Transaction, study_id: int) -> Study | None:
    """Return the study with this number, or None if it has been deleted."""
    return db.record(Study, "SELECT * FROM studies WHERE id = ?", study_id)


def get(db: Transaction, study_id: int) -> Study:
    """Return a study that is known to exist. Raises LookupError otherwise."""
    if study := find(db, study_id):
        return study
    raise LookupError(f"there is no study number {study_id}")


def with_uid(db: Transaction, study_uid: str) -> Study | None:
    """Return the study with this Study Instance UID, if the node knows it."""
    return db.record(Study, "SELECT * FROM studies WHERE uid = ?", study_uid)
