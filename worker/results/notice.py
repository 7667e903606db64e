"""The objects that say a study was not analysed. They need one header, and nothing that reads pixels."""

from collections.abc import Collection

from pydicom import Dataset

from worker.protocol.identity import DEFAULT_RESULT_TYPES, Predecessor, ResultType
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.dicom.secondary_capture import summary_objects
from worker.results.dicom.structured_report import structured_report
from worker.results.findings import Findings
from worker.results.pictures.summary import summary


def build_notice(
    findings: Findings,
    source: Dataset,
    kinds: Collection[ResultType] = DEFAULT_RESULT_TYPES,
    predecessor: Predecessor | None = None,
) -> list[Dataset]:
    """Of `kinds`, only SR, SC and PDF can carry a notice."""
    envelope = CommonAttributes.around(findings, source, predecessor)
    objects = [structured_report(envelope, findings)] if ResultType.SR in kinds else []
    return objects + summary_objects(envelope, kinds, lambda: summary(envelope, findings))
