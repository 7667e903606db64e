"""Each nodule's counterpart in a prior scan, and the prior's nodules that have none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import distance

from worker.cad.anatomy.lungs import Lungs
from worker.cad.detection.detect import Mark, mark_at
from worker.cad.measurement import growth
from worker.cad.measurement.describe import describe_nodules, number_by_priority
from worker.cad.measurement.measure import outlines_overlap
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import LIKELY, AbsentNodule, Change, History, Nodule, Side
from worker.cad.registration.overlay import overlay
from worker.cad.registration.register import Registration, register
from worker.cad.volume import Point, Volume, point

SAME_PLACE_MM = 5.0  # between two centres, besides half the larger nodule's radius
FARTHEST_ANCHOR_MM = 40  # blocks lie some 25 mm apart; where none matched, the lung itself has changed
WEAKEST_MARK = 0.002
TRACE, STILL_THERE = 0.15, 0.5  # of a nodule's density, seen at its place in the other scan


@dataclass(frozen=True, eq=False)
class AnalysedScan:
    """`marks` include those too weak to be among `nodules`. `imaged` is false for slices that fill a gap."""

    scan: Volume
    imaged: NDArray[np.bool_]
    thickness_mm: float
    lungs: Lungs
    airless: Sequence[Side]
    marks: Sequence[Mark]
    nodules: tuple[Nodule, ...]

    def shows(self, place_mm: Point, radius_mm: float) -> bool:
        """Whether a nodule there would lie in imaged slices, and in lung that holds air."""
        index, reach = self.scan.to_index(place_mm)[0], radius_mm / self.scan.spacing_mm[0]
        first, last = round(index - reach), round(index + reach)
        if first < 0 or last >= len(self.imaged) or not self.imaged[first : last + 1].all():
            return False
        around = place_mm + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * (radius_mm + 4)
        return bool(self.lungs.labels.at(around).any() and self.scan.holds(place_mm))


def match_nodules(
    now: AnalysedScan, then: AnalysedScan, models: Models, method: Method
) -> tuple[tuple[Nodule, ...], tuple[AbsentNodule, ...]]:
    """The current nodules with their histories, and any that only the prior led to.

    Raises `RegistrationError`.
    """
    back = register(now.lungs, then.lungs)
    forth = back.reversed()
    pairs = _pairs(now.nodules, then.nodules, back)
    thickness_mm = max(now.thickness_mm, then.thickness_mm)

    def with_history(nodule: Nodule, before: Nodule) -> Nodule:
        seen = overlay(now.scan, then.scan, nodule, back.there(nodule.measurements.center_mm)[0], before)
        change, error = growth.classify_change(before, nodule, thickness_mm, seen.gain)
        return replace(nodule, history=History(change, before.measurements.center_mm, before, error))

    nodules = []
    for index, nodule in enumerate(now.nodules):
        if index in pairs:
            nodules.append(with_history(nodule, then.nodules[pairs[index]]))
            continue
        place, shown, before = _look_again(nodule, now, then, back, models, method)
        if before:
            nodules.append(with_history(nodule, before))
        else:
            nodules.append(replace(nodule, history=History(Change.NEW if shown else None, place)))

    absent = []
    for lost in (each for index, each in enumerate(then.nodules) if index not in pairs.values()):
        place, shown, found = _look_again(lost, then, now, forth, models, method)
        if not found:
            absent.append(AbsentNodule(lost, place, shown))
        elif lost.confidence >= LIKELY and all(
            not outlines_overlap(found.outline, each.outline) for each in nodules
        ):
            confidence = (lost.confidence + found.confidence) / 2
            nodules.append(with_history(replace(found, confidence=confidence), lost))
    return number_by_priority(nodules), tuple(absent)


def _pairs(nodules: Sequence[Nodule], priors: Sequence[Nodule], back: Registration) -> dict[int, int]:
    """The nearest pairs, each nodule in one at most."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and most studies have no prior

    if not (nodules and priors):
        return {}
    places = back.there([each.measurements.center_mm for each in nodules])
    apart = distance.cdist(places, [each.measurements.center_mm for each in priors])
    radii = np.maximum.outer(*([_radius_mm(each) for each in group] for group in (nodules, priors)))
    # A small nodule may lie anywhere within the large one that it has become.
    cost = np.minimum(apart / np.maximum(SAME_PLACE_MM + radii / 2, radii), 1)
    return {int(a): int(b) for a, b in zip(*linear_sum_assignment(cost), strict=True) if cost[a, b] < 1}


def _look_again(
    nodule: Nodule, own: AnalysedScan, other: AnalysedScan, way: Registration, models: Models, method: Method
) -> tuple[Point, bool, Nodule | None]:
    """A nodule's place in the other scan, whether that scan shows the place, and what is there."""
    center, radius_mm = nodule.measurements.center_mm, _radius_mm(nodule)
    place = point(way.there(center)[0])
    if way.unanchored_mm(center) > FARTHEST_ANCHOR_MM + radius_mm or not other.shows(place, radius_mm):
        return place, False, None
    seen = overlay(own.scan, other.scan, nodule, np.array(place))
    place, reach_mm = point(seen.place_mm), max(radius_mm, SAME_PLACE_MM - 1)
    near = [
        m for m in other.marks if m.confidence >= WEAKEST_MARK and math.dist(m.center_mm, place) < reach_mm
    ]
    mark = (
        min(near, key=lambda m: math.dist(m.center_mm, place)) if near else mark_at(other.scan, place, models)
    )
    if mark.confidence < WEAKEST_MARK:  # the detector has no opinion of its size either
        mark = replace(mark, diameter_mm=2 * radius_mm)
    if seen.share <= (STILL_THERE if mark.confidence < WEAKEST_MARK else TRACE):
        return place, True, None
    return (
        place,
        True,
        replace(describe_nodules(other.scan, other.lungs, [mark], models, method)[0], number=0),
    )


def _radius_mm(nodule: Nodule) -> float:
    return nodule.measurements.equivalent_diameter_mm / 2
