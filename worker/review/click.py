"""What lies where a reader has clicked: outlined, measured and sought in the prior, from a few slices."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from worker.cad.anatomy.lungs import AERATED_HU, SEARCH_MARGIN_MM
from worker.cad.detection.detect import Mark, mark_at
from worker.cad.examination import Examination
from worker.cad.measurement import resize
from worker.cad.measurement.describe import describe_nodules
from worker.cad.measurement.lung_outline import restore_lungs
from worker.cad.measurement.measure import SOLID_HU, locate
from worker.cad.measurement.outline import SoftOutline
from worker.cad.measurement.overlap import subtract_outline
from worker.cad.methods import METHODS
from worker.cad.networks import Models
from worker.cad.nodule import Characteristics, History, Measurements, Nodule, Texture
from worker.cad.registration.match import AnalysedScan, find_histories
from worker.cad.registration.register import Registration
from worker.cad.resample import upright
from worker.cad.volume import Point, Volume, point
from worker.intake.scan import Scan
from worker.priors import timeline
from worker.protocol.review import Click, ClickAnswer, ClickOutcome, Region
from worker.results.text import lesions
from worker.review import codec
from worker.review.corrections import history_from
from worker.review.marks import added_marks, prior_id, recorded_marks
from worker.review.record import Record

AIM_MM = 2.0  # a click may miss a nodule that the detector sees by this much
# Over the lung nearby. A fine vessel is as faint as the faintest ground glass, but never as broad.
MIN_CONTRAST_HU, MIN_SMALL_CONTRAST_HU = 60, 300
MIN_CONFIDENCE = 0.002  # under it the detector takes a thing for a vessel or a scar
_NEARBY_MM = 20
_SMALL_MM = 5.0
_BY_HAND = "To add a nodule here all the same, give its diameter."


def measure_click(
    record: Record,
    click: Click,
    measured: Mapping[str, str],
    voxels: Mapping[Region, NDArray],
    models: Models,
) -> ClickAnswer:
    """Answer a click. `measured` are the nodules added so far, and `voxels` those of `regions_for`."""
    place, grid = click.point_mm, record.scan.volume
    parts = {region.scan: (region, hu) for region, hu in voxels.items()}
    if not grid.holds(place) or record.scan.blank[round(grid.to_index(place)[0])]:
        return ClickAnswer(outcome=ClickOutcome.OUTSIDE, message="No image shows this place.")
    current = _restored(record.scan, record.examination, *parts["current"])
    marks = recorded_marks(record) | added_marks(measured)
    if click.diameter_mm:
        nodule, doubt = _ball(current, place, click.diameter_mm), ""
    elif there := next((mark for mark, each in marks.items() if _gap_mm(each, grid, place) == 0), None):
        return _existing(there)
    else:
        found = _outlined(record, current, place, models)
        if isinstance(found, ClickAnswer):
            return found
        nodule, doubt = found
        for mark, other in marks.items():
            if not subtract_outline(nodule.outline, other.outline):
                return _existing(mark)
    unsought = ""
    if record.prior_scan and record.prior_detail and "prior" in parts:
        prior = _restored(record.prior_scan, record.prior_detail.examination, *parts["prior"])
        nodule = _sought(record, nodule, current, prior, models)
    elif record.prior:
        nodule = replace(nodule, history=History(None, point(_registration(record).transform(place)[0])))
        unsought = "It was not sought in the prior, whose images are not at hand."
    summary = lesions.summary(nodule)
    return ClickAnswer(
        outcome=ClickOutcome.DOUBTFUL if doubt else ClickOutcome.NODULE,
        message=" ".join(filter(None, (f"{summary[0].upper()}{summary[1:]}.", doubt, unsought))),
        nodule=codec.encode(nodule),
    )


def _restored(scan: Scan, found: Examination, region: Region, hu: NDArray) -> AnalysedScan:
    """Put a region in its place on the scan's grid. The rest is never written, and so takes no memory."""
    volume = Volume(np.zeros(scan.stack.shape, np.int16), scan.volume.affine)
    volume.voxels[tuple(slice(c, c + n) for c, n in zip(region.corner, region.shape, strict=True))] = hu
    lungs, lobes = restore_lungs(found.lungs, volume)
    return replace(
        AnalysedScan.restored(found, volume, ~scan.blank, scan.stack.thickness_mm, lungs), lobes=lobes
    )


def _existing(mark: str) -> ClickAnswer:
    return ClickAnswer(outcome=ClickOutcome.EXISTING, mark=mark, message=f"This is mark {mark}.")


def _outlined(
    record: Record, scan: AnalysedScan, place: Point, models: Models
) -> tuple[Nodule, str] | ClickAnswer:
    """Outline what is at a place, and say what doubt there is of it; or say why there is nothing."""
    mark = _mark(scan, place, models)
    is_doubtful = mark.confidence < MIN_CONFIDENCE
    opacities = record.analysed.lettered_opacities.items()
    opacity = next((letter for letter, each in opacities if each.extent.at(np.array([place]))[0]), None)
    if opacity and is_doubtful:
        message = f"This is opacity {opacity}. {_BY_HAND}"
        return ClickAnswer(outcome=ClickOutcome.EXISTING, mark=opacity, message=message)
    around = np.add(place, np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * SEARCH_MARGIN_MM)
    is_outside = not scan.lungs.labels.at(around).any()
    if is_outside and is_doubtful:
        message = f"This place lies outside the lungs, as far as they could be found. {_BY_HAND}"
        return ClickAnswer(outcome=ClickOutcome.OUTSIDE, message=message)

    method = METHODS[record.options.method]
    for attempt in (mark, Mark(place, _SMALL_MM, mark.confidence)):  # the first may be of a neighbour
        (nodule,) = describe_nodules(scan.scan, scan.lungs, [attempt], models, method, scan.lobes)
        gap_mm = _gap_mm(nodule, scan.scan, place)
        if (gap_mm <= AIM_MM / 4 and _stands_out(nodule, scan.scan)) if is_doubtful else gap_mm <= AIM_MM:
            break
    else:
        message = f"Nothing here could be outlined as a nodule. {_BY_HAND}"
        return ClickAnswer(outcome=ClickOutcome.NOTHING, message=message)
    if is_outside:
        return nodule, "It seems to lie outside the lungs."
    return (
        nodule,
        "It may be a vessel or a scar: scroll through it, and check its outline." if is_doubtful else "",
    )


