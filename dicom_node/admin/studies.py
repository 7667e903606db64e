"""Lists of studies: the search, and the queue."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dicom_node.admin.record import Record
from dicom_node.config.processing import TimingSettings
from dicom_node.ledger import jobs, results, study_lists
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import StudyState
from dicom_node.ledger.studies import Study
from dicom_node.schedule.waits import Waits
from worker.protocol.findings import AnalysisStatus

MAX_ID = 2**63 - 1
QUEUE_ROWS = 50  # of each kind
_FIRST_DAY, _LAST_DAY = date(1971, 1, 1), date(9000, 1, 1)  # the system converts these in any zone

Id = Annotated[int, Field(ge=1, le=MAX_ID)]


class Paging(BaseModel):
    """Which page of a list is wanted.

    A filter that is misspelt is an error: to ignore it would answer a wider question than was asked.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    before: Id | None = Field(None, description="The `next_before` of the page before.")
    limit: int = Field(50, ge=1, le=200)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Drop empty values: a form sends the fields that were left empty too."""
        return {name: value for name, value in values.items() if value != ""}


class DatedPaging(Paging):
    """Which page of a list is wanted, and of which days."""

    since: date | None = Field(None, description="The first day.")
    until: date | None = Field(None, description="The last day.")
    zone: ZoneInfo | None = Field(None, description="Their time zone, such as Europe/Rome; else the node's.")

    @property
    def start(self) -> float | None:
        """The first moment of `since`, in the ledger's seconds."""
        return self._seconds(self.since, time.min) if self.since else None

    @property
    def end(self) -> float | None:
        """The last moment of `until`, in the ledger's seconds."""
        return self._seconds(self.until, time.max) if self.until else None

    def _seconds(self, day: date, moment: time) -> float:
        return datetime.combine(min(max(day, _FIRST_DAY), _LAST_DAY), moment, self.zone).timestamp()


class Filters(DatedPaging):
    """What the listed studies must match. The days are those of arrival."""

    search: str = Field(
        "", max_length=200, description="Parts of a name, ID, accession or description; a UID; or #number."
    )
    state: StudyState | None = None
    outcome: AnalysisStatus | None = None


class Summary(Record):
    """A study, in brief."""

    id: int
    uid: str
    patient_name: str
    patient_id: str
    accession: str
    description: str
    study_date: Annotated[
        date | None, BeforeValidator(lambda text: date.fromisoformat(text) if text else None)
    ]
    caller: str
    state: StudyState
    identity_in_doubt: bool = Field(description="Its images disagree on the patient, so nothing can be sent.")
    reason: str
    outcome: AnalysisStatus | None
    nodule_count: int | None
    clear: bool = Field(description="Both lungs were seen whole, with no nodule and no opacity.")
    priority: int
    image_count: int
    first_image_at: datetime
    last_image_at: datetime
    delivered_at: datetime | None
    delivery_seconds: float | None
    files_removed_at: datetime | None


class Listed(Summary):
    """A study, with what the list of studies and the queue show of its result."""

    verified: bool = Field(description="A reader has signed its current result.")
    leaves_at: datetime | None = Field(description="When a held result leaves, unless more images come.")


S = TypeVar("S", bound=Listed)


class Studies(Record):
    """One page of the list of studies."""

    studies: list[Listed]
    next_before: int | None


class Running(Listed):
    """A study that a worker is analysing."""

    worker: str
    stage: str
    started_at: datetime


class Queue(Record):
    """The studies for which something is owed."""

    paused: bool
    counts: dict[StudyState, int]
    stuck: list[Listed]
    analysing: list[Running]
    queued: list[Listed] = Field(description="In the order in which workers will take them.")
    receiving: list[Listed]
    leaving: list[Listed]


def find(db: Transaction, filters: Filters, timing: TimingSettings) -> Studies:
    """Return one page of the studies that match, newest first."""
    query = study_lists.StudyQuery(
        filters.search, filters.state, filters.outcome, filters.start, filters.end, filters.before
    )
    found, next_before = study_lists.find(db, query, filters.limit)
    return Studies(studies=_listed(db, found, timing, Listed), next_before=next_before)


def queue(db: Transaction, timing: TimingSettings) -> Queue:
    """Return the first studies of each kind for which something is owed."""

    def oldest(*states: StudyState) -> list[Listed]:
        found = [each for state in states for each in study_lists.oldest_in(db, state, QUEUE_ROWS)]
        return _listed(db, found, timing, Listed)

    return Queue(
        paused=jobs.is_paused(db),
        counts={state: study_lists.count_in(db, state) for state in StudyState},
        stuck=oldest(StudyState.CONFLICT, StudyState.UNDELIVERED),
        analysing=_listed(db, study_lists.running(db, QUEUE_ROWS), timing, Running),
        queued=_listed(db, study_lists.queued(db, QUEUE_ROWS), timing, Listed),
        receiving=oldest(StudyState.RECEIVING),
        leaving=oldest(StudyState.HOLDING, StudyState.DELIVERING),
    )


def leaves_at(db: Transaction, study: Study, timing: TimingSettings) -> float | None:
    """Return when the result of a study that is holding leaves, unless more images come."""
    if study.state is not StudyState.HOLDING or not (held := results.held(db, study.id)):
        return None
    waits = Waits.of(timing, study.pace_seconds)
    seconds = 0 if study.transfer_ended else waits.short_seconds if held.complete else waits.long_seconds
    return max(study.review_at or 0, study.last_image_at + seconds)  # the wait starts anew after a restart


def _listed(db: Transaction, found: Sequence[Study], timing: TimingSettings, kind: type[S]) -> list[S]:
    """Describe studies as lists show them, each as a record of this kind."""
    verified = study_lists.verified_among(db, [each.id for each in found])
    return [
        kind.of(each, verified=each.id in verified, leaves_at=leaves_at(db, each, timing)) for each in found
    ]
