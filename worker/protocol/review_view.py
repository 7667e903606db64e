"""What the review page is shown of a record and of the draft that a review makes of it."""

from typing import Any, Literal

from worker.protocol.review import (
    Axes,
    LobeName,
    OpacityKindName,
    PatientPoint,
    ReviewModel,
    TextureName,
    Verdict,
)

Affine = list[list[float]]
"""The 4 x 4 map from (slice, row, column, 1) to patient mm. It may flip, rotate and shear."""


class Grid(ReviewModel):
    """The grid of one scan's volume.

    `image_numbers` names each slice's nearest image, as a viewer does. The `blank` slices only fill a gap.
    """

    study_uid: str
    series_uid: str
    study_date: str | None
    description: str
    shape: tuple[int, int, int]
    affine: Affine
    image_numbers: list[int | None]
    blank: list[int]


class Geometry(ReviewModel):
    """The scans of a record. Each of `anchors_mm` is one place in the current scan, and then in the prior.

    `age_years` and `sex` are the patient's, as far as the images say.
    """

    current: Grid
    prior: Grid | None
    anchors_mm: list[tuple[PatientPoint, PatientPoint]]
    age_years: float | None
    sex: str


class Mask(ReviewModel):
    """An outline. `bits` are its voxels in C order, eight to a byte with the highest bit first, in Base64.

    A nodule's lies on its scan's grid, from `corner`. An opacity's has a coarser grid, and no corner.
    """

    shape: tuple[int, int, int]
    affine: Affine
    corner: tuple[int, int, int] | None
    bits: str


class NoduleView(ReviewModel):
    """A nodule's place and size in one scan. Each of `axes_mm`, the long one first, is a line's two ends."""

    center_mm: PatientPoint
    slice_index: int
    mask: Mask
    axes_mm: list[tuple[PatientPoint, PatientPoint]]
    long_mm: float
    short_mm: float
    longest_mm: float
    volume_mm3: float
    texture: TextureName
    solid_part: Axes | None
    lobe: LobeName | None
    location: str
    calcified: bool
    spiculated: bool
    cavity: bool


class MarkView(ReviewModel):
    """A mark or an added nodule, with the reader's corrections applied.

    `number` is what the report calls it, unless it is rejected. `confidence` is the CAD's, if it marked it.
    `hints` are sentences for the reader that the report leaves out.
    """

    id: str
    origin: Literal["cad", "rejected-earlier", "reader"]
    verdict: Verdict | None
    number: int | None
    label: str
    confidence: float | None
    nodule: NoduleView
    match: str | None
    change: str | None
    prior_place_mm: PatientPoint | None
    prior: NoduleView | None
    hints: list[str]


class OpacityView(ReviewModel):
    """An opacity. `center_mm` lies inside it. `letter` is what the report calls it, unless rejected."""

    id: str
    verdict: Verdict | None
    letter: str | None
    label: str
    kind: OpacityKindName
    center_mm: PatientPoint
    slice_index: int
    mask: Mask


class PriorView(ReviewModel):
    """A nodule of the prior, for a mark to be matched with. `place_mm` is where it would lie now."""

    id: str
    label: str
    nodule: NoduleView
    place_mm: PatientPoint
    is_absent: bool


class Problem(ReviewModel):
    """Something that keeps a review from being signed, with the id of the mark that it is about."""

    mark: str | None
    message: str


class Draft(ReviewModel):
    """A record as a review leaves it. `findings` is the `findings.json` that signing would give.

    It can be signed when there are no `problems`.
    """

    findings: dict[str, Any]
    marks: list[MarkView]
    opacities: list[OpacityView]
    priors: list[PriorView]
    problems: list[Problem]
