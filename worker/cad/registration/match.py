"""Each nodule's counterpart in a prior scan, and the prior's nodules that have none."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import distance

from worker.cad.anatomy.lobes import LobeMap, find_lobes
from worker.cad.anatomy.lungs import Lungs
from worker.cad.detection.detect import Mark, mark_at
from worker.cad.examination import Candidate, Examination
from worker.cad.measurement import growth
from worker.cad.measurement.describe import describe_nodules, number_by_priority
from worker.cad.measurement.lung_outline import outline_lungs
from worker.cad.measurement.overlap import outlines_overlap
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import AbsentNodule, Change, History, Nodule, Opacity, Side
from worker.cad.registration.overlay import overlay
from worker.cad.registration.register import Registration, register
from worker.cad.volume import Point, Volume, point

SAME_PLACE_MM = 5.0  # between two centres, besides half the larger nodule's radius
MAX_ANCHOR_DISTANCE_MM = 40  # blocks lie some 25 mm apart; where none matched, the lung itself has changed
MIN_CONFIDENCE = 0.002  # of a mark that the second look takes up
# How much of a nodule's density the other scan must show at its place, for it to be there too.
MIN_SHARE_WITH_MARK, MIN_SHARE_WITHOUT_MARK = 0.15, 0.5


@dataclass(frozen=True, eq=False)
class AnalysedScan:
    """One scan with what was found in it.

    `marks` include those too weak to be among `nodules`. `imaged` is false for slices that fill a gap.
    `lobes` spares dividing the lungs again.
    """

    scan: Volume
    imaged: NDArray[np.bool_]
    thickness_mm: float
    lungs: Lungs
    airless: Sequence[Side]
    marks: Sequence[Mark]
    nodules: tuple[Nodule, ...]
    opacities: tuple[Opacity, ...] = ()
    small_lung: Side | None = None
    lobes: LobeMap | None = None

    @classmethod
    def restored(
        cls, found: Examination, scan: Volume, imaged: NDArray[np.bool_], thickness_mm: float, lungs: Lungs
    ) -> Self:
        """Join a scan with what an earlier analysis found in it."""
        marks = [Mark(c.center_mm, c.diameter_mm, c.confidence, c.extent) for c in found.candidates]
        findings = found.nodules, found.opacities, found.small_lung
        return cls(scan, imaged, thickness_mm, lungs, found.airless, marks, *findings)

    def examination(self, with_lobes: bool = False) -> Examination:
        """Give what was found, without the scan."""
        lungs = self.lungs
        return Examination(
            outline_lungs(lungs, self.lobes if with_lobes else None),
            pixel_checksum(lungs),
            tuple(Candidate(m.center_mm, m.diameter_mm, m.confidence, m.extent) for m in self.marks),
            self.nodules,
            self.opacities,
            tuple(self.airless),
            self.small_lung,
        )

    def lobe_map(self, models: Models) -> LobeMap:
        """Give the scan's lobes, as far as they have been worked out."""
        return self.lobes or find_lobes(
            self.scan, self.lungs.without_slices(self.scan, ~self.imaged), models["lobes"]
        )

    def shows(self, place_mm: Point, radius_mm: float) -> bool:
        """Tell whether a nodule there would lie in imaged slices, and in lung that holds air."""
        index, reach = self.scan.to_index(place_mm)[0], radius_mm / self.scan.spacing_mm[0]
        first, last = round(index - reach), round(index + reach)
        if first < 0 or last >= len(self.imaged) or not self.imaged[first : last + 1].all():
            return False
        around = place_mm + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * (radius_mm + 4)
        return bool(self.lungs.labels.at(around).any() and self.scan.holds(place_mm))


def pixel_checksum(lungs: Lungs) -> int:
    """Tell a scan's pixels from any others, by the coarse copy in which its lungs were found."""
    return zlib.crc32(np.ascontiguousarray(lungs.hu).data)


def match_nodules(
    current: AnalysedScan,
    prior: AnalysedScan,
    models: Models,
    method: Method,
    registration: Registration | None = None,
) -> tuple[tuple[Nodule, ...], tuple[AbsentNodule, ...]]:
    """Give the current nodules with their histories, and the prior's nodules that are not seen now.

    A mark of the prior that is still there joins the nodules, however doubtful. `registration` maps the
    current scan to the prior; without one it is worked out, which may raise `RegistrationError`.
    """
    registration = registration or register(current.lungs, prior.lungs)
    histories = find_histories(current, prior, models, method, registration)
    nodules = [
        replace(each, history=history) for each, history in zip(current.nodules, histories, strict=True)
    ]
    inverse, absent = registration.inverse(), []
    lobes = current.lobe_map(models)
    for before in prior.nodules:
        if any(history.before is before for history in histories):
            continue
        place, shown, found = _second_look(before, prior, current, inverse, lobes, models, method)
        if not found:
            absent.append(AbsentNodule(before, place, shown))
            continue
        overlapping = [i for i, each in enumerate(nodules) if outlines_overlap(found.outline, each.outline)]
        if not overlapping:
            found = replace(found, confidence=(before.confidence + found.confidence) / 2)
            nodules.append(replace(found, history=_history(found, before, current, prior, registration)))
        elif not (same := nodules[overlapping[0]]).before:
            nodules[overlapping[0]] = replace(
                same, history=_history(same, before, current, prior, registration)
            )
    return number_by_priority(nodules), tuple(absent)


