"""A record and its draft as the review page gets them."""

from base64 import b64encode
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from worker.cad.nodule import Form, Nodule, Texture
from worker.cad.volume import point
from worker.intake.scan import Scan
from worker.priors.timeline import as_signed
from worker.protocol.review import Axes, Review
from worker.protocol.review_view import (
    Draft,
    Geometry,
    Grid,
    MarkView,
    Mask,
    NoduleView,
    OpacityView,
    PriorView,
)
from worker.results.findings_json import findings_json
from worker.results.placement import key_image, opacity_focus_mm
from worker.results.text import changes, lesions, wording
from worker.results.verdicts import JudgedMark, JudgedOpacity, Origin
from worker.review.draft import draft
from worker.review.marks import prior_id, prior_marks
from worker.review.problems import problems
from worker.review.record import Record, RecordedScan


def geometry(record: Record) -> Geometry:
    """Describe the grids of a record's scans, and how they lie to each other."""
    comparison, detail, prior = record.analysed.comparison, record.prior_detail, None
    if record.prior and record.prior_scan and comparison:
        prior = _grid(record.prior, record.prior_scan, comparison.day.isoformat() if comparison.day else None)
    anchors = zip(*(each.round(1).tolist() for each in detail.anchors_mm), strict=True) if detail else ()
    return Geometry(
        current=_grid(record.current, record.scan, None),
        prior=prior,
        anchors_mm=list(anchors),
        age_years=record.stack.patient_age_years,
        sex=record.stack.patient_sex,
    )


def draft_view(record: Record, review: Review, measured: Mapping[str, str]) -> Draft:
    """Apply a review to a record, and describe the outcome. Raises `InvalidReview`."""
    findings = draft(record, review, measured)
    assert findings.verdicts
    return Draft(
        findings=findings_json(findings, record.scan),
        marks=[_mark(record, each) for each in findings.verdicts.marks],
        opacities=[_opacity(record.scan, each) for each in findings.verdicts.opacities],
        priors=list(_priors(record)),
        problems=problems(findings, review),
    )


def _grid(recorded: RecordedScan, scan: Scan, day: str | None) -> Grid:
    stack, shown = recorded.stack, np.array([each.slice_index for each in recorded.images])
    nearest = np.abs(np.arange(stack.shape[0])[:, None] - shown).argmin(axis=1)
    return Grid(
        study_uid=stack.study_uid,
        series_uid=stack.series_uid,
        study_date=day,
        description=wording.series(scan),
        shape=stack.shape,
        affine=stack.affine.tolist(),
        image_numbers=[recorded.images[k].number for k in nearest],
        blank=np.flatnonzero(scan.blank).tolist(),
    )


def _mark(record: Record, mark: JudgedMark) -> MarkView:
    nodule, prior = mark.corrected, record.prior_scan
    match = prior_id(record, nodule.before) if nodule.before else "new" if nodule.change else "not-compared"
    return MarkView(
        id=mark.id,
        origin=mark.origin.value,
        verdict=mark.verdict,
        number=mark.number,
        label=_label(lesions.summary(nodule)),
        confidence=None if mark.origin is Origin.READER else lesions.confidence_percent(mark.measured) / 100,
        nodule=_nodule(nodule, record.scan),
        match=match if nodule.history else None,
        change=nodule.change,
        prior_place_mm=nodule.history.place_mm if nodule.history else None,
        prior=_nodule(nodule.before, prior) if nodule.before and prior else None,
        hints=list(_hints(record, mark)),
    )


def _hints(record: Record, mark: JudgedMark) -> Iterator[str]:
    if earlier := changes.earlier_verdict(
        mark.measured, is_reported=mark.origin is not Origin.REJECTED_EARLIER
    ):
        yield earlier
    if features := [lesions.FORMS[form] for form in mark.measured.character.form]:
        yield f"Measured as {wording.listed(features)}."
    if mark.origin is Origin.CAD and (advice := wording.advice_for(record.analysed, mark.measured)):
        is_as_analysed = not mark.corrections
        yield from (option.action for option in advice.options if is_as_analysed)


def _opacity(scan: Scan, judged: JudgedOpacity) -> OpacityView:
    opacity = judged.corrected
    return OpacityView(
        id=judged.id,
        verdict=judged.verdict,
        letter=judged.letter,
        label=_label(f"{lesions.short_location(opacity)}, {opacity.kind}, {lesions.opacity_volume(opacity)}"),
        kind=opacity.kind.value,
        center_mm=point(opacity_focus_mm(opacity)),
        slice_index=key_image(scan, opacity).slice_index,
        mask=_mask(opacity.extent.voxels > 0, opacity.extent.affine, None),
    )


def _priors(record: Record) -> Iterator[PriorView]:
    comparison, detail, prior = record.analysed.comparison, record.prior_detail, record.prior_scan
    if not (comparison and detail and prior):
        return
    absent = {prior_id(record, each.before) for each in comparison.absent}
    for (mark, measured), place_mm in zip(prior_marks(record).items(), detail.places_mm, strict=True):
        nodule = as_signed(measured, detail.reported, prior.volume)
        label, view = _label(lesions.summary(nodule)), _nodule(nodule, prior)
        yield PriorView(id=mark, label=label, nodule=view, place_mm=place_mm, is_absent=mark in absent)


def _nodule(nodule: Nodule, scan: Scan) -> NoduleView:
    measured, size, outline, lobe = nodule.measurements, nodule.size, nodule.outline, nodule.location.lobe
    solid_mm = [max(1.0, round(mm, 1)) for mm in (size.solid_long_axis_mm, size.solid_short_axis_mm)]
    return NoduleView(
        center_mm=measured.center_mm,
        slice_index=measured.slice_index,
        mask=_mask(outline.mask, scan.volume.crop(outline.box).affine, outline.corner),
        axes_mm=[(axis.start_mm, axis.end_mm) for axis in (measured.long_axis, measured.short_axis)],
        long_mm=round(size.long_axis_mm, 1),
        short_mm=round(size.short_axis_mm, 1),
        longest_mm=round(measured.longest_diameter_mm, 1),
        volume_mm3=round(size.volume_mm3),
        texture=size.texture.value,
        solid_part=Axes(long_mm=solid_mm[0], short_mm=solid_mm[1])
        if size.texture is Texture.PART_SOLID
        else None,
        lobe=lobe.value if lobe else None,
        location=lesions.location(nodule).capitalize(),
        calcified=nodule.character.calcified,
        spiculated=Form.SPICULATION in nodule.character.form,
        cavity=Form.CAVITY in nodule.character.form,
    )


def _label(words: str) -> str:
    return words[0].upper() + words[1:]


def _mask(voxels: NDArray[np.bool_], affine: NDArray, corner: tuple[int, int, int] | None) -> Mask:
    slices, rows, columns = voxels.shape
    bits = b64encode(np.packbits(voxels).tobytes()).decode()
    return Mask(shape=(slices, rows, columns), affine=affine.tolist(), corner=corner, bits=bits)
