"""The measurement report (TID 1500), laid out so that OHIF draws it and dcmqi joins it to the SEG."""

from collections.abc import Iterator, Sequence

from highdicom import sr
from pydicom import Dataset

from worker import __version__
from worker.cad.measurement.growth import doubling_time, size_difference
from worker.cad.nodule import Axis, Nodule
from worker.guidelines.advice import NoduleAdvice
from worker.intake.scan import Scan
from worker.priors.tracking import tracking_uid
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import PRODUCT, InstanceReference, ResultType, derived_uid
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes, item
from worker.results.findings import Findings
from worker.results.placement import image_number, image_of, images, key_image
from worker.results.text import changes, wording

_CONTAINS = sr.RelationshipTypeValues.CONTAINS
_OUTCOMES = {
    AnalysisStatus.ANALYSED: codes.SUCCEEDED,
    AnalysisStatus.PARTLY_ANALYSED: codes.PARTIALLY_SUCCEEDED,
    AnalysisStatus.NOT_ANALYSED: codes.FAILED,
}


def structured_reports(
    common: CommonAttributes,
    findings: Findings,
    scan: Scan | None = None,
    segmentation: Dataset | None = None,
) -> list[Dataset]:
    """Build the result's SR: one instance, or two copies if it replaces a result and has nothing to draw.

    OHIF draws the last report of a series, but if that has nothing to draw, it shows the text of the first.
    """
    reports = [_report(common, findings, scan, segmentation)]
    if common.predecessor and not findings.nodules:
        first = _report(common, findings, scan, segmentation)
        (first.InstanceNumber,) = common.front_numbers(1)
        reports.append(first)
    return reports


def _report(
    common: CommonAttributes, findings: Findings, scan: Scan | None, segmentation: Dataset | None
) -> Dataset:
    """The tree is highdicom's. Its document class is not: that would copy the whole tree twice more."""
    content = [
        *sr.LanguageOfContentItemAndDescendants(sr.CodedConcept("en", "RFC5646", "English")),
        *_device_observer(),
        sr.CodeContentItem(codes.PROCEDURE_REPORTED, codes.CT, sr.RelationshipTypeValues.HAS_CONCEPT_MOD),
    ]
    algorithm = sr.AlgorithmIdentification(PRODUCT, __version__)
    if scan and findings.nodules:
        groups = [
            group
            for nodule in findings.nodules
            for group in _groups(findings, nodule, scan, segmentation, algorithm)
        ]
        content.append(_container(codes.IMAGING_MEASUREMENTS, groups))
    content.append(_container(codes.QUALITATIVE_EVALUATIONS, [*algorithm, *_outcome(common, findings)]))

    # Under the usual title OHIF expects something to draw, and fails. Under any other it shows the text.
    title = codes.MEASUREMENT_REPORT if findings.nodules else codes.IMAGING_REPORT
    root = sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500")
    report = common.new_instance(ResultType.SR)
    report.update(root)
    report.ContentSequence = content
    report.CompletionFlag = "COMPLETE" if findings.status is AnalysisStatus.ANALYSED else "PARTIAL"
    report.CompletionFlagDescription = common.headline
    report.VerificationFlag = "UNVERIFIED"
    report.PreliminaryFlag = "PRELIMINARY"
    report.PerformedProcedureCodeSequence = []
    report.ReferencedPerformedProcedureStepSequence = []
    report.CodingSchemeIdentificationSequence = [
        item(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeUID=derived_uid("codes"))
    ]
    if scan:
        evidence = images(scan) + ([InstanceReference.to(segmentation)] if segmentation else [])
        report.CurrentRequestedProcedureEvidenceSequence = common.hierarchical_references(evidence)
    earlier = common.predecessor.objects if common.predecessor else ()
    if reports := [each for each in earlier if each.sop_class_uid == ResultType.SR.sop_class_uid]:
        report.PredecessorDocumentsSequence = common.hierarchical_references(reports)
    return report


