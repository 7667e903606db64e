"""All that the node writes itself: notices of "not analysed" and of withdrawal, and rejection notes.

They need one header of the study, and nothing that reads pixels.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydicom import Dataset

from worker.protocol.identity import DEFAULT_RESULT_TYPES, Predecessor, ResultType
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.dicom.rejection_note import rejection_note
from worker.results.dicom.secondary_capture import encapsulated_pdf, secondary_captures
from worker.results.dicom.structured_report import structured_reports
from worker.results.findings import Findings
from worker.results.findings_json import findings_json
from worker.results.pictures.summary import summary

__all__ = ["Notice", "build_notice", "not_analysed_notice", "rejection_note", "withdrawal_notice"]


@dataclass(frozen=True)
class Notice:
    """The DICOM objects of a result without an analysis, and the content of its `findings.json`."""

    objects: list[Dataset]
    findings: dict[str, Any]


def not_analysed_notice(
    source: Dataset,
    study_uid: str,
    reasons: Sequence[str],
    result_types: Collection[ResultType] = DEFAULT_RESULT_TYPES,
    predecessor: Predecessor | None = None,
) -> Notice:
    """Build the result that says why a study was not analysed. `source` is any header of the study."""
    findings = Findings.not_analysed(study_uid, *reasons)
    return Notice(build_notice(findings, source, result_types, predecessor), findings_json(findings))


def withdrawal_notice(
    source: Dataset,
    result: Predecessor,
    result_types: Collection[ResultType] = DEFAULT_RESULT_TYPES,
    reason: str = "An administrator withdrew it.",
) -> list[Dataset]:
    """Build the objects that stand in front of a withdrawn result in an archive that cannot hide it.

    A later result of the study must take these objects as its predecessor.
    """
    findings = replace(Findings.not_analysed(str(source.StudyInstanceUID), reason), withdrawn=True)
    return build_notice(findings, source, result_types, result)


def build_notice(
    findings: Findings,
    source: Dataset,
    result_types: Collection[ResultType] = DEFAULT_RESULT_TYPES,
    predecessor: Predecessor | None = None,
) -> list[Dataset]:
    """Build the DICOM objects for findings that have no scan. Only SR, SC and PDF can carry them."""
    common = CommonAttributes.for_result(findings, source, predecessor)
    objects = structured_reports(common, findings) if ResultType.SR in result_types else []
    pages = summary(common, findings) if {ResultType.SC, ResultType.PDF} & set(result_types) else []
    if ResultType.SC in result_types:
        objects += secondary_captures(common, pages)
    if ResultType.PDF in result_types:
        objects.append(encapsulated_pdf(common, pages))
    return objects
