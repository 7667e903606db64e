"""The SR's groups for each nodule and opacity, laid out so that OHIF draws them and dcmqi finds the SEG."""

from collections.abc import Iterator

import numpy as np
from highdicom import sr
from pydicom import Dataset

from worker.cad.measurement.growth import doubling_time, size_difference
from worker.cad.measurement.measure import section_axes
from worker.cad.nodule import Axis, Location, Nodule, Opacity
from worker.guidelines.advice import NoduleAdvice
from worker.intake.scan import Scan, SourceImage
from worker.priors.tracking import tracking_uid
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import derived_uid
from worker.results.dicom import codes
from worker.results.dicom.content_items import code, container, number, text
from worker.results.dicom.structured_report import algorithm_identification
from worker.results.findings import Findings
from worker.results.placement import image_number, image_of, key_image, opacity_focus_mm
from worker.results.text import changes, lesions, wording

_OHIF_TOOL = "Cornerstone3DTools@^0.1.0:Bidirectional"  # makes OHIF list a group's axes as a tool's


def measurement_groups(
    findings: Findings, scan: Scan, segmentation: Dataset | None
) -> list[sr.ContainerContentItem]:
    """Build the groups of all nodules, then those of the opacities.

    Slicer fills its table by position, so every group starts with the same numbers in the same order.
    """
    algorithm = algorithm_identification(findings)
    groups: list[sr.ContainerContentItem] = []
    for nodule in findings.nodules:
        groups += _nodule_groups(findings, nodule, scan, segmentation, algorithm)
    for letter in findings.lettered_opacities:
        groups.append(_opacity_group(findings, letter, scan, algorithm))
    return groups


def tracking(scan: Scan, nodule: Nodule) -> tuple[str, str]:
    """Return a nodule's tracking identifier and UID, which are the same in the SR and the SEG."""
    return f"{_OHIF_TOOL}:{lesions.identifier(nodule)}", tracking_uid(scan.stack.series_uid, nodule)


def _nodule_groups(
    findings: Findings,
    nodule: Nodule,
    scan: Scan,
    segmentation: Dataset | None,
    algorithm: sr.AlgorithmIdentification,
) -> Iterator[sr.ContainerContentItem]:
    """Build one group with the axes to draw (TID 1501) and one that names the segment (TID 1411).

    OHIF merges the two by their tracking UID.
    """
    measured, image = nodule.measurements, key_image(scan, nodule)
    identifier, uid = tracking(scan, nodule)
    identity = [
        *sr.TrackingIdentifier(uid, identifier),
        code(codes.FINDING, codes.MASS if nodule.is_mass else codes.NODULE),
        _finding_site(nodule.location),
        *algorithm,
    ]
    axes = (codes.LONG_AXIS, measured.long_axis), (codes.SHORT_AXIS, measured.short_axis)
    sizes = [
        number(codes.MEAN_DIAMETER, measured.mean_diameter_mm, codes.MM),
        number(codes.VOLUME, measured.volume_mm3, codes.MM3, digits=0),
        number(codes.MEAN_ATTENUATION, measured.mean_hu, codes.HU, digits=0),
    ]
    content = [
        *identity,
        *(_drawn_axis(name, axis, scan, image) for name, axis in axes),
        *sizes,
        _comment(findings, lesions.label(nodule)),
        *_character(nodule),
        *_place(nodule.location, image),
        *_history(findings, nodule),
        *_advice(wording.advice_for(findings, nodule), nodule.confirmation is not None),
    ]
    yield container(codes.MEASUREMENT_GROUP, content, "1501")

    if segmentation:
        segment = sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            nodule.number,
            source_series=sr.SourceSeriesForSegmentation(image_of(image)[0].series_uid),
        )
        lengths = [number(name, axis.length_mm, codes.MM) for name, axis in axes]
        yield container(codes.MEASUREMENT_GROUP, [*identity, *segment, *lengths, *sizes], "1411")


def _opacity_group(
    findings: Findings, letter: str, scan: Scan, algorithm: sr.AlgorithmIdentification
) -> sr.ContainerContentItem:
    """Build an opacity's group. It has the coarse mask's axes because OHIF lists only what it can draw."""
    opacity = findings.lettered_opacities[letter]
    extent, image = opacity.extent, key_image(scan, opacity)
    section = round(extent.to_index(opacity_focus_mm(opacity))[0])
    long_axis, short_axis = section_axes(extent, section, extent.voxels[section].astype(np.float32), 0.5)
    name = lesions.opacity_name(letter)
    uid = derived_uid("opacity", scan.stack.series_uid, *(f"{mm:.0f}" for mm in opacity.center_mm), letter)
    content = [
        *sr.TrackingIdentifier(uid, f"{_OHIF_TOOL}:{name}"),
        code(codes.FINDING, codes.OPACITIES[opacity.kind]),
        _finding_site(opacity),
        *algorithm,
        _drawn_axis(codes.LONG_AXIS, long_axis, scan, image, digits=0),
        _drawn_axis(codes.SHORT_AXIS, short_axis, scan, image, digits=0),
        number(codes.MEAN_DIAMETER, (long_axis.length_mm + short_axis.length_mm) / 2, codes.MM, digits=0),
        number(codes.VOLUME, 1000 * opacity.volume_ml, codes.MM3, digits=-2),
        _comment(findings, lesions.opacity_label(letter, opacity)),
        *_place(opacity, image),
    ]
    return container(codes.MEASUREMENT_GROUP, content, "1501")


