"""Everything that the ledger knows of one study."""

import json
from datetime import datetime
from typing import Any

from pydantic import Field

from dicom_node.admin.alarm_list import RaisedAlarm
from dicom_node.admin.record import Record
from dicom_node.admin.studies import Summary
from dicom_node.ledger import states
from dicom_node.ledger.database import Row, Transaction
from worker.protocol.findings import AnalysisStatus

MAX_ROWS = 500  # the newest, of each list that can grow without end


class Event(Record):
    at: datetime
    kind: str
    text: str


class Series(Record):
    uid: str
    number: int | None
    modality: str
    description: str
    caller: str
    image_count: int
    candidate: bool = Field(description="It could be analysed.")
    chosen: bool
    reason: str


class Attempt(Record):
    job_id: int
    worker: str
    stage: str
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    error: str


class Object(Record):
    id: int
    kind: str
    uid: str
    kept: bool = Field(description="Its file is still here.")


class Delivery(Record):
    object_id: int
    kind: str
    destination: str
    state: states.DeliveryState
    tries: int
    error: str = Field(description="While it is pending, also what is wrong with its destination.")
    sent_at: datetime | None


class Result(Record):
    id: int
    state: states.ResultState
    status: AnalysisStatus
    created_at: datetime
    released_at: datetime | None
    findings: dict[str, Any] = Field(description="As in findings.json.")
    objects: list[Object]
    deliveries: list[Delivery]


class Refusal(Record):
    caller: str
    study_uid: str
    reason: str
    count: int
    first_at: datetime
    last_at: datetime


class StudyDetail(Summary):
    images_kept: bool
    alarms: list[RaisedAlarm] = Field(description="Those that are open.")
    series: list[Series]
    attempts: list[Attempt]
    results: list[Result] = Field(description="Newest first.")
    refusals: list[Refusal]
    timeline: list[Event]


def study_detail(db: Transaction, study: Row) -> StudyDetail:
    def rows(sql: str) -> list[Row]:
        return db.all(f"{sql} LIMIT {MAX_ROWS}", study["id"])

    attempts = "SELECT attempts.* FROM jobs JOIN attempts ON job_id = jobs.id WHERE study_id = ?"
    alarms = "SELECT * FROM alarms INDEXED BY alarms_by_study WHERE study_id = ? AND cleared_at IS NULL"
    results = "SELECT * FROM results WHERE study_id = ? AND state != 'discarded' ORDER BY id DESC"
    return StudyDetail.of(
        study,
        images_kept=bool(db.one("SELECT 1 FROM images WHERE study_id = ? AND file NOT NULL", study["id"])),
        alarms=[RaisedAlarm.private(row) for row in rows(alarms)],
        series=Series.each(rows("SELECT * FROM series WHERE study_id = ? ORDER BY chosen DESC, number")),
        attempts=Attempt.each(rows(f"{attempts} ORDER BY attempts.id DESC")[::-1]),
        results=[_result(db, row) for row in rows(results)],
        refusals=refusals(db, study["uid"]),
        timeline=Event.each(rows("SELECT * FROM events WHERE study_id = ? ORDER BY id DESC")[::-1]),
    )


def refusals(db: Transaction, study_uid: str | None = None, limit: int = MAX_ROWS) -> list[Refusal]:
    """What was sent and not taken, latest first."""
    where, values = ("WHERE study_uid = ?", [study_uid]) if study_uid else ("", [])
    return Refusal.each(
        db.all(f"SELECT * FROM refusals {where} ORDER BY last_at DESC LIMIT ?", *values, limit)
    )


def _result(db: Transaction, result: Row) -> Result:
    objects = db.all("SELECT *, file NOT NULL AS kept FROM objects WHERE result_id = ?", result["id"])
    trouble = {name: error for name, error in db.all("SELECT name, error FROM destinations") if error}
    deliveries = [
        Delivery.of(row, error=trouble.get(row["destination"], row["error"]))
        if row["state"] == states.DeliveryState.PENDING
        else Delivery.of(row)
        for row in states.deliveries_of(db, result["id"])
    ]
    findings = json.loads(result["findings"])
    return Result.of(result, findings=findings, objects=Object.each(objects), deliveries=deliveries)
