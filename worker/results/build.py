"""Every DICOM object of one result."""

from collections.abc import Collection

from pydicom import Dataset

from worker.cad.anatomy.lungs import Lungs
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import DEFAULT_RESULT_TYPES, Predecessor, ResultType
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.dicom.key_objects import key_images
from worker.results.dicom.measurement_groups import measurement_groups
from worker.results.dicom.presentation_state import presentation_state
from worker.results.dicom.secondary_capture import encapsulated_pdf, secondary_captures
from worker.results.dicom.segmentation import segmentation
from worker.results.dicom.structured_report import structured_reports
from worker.results.findings import Findings
from worker.results.notice import build_notice
from worker.results.omissions import Omissions
from worker.results.pictures.illustrations import illustrate
from worker.results.pictures.page import Illustrations
from worker.results.pictures.summary import summary


def build_result_objects(
    findings: Findings,
    scan: Scan | None,
    source: Dataset,
    lungs: Lungs | None,
    result_types: Collection[ResultType] = DEFAULT_RESULT_TYPES,
    predecessor: Predecessor | None = None,
    pictures: Illustrations | None = None,
) -> list[Dataset]:
    """Build the DICOM objects of a result, in the order to send them: the SEG before the SR that cites it.

    An object that cannot be built is left out, and the SR and the summary say so; those two fall back on text
    alone. A caller that has called `illustrate` already can pass the `pictures`.
    """
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return build_notice(findings, source, result_types, predecessor)
    if scan is None or lungs is None:
        raise ValueError("the result of an analysis needs its scan and its lungs")
    common, omissions = CommonAttributes.for_result(findings, source, predecessor), Omissions()
    outlines = state = selection = groups = pages = None
    if ResultType.SEG in result_types and (findings.nodules or common.follows(ResultType.SEG)):
        outlines = omissions.attempt("The segmentation", segmentation, common, findings.nodules, scan)
    if ResultType.PR in result_types:
        state = omissions.attempt("The presentation state", presentation_state, common, findings, scan)
    if ResultType.KO in result_types and (findings.has_marks or common.follows(ResultType.KO)):
        selection = omissions.attempt("The key images", key_images, common, findings, scan)
    if ResultType.SR in result_types:
        groups = omissions.attempt(
            "The report's drawn measurements", measurement_groups, findings, scan, outlines
        )
    if ResultType.SC in result_types or ResultType.PDF in result_types:
        pictures = pictures or illustrate(findings, scan, lungs)
        pages = omissions.attempt(
            "The summary's pictures", summary, common, omissions.noted(findings), scan, pictures
        )
        pages = pages or omissions.attempt("The summary", summary, common, omissions.noted(findings), scan)

    reports = captures = document = None
    if pages and ResultType.SC in result_types:
        captures = omissions.attempt("The summary", secondary_captures, common, pages)
    if pages and ResultType.PDF in result_types:
        document = omissions.attempt("The PDF", encapsulated_pdf, common, pages)
    if ResultType.SR in result_types:
        arguments = common, omissions.noted(findings), scan, groups or (), outlines
        reports = omissions.attempt("The structured report", structured_reports, *arguments)
    ordered = [outlines, *(reports or ()), state, selection, *(captures or ()), document]
    objects = [each for each in ordered if each is not None]
    lacks_report = findings.signature and ResultType.SR in result_types and not reports
    if omissions.errors and (lacks_report or not objects):
        raise omissions.errors[0]
    return objects
