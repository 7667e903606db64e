"""Whether a nodule's volumes differ by more than measuring makes them, and how fast it grew."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from worker.cad.nodule import Change, Nodule, Observation, Size, Texture

# Same-day rescans of solid nodules differ by up to about 25 % in volume, and of subsolid ones by 35 %.
SOLID_ERROR, SUBSOLID_ERROR = 0.25, 0.35
ERROR_PER_SLICE = 0.4  # more, times slice thickness over diameter; set on pairs made from the train split
MIN_ERROR_MM = 0.6  # in diameter, about one pixel: it outweighs the shares above for nodules under 6 mm
MIN_VOXEL_SUPPORT = 0.4  # share of a change in volume that the voxels must show
DENSER_GAIN, DENSER_MM = 0.4, 2.0  # a subsolid nodule can grow inwards: more tissue, and a larger solid part
UNEXPLAINED_GAIN = 0.5  # twice the tissue within an unchanged outline
STILL_GROWING = 1.05  # in volume since the prior, for growth since an older scan to be going on
MIN_INTERVAL_DAYS = 42  # in less, even a fast cancer grows by no more than the error of measuring it
# Surveillance ends after two years without growth, or five for a subsolid nodule; less a month's slack.
SOLID_SETTLED_DAYS, SUBSOLID_SETTLED_DAYS = 700, 1795


class DoublingTime(NamedTuple):
    """The volume doubling time, and its range within measurement error."""

    days: float
    shortest: float
    longest: float


class SizeDifference(NamedTuple):
    """The change in size since the prior. `error_percent` is the largest gain that measuring can explain."""

    diameter_mm: float
    volume_percent: float
    error_percent: float


def volume_error(before: Size, after: Size, thickness_mm: float) -> float:
    """Give the factor by which two volumes of one nodule may differ through measurement alone."""
    solid = before.texture is after.texture is Texture.SOLID
    diameter_mm = (6 * min(before.volume_mm3, after.volume_mm3) / math.pi) ** (1 / 3)
    error = 1 + (SOLID_ERROR if solid else SUBSOLID_ERROR)
    error += ERROR_PER_SLICE * thickness_mm / max(diameter_mm, thickness_mm)
    return max(error, (1 + MIN_ERROR_MM / diameter_mm) ** 3)


def classify_change(before: Size, after: Size, error: float, gain: float | None = None) -> Change:
    """Judge the change between two sizes. Where the outlines and the voxels disagree, it is indeterminate.

    `gain` is as in `Overlay`. Without it the sizes alone decide.
    """
    ratio = after.volume_mm3 / before.volume_mm3
    denser = (
        Texture.SOLID not in (before.texture, after.texture)
        and after.solid_long_axis_mm - before.solid_long_axis_mm >= DENSER_MM
    )
    turned_solid = before.texture is not Texture.SOLID and after.texture is Texture.SOLID
    if ratio > error and (gain is None or gain > MIN_VOXEL_SUPPORT * (1 - 1 / ratio)):
        return Change.GROWING
    if (denser or turned_solid) and gain is not None and gain > DENSER_GAIN:
        return Change.GROWING
    if 1 / ratio > error and (gain is None or -gain > MIN_VOXEL_SUPPORT * (1 - ratio)):
        return Change.SHRINKING
    if max(ratio, 1 / ratio) > error:
        return Change.INDETERMINATE
    if gain is None:
        return Change.INDETERMINATE if denser or turned_solid else Change.STABLE
    in_doubt = gain > (DENSER_GAIN / 2 if denser else UNEXPLAINED_GAIN)
    return Change.INDETERMINATE if in_doubt else Change.STABLE


def is_settled(observation: Observation) -> bool:
    """Tell whether a nodule has not grown since this scan for as long as surveillance lasts."""
    if not observation.size or observation.change not in (Change.STABLE, Change.SHRINKING):
        return False
    solid = observation.size.texture is Texture.SOLID
    return (observation.days or 0) >= (SOLID_SETTLED_DAYS if solid else SUBSOLID_SETTLED_DAYS)


def course_of(observations: Sequence[Observation]) -> list[Observation]:
    """Pick the scans that show a nodule since it was last absent, if the current models measured them."""
    present = takewhile(lambda each: each.size, reversed(observations))
    return [each for each in present if each.same_models][::-1]


def growth_references(observations: Sequence[Observation]) -> list[Observation]:
    """Pick the scans that growth is judged against: its course, back to where it has been settled since."""
    course = course_of(observations)
    return course[max((index for index, each in enumerate(course) if is_settled(each)), default=0) :]


def decisive_observation(size: Size, prior: Observation, observations: Sequence[Observation]) -> Observation:
    """Choose the scan that a nodule's change is stated against.

    It is the prior, unless the nodule grows too slowly for that interval to show what another one does.
    """
    if not prior.size or prior.change in (Change.GROWING, Change.SHRINKING):
        return prior
    has_stopped = size.volume_mm3 < STILL_GROWING * prior.size.volume_mm3
    if prior.change is Change.STABLE and has_stopped and (prior.days or 0) >= MIN_INTERVAL_DAYS:
        return prior
    smaller = [
        each
        for each in reversed(growth_references(observations))
        if each.size and each.size.volume_mm3 < size.volume_mm3
    ]
    for change in (Change.GROWING, Change.INDETERMINATE):
        if found := next((each for each in (prior, *smaller) if each.change is change), None):
            return found
    return prior


def size_difference(before: Nodule, after: Nodule, error: float) -> SizeDifference:
    """Give the change in mean diameter and volume between two scans."""
    was, now = before.measurements, after.measurements
    longer_mm = now.mean_diameter_mm - was.mean_diameter_mm
    return SizeDifference(longer_mm, 100 * (now.volume_mm3 / was.volume_mm3 - 1), 100 * (error - 1))


def doubling_time(nodule: Nodule, days: int | None) -> DoublingTime | None:
    """Give the volume doubling time of a nodule whose volume grew beyond the error.

    `days` are since the prior. Growth that only another scan shows is timed from that scan.
    """
    if not nodule.history or nodule.change is not Change.GROWING:
        return None
    before, error = nodule.before and nodule.before.size, nodule.history.error
    if since := nodule.history.since:
        before, error, days = since.size, since.error, since.days
    if not (before and days):
        return None
    likely, shortest, longest = (
        doubling_days(before.volume_mm3, nodule.measurements.volume_mm3 * factor, days)
        for factor in (1, error, 1 / error)
    )
    return DoublingTime(likely, shortest, longest) if likely and shortest and longest else None


def doubling_days(before_mm3: float, after_mm3: float, days: float) -> float | None:
    """Give the volume doubling time, or None for a nodule that is unchanged or smaller."""
    if min(before_mm3, days) <= 0:
        raise ValueError("a doubling time needs an earlier volume and an interval above zero")
    return days * math.log(2) / math.log(after_mm3 / before_mm3) if after_mm3 > before_mm3 else None
