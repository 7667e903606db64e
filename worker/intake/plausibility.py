"""Check decoded pixels against what their headers claim: Hounsfield units, and slices of one body in order.

Where a threshold cites a measurement, `benchmarks/plausibility.py` repeats it on real scans.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.intake.blank_patches import has_blank_patch
from worker.intake.decoding import DecodedStack, Defect
from worker.intake.descriptions import Spectral
from worker.intake.hounsfield import AIR_OR_LUNG_HU, hounsfield_fault, reconstruction_circle
from worker.intake.pixels import AIR_HU
from worker.intake.scan import LoadError
from worker.intake.stack import MIN_SLICES, PROJECTION_REASON

_SAMPLED_SLICES = 12
_THUMBNAIL_MATRIX = 32
_THUMBNAIL_HU = (-1200, 500)  # shows air that reads too low, and gives metal no great weight

# The mean difference between neighbouring thumbnails, against that of the slices around them.
_BREAK_RATIO = 3.0  # measured: at most 1.9
_BREAK_HU = (50.0, 200.0)  # less is never a break, more always; slices 30 mm apart differ by about 100
_DISORDER_RATIO = 0.6  # against slices half a stack apart; measured: at most 0.2

# A sliding minimum or maximum hands a third or more of its pixels on to the next slice.
_PROJECTION_SHARE = 0.15  # measured on true slices: at most 0.03
_PROJECTION_RATIO = 3.0  # against the next pixel in the same slice, which rounding also makes equal

_FINE_STEP_HU = 16  # rounded more coarsely, real lung has areas of one value

BLANK = Defect("it is blank")
REPEATED = Defect("it repeats the pixels of the slice before it")
NOT_HOUNSFIELD = Defect("its values are not Hounsfield units")
OUT_OF_PLACE = Defect("it does not resemble the slices beside it")


def check_pixels(decoded: DecodedStack) -> DecodedStack:
    """Find the slices that do not show what their headers say, and what else the pixels give away.

    It needs their previews. Returns the same pixels with more defects, and with more reasons in the stack.
    Raises `LoadError` if the series as a whole is blank, out of order or not in Hounsfield units.
    """
    if len(decoded.usable) < MIN_SLICES:
        return decoded
    checked = replace(decoded, defects=dict(decoded.defects))
    thumbnails = {k: thumbnail(decoded.previews[k]) for k in decoded.usable}
    checked.defects |= {k: BLANK for k in decoded.usable if _is_blank(decoded.pixels(k))}
    if not checked.usable:
        raise LoadError("The images are blank, so they show no lung.")
    for k, following in pairwise(checked.usable):
        if np.array_equal(thumbnails[k], thumbnails[following]) and _is_repeat(decoded, k, following):
            checked.defects[following] = REPEATED

    if not decoded.stack.projection and projection_share(checked) > _PROJECTION_SHARE:
        checked.stack = replace(
            decoded.stack, projection=True, reasons=(*decoded.stack.reasons, PROJECTION_REASON)
        )
    runs = _drop_other_units(checked, thumbnails)
    if _is_disordered([thumbnails[k] for k in checked.usable]):
        raise LoadError("The slices do not resemble their neighbours, so their positions cannot be right.")
    if len(runs) > 1:
        runs = _drop_strays(checked, thumbnails, runs)
    reasons = [
        f"The anatomy changes abruptly at z = {decoded.stack.slices[after[0]].position_mm[2]:.1f} mm, "
        "so some lung may be missing or misplaced."
        for before, after in pairwise(runs)
        if before[-1] + 1 == after[0]
    ][:1]
    reasons += _describe_blank_patches(checked)
    checked.stack = replace(checked.stack, reasons=(*checked.stack.reasons, *reasons))
    return checked


def projection_share(decoded: DecodedStack) -> float:
    """Measure the share of tissue pixels that equal those of the next slice, if chance cannot explain it."""
    pairs = [(k, following) for k, following in pairwise(decoded.usable) if following == k + 1]
    shares = [_equal_shares(decoded, *pair) for pair in _sample(pairs)] or [(0.0, 0.0)]
    between, within = np.median(shares, axis=0)
    return float(between) if between > _PROJECTION_RATIO * within else 0.0


def thumbnail(preview: NDArray[np.int16]) -> NDArray[np.int16]:
    """Shrink a slice's preview to the outline of its air, soft tissue and bone, whatever its padding."""
    unpadded = np.where(reconstruction_circle(*preview.shape), preview.clip(*_THUMBNAIL_HU), AIR_HU)
    rows, columns = (min(side, _THUMBNAIL_MATRIX) for side in preview.shape)
    return cv2.resize(unpadded, (columns, rows), interpolation=cv2.INTER_AREA)


def neighbour_differences(thumbnails: Sequence[NDArray]) -> tuple[NDArray, NDArray]:
    """Measure each slice's mean difference from the next in HU, and the usual difference around it."""
    differences = np.abs(np.diff(thumbnails, axis=0)).mean(axis=(1, 2))
    local = ndimage.median_filter(differences, 11, mode="mirror")
    # Where many slices are bad they must not set the standard. Real scans stay within 3 times their median.
    return differences, np.minimum(local, _BREAK_RATIO * np.median(differences))


