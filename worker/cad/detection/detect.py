"""The detector: find candidates, score them, add the masses, and keep one mark per lesion."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from worker.cad.anatomy.lungs import SEARCH_MARGIN_MM, Lungs
from worker.cad.anatomy.survey import Lesion
from worker.cad.detection.multiview import RADIUS_MM
from worker.cad.detection.rank import PATCH
from worker.cad.detection.score import score_candidates, size_evidence
from worker.cad.detection.screen import MIN_LOGIT, find_candidates
from worker.cad.morphology import bounding_box
from worker.cad.networks import Models
from worker.cad.nodule import LIKELY
from worker.cad.resample import bounds_mm, upright
from worker.cad.volume import Point, Volume, point

MAX_CANDIDATES = 400  # peaks; only a lung full of nodules has as many
SAME_LESION_MM = 4  # marks nearer than this are on one lesion, however small
HALF_SEEN_MAX_CONFIDENCE = 0.4  # under `LIKELY`


@dataclass(frozen=True, eq=False)
class Mark:
    """A place where the detector suspects a lesion.

    `confidence` is the probability that it is a nodule. `extent` is the coarse outline of a mass.
    """

    center_mm: Point
    diameter_mm: float
    confidence: float
    extent: Volume | None = None


Marker = Callable[[Volume, list[Volume] | None, Models], list[Mark]]
"""`mark_nodules`, or another method's way to do the same."""


def detect(
    scan: Volume, lungs: Lungs, masses: Iterable[Lesion], models: Models, marker: Marker | None = None
) -> list[Mark]:
    """Mark the nodules and masses of a scan, however weak, strongest first."""
    nodules = (marker or mark_nodules)(lung_region(scan, lungs), lungs.search_parts(), models)
    nodules = [_capped_at_scan_end(mark, scan) for mark in nodules]
    for mass in masses:  # a nodule's mark within it shows only a part
        parts = [mark for mark in nodules if mark.extent is None and _is_part_of(mark, mass)]
        confidence = max([mass.probability, *(mark.confidence for mark in parts)])
        nodules = [mark for mark in nodules if mark not in parts]
        nodules.append(Mark(mass.center_mm, mass.diameter_mm, confidence, mass.extent))
    return one_per_lesion(nodules)


def lung_region(scan: Volume, lungs: Lungs) -> Volume:
    """Resample the lungs upright at 1 mm, with room for a patch round any candidate."""
    margin = round((SEARCH_MARGIN_MM + PATCH / 2) / lungs.labels.spacing_mm[0])
    low, high = bounds_mm(lungs.labels.crop(bounding_box(lungs.labels.voxels, margin)))
    return upright(scan, 1, [low, high + lungs.labels.spacing_mm])


def mark_nodules(image: Volume, parts: list[Volume] | None, models: Models) -> list[Mark]:
    """Mark the nodules in an upright 1 mm image: within the lungs' `parts`, or everywhere."""
    indices, screened = find_candidates(image, parts, models["screen"])
    return one_per_lesion(_scored(image, indices[:MAX_CANDIDATES], screened[:MAX_CANDIDATES], models))


def mark_at(scan: Volume, place_mm: Point, models: Models) -> Mark:
    """Score one given place, whether or not the screen found a candidate there."""
    image = upright(scan, 1, np.add(place_mm, [[-2 * RADIUS_MM], [2 * RADIUS_MM]]))
    (mark,) = _scored(image, image.to_index([place_mm]), np.array([MIN_LOGIT]), models)
    is_a_neighbour = math.dist(mark.center_mm, place_mm) > max(mark.diameter_mm / 2, SAME_LESION_MM)
    return replace(mark, center_mm=place_mm, confidence=0.0) if is_a_neighbour else mark


def _scored(image: Volume, indices: NDArray, screen_logits: NDArray, models: Models) -> list[Mark]:
    centers, diameters_mm, scores = score_candidates(image.voxels, indices, screen_logits, models)
    slope, offset, size_slope = models.calibration
    confidences = special.expit(slope * scores + size_slope * size_evidence(diameters_mm) + offset)
    marks = zip(image.to_patient(centers), diameters_mm, confidences, strict=True)
    return [Mark(point(center), float(size), float(probability)) for center, size, probability in marks]


def _is_part_of(mark: Mark, mass: Lesion) -> bool:
    """Tell whether a mark lies in a mass or, if it is not likely, touches it."""
    towards = np.subtract(mass.center_mm, mark.center_mm)
    reach_mm = mark.diameter_mm / 2 + SAME_LESION_MM if mark.confidence < LIKELY else 0
    rim = mark.center_mm + towards * min(1, reach_mm / max(float(np.linalg.norm(towards)), 1))
    return bool(mass.extent.at(np.vstack([mark.center_mm, rim])).max() > 0.5)


def _capped_at_scan_end(mark: Mark, scan: Volume) -> Mark:
    """Keep a mark on the first or last slices from being likely.

    The networks see a mirror image beyond the scan, which makes a ball of any vessel's end.
    """
    position = scan.to_index(mark.center_mm)[0]
    from_end_mm = min(position, len(scan.voxels) - 1 - position) * scan.spacing_mm[0]
    if from_end_mm > mark.diameter_mm / 4:
        return mark
    return replace(mark, confidence=min(mark.confidence, HALF_SEEN_MAX_CONFIDENCE))


def one_per_lesion(marks: list[Mark]) -> list[Mark]:
    """Suppress each mark that lies on the lesion of a stronger one. The strongest comes first."""
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: -mark.confidence):
        distances = np.linalg.norm(np.reshape([k.center_mm for k in kept], (-1, 3)) - mark.center_mm, axis=1)
        if not np.any(distances < np.maximum([0.6 * k.diameter_mm for k in kept], SAME_LESION_MM)):
            kept.append(mark)
    return kept
