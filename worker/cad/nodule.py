"""What is known about one nodule, and about an opacity that is no nodule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from worker.cad.verdicts import Confirmation, EarlierVerdict
from worker.cad.volume import Point, Volume

MASS_MM = 30.0  # Fleischner Society glossary: a lesion over 30 mm is a mass
LIKELY = 0.5  # confidence from which a mark is more likely a nodule than not

RATINGS = {
    "calcification": 6,
    "internal_structure": 4,
    "lobulation": 5,
    "margin": 5,
    "sphericity": 5,
    "spiculation": 5,
    "texture": 5,
}
"""LIDC's characteristics, each with the top of its scale. All scales start at 1."""


class Side(StrEnum):
    """One of the patient's lungs."""

    RIGHT = "right"
    LEFT = "left"


class Lobe(StrEnum):
    """A lobe of the lung. The lingula belongs to the left upper lobe."""

    RUL = "RUL"
    RML = "RML"
    RLL = "RLL"
    LUL = "LUL"
    LLL = "LLL"

    @property
    def side(self) -> Side:
        """The lung that the lobe belongs to."""
        return Side.RIGHT if self in (Lobe.RUL, Lobe.RML, Lobe.RLL) else Side.LEFT

    @property
    def is_upper(self) -> bool:
        """Whether this is the right or the left upper lobe."""
        return self in (Lobe.RUL, Lobe.LUL)


class Certainty(StrEnum):
    """Whether a mark is more likely a nodule than not."""

    LIKELY = "likely"
    POSSIBLE = "possible"


class Zone(StrEnum):
    """A third of the lung's height; not a lobe."""

    UPPER = "upper"
    MIDDLE = "middle"
    LOWER = "lower"


class Texture(StrEnum):
    """A nodule's attenuation class. Non-solid is also called pure ground glass."""

    SOLID = "solid"
    PART_SOLID = "part-solid"
    NON_SOLID = "non-solid"


class Form(StrEnum):
    """A feature of a nodule's form that a guideline lets the reader weigh."""

    PERIFISSURAL_NODE = "perifissural-lymph-node"
    JUXTAPLEURAL_NODE = "juxtapleural-lymph-node"
    CAVITY = "cavity"
    FAT = "fat"
    SPICULATION = "spiculation"


@dataclass(frozen=True, eq=False)
class Outline:
    """A nodule's voxels on the scan's own grid: never empty, and disjoint from every other nodule's."""

    corner: tuple[int, int, int]
    mask: NDArray[np.bool_]

    @property
    def box(self) -> tuple[slice, ...]:
        """Where `mask` lies in the scan's voxels."""
        return tuple(slice(c, c + n) for c, n in zip(self.corner, self.mask.shape, strict=True))

    def on(self, scan: Volume) -> Volume:
        """Give the outline as a volume of ones and zeros, in its place in the patient."""
        return Volume(self.mask.astype(np.float32), scan.crop(self.box).affine)


@dataclass(frozen=True)
class Axis:
    """A measured line between two points in the patient."""

    start_mm: Point
    end_mm: Point

    @property
    def length_mm(self) -> float:
        """The line's length."""
        return math.dist(self.start_mm, self.end_mm)


@dataclass(frozen=True)
class Measurements:
    """A nodule's place, size and attenuation, unrounded.

    Both axes lie on `slice_index`, the scan's slice with the largest section. `longest_axis` is the longest
    diameter in any plane, where that is clearly longer. `mean_hu` takes in the rim, which is partly lung;
    `core_hu` is the attenuation that a radiologist would measure, away from the rim.
    """

    center_mm: Point
    slice_index: int
    long_axis: Axis
    short_axis: Axis
    volume_mm3: float
    mean_hu: float
    longest_axis: Axis | None = None
    core_hu: float | None = None

    @property
    def longest_diameter_mm(self) -> float:
        """The longest diameter in any plane. It is never less than the long axis."""
        return (self.longest_axis or self.long_axis).length_mm

    @property
    def mean_diameter_mm(self) -> float:
        """The mean of the long and the short axis."""
        return (self.long_axis.length_mm + self.short_axis.length_mm) / 2

    @property
    def equivalent_diameter_mm(self) -> float:
        """Diameter of the sphere of equal volume."""
        return (6 * self.volume_mm3 / math.pi) ** (1 / 3)


@dataclass(frozen=True)
class Location:
    """Where a nodule lies. `lobes` holds one lobe when that is sure, two when unsure, none when unknown."""

    side: Side
    zone: Zone
    touches_pleura: bool
    lobes: tuple[Lobe, ...] = ()

    @property
    def lobe(self) -> Lobe | None:
        """The lobe, if it is sure."""
        return self.lobes[0] if len(self.lobes) == 1 else None


@dataclass(frozen=True)
class SolidPart:
    """The solid part of a part-solid nodule. `outline` lies within the nodule's; the axes are axial."""

    outline: Outline
    long_axis: Axis
    short_axis: Axis
    volume_mm3: float


@dataclass(frozen=True)
class Characteristics:
    """How LIDC's radiologists would be expected to rate the nodule: their suspicion, not cancer.

    `ratings` has calcification (1 to 6, 6 is none), internal_structure (1 to 4, 1 is soft tissue), and
    lobulation, margin, sphericity, spiculation and texture (1 to 5). `suspicion_degrees` are the chances
    of LIDC's five degrees of malignancy, from "highly unlikely" to "highly suspicious".

    `solid_part_mm` is the long axis of what is solid. Only a part-solid nodule has a `solid_part`.
    """

    texture: Texture
    solid_part_mm: float
    calcified: bool
    ratings: Mapping[str, float]
    suspicion_degrees: tuple[float, ...]
    solid_part: SolidPart | None = None
    form: tuple[Form, ...] = ()

    @property
    def suspicion(self) -> float:
        """The expected rating, 1 to 5."""
        return sum(degree * chance for degree, chance in enumerate(self.suspicion_degrees, 1))


