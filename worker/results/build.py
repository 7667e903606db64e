"""Every DICOM object of one result."""

from collections.abc import Collection

from pydicom import Dataset

from worker.cad.anatomy.lungs import Lungs
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import DEFAULT_RESULT_TYPES, Predecessor, ResultType
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.dicom.key_objects import key_images
from worker.results.dicom.presentation_state import presentation_state
from worker.results.dicom.secondary_capture import summary_objects
from worker.results.dicom.segmentation import segmentation
from worker.results.dicom.structured_report import structured_reports
from worker.results.findings import Findings
from worker.results.notice import build_notice
from worker.results.pictures.illustrations import illustrate
from worker.results.pictures.summary import Illustrations, summary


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

    SEG and KO need a nodule. A caller that has called `illustrate` already can pass the `pictures`.
    """
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return build_notice(findings, source, result_types, predecessor)
    if scan is None or lungs is None:
        raise ValueError("the result of an analysis needs its scan and its lungs")
    common = CommonAttributes.for_result(findings, source, predecessor)
    nodules = findings.nodules
    outlines = segmentation(common, nodules, scan) if nodules and ResultType.SEG in result_types else None
    objects = [outlines] if outlines else []
    if ResultType.SR in result_types:
        objects += structured_reports(common, findings, scan, outlines)
    if ResultType.PR in result_types:
        objects.append(presentation_state(common, findings, scan))
    if nodules and ResultType.KO in result_types:
        objects.append(key_images(common, nodules, scan))
    return objects + summary_objects(
        common, result_types, lambda: summary(common, findings, pictures or illustrate(findings, scan, lungs))
    )
