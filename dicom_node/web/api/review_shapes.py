"""What the review's routes take and return."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from dicom_node.admin.record import Record
from dicom_node.admin.studies import MAX_ID, Id, Summary
from dicom_node.ledger.states import ReviewState
from dicom_node.review.slabs import MAX_SLICES
from dicom_node.web.api.body import Body
from worker.protocol.review import AddedId, Click, ClickOutcome, Review, ScanName
from worker.protocol.review_view import Draft, Geometry

Count = Annotated[int, Field(ge=0, le=MAX_ID)]


class _Query(BaseModel):
    """The parameters of a URL. A misspelt one is an error, and an empty one counts as left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, object]) -> dict[str, object]:
        return {name: value for name, value in values.items() if value != ""}


class WorklistFilters(_Query):
    """Which part of the worklist is wanted."""

    search: str = Field("", max_length=200, description="Parts of a name, ID, accession or description.")
    days: int | None = Field(None, ge=1, le=36500, description="Only the results of so many past days.")
    offset: Count = 0
    limit: int = Field(50, ge=1, le=200)


class Lookup(_Query):
    """How a PACS names a study. Given both, a study must match both."""

    accession: str = Field("", max_length=64)
    study_uid: str = Field("", max_length=64)

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.accession or self.study_uid):
            raise ValueError("expected an accession or a study_uid")
        return self


class SliceRange(_Query):
    """Some consecutive slices of one of a review's scans."""

    result_id: Id
    scan: ScanName = "current"
    first: Count
    count: int = Field(1, ge=1, le=MAX_SLICES)


class Opening(Body):
    """Whether to take a study from the reader who has it."""

    take_over: bool = False


class Revision(Body):
    """The result that a page shows, and the revision of its review that the page has last seen."""

    result_id: Id
    revision: Count


class Work(Revision):
    """A whole review, to be saved in place of that revision."""

    review: Review


class ClickOnResult(Click):
    """A click on the scan of the result that a page shows."""

    result_id: Id


class Waiting(Summary):
    """A study on the worklist."""

    review_state: ReviewState
    headline: str | None
    category: str | None
    held_by: str | None = Field(description="The reader who has it open.")
    failure: str = Field(description="Why its last signature gave no result.")
    waiting_since: datetime


class Worklist(Record):
    """One page of the studies that wait for a reader, most urgent first."""

    studies: list[Waiting]
    total: int
    next_offset: int | None
    not_analysed: int = Field(description="Studies of those days, or the last 7, with nothing to review.")


class Matches(Record):
    """The studies that a look-up names. Several may be of different patients."""

    studies: list[Summary]


class Images(Record):
    """Whether a series can be shown."""

    ready: bool
    fetching: bool
    problem: str = Field(description="Why it cannot be had.")


class Signed(Record):
    """A signature that has given a verified result."""

    reader: str
    account: str
    signed_at: datetime


class Sheet(Record):
    """A study's review. Without a result that can be reviewed, `result_id` and all after it are null."""

    study: Summary
    birth_date: str
    sex: str
    obstacle: str = Field(description="Why it cannot be signed as things stand.")
    waiting: str = Field(description="What the node is doing for it. Ask again until this is empty.")
    signatures: list[Signed] = Field(description="Oldest first.")
    notice: str = Field(default="", description="How what is shown differs from what the destinations hold.")
    failure: str = Field(default="", description="Why the last signature gave no result.")
    held_by: str | None = None
    yours: bool = False
    can_discard: bool = False
    result_id: int | None = None
    state: ReviewState | None = None
    revision: int | None = None
    scan: Images | None = None
    prior: Images | None = None
    geometry: Geometry | None = None
    review: Review | None = None
    draft: Draft | None = None


class Saved(Record):
    """The revision under which a review was saved, and its draft."""

    revision: int
    draft: Draft


class Measured(Record):
    """What a click has found. `id` names a new nodule, which counts once a review's `added` has it."""

    outcome: ClickOutcome
    message: str
    mark: str | None = Field(description="The mark that is there already.")
    id: AddedId | None