class Change(StrEnum):
    """What became of a nodule since an earlier scan. Where the evidence disagrees, it is indeterminate."""

    GROWING = "growing"
    NEW = "new"
    STABLE = "stable"
    SHRINKING = "shrinking"
    INDETERMINATE = "indeterminate"


@dataclass(frozen=True)
class Size:
    """A nodule's size in one scan, unrounded: all that growth and the guidelines are judged on."""

    texture: Texture
    long_axis_mm: float
    short_axis_mm: float
    volume_mm3: float
    solid_long_axis_mm: float = 0.0
    solid_short_axis_mm: float = 0.0

    @property
    def mean_diameter_mm(self) -> float:
        """The mean of the long and the short axis."""
        return (self.long_axis_mm + self.short_axis_mm) / 2

    @property
    def solid_mean_diameter_mm(self) -> float:
        """The mean of the solid part's two axes."""
        return (self.solid_long_axis_mm + self.solid_short_axis_mm) / 2


@dataclass(frozen=True)
class Observation:
    """What one earlier scan, `days` before the current one, shows at a nodule's place.

    `size` is None if the nodule was not there. `change` is from that scan to the current one, and `error` the
    factor by which the two volumes may differ through measurement alone. `same_models` is false for a size
    that other weights or another release measured: it is shown, but growth is not judged against it.
    `category` is the Lung-RADS category in that study's own result, if that is at hand.
    """

    study_uid: str
    day: date | None
    days: int | None
    size: Size | None
    change: Change
    error: float = 1.0
    same_models: bool = True
    category: str | None = None


@dataclass(frozen=True)
class History:
    """A nodule as the earlier scans show it. `change` is None where none of them shows its place.

    `place_mm`, `before` and `error` are of the prior, which is the scan that the result sets beside this one.
    `tracking_uid` comes from the prior's own result, if that is at hand.

    `observations` has each earlier scan that shows the place, the prior too, oldest first. `since` is the one
    that `change` is judged against: the prior, unless only another scan shows the place or the growth.
    """

    change: Change | None
    place_mm: Point
    before: "Nodule | None" = None
    error: float = 1.0
    tracking_uid: str | None = None
    observations: tuple[Observation, ...] = ()
    since: Observation | None = None


@dataclass(frozen=True)
class Nodule:
    """A reported mark, measured and described.

    Nodules are numbered from 1, most significant first. `confidence` is the probability that it is a nodule.
    """

    number: int
    confidence: float
    outline: Outline
    measurements: Measurements
    location: Location
    character: Characteristics
    history: History | None = None
    confirmation: Confirmation | None = None
    earlier_verdict: EarlierVerdict | None = None

    @property
    def certainty(self) -> Certainty:
        """Whether the mark is a likely or only a possible nodule."""
        return Certainty.LIKELY if self.confidence >= LIKELY else Certainty.POSSIBLE

    @property
    def change(self) -> Change | None:
        """What became of it, or None if no earlier scan shows its place."""
        return self.history.change if self.history else None

    @property
    def before(self) -> "Nodule | None":
        """The same nodule in the prior, if it was there."""
        return self.history.before if self.history else None

    @property
    def observations(self) -> tuple[Observation, ...]:
        """What each earlier scan shows at its place, oldest first."""
        return self.history.observations if self.history else ()

    @property
    def size(self) -> Size:
        """Its size in this scan."""
        measured, character = self.measurements, self.character
        axes_mm = measured.long_axis.length_mm, measured.short_axis.length_mm
        if character.solid_part:
            across_mm = character.solid_part.short_axis.length_mm
        else:
            across_mm = character.solid_part_mm
        # The solid part may be measured on another slice, but is never larger than the whole.
        solid_mm = character.solid_part_mm, min(across_mm, character.solid_part_mm, axes_mm[1])
        return Size(character.texture, *axes_mm, measured.volume_mm3, *solid_mm)

    @property
    def is_mass(self) -> bool:
        """Whether the lesion is too large to be called a nodule.

        Only the axial plane counts until a reader confirms it, since the outline of a vessel can be as tall.
        """
        sizes = self.measurements
        longest_mm = sizes.longest_diameter_mm if self.confirmation else sizes.long_axis.length_mm
        return round(longest_mm, 1) > MASS_MM


@dataclass(frozen=True)
class AbsentNodule:
    """A nodule of the prior, and its place now. It is `gone` only if the current scan shows that place."""

    before: Nodule
    place_mm: Point
    gone: bool


class OpacityKind(StrEnum):
    """What an opacity most looks like."""

    EFFUSION = "effusion"
    CONSOLIDATION = "consolidation"
    INDETERMINATE = "indeterminate"


@dataclass(frozen=True, eq=False)
class Opacity:
    """Lung that should hold air and does not, where it is not reported as a nodule or a mass.

    `extent` is a coarse mask of ones and zeros, for pictures. `lobes` is as in `Location`.
    """

    kind: OpacityKind
    side: Side
    center_mm: Point
    volume_ml: float
    extent: Volume
    lobes: tuple[Lobe, ...] = ()
    is_confirmed: bool = False  # by a reader
