"""Everything that the ledger knows of one study."""

from datetime import datetime
from typing import Any

from pydantic import Field

from dicom_node.admin.holdings import Holding, holdings
from dicom_node.admin.record import Record
from dicom_node.admin.studies import Listed, leaves_at
from dicom_node.config.settings import Settings
from dicom_node.deliver.alarm_messages import RaisedAlarm
from dicom_node.ledger import (
    alarms,
    attempts,
    deliveries,
    destinations,
    events,
    identities,
    images,
    refusals,
    results,
    series,
    states,
)
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.studies import Study
from dicom_node.schedule import identity
from worker.protocol.findings import AnalysisStatus

MAX_ROWS = 500  # the newest, of each list that can grow without end


class Event(Record):
    """One entry in the study's timeline."""

    at: datetime
    kind: str
    text: str


class Series(Record):
    """One series, and why it was or was not chosen."""

    uid: str
    number: int | None
    modality: str
    description: str
    caller: str
    image_count: int
    candidate: bool = Field(description="It could be analysed.")
    chosen: bool
    reason: str


class Identity(Record):
    """Patient details that images of the study carry, or once carried."""

    id: int
    patient_id: str
    issuer: str
    patient_name: str
    birth_date: str
    sex: str
    accession: str
    image_count: int
    outdated: bool = Field(description="Images came again with these details corrected.")
    confirmable: bool = Field(description="All the images carry them again, and nothing else is in doubt.")


class Attempt(Record):
    """One worker's attempt at an analysis."""

    job_id: int
    worker: str
    stage: str
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    error: str


class Object(Record):
    """One DICOM object of a result."""

    id: int
    kind: str
    uid: str
    takes_back: bool = Field(description="It is a rejection note, or a notice of withdrawal.")
    kept: bool = Field(description="Its file is still here.")


class Delivery(Record):
    """One object on its way to one destination."""

    object_id: int
    kind: str
    destination: str
    state: states.DeliveryState
    takes_back: bool
    tries: int
    may_have_arrived: bool
    is_owed: bool = Field(description="The destination should have it, and has not taken it.")
    error: str = Field(description="While it is pending, also what is wrong with its destination.")
    sent_at: datetime | None


class Result(Record):
    """One result, with its objects and where they went."""

    id: int
    state: states.ResultState
    status: AnalysisStatus
    verified: bool
    created_at: datetime
    released_at: datetime | None
    findings: dict[str, Any] = Field(description="As in findings.json.")
    objects: list[Object]
    deliveries: list[Delivery]


class Refusal(Record):
    """Images from one caller that were not taken for one reason."""

    caller: str
    study_uid: str
    reason: str
    count: int
    first_at: datetime
    last_at: datetime


class StudyDetail(Listed):
    """A study with its series, analyses, results and timeline."""

    images_kept: bool
    alarms: list[RaisedAlarm] = Field(description="Those that are open.")
    identities: list[Identity]
    series: list[Series]
    attempts: list[Attempt]
    results: list[Result] = Field(description="Newest first.")
    holdings: list[Holding] = Field(description="What each destination has.")
    refusals: list[Refusal]
    timeline: list[Event]


def study_detail(db: Transaction, study: Study, settings: Settings) -> StudyDetail:
    """Gather everything that the ledger knows of a study."""
    confirmable = identity.confirmable(db, study)
    latest = results.of_study(db, study.id, MAX_ROWS)
    return StudyDetail.of(
        study,
        verified=any(each.verified and each.state is states.ResultState.CURRENT for each in latest),
        leaves_at=leaves_at(db, study, settings.timing),
        holdings=holdings(db, study, latest, settings),
        images_kept=images.any_kept(db, study.id),
        alarms=[RaisedAlarm.in_full(each) for each in alarms.open_for_study(db, study.id)],
        identities=[
            Identity.of(each, confirmable=each == confirmable) for each in identities.of_study(db, study.id)
        ],
        series=Series.each(series.of_study(db, study.id)[:MAX_ROWS]),
        attempts=Attempt.each(attempts.of_study(db, study.id, MAX_ROWS)),
        results=[_result(db, each) for each in latest],
        refusals=Refusal.each(refusals.latest(db, MAX_ROWS, study.uid)),
        timeline=Event.each(events.of_study(db, study.id, MAX_ROWS)),
    )


def _result(db: Transaction, result: results.Result) -> Result:
    errors = {each.name: each.error for each in destinations.every_destination(db) if each.error}

    def error_of(delivery: deliveries.Delivery) -> str:
        pending = delivery.state is states.DeliveryState.PENDING
        return errors.get(delivery.destination, delivery.error) if pending else delivery.error

    return Result.of(
        result,
        verified=result.verified,
        findings=result.findings,
        objects=[Object.of(each, kept=bool(each.file)) for each in results.objects_of(db, result.id)],
        deliveries=[
            Delivery.of(each, is_owed=each.is_owed, error=error_of(each))
            for each in deliveries.of_result(db, result.id)
        ],
    )