def find_histories(
    current: AnalysedScan, earlier: AnalysedScan, models: Models, method: Method, registration: Registration
) -> list[History]:
    """Say, for each current nodule in order, what one earlier scan shows at its place."""
    pairs, histories = _pairs(current.nodules, earlier.nodules, registration), []
    lobes = earlier.lobe_map(models)
    for index, nodule in enumerate(current.nodules):
        if index in pairs:
            histories.append(_history(nodule, earlier.nodules[pairs[index]], current, earlier, registration))
            continue
        place, shown, before = _second_look(nodule, current, earlier, registration, lobes, models, method)
        if before:
            histories.append(_history(nodule, before, current, earlier, registration))
        else:
            histories.append(History(Change.NEW if shown else None, place))
    return histories


def _history(
    nodule: Nodule, before: Nodule, current: AnalysedScan, earlier: AnalysedScan, registration: Registration
) -> History:
    place_mm = registration.transform(nodule.measurements.center_mm)[0]
    gain = overlay(current.scan, earlier.scan, nodule, place_mm, before).gain
    error = growth.volume_error(before.size, nodule.size, max(current.thickness_mm, earlier.thickness_mm))
    change = growth.classify_change(before.size, nodule.size, error, gain)
    return History(change, before.measurements.center_mm, before, error)


def _pairs(nodules: Sequence[Nodule], priors: Sequence[Nodule], registration: Registration) -> dict[int, int]:
    """Pair the nodules by distance, each in one pair at most."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and most studies have no prior

    if not (nodules and priors):
        return {}
    places = registration.transform([each.measurements.center_mm for each in nodules])
    apart = distance.cdist(places, [each.measurements.center_mm for each in priors])
    radii = np.maximum.outer(*([_radius_mm(each) for each in group] for group in (nodules, priors)))
    # A small nodule may lie anywhere within the large one that it has become.
    cost = np.minimum(apart / np.maximum(SAME_PLACE_MM + radii / 2, radii), 1)
    return {int(a): int(b) for a, b in zip(*linear_sum_assignment(cost), strict=True) if cost[a, b] < 1}


def _second_look(
    nodule: Nodule,
    fixed: AnalysedScan,
    moving: AnalysedScan,
    registration: Registration,
    moving_lobes: LobeMap,
    models: Models,
    method: Method,
) -> tuple[Point, bool, Nodule | None]:
    """Find a nodule's place in the moving scan, whether that scan shows it, and what is there."""
    center, radius_mm = nodule.measurements.center_mm, _radius_mm(nodule)
    place = point(registration.transform(center)[0])
    is_anchored = registration.anchor_distance_mm(center) <= MAX_ANCHOR_DISTANCE_MM + radius_mm
    if not (is_anchored and moving.shows(place, radius_mm)):
        return place, False, None
    seen = overlay(fixed.scan, moving.scan, nodule, np.array(place))
    place, reach_mm = point(seen.place_mm), max(radius_mm, SAME_PLACE_MM - 1)
    near = [
        mark
        for mark in moving.marks
        if mark.confidence >= MIN_CONFIDENCE and math.dist(mark.center_mm, place) < reach_mm
    ]
    nearest = min(near, key=lambda each: math.dist(each.center_mm, place), default=None)
    mark = nearest or mark_at(moving.scan, place, models)
    is_marked = mark.confidence >= MIN_CONFIDENCE
    is_confirmed = nodule.earlier_verdict is not None and nodule.earlier_verdict.is_confirmed
    if seen.share <= (MIN_SHARE_WITH_MARK if is_marked or is_confirmed else MIN_SHARE_WITHOUT_MARK):
        return place, True, None
    if not is_marked:  # the detector has no opinion of its size either
        mark = replace(mark, diameter_mm=2 * radius_mm)
    (found,) = describe_nodules(moving.scan, moving.lungs, [mark], models, method, moving_lobes)
    return place, True, replace(found, number=0)


def _radius_mm(nodule: Nodule) -> float:
    return nodule.measurements.equivalent_diameter_mm / 2