def tracking(scan: Scan, nodule: Nodule) -> tuple[str, str]:
    """Return a nodule's tracking identifier and UID, which are the same in the SR and the SEG.

    The prefix makes OHIF list the axes as a tool's.
    """
    identifier = f"Cornerstone3DTools@^0.1.0:Bidirectional:{wording.name(nodule)}"
    return identifier, tracking_uid(scan.stack.series_uid, nodule)


def _device_observer() -> sr.ObserverContext:
    device = sr.DeviceObserverIdentifyingAttributes(
        derived_uid("device"), name=PRODUCT, manufacturer_name=PRODUCT, model_name=f"{PRODUCT} {__version__}"
    )
    return sr.ObserverContext(codes.DEVICE, device)


def _outcome(common: CommonAttributes, findings: Findings) -> Iterator[sr.ContentItem]:
    """What is said of the whole study. A measurement group without coordinates would break OHIF."""
    yield _text(codes.CONCLUSION, f"{common.headline}. {wording.meaning(findings)}")
    yield sr.CodeContentItem(codes.SUMMARY_OF_DETECTIONS, _OUTCOMES[findings.status], _CONTAINS)
    yield from (_text(codes.REASON, reason) for reason in findings.reasons)
    remarks = [wording.replaces(findings, common.predecessor), *findings.notes]
    if comparison := findings.comparison:
        yield _text(codes.COMPARISON, f"{changes.title(comparison)}. {changes.tally(findings, comparison)}")
        yield from (_text(codes.COMPARISON, each) for each in changes.absences(comparison))
        remarks += comparison.cautions
    if advice := findings.advice:
        yield _text(codes.ASSESSMENT_CATEGORY, wording.advice_title(advice))
        yield _text(codes.FOLLOW_UP, f"{advice.action} {wording.advice_basis(findings)}")
        remarks += [*advice.caveats, advice.scope]
    remarks += [wording.SUSPICION_MEANS if findings.nodules else "", wording.DISCLAIMER]
    yield from (_text(codes.COMMENT, remark) for remark in remarks if remark)


def _groups(
    findings: Findings,
    nodule: Nodule,
    scan: Scan,
    segmentation: Dataset | None,
    algorithm: sr.AlgorithmIdentification,
) -> Iterator[sr.ContainerContentItem]:
    """One group with the axes to draw (TID 1501) and one that names the segment (TID 1411).

    OHIF merges the two by their tracking UID. Slicer fills its table by position, so both start with the
    same numbers in the same order.
    """
    measured, location = nodule.measurements, nodule.location
    identifier, uid = tracking(scan, nodule)
    identity = [
        *sr.TrackingIdentifier(uid, identifier),
        sr.CodeContentItem(codes.FINDING, codes.MASS if nodule.is_mass else codes.NODULE, _CONTAINS),
        sr.FindingSite(codes.LUNG, codes.SIDES[location.side], codes.ZONES[location.zone]),
        *algorithm,
    ]
    axes = (codes.LONG_AXIS, measured.long_axis), (codes.SHORT_AXIS, measured.short_axis)
    sizes = [
        _number(codes.MEAN_DIAMETER, measured.mean_diameter_mm, codes.MM),
        _number(codes.VOLUME, measured.volume_mm3, codes.MM3, digits=0),
        _number(codes.MEAN_ATTENUATION, measured.mean_hu, codes.HU, digits=0),
    ]
    drawn = [_drawn_axis(name, axis, scan, nodule) for name, axis in axes]
    rest = [
        *_character(nodule, scan),
        *_history(findings, nodule),
        *_advice(wording.advice_for(findings, nodule)),
    ]
    # The comment is all the text that OHIF shows of a report with measurements.
    caution = " (study partly analysed)" if findings.status is AnalysisStatus.PARTLY_ANALYSED else ""
    comment = _text(codes.COMMENT, wording.label(nodule) + caution)
    yield _container(codes.MEASUREMENT_GROUP, [*identity, *drawn, *sizes, comment, *rest], "1501")

    if segmentation:
        segment = sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            nodule.number,
            source_series=sr.SourceSeriesForSegmentation(scan.stack.series_uid),
        )
        lengths = [_number(name, axis.length_mm, codes.MM) for name, axis in axes]
        yield _container(codes.MEASUREMENT_GROUP, [*identity, *segment, *lengths, *sizes], "1411")


