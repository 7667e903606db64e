"""What is known about one nodule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from worker.cad.volume import Point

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
    RIGHT = "right"
    LEFT = "left"


class Zone(StrEnum):
    """A third of the lung's height; not a lobe."""

    UPPER = "upper"
    MIDDLE = "middle"
    LOWER = "lower"


class Texture(StrEnum):
    SOLID = "solid"
    PART_SOLID = "part-solid"
    NON_SOLID = "non-solid"


@dataclass(frozen=True, eq=False)
class Outline:
    """A nodule's voxels on the scan's own grid: never empty, and disjoint from every other nodule's."""

    corner: tuple[int, int, int]
    mask: NDArray[np.bool_]

    @property
    def box(self) -> tuple[slice, ...]:
        """Where `mask` lies in the scan's voxels."""
        return tuple(slice(c, c + n) for c, n in zip(self.corner, self.mask.shape, strict=True))


@dataclass(frozen=True)
class Axis:
    start_mm: Point
    end_mm: Point

    @property
    def length_mm(self) -> float:
        return math.dist(self.start_mm, self.end_mm)


@dataclass(frozen=True)
class Measurements:
    """Unrounded. Both axes lie on `slice_index`, the scan's slice with the largest section."""

    center_mm: Point
    slice_index: int
    long_axis: Axis
    short_axis: Axis
    volume_mm3: float
    mean_hu: float

    @property
    def mean_diameter_mm(self) -> float:
        return (self.long_axis.length_mm + self.short_axis.length_mm) / 2

    @property
    def equivalent_diameter_mm(self) -> float:
        """Diameter of the sphere of equal volume."""
        return (6 * self.volume_mm3 / math.pi) ** (1 / 3)


@dataclass(frozen=True)
class Location:
    side: Side
    zone: Zone
    touches_pleura: bool


@dataclass(frozen=True)
class Character:
    """How LIDC's radiologists would be expected to rate the nodule: their suspicion, not cancer.

    `ratings` has calcification (1 to 6, 6 is none), internal_structure (1 to 4, 1 is soft tissue), and
    lobulation, margin, sphericity, spiculation and texture (1 to 5). `suspicion_degrees` are the chances
    of LIDC's five degrees of malignancy, from "highly unlikely" to "highly suspicious".
    """

    texture: Texture
    solid_part_mm: float
    calcified: bool
    ratings: Mapping[str, float]
    suspicion_degrees: tuple[float, ...]

    @property
    def suspicion(self) -> float:
        """The expected rating, 1 to 5."""
        return sum(degree * chance for degree, chance in enumerate(self.suspicion_degrees, 1))


@dataclass(frozen=True)
class Nodule:
    """Numbered from 1, most significant first. `confidence` is the chance that the mark is a nodule."""

    number: int
    confidence: float
    outline: Outline
    measurements: Measurements
    location: Location
    character: Character

    @property
    def is_mass(self) -> bool:
        return self.measurements.long_axis.length_mm > MASS_MM
