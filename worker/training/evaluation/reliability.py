"""How often a mark of a given size and confidence is a nodule."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.training.evaluation.marking import Marked

NODULES_PER_SCAN = 1186 / 888  # LUNA16's; the confidence is right for a population like it
SIZE_BANDS_MM = {"under 6 mm": (0, 6), "6 to 10 mm": (6, 10), "from 10 mm": (10, np.inf)}
CONFIDENCE_EDGES = (0.02, 0.2, 0.8, 1.0)


class Outcomes(NamedTuple):
    """Hits and false positives, weighted as if they all came from the same whole scans."""

    confidences: NDArray
    diameters_mm: NDArray
    is_nodule: NDArray
    weights: NDArray


def hit_weight(nodules: int, scans: int) -> float:
    """Return what a hit in one of so many cubes weighs against a false positive in one of so many scans."""
    return NODULES_PER_SCAN * scans / nodules


def outcomes(marked: Marked) -> Outcomes:
    """Collect the cubes' hits and the false positives of the whole scans and chests, without the masses."""
    scans = marked.judged_scans() + marked.judged_chests()
    hits = [mark for mark in marked.hits() if mark]
    marks = hits + [mark for scan in scans for mark in scan.false_positives() if mark.extent is None]
    is_nodule = np.arange(len(marks)) < len(hits)
    return Outcomes(
        np.array([mark.confidence for mark in marks]),
        np.array([mark.diameter_mm for mark in marks]),
        is_nodule,
        np.where(is_nodule, hit_weight(len(marked.cubes), len(scans)), 1),
    )


def reliability(found: Outcomes) -> dict[str, dict[str, float]]:
    """Compare the mean confidence with the share of nodules, in each band of size and of confidence."""
    table: dict[str, dict[str, float]] = {}
    for size, (smallest, largest) in SIZE_BANDS_MM.items():
        in_band = (found.diameters_mm >= smallest) & (found.diameters_mm < largest)
        for low, high in pairwise(CONFIDENCE_EDGES):
            if (group := in_band & (found.confidences > low) & (found.confidences <= high)).any():
                table[f"{size}, {low:g} to {high:g}"] = {
                    "hits": int(found.is_nodule[group].sum()),
                    "false positives": int((~found.is_nodule[group]).sum()),
                    "mean confidence": np.average(found.confidences[group], weights=found.weights[group]),
                    "share of nodules": np.average(found.is_nodule[group], weights=found.weights[group]),
                }
    return table
