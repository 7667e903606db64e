"""What a reader decides about a result, and what the node and a worker exchange for it.

A mark's id is its number in the CAD's result ("1"), an opacity's its letter ("A"). A mark that was not shown,
as a reader rejected it in an earlier scan, is "d1", an added nodule "r1" and a nodule of the prior "p1".
"""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from worker.protocol.findings import Verdict as Verdict
from worker.protocol.options import Guideline

MAX_MARKS = 1000  # the detector judges 400 candidates at most
MAX_ADDED = 100

MarkId = Annotated[str, StringConstraints(pattern=r"^(d?[1-9][0-9]{0,3}|[A-Z]{1,2})$")]
AddedId = Annotated[str, StringConstraints(pattern=r"^r[1-9][0-9]{0,5}$")]
PriorId = Annotated[str, StringConstraints(pattern=r"^p[1-9][0-9]{0,3}$")]
LengthMm = Annotated[float, Field(ge=1, le=200)]
Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]
PatientPoint = tuple[Coordinate, Coordinate, Coordinate]
"""DICOM patient coordinates in mm."""

TextureName = Literal["solid", "part-solid", "non-solid"]
LobeName = Literal["RUL", "RML", "RLL", "LUL", "LLL"]
OpacityKindName = Literal["effusion", "consolidation", "indeterminate"]
ScanName = Literal["current", "prior"]

_ONE_LINE = r"^[^\x00-\x1f\x7f-\x9f\u2028\u2029]*$"


class ReviewModel(BaseModel):
    """A frozen value that travels as JSON. A misspelt field is refused, so that no decision is lost."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)


class Axes(ReviewModel):
    """A long axis, and the short one at right angles to it, on an axial section."""

    long_mm: LengthMm
    short_mm: LengthMm

    @model_validator(mode="after")
    def _are_in_order(self) -> Self:
        if self.short_mm > self.long_mm:
            raise ValueError("the short axis is longer than the long axis")
        return self


class MarkReview(ReviewModel):
    """A reader's verdict on one mark, and any corrections. None leaves a value as it was measured.

    `longest_mm` is the longest diameter in any plane. `match` names the same nodule in the prior, whose size
    `prior_size` corrects; `change` is the reader's own judgement of what became of it. `suspicious` makes
    a Lung-RADS category 3 or 4 a 4X. An opacity takes `verdict`, `lobe` and `kind` only.
    """

    verdict: Verdict | None = None
    size: Axes | None = None
    longest_mm: LengthMm | None = None
    texture: TextureName | None = None
    solid_part: Axes | None = None
    lobe: LobeName | None = None
    calcified: bool | None = None
    spiculated: bool | None = None
    cavity: bool | None = None
    match: PriorId | Literal["new", "not-compared"] | None = None
    prior_size: Axes | None = None
    change: Literal["growing", "stable", "shrinking"] | None = None
    lymph_node: bool = False
    fat: bool = False
    suspicious: bool = False
    kind: OpacityKindName | None = None


class BrockInputs(ReviewModel):
    """What the Brock model asks of the patient. None is unknown or, for age and sex, as the images say."""

    age_years: Annotated[float, Field(ge=0, le=120)] | None = None
    sex: Literal["F", "M"] | None = None
    family_history: bool | None = None
    emphysema: bool | None = None


class Review(ReviewModel):
    """All that a reader has decided about one result. `Review()` is where every review starts.

    A nodule in `added` is accepted unless its verdict rejects it. `rejected_priors` are marks of the prior,
    not seen now, that were no nodules. `other_finding` describes what Lung-RADS calls S.
    """

    marks: dict[MarkId, MarkReview] = Field(default={}, max_length=MAX_MARKS)
    added: dict[AddedId, MarkReview] = Field(default={}, max_length=MAX_ADDED)
    rejected_priors: tuple[PriorId, ...] = Field(default=(), max_length=MAX_MARKS)
    guideline: Guideline | None = None
    brock: BrockInputs = BrockInputs()
    other_finding: str = Field(default="", max_length=500, pattern=_ONE_LINE)

    def said_of(self, mark: str) -> MarkReview:
        """Give what the reader has said of a mark, an opacity or an added nodule, which may be nothing."""
        return self.added.get(mark) or self.marks.get(mark) or MarkReview()


class Signature(ReviewModel):
    """Who signed a review, and when. `reader` is the name to show, and `account` the one that signed in."""

    reader: str = Field(min_length=1, max_length=256, pattern=_ONE_LINE)
    account: str = Field(min_length=1, max_length=256, pattern=_ONE_LINE)
    signed_at: AwareDatetime
    organisation: str = Field(default="", max_length=256, pattern=_ONE_LINE)


class Signing(ReviewModel):
    """What a signing job works from. `measured` holds the `ClickAnswer.nodule` of each added nodule."""

    record: str = Field(repr=False)
    review: Review
    measured: dict[AddedId, str] = Field(default={}, repr=False)
    signature: Signature


class Click(ReviewModel):
    """A place where a reader sees a nodule. `diameter_mm` puts a ball there, whatever the image shows."""

    point_mm: PatientPoint
    diameter_mm: Annotated[float, Field(ge=2, le=100)] | None = None


class Region(ReviewModel):
    """A box of voxels on the grid of one of the record's scans, as (slice, row, column)."""

    scan: ScanName
    corner: tuple[int, int, int]
    shape: tuple[int, int, int]


class ClickTask(ReviewModel):
    """A click for a worker to measure. Each region follows it as a part, in little-endian int16 HU.

    `ticket` is the credential for its answer. `measured` is as in `Signing`, of the nodules added so far.
    """

    ticket: str = Field(repr=False)
    click: Click
    record: str = Field(repr=False)
    measured: dict[AddedId, str] = Field(default={}, repr=False)
    regions: tuple[Region, ...]


class ClickOutcome(StrEnum):
    """What a click has found. Only the first two come with a nodule."""

    NODULE = "nodule"
    DOUBTFUL = "doubtful"  # outlined, but it looks like a vessel or lies outside the lungs
    EXISTING = "existing"
    NOTHING = "nothing"
    OUTSIDE = "outside"
    FAILED = "failed"


class ClickAnswer(ReviewModel):
    """A worker's answer to a click. `message` is a sentence for the reader.

    `mark` is the id of the mark that is there already. `nodule` is the measured nodule, which only
    `worker.review` reads: the node keeps it, and it never goes through the browser.
    """

    outcome: ClickOutcome
    message: str = Field(max_length=2000)
    mark: MarkId | AddedId | None = None
    nodule: str | None = Field(default=None, repr=False)
