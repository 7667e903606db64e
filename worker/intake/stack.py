"""Slices of one acquisition in order, the even grid that holds them, and what they leave uncovered."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.intake import descriptions
from worker.intake.descriptions import Spectral
from worker.intake.header import Frame, ImageHeader
from worker.protocol.serialisation import JsonRecord

MIN_SLICES = 5  # fewer show nothing in three dimensions
THIN_MM = 2.5  # thicker than this, and a better series may yet follow
THICK_MM = 3.0  # thicker than this, and small nodules blur into the lung
ROUNDING_MM = 0.05  # thickness and spacing are written with as little as one decimal
_GAP_RATIO = 1.5  # a step this many times the usual one, or the thickness, has room for another slice
_NAMED_GAPS = 3

PROJECTION_REASON = (
    "The images appear to be intensity projections (MIP or MinIP), which hide nodules and distort their size."
)
EXPIRATION_NOTE = (
    "The series is described as expiratory. Deflated lung can hide nodules and changes their size."
)
DEFLATED_NOTE = "The lungs are unusually dense, as in expiration or diffuse disease, which can hide nodules."
_SPECTRAL_NOTES = {
    Spectral.MONOENERGETIC: "The images are virtual monoenergetic ones, so attenuation may be unusual.",
    Spectral.MATERIAL_REMOVED: (
        "The images are virtual ones with a material removed, such as iodine, so attenuation, "
        "calcification and sizes are less certain."
    ),
}


class ImageFrame(NamedTuple):
    """One frame of one object. `copies` lie at the same position, and no header tells them from it."""

    header: ImageHeader
    frame: Frame
    copies: tuple["ImageFrame", ...] = ()


@dataclass(frozen=True)
class Slice:
    """One frame in a stack. `frame` counts from 1.

    `place` is its index on the grid of the volume, a whole number unless the slices are unevenly spaced.
    `copies` are the SOP instance UID and frame of other images at its position, to be compared with it.
    """

    sop_uid: str
    frame: int
    position_mm: tuple[float, ...]
    place: float
    copies: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Stack(JsonRecord):
    """The parallel slices of one acquisition, which load as one volume. The ledger stores it as JSON.

    Slices ascend along the normal of `orientation`, and the grid runs evenly from the first to the last.
    `reasons` say what is missing, and make any analysis of this stack a partial one. `notes` are cautions.
    `regular` means evenly spaced, with no gap in position or in instance numbers. `joined` means that it
    is made of acquisitions that overlap, or of several series; most slices are then of `series_uid`.
    `disputed` counts the images of which another copy shows something else.
    """

    study_uid: str
    series_uid: str
    slices: tuple[Slice, ...]
    rows: int
    columns: int
    orientation: tuple[float, ...]
    pixel_spacing_mm: tuple[float, ...]
    thickness_mm: float
    regular: bool
    series_number: int | None = None
    description: str = ""
    kernel: str = ""
    acquisition: int | None = None
    patient_age_years: float | None = None
    patient_sex: str = ""
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    projection: bool = False
    spectral: Spectral = Spectral.CONVENTIONAL
    joined: bool = False
    other_series_uids: tuple[str, ...] = ()
    disputed: int = 0

    @property
    def series_uids(self) -> tuple[str, ...]:
        """The series whose images it is made of."""
        return self.series_uid, *self.other_series_uids

    @property
    def instances(self) -> tuple[str, ...]:
        """The SOP instance UIDs to fetch, in order, each once."""
        copies = (sop_uid for s in self.slices for sop_uid, _ in s.copies)
        return tuple(dict.fromkeys([*(s.sop_uid for s in self.slices), *copies]))

    @property
    def on_grid(self) -> bool:
        """Whether every slice lies on a plane of the volume, so that none has to be resampled."""
        return all(s.place == round(s.place) for s in self.slices)

    @property
    def slots(self) -> list[int]:
        """Where to store each slice: on its plane of the volume or, if they need resampling, in a row."""
        return [round(s.place) for s in self.slices] if self.on_grid else list(range(len(self.slices)))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The slices, rows and columns of the volume, gaps included."""
        return round(self.slices[-1].place) + 1, self.rows, self.columns

    @property
    def affine(self) -> NDArray[np.float64]:
        """The map from (slice, row, column) to patient mm, which is sheared if the gantry was tilted."""
        first, last = np.array([self.slices[0].position_mm, self.slices[-1].position_mm])
        across, down, _ = axes(self.orientation)
        affine = np.eye(4)
        affine[:3, 0] = (last - first) / (self.shape[0] - 1)
        affine[:3, 1] = down * self.pixel_spacing_mm[0]
        affine[:3, 2] = across * self.pixel_spacing_mm[1]
        affine[:3, 3] = first
        return affine

    @cached_property
    def steps_mm(self) -> NDArray[np.float64]:
        """The distance from each slice to the next, along the normal."""
        return np.diff(np.array([s.position_mm for s in self.slices]) @ axes(self.orientation)[2])

    @property
    def spacing_mm(self) -> float:
        """The usual distance between slices."""
        return float(np.median(self.steps_mm))

    @property
    def length_mm(self) -> float:
        """The distance from the first slice to the last, along the normal."""
        return float(self.steps_mm.sum())

    @property
    def field_of_view_mm(self) -> float:
        """The longer side of an image."""
        return max(self.rows * self.pixel_spacing_mm[0], self.columns * self.pixel_spacing_mm[1])

    @property
    def complete(self) -> bool:
        """Whether the headers leave no reason to wait. That the lungs end inside it, only pixels can show."""
        thin = self.spacing_mm - ROUNDING_MM <= self.thickness_mm <= THIN_MM + ROUNDING_MM
        return self.regular and thin and not self.reasons

    @property
    def fingerprint(self) -> str:
        """A digest of the series and its geometry, blind to encoding, instance UIDs and descriptions."""
        lengths = [*self.pixel_spacing_mm, *(x for s in self.slices for x in s.position_mm)]
        hundredths = [round(100 * x) for x in (*self.orientation, *lengths)]
        facts = self.series_uid, self.acquisition, self.rows, self.columns, hundredths
        doubts = (*self.other_series_uids, self.disputed) if self.disputed else self.other_series_uids
        return hashlib.sha256(repr(facts + doubts).encode()).hexdigest()[:32]

    def keeping(self, indices: Sequence[int]) -> "Stack":
        """Reduce the stack to the slices at ascending `indices`, and name the gaps that this opens."""
        kept = [self.slices[k] for k in indices]
        positions = [s.position_mm for s in kept]
        places = _places(np.array(positions) @ axes(self.orientation)[2])
        gaps = np.flatnonzero(np.diff(indices) > 1)
        return replace(
            self,
            slices=tuple(replace(s, place=float(place)) for s, place in zip(kept, places, strict=True)),
            regular=self.regular and not len(gaps),
            reasons=(*self.reasons, _describe_gaps(positions, gaps)) if len(gaps) else self.reasons,
        )