def _drawn_axis(name: sr.CodedConcept, axis: Axis, scan: Scan, nodule: Nodule) -> sr.NumContentItem:
    """OHIF skips a number that has any child but its coordinates."""
    reference, frame = image_of(key_image(scan, nodule))
    image = sr.SourceImageForRegion(
        reference.sop_class_uid, reference.sop_instance_uid, [frame] if frame else None
    )
    # Column first, and 0, 0 is the outer corner of the first pixel.
    ends = scan.volume.to_index([axis.start_mm, axis.end_mm])[:, :0:-1] + 0.5
    number = _number(name, axis.length_mm, codes.MM)
    line = sr.CoordinatesForMeasurement("POLYLINE", ends.clip(0, scan.volume.voxels.shape[:0:-1]), image)
    number.ContentSequence = sr.ContentSequence([line])
    return number


def _character(nodule: Nodule, scan: Scan) -> Iterator[sr.ContentItem]:
    character = nodule.character
    yield _number(codes.SOLID_PART, character.solid_part_mm, codes.MM)
    yield _number(codes.CERTAINTY, 100 * nodule.confidence, codes.PERCENT)
    yield _number(codes.SUSPICION, character.suspicion, codes.NO_UNITS)
    yield from (_number(name, character.ratings[key], codes.NO_UNITS) for key, name in codes.RATINGS.items())
    yield _text(codes.SUSPICION_DEGREES, wording.degrees(nodule))
    yield sr.CodeContentItem(codes.TEXTURE, codes.TEXTURES[character.texture], _CONTAINS)
    yield sr.CodeContentItem(codes.CALCIFIED, codes.ANSWERS[character.calcified], _CONTAINS)
    yield sr.CodeContentItem(codes.TOUCHES_PLEURA, codes.ANSWERS[nodule.location.touches_pleura], _CONTAINS)
    if (number := image_number(scan, nodule)) is not None:
        yield _text(codes.IMAGE_NUMBER, str(number))


def _history(findings: Findings, nodule: Nodule) -> Iterator[sr.ContentItem]:
    """Numbers alone: OHIF cannot show a report that has coordinates in two studies."""
    if not (nodule.history and findings.comparison):
        return
    yield sr.CodeContentItem(codes.CHANGE, codes.CHANGES[nodule.change], _CONTAINS)
    if nodule.before:
        was, change = nodule.before.measurements, size_difference(nodule.before, nodule, nodule.history.error)
        yield _number(codes.PRIOR_DIAMETER, was.mean_diameter_mm, codes.MM)
        yield _number(codes.PRIOR_VOLUME, was.volume_mm3, codes.MM3, digits=0)
        yield _number(codes.DIAMETER_CHANGE, change.diameter_mm, codes.MM)
        yield _number(codes.VOLUME_CHANGE, change.volume_percent, codes.PERCENT, digits=0)
        yield _number(codes.VOLUME_ERROR, change.error_percent, codes.PERCENT, digits=0)
    for name, days in zip(
        codes.DOUBLING_TIMES, doubling_time(nodule, findings.comparison.days) or (), strict=False
    ):
        yield _number(name, days, codes.DAYS, digits=0)


def _advice(advice: NoduleAdvice | None) -> Iterator[sr.ContentItem]:
    if advice:
        yield _text(codes.ASSESSMENT_CATEGORY, advice.category)
        yield _text(codes.FOLLOW_UP, f"{advice.action} {wording.nodule_basis(advice)}")


def _container(
    name: sr.CodedConcept, content: Sequence[sr.ContentItem], template: str | None = None
) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(name, False, template, _CONTAINS)
    container.ContentSequence = sr.ContentSequence(content)
    return container


def _number(name: sr.CodedConcept, value: float, unit: sr.CodedConcept, digits: int = 1) -> sr.NumContentItem:
    return sr.NumContentItem(name, round(float(value), digits), unit, relationship_type=_CONTAINS)


def _text(name: sr.CodedConcept, text: str) -> sr.TextContentItem:
    return sr.TextContentItem(name, text, _CONTAINS)