def _mark(scan: AnalysedScan, place: Point, models: Models) -> Mark:
    """Take the detector's own candidate at a place, which is centred best, or else have it look there."""
    near = [
        each for each in scan.marks if math.dist(each.center_mm, place) <= each.diameter_mm / 2 + AIM_MM / 2
    ]
    strongest = max(near, key=lambda each: each.confidence, default=None)
    return (
        strongest
        if strongest and strongest.confidence >= MIN_CONFIDENCE
        else mark_at(scan.scan, place, models)
    )


def _gap_mm(nodule: Nodule, grid: Volume, place: Point) -> float:
    """Measure how far a place lies from the nearest voxel of a nodule; within one, it is zero."""
    steps = np.abs(np.argwhere(nodule.outline.mask) + nodule.outline.corner - grid.to_index(place))
    return float(np.linalg.norm((steps - 0.5).clip(0) * grid.spacing_mm, axis=1).min())


def _stands_out(nodule: Nodule, scan: Volume) -> bool:
    """Tell whether an outline holds more than the lung round it."""
    nearby = upright(
        scan, 2, np.add(nodule.measurements.center_mm, [[-_NEARBY_MM], [_NEARBY_MM]]), smooth=True
    )
    lung = nearby.voxels[nearby.voxels < AERATED_HU]
    contrast_hu = MIN_SMALL_CONTRAST_HU if nodule.size.short_axis_mm < _SMALL_MM else MIN_CONTRAST_HU
    return not lung.size or nodule.measurements.mean_hu >= np.median(lung) + contrast_hu


def _ball(scan: AnalysedScan, place: Point, diameter_mm: float) -> Nodule:
    """Make a round nodule of a given size. Only its texture and its place are read from the images."""
    ball = resize.ball(scan.scan, place, diameter_mm)
    center = point(np.add(ball.long_axis.start_mm, ball.long_axis.end_mm) / 2)
    hu = scan.scan.voxels[ball.outline.box][ball.outline.mask]
    slice_index = round(scan.scan.to_index(center)[0])
    measurements = Measurements(
        center, slice_index, ball.long_axis, ball.short_axis, ball.volume_mm3, float(hu.mean())
    )
    reach_mm = diameter_mm / 2 + SEARCH_MARGIN_MM
    patch = upright(scan.scan, 1, np.add(center, [[-reach_mm], [reach_mm]]))
    offsets_mm = patch.to_patient(np.moveaxis(np.indices(patch.voxels.shape), 0, -1)) - center
    share = Volume((np.linalg.norm(offsets_mm, axis=-1) <= diameter_mm / 2).astype(np.float32), patch.affine)
    assert scan.lobes
    location = locate(SoftOutline(share, patch.voxels, np.zeros(0)), scan.lungs, scan.lobes)
    # Solid is the more careful guess wherever any of it may be, and the reader can correct it.
    is_solid = np.percentile(hu, 90) > SOLID_HU
    texture, solid_mm = (Texture.SOLID, ball.long_axis.length_mm) if is_solid else (Texture.NON_SOLID, 0.0)
    return Nodule(
        0, 0.0, ball.outline, measurements, location, Characteristics(texture, solid_mm, False, {}, ())
    )


def _sought(
    record: Record, nodule: Nodule, current: AnalysedScan, prior: AnalysedScan, models: Models
) -> Nodule:
    """Give a nodule its history, from the prior and from what the prior's own result knew."""
    comparison, detail, prior_scan = record.analysed.comparison, record.prior_detail, record.prior_scan
    assert comparison and detail and prior_scan
    taken = {prior_id(record, each.before) for each in recorded_marks(record).values()}
    prior = replace(
        prior, nodules=tuple(each for each in prior.nodules if prior_id(record, each) not in taken)
    )
    alone, method = replace(current, nodules=(nodule,)), METHODS[record.options.method]
    (history,) = find_histories(alone, prior, models, method, _registration(record))
    study_uid, known = prior_scan.stack.study_uid, History(None, history.place_mm)
    if before := history.before:
        if not before.location.lobes:
            before = replace(before, location=nodule.location)
        known = history_from(record, nodule, before)
        history = replace(history, before=before, tracking_uid=known.tracking_uid)
    nodule = timeline.with_signed_prior(replace(nodule, history=history), detail.reported, prior_scan.volume)
    category = next((each.category for each in known.observations if each.study_uid == study_uid), None)
    seen = timeline.observe(nodule.history, study_uid, comparison.day, comparison.days, category)
    return timeline.with_observations(nodule, [*known.observations, *seen], study_uid)


def _registration(record: Record) -> Registration:
    assert record.prior_detail
    return Registration(*record.prior_detail.anchors_mm, agreement=1)