def _describe_blank_patches(decoded: DecodedStack) -> list[str]:
    def is_finely_graded(k: int) -> bool:
        return bool(np.median(np.diff(np.unique(decoded.pixels(k)))) <= _FINE_STEP_HU)

    patched = (k for k in decoded.usable if has_blank_patch(decoded.previews[k]) and is_finely_graded(k))
    if not (heights := [decoded.stack.slices[k].position_mm[2] for k in patched]):
        return []
    return [f"Part of the lung is blanked out from z = {min(heights):.1f} to {max(heights):.1f} mm."]


def _drop_other_units(decoded: DecodedStack, thumbnails: dict[int, NDArray]) -> list[list[int]]:
    """Check the units of each unbroken run on its own, and return the runs that are left."""
    runs = _unbroken_runs(decoded, thumbnails)
    faults = [
        hounsfield_fault(
            [decoded.previews[k] for k in _sample(run)],
            decoded.stack.field_of_view_mm,
            usual_energy=decoded.stack.spectral is not Spectral.MONOENERGETIC,
            projection=decoded.stack.projection,
        )
        for run in runs
    ]
    if all(faults):
        _, fault = max(zip(runs, faults, strict=True), key=lambda pair: len(pair[0]))
        raise LoadError(
            f"The pixel values are not Hounsfield units as a chest has them: {fault}. "
            "RescaleIntercept, RescaleSlope or PixelRepresentation may be wrong or lost."
        )
    if not any(faults):
        return runs
    decoded.defects |= {
        k: NOT_HOUNSFIELD for run, fault in zip(runs, faults, strict=True) if fault for k in run
    }
    return _unbroken_runs(decoded, thumbnails)


def _drop_strays(
    decoded: DecodedStack, thumbnails: dict[int, NDArray], runs: list[list[int]]
) -> list[list[int]]:
    """Drop runs that are very short, or that stand between two which fit each other better."""

    def difference(before: list[int], after: list[int]) -> float:
        return float(np.abs(thumbnails[before[-1]] - thumbnails[after[0]]).mean())

    strays = [run for run in runs if len(run) < MIN_SLICES]
    long = [run for run in runs if len(run) >= MIN_SLICES]
    for before, run, after in zip(long, long[1:], long[2:], strict=False):
        is_minor = len(run) < len(before) + len(after)
        if is_minor and difference(before, after) < min(difference(before, run), difference(run, after)):
            strays.append(run)
    decoded.defects |= {k: OUT_OF_PLACE for run in strays for k in run}
    return [run for run in runs if run[0] not in decoded.defects]


def _unbroken_runs(decoded: DecodedStack, thumbnails: dict[int, NDArray]) -> list[list[int]]:
    """Split the usable slices wherever one does not resemble the next."""
    usable, stack = decoded.usable, decoded.stack
    if len(usable) < 2:
        return [usable]
    differences, usual = neighbour_differences([thumbnails[k] for k in usable])
    steps = np.diff(np.concatenate([[0], np.cumsum(stack.steps_mm)])[usable]) / stack.spacing_mm
    limits = np.clip(_BREAK_RATIO * usual * np.maximum(steps, 1), *_BREAK_HU)
    return [run.tolist() for run in np.split(np.array(usable), np.flatnonzero(differences > limits) + 1)]


def _is_disordered(thumbnails: Sequence[NDArray]) -> bool:
    stacked = np.array(thumbnails)
    near, far = (
        np.median(np.abs(stacked - np.roll(stacked, apart, axis=0)).mean(axis=(1, 2)))
        for apart in (1, len(stacked) // 2)
    )
    return len(stacked) >= 4 * MIN_SLICES and near > max(_BREAK_HU[0], _DISORDER_RATIO * far)


def _is_blank(image: NDArray[np.int16]) -> bool:
    """Tell whether an image holds one value, and perhaps another for the padding round it."""
    step = max(1, len(image) // _THUMBNAIL_MATRIX)
    sample = image[step // 2 :: step, step // 2 :: step]
    return bool(((sample == sample.min()) | (sample == sample.max())).all())


def _is_repeat(decoded: DecodedStack, k: int, following: int) -> bool:
    """Tell whether two slices are equal, noise and all. Drawn test objects have none, and may repeat."""
    between, within = _equal_shares(decoded, k, following)
    return between == 1 and within < 0.5


def _equal_shares(decoded: DecodedStack, k: int, following: int) -> tuple[float, float]:
    """Measure how often a tissue pixel equals that in the following slice, and that two columns on."""
    image, other = decoded.pixels(k)[::4], decoded.pixels(following)[::4]
    tissue = image[:, :-2] > AIR_OR_LUNG_HU
    count = int(np.count_nonzero(tissue)) or 1
    between, within = (np.count_nonzero(tissue & (image[:, :-2] == x)) for x in (other[:, :-2], image[:, 2:]))
    return float(between / count), float(within / count)


def _sample(items: list) -> list:
    return items[:: max(1, len(items) // _SAMPLED_SLICES)]
