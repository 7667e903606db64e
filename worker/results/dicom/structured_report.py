"""The structured report (TID 1500): its header, and what it says of the whole study."""

from collections.abc import Iterator, Sequence

from highdicom import sr
from pydicom import Dataset

from worker import __version__
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import PRODUCT, InstanceReference, ResultType, derived_uid
from worker.protocol.options import Guideline
from worker.results.dicom import codes, verification
from worker.results.dicom.common_attributes import CommonAttributes, item, short_text
from worker.results.dicom.content_items import code, container, text
from worker.results.findings import Findings
from worker.results.placement import images
from worker.results.subject import can_encode, subject_of
from worker.results.text import changes, wording
from worker.results.text.report_text import report_text

_OUTCOMES = {
    AnalysisStatus.ANALYSED: codes.SUCCEEDED,
    AnalysisStatus.PARTLY_ANALYSED: codes.PARTIALLY_SUCCEEDED,
    AnalysisStatus.NOT_ANALYSED: codes.FAILED,
}


def structured_reports(
    common: CommonAttributes,
    findings: Findings,
    scan: Scan | None = None,
    groups: Sequence[sr.ContainerContentItem] = (),
    segmentation: Dataset | None = None,
) -> list[Dataset]:
    """Build the result's SR: one instance, or two copies if it replaces a result and has no `groups` to draw.

    OHIF draws the last report of a series, but if that has nothing to draw, it shows the text of the first.
    """
    reports = [_report(common, findings, scan, groups, segmentation)]
    if common.predecessor and not groups:
        first = _report(common, findings, scan, groups, segmentation)
        (first.InstanceNumber,) = common.front_numbers(1)
        reports.append(first)
    return reports


def algorithm_identification(findings: Findings) -> sr.AlgorithmIdentification:
    """Name the software and the weights that made the findings."""
    parameters = [f"model_digest={findings.model_digest}"] if findings.model_digest else None
    return sr.AlgorithmIdentification(PRODUCT, __version__, parameters)


def _report(
    common: CommonAttributes,
    findings: Findings,
    scan: Scan | None,
    groups: Sequence[sr.ContainerContentItem],
    segmentation: Dataset | None,
) -> Dataset:
    """Build one SR from highdicom's items. Its document class would copy the whole tree twice more."""
    outcome = list(_outcome(common, findings, scan))
    content = [
        *sr.LanguageOfContentItemAndDescendants(sr.CodedConcept("en", "RFC5646", "English")),
        *(verification.person_observer(findings.signature) if findings.signature else ()),
        *_device_observer(),
        sr.CodeContentItem(codes.PROCEDURE_REPORTED, codes.CT, sr.RelationshipTypeValues.HAS_CONCEPT_MOD),
    ]
    if groups:
        content.append(container(codes.IMAGING_MEASUREMENTS, groups))
    content.append(container(codes.QUALITATIVE_EVALUATIONS, [*algorithm_identification(findings), *outcome]))

    # Under the usual title OHIF expects something to draw, and fails. Under any other it shows the text.
    title = codes.MEASUREMENT_REPORT if groups else codes.IMAGING_REPORT
    report = common.new_instance(ResultType.SR)
    report.update(sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500"))
    report.ContentSequence = content
    signature = findings.signature
    texts = [each.get("TextValue", "") for each in outcome] + ([signature.organisation] if signature else [])
    if not can_encode(common.subject, "".join(texts)):
        report.update(subject_of(common.source, in_utf_8=True))  # a reason may quote a series in any script
    report.CompletionFlag = "COMPLETE" if findings.status is AnalysisStatus.ANALYSED else "PARTIAL"
    report.CompletionFlagDescription = short_text(common.headline)
    report.VerificationFlag = "UNVERIFIED"
    report.PreliminaryFlag = "PRELIMINARY"
    if signature:
        verification.verify(report, signature)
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


def _device_observer() -> sr.ObserverContext:
    device = sr.DeviceObserverIdentifyingAttributes(
        derived_uid("device"), name=PRODUCT, manufacturer_name=PRODUCT, model_name=f"{PRODUCT} {__version__}"
    )
    return sr.ObserverContext(codes.DEVICE, device)


def _outcome(common: CommonAttributes, findings: Findings, scan: Scan | None) -> Iterator[sr.ContentItem]:
    """List what is said of the whole study. As a measurement group it would break OHIF."""
    yield text(codes.CONCLUSION, f"{common.headline}. {wording.meaning(findings)}")
    yield code(codes.SUMMARY_OF_DETECTIONS, _OUTCOMES[findings.status])
    yield from (text(codes.REASON, reason) for reason in findings.reasons)
    said = ""
    if findings.status is not AnalysisStatus.NOT_ANALYSED:
        report = report_text(findings, scan)
        said = f"{report.findings}\n{report.impression}"
        yield text(codes.FINDINGS, report.findings)
        yield text(codes.IMPRESSION, report.impression)
    remarks = [wording.replaces(findings, common.predecessor), *findings.notes]
    if comparison := findings.comparison:
        yield text(codes.COMPARISON, f"{changes.title(comparison)}. {changes.tally(findings, comparison)}")
        yield from (text(codes.COMPARISON, each) for each in changes.absences(comparison))
        remarks += [*changes.returned(findings), *comparison.cautions]
    if advice := findings.advice:
        yield text(codes.ASSESSMENT_CATEGORY, wording.advice_title(advice))
        if advice.guideline is Guideline.LUNG_RADS and advice.category in codes.LUNG_RADS_CATEGORIES:
            yield code(codes.LUNG_RADS, codes.LUNG_RADS_CATEGORIES[advice.category])
        if advice.modifier:
            yield code(codes.LUNG_RADS, codes.LUNG_RADS_S)
        yield text(codes.FOLLOW_UP, f"{advice.action} {wording.advice_basis(findings)}")
        if advice.if_rejected:
            yield text(codes.ALTERNATIVE, advice.if_rejected.action)
        remarks += [*advice.caveats, advice.reason, advice.scope]
    if findings.nodules and not findings.signature:
        remarks.append(wording.SUSPICION_MEANS)
    remarks += [wording.invitation(findings), wording.disclaimer(findings)]
    yield from (text(codes.COMMENT, remark) for remark in remarks if remark not in said)
