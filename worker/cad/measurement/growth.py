"""Whether a nodule's two volumes differ by more than measuring makes them, and how fast it grew."""

import math
from typing import NamedTuple

from worker.cad.nodule import Change, Nodule, Texture

# Same-day rescans of solid nodules differ by up to about 25 % in volume, and of subsolid ones by 35 %.
SOLID_ERROR, SUBSOLID_ERROR = 0.25, 0.35
ERROR_PER_SLICE = 0.4  # more, times slice thickness over diameter; set on pairs made from the train split
BORNE_OUT = 0.4  # share of a change in volume that the voxels must show; else only the outline has changed
DENSER_GAIN, DENSER_MM = 0.4, 2.0  # a subsolid nodule can grow inwards: more tissue, and a larger solid part


class DoublingTime(NamedTuple):
    """The volume doubling time, and its range within measurement error."""

    days: float
    shortest: float
    longest: float


class SizeDifference(NamedTuple):
    """Since the prior. `error_percent` is the largest gain in volume that measuring alone can explain."""

    diameter_mm: float
    volume_percent: float
    error_percent: float


def classify_change(before: Nodule, after: Nodule, thickness_mm: float, gain: float) -> tuple[Change, float]:
    """The change, and the factor in volume that error can explain. `gain` is as in `Overlay`."""
    solid = before.character.texture is after.character.texture is Texture.SOLID
    diameter_mm = min(each.measurements.equivalent_diameter_mm for each in (before, after))
    error = 1 + (SOLID_ERROR if solid else SUBSOLID_ERROR)
    error += ERROR_PER_SLICE * thickness_mm / max(diameter_mm, thickness_mm)
    ratio = after.measurements.volume_mm3 / before.measurements.volume_mm3
    if ratio > error and gain > BORNE_OUT * (1 - 1 / ratio):
        return Change.GROWING, error
    solid_part_mm = after.character.solid_part_mm - before.character.solid_part_mm
    if gain > DENSER_GAIN and solid_part_mm >= DENSER_MM and before.character.texture is not Texture.SOLID:
        return Change.GROWING, error
    if 1 / ratio > error and -gain > BORNE_OUT * (1 - ratio):
        return Change.SHRINKING, error
    return Change.STABLE, max(error, ratio, 1 / ratio)


def size_difference(before: Nodule, after: Nodule, error: float) -> SizeDifference:
    was, now = before.measurements, after.measurements
    longer_mm = now.mean_diameter_mm - was.mean_diameter_mm
    return SizeDifference(longer_mm, 100 * (now.volume_mm3 / was.volume_mm3 - 1), 100 * (error - 1))


def doubling_time(nodule: Nodule, days: int | None) -> DoublingTime | None:
    """Only for growth in volume beyond the error."""
    if not (days and nodule.history and nodule.before and nodule.change is Change.GROWING):
        return None
    was, now, error = (
        nodule.before.measurements.volume_mm3,
        nodule.measurements.volume_mm3,
        nodule.history.error,
    )
    likely, shortest, longest = (doubling_days(was, now * factor, days) for factor in (1, error, 1 / error))
    return DoublingTime(likely, shortest, longest) if likely and shortest and longest else None


def doubling_days(before_mm3: float, after_mm3: float, days: float) -> float | None:
    """None for a nodule that is unchanged or smaller."""
    if min(before_mm3, days) <= 0:
        raise ValueError("a doubling time needs an earlier volume and an interval above zero")
    return days * math.log(2) / math.log(after_mm3 / before_mm3) if after_mm3 > before_mm3 else None