def _finding_site(place: Location | Opacity) -> sr.FindingSite:
    return sr.FindingSite(codes.anatomic_region(place.lobes), codes.SIDES[place.side])


def _comment(findings: Findings, label: str) -> sr.TextContentItem:
    """Build a group's comment, which is all the text that OHIF shows of a report with measurements."""
    is_partial = findings.status is AnalysisStatus.PARTLY_ANALYSED
    return text(codes.COMMENT, f"{label} (study partly analysed)" if is_partial else label)


def _drawn_axis(
    name: sr.CodedConcept, axis: Axis, scan: Scan, source: SourceImage, digits: int = 1
) -> sr.NumContentItem:
    """Build a length with its line. OHIF skips a number that has any child but its coordinates."""
    reference, frame = image_of(source)
    image = sr.SourceImageForRegion(
        reference.sop_class_uid, reference.sop_instance_uid, [frame] if frame else None
    )
    # Column first, and 0, 0 is the outer corner of the first pixel.
    ends = scan.volume.to_index([axis.start_mm, axis.end_mm])[:, :0:-1] + 0.5
    length = number(name, axis.length_mm, codes.MM, digits)
    line = sr.CoordinatesForMeasurement("POLYLINE", ends.clip(0, scan.volume.voxels.shape[:0:-1]), image)
    length.ContentSequence = sr.ContentSequence([line])
    return length


def _character(nodule: Nodule) -> Iterator[sr.ContentItem]:
    character, measured = nodule.character, nodule.measurements
    yield number(codes.SOLID_PART, character.solid_part_mm, codes.MM)
    if not nodule.confirmation:
        yield number(codes.CONFIDENCE, lesions.confidence_percent(nodule), codes.PERCENT)
        yield number(codes.SUSPICION, character.suspicion, codes.NO_UNITS)
        yield from (
            number(name, character.ratings[key], codes.NO_UNITS) for key, name in codes.RATINGS.items()
        )
    yield number(codes.LONGEST_DIAMETER, measured.longest_diameter_mm, codes.MM)
    yield number(codes.CORE_ATTENUATION, lesions.attenuation_hu(nodule), codes.HU, digits=0)
    if nodule.confirmation:  # a reader does not sign for the detector's guesses
        yield text(codes.READING, lesions.reading(nodule))
    else:
        yield text(codes.SUSPICION_DEGREES, lesions.degrees(nodule))
        yield code(codes.CERTAINTY, codes.CERTAINTIES[nodule.certainty])
    yield code(codes.TEXTURE, codes.TEXTURES[character.texture])
    yield from (code(codes.FORM, codes.FORMS[form]) for form in character.form)
    yield code(codes.CALCIFICATION, codes.ANSWERS[character.calcified])
    yield code(codes.TOUCHES_PLEURA, codes.ANSWERS[nodule.location.touches_pleura])


def _place(place: Location | Opacity, image: SourceImage) -> Iterator[sr.ContentItem]:
    if len(place.lobes) > 1:
        yield from (code(codes.POSSIBLE_LOBE, codes.LOBES[lobe]) for lobe in place.lobes)
    if (shown_as := image_number(image)) is not None:
        yield text(codes.IMAGE_NUMBER, str(shown_as))


def _history(findings: Findings, nodule: Nodule) -> Iterator[sr.ContentItem]:
    """List a nodule's change, without coordinates: OHIF cannot show a report that has them in two studies."""
    if not (nodule.history and findings.comparison):
        return
    yield code(codes.CHANGE, codes.CHANGES[nodule.change])
    yield text(codes.HISTORY, changes.sentence(nodule, findings.comparison))
    if nodule.before:
        was, change = nodule.before.measurements, size_difference(nodule.before, nodule, nodule.history.error)
        yield number(codes.PRIOR_DIAMETER, was.mean_diameter_mm, codes.MM)
        yield number(codes.PRIOR_VOLUME, was.volume_mm3, codes.MM3, digits=0)
        yield number(codes.DIAMETER_CHANGE, change.diameter_mm, codes.MM)
        yield number(codes.VOLUME_CHANGE, change.volume_percent, codes.PERCENT, digits=0)
        yield number(codes.VOLUME_ERROR, change.error_percent, codes.PERCENT, digits=0)
    times = doubling_time(nodule, findings.comparison.days) or ()
    yield from (
        number(name, days, codes.DAYS, 0) for name, days in zip(codes.DOUBLING_TIMES, times, strict=False)
    )


def _advice(advice: NoduleAdvice | None, is_confirmed: bool) -> Iterator[sr.ContentItem]:
    if advice:
        yield text(codes.ASSESSMENT_CATEGORY, advice.category)
        yield text(codes.FOLLOW_UP, f"{advice.action} {wording.nodule_basis(advice, is_confirmed)}")
        yield from (text(codes.ALTERNATIVE, option.action) for option in advice.options)
