"""Results, and the DICOM objects that carry them."""

import json
from dataclasses import dataclass
from typing import Any

from dicom_node.config.settings import MESSAGE_TYPES
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import ResultState
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import InstanceReference, Predecessor

REJECTION = "rejection"  # the kind of an object that takes its result back; other kinds are a `ResultType`

_SELECT = "SELECT *, findings AS findings_json FROM results"


@dataclass(frozen=True)
class Result:
    """The outcome of one analysis or of one signature, or a notice that none was possible."""

    id: int
    study_id: int
    job_id: int | None  # None if no analysis was possible
    state: ResultState
    status: AnalysisStatus
    complete: bool  # nothing better is expected, so the short wait is enough
    created_at: float
    released_at: float | None
    last_image_at: float | None  # when the images that it answers had come; None if it was requested
    findings_json: str
    as_predecessor: str  # what a later result or a rejection note must know of it: a `Predecessor`, as JSON
    signature_id: int | None
    awaits_signature: bool  # a destination takes verified results only, and so has not been given it

    @property
    def verified(self) -> bool:
        """Whether a reader has signed it."""
        return self.signature_id is not None

    @property
    def findings(self) -> dict[str, Any]:
        """The contents of its `findings.json`."""
        return json.loads(self.findings_json)

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the study was not, or only partly, analysed."""
        return tuple(self.findings["reasons"])


@dataclass(frozen=True)
class ResultObject:
    """One DICOM object that the node sends."""

    id: int
    kind: str
    uid: str
    takes_back: bool  # it is a rejection note, or a notice of withdrawal
    file: str | None  # None once retention has removed it


def add(
    db: Transaction,
    study_id: int,
    job_id: int | None,
    findings: dict[str, Any],
    as_predecessor: Predecessor,
    complete: bool,
) -> int:
    """Enter a result as held, and return its number."""
    return db.insert(
        "results",
        study_id=study_id,
        job_id=job_id,
        state=ResultState.HELD,
        status=AnalysisStatus(findings["status"]),
        complete=complete,
        signature_id=db.value("SELECT signature_id FROM jobs WHERE id = ?", job_id),
        created_at=db.now,
        findings=json.dumps(findings),
        as_predecessor=as_predecessor.to_json(),
    )


def get(db: Transaction, result_id: int) -> Result:
    """Return a result that is known to exist."""
    (result,) = db.records(Result, f"{_SELECT} WHERE id = ?", result_id)
    return result


def held(db: Transaction, study_id: int) -> Result | None:
    """Return the study's result that is ready and has not been released."""
    return db.record(Result, f"{_SELECT} WHERE study_id = ? AND state = 'held'", study_id)


def proposed(db: Transaction, study_id: int) -> Result | None:
    """Return the study's result that only a reader's signature can send."""
    return db.record(Result, f"{_SELECT} WHERE study_id = ? AND state = 'proposed'", study_id)


def as_analysed(db: Transaction, result: Result) -> Result:
    """Return the CAD's result on which a verified one rests, and any other result as it is."""
    sql = "SELECT result_id FROM signatures JOIN reviews ON reviews.id = review_id WHERE signatures.id = ?"
    return get(db, db.value(sql, result.signature_id)) if result.verified else result


def current(db: Transaction, study_id: int) -> Result | None:
    """Return the study's result that has been released and still stands."""
    return db.record(Result, f"{_SELECT} WHERE study_id = ? AND state = 'current'", study_id)


def last_released(db: Transaction, study_id: int) -> Result | None:
    """Return the result that a new one would follow: the current one, or one that was taken back."""
    sql = f"{_SELECT} WHERE study_id = ? AND released_at IS NOT NULL ORDER BY id DESC LIMIT 1"
    return db.record(Result, sql, study_id)


def standing_answer(db: Transaction, study_id: int) -> Result | None:
    """Return the node's last word on a study's patient: the current result, or one that was withdrawn."""
    result = last_released(db, study_id)
    return None if result and result.state is ResultState.MISIDENTIFIED else result


def of_study(db: Transaction, study_id: int, limit: int) -> list[Result]:
    """Return a study's latest results, newest first, without those that were discarded unsent."""
    sql = f"{_SELECT} WHERE study_id = ? AND state != 'discarded' ORDER BY id DESC LIMIT ?"
    return db.records(Result, sql, study_id, limit)


def record_release(db: Transaction, result_id: int, last_image_at: float | None) -> None:
    """Record the time of a result's release, and the time from which its turnaround counts."""
    db.update("results", result_id, released_at=db.now, last_image_at=last_image_at)


def set_awaits_signature(db: Transaction, result_id: int, awaits: bool) -> None:
    """Record whether a destination goes without this result until a reader has signed it."""
    db.update("results", result_id, awaits_signature=awaits)


def set_as_predecessor(db: Transaction, result_id: int, as_predecessor: Predecessor) -> None:
    """Record the objects that a later result must follow, once a notice of withdrawal has joined these."""
    db.update("results", result_id, as_predecessor=as_predecessor.to_json())


def add_object(
    db: Transaction,
    result_id: int,
    kind: str,
    instance: InstanceReference,
    file: str,
    identity_id: int,
    takes_back: bool = False,
) -> int:
    """Enter one object of a result, or one that `takes_back` that result, and return its number."""
    return db.insert(
        "objects",
        result_id=result_id,
        kind=kind,
        uid=instance.sop_instance_uid,
        series_uid=instance.series_uid,
        sop_class=instance.sop_class_uid,
        file=file,
        identity_id=identity_id,
        takes_back=takes_back,
    )


def is_outdated(db: Transaction, result_id: int) -> bool:
    """Tell whether a result carries patient details that have since been corrected."""
    sql = """SELECT 1 FROM objects JOIN identities ON identities.id = identity_id
             WHERE result_id = ? AND outdated"""
    return bool(db.one(sql, result_id))


def objects_of(db: Transaction, result_id: int) -> list[ResultObject]:
    """Return a result's DICOM objects, in the order in which they are sent."""
    sql = f"SELECT * FROM objects WHERE result_id = ? AND kind NOT IN {MESSAGE_TYPES} ORDER BY id"
    return db.records(ResultObject, sql, result_id)


def object_of_study(db: Transaction, study_id: int, object_id: int) -> ResultObject | None:
    """Return the object with this number, if it belongs to one of the study's results."""
    sql = """SELECT objects.* FROM objects JOIN results ON results.id = result_id
             WHERE objects.id = ? AND study_id = ?"""
    return db.record(ResultObject, sql, object_id, study_id)