def axes(orientation: Sequence[float]) -> NDArray[np.float64]:
    """Turn Image Orientation (Patient) into unit vectors along a row, down a column, and normal to both."""
    vectors = np.array([orientation[:3], orientation[3:], np.cross(orientation[:3], orientation[3:])])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def depths_mm(images: Sequence[ImageFrame]) -> NDArray[np.float64]:
    """Project each image's position onto the slice normal."""
    return np.array([image.frame.position_mm for image in images]) @ axes(images[0].frame.orientation)[2]


def grid_indices(depths: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Fit an even grid, which may have empty slots, to ascending depths. Returns None if none fits."""
    steps = np.diff(depths)
    step = steps[steps < _GAP_RATIO * steps.min()].mean()
    places = np.concatenate([[0], np.cumsum(np.round(steps / step))])
    error = np.abs(np.interp(places, places[[0, -1]], depths[[0, -1]]) - depths).max()
    # One stray slice must not set a grid so fine that most of it is empty.
    dense = step > 0.2 * np.median(steps)
    return places if dense and error <= max(2 * ROUNDING_MM, 0.1 * step) + 1e-6 else None


def assemble_stack(images: Sequence[ImageFrame], series_numbers: Collection[int | None]) -> Stack:
    """Order two or more parallel images at distinct depths into a stack, and name its gaps.

    `series_numbers` are the instance numbers of the whole series.
    """
    images = [images[i] for i in np.argsort(depths_mm(images))]
    depths = depths_mm(images)
    steps = np.diff(depths)
    spacing = float(np.median(steps))
    places = _places(depths)
    even = bool(np.array_equal(places, np.arange(len(places))))
    thicknesses = [image.frame.thickness_mm or spacing for image in images]
    thickness = max(thicknesses)

    skipped = _skipped_numbers(images, series_numbers)
    covered = np.maximum(thicknesses[:-1], thicknesses[1:])
    gaps = (steps > _GAP_RATIO * covered) | ((steps > _GAP_RATIO * np.quantile(steps, 0.25)) & (skipped > 0))
    apart = f"Slices {thickness:.3g} mm thick lie {spacing:.3g} mm apart"
    reasons, notes = [], []
    if even and (skipped == 1).all():
        reasons.append("Every other image of the series is missing, so small nodules may be missed.")
    elif even and skipped.all() and images[0].frame.thickness_mm is None:
        reasons.append("Images are missing between all the slices, so small nodules may be missed.")
    elif even and gaps.any():
        reasons.append(f"{apart}, so the lung between them is not seen.")
    elif gaps.any():
        reasons.append(_describe_gaps([image.frame.position_mm for image in images], np.flatnonzero(gaps)))
    elif not even:
        notes.append("The slices are unevenly spaced and were resampled, so sizes are less exact.")
    elif spacing > thickness + ROUNDING_MM:
        notes.append(f"{apart}, so sizes are less exact.")
    elif skipped.any():
        notes.append("The image numbers have gaps, although the slices leave none.")
    if thickness > THICK_MM + ROUNDING_MM:
        notes.append(f"The slices are {thickness:.3g} mm thick, so small nodules may be missed.")
    if any(image.header.lossy for image in images):
        notes.append("The images are marked or encoded as lossy compressed, so faint nodules may be missed.")
    for keyword in sorted({keyword for image in images for keyword in image.header.unreadable}):
        notes.append(f"The value of {keyword} cannot be read, and was not used.")

    if disputed := len(
        {each.header.sop_uid for i in images for each in (i, *i.copies) if each.header.disputed}
    ):
        reasons.append(
            f"For {disputed} of the images, files with the same UID differ; only one of each was analysed."
        )

    series_uid, *others = dict(Counter(image.header.series_uid for image in images).most_common())
    header, frame, _ = next(image for image in images if image.header.series_uid == series_uid)
    # Scanners' own images can inherit any words from the protocol, so there the pixels decide.
    projection = "ORIGINAL" not in frame.image_type and descriptions.names_projection(
        header.series_description
    )
    if projection:
        reasons.append(PROJECTION_REASON)
    if (spectral := descriptions.spectral_kind(header, frame)) in _SPECTRAL_NOTES:
        notes.append(_SPECTRAL_NOTES[spectral])
    return Stack(
        study_uid=header.study_uid,
        series_uid=header.series_uid,
        slices=tuple(
            Slice(
                image.header.sop_uid,
                image.frame.number,
                image.frame.position_mm,
                float(place),
                tuple((copy.header.sop_uid, copy.frame.number) for copy in image.copies),
            )
            for image, place in zip(images, places, strict=True)
        ),
        rows=header.rows,
        columns=header.columns,
        orientation=frame.orientation,
        pixel_spacing_mm=frame.spacing_mm,
        thickness_mm=thickness,
        regular=even and not skipped.any(),
        series_number=header.series_number,
        description=header.series_description,
        kernel=frame.kernel,
        acquisition=frame.acquisition,
        patient_age_years=header.patient_age_years,
        patient_sex=header.patient_sex,
        reasons=tuple(reasons),
        notes=tuple(notes),
        projection=projection,
        spectral=spectral,
        other_series_uids=tuple(others),
        disputed=disputed,
    )


def _places(depths: NDArray[np.float64]) -> NDArray[np.float64]:
    if (places := grid_indices(depths)) is not None:
        return places
    count = math.ceil((depths[-1] - depths[0]) / np.quantile(np.diff(depths), 0.25))
    return np.interp(depths, depths[[0, -1]], [0, count])


def _skipped_numbers(
    images: Sequence[ImageFrame], series_numbers: Collection[int | None]
) -> NDArray[np.int64]:
    """Count, for each step within a series, the instance numbers between its images that the series lacks."""
    known = sorted({number for number in series_numbers if number is not None})
    lacking_below = {number: number - rank for rank, number in enumerate(known)}

    def skipped(one: ImageHeader, other: ImageHeader) -> int:
        if one.instance_number is None or other.instance_number is None or one.series_uid != other.series_uid:
            return 0
        return abs(lacking_below[one.instance_number] - lacking_below[other.instance_number])

    return np.array([skipped(a.header, b.header) for a, b in pairwise(images)])


def _describe_gaps(positions: Sequence[Sequence[float]], before: NDArray[np.intp]) -> str:
    spans = [sorted(position[2] for position in positions[i : i + 2]) for i in before]
    widest = sorted(spans, key=lambda span: span[0] - span[1])[:_NAMED_GAPS]
    named = ", ".join(f"from z = {low:.1f} to {high:.1f} mm" for low, high in sorted(widest))
    others = len(spans) - len(widest)
    more = f" and in {others} more place{'s' * (others > 1)}" if others else ""
    return f"Slices are missing {named}{more}; any lung there was not analysed."
