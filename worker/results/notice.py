"""The objects that say a study was not analysed. They need one header, and nothing that reads pixels."""

from collections.abc import Collection

from pydicom import Dataset

from worker.findings import Findings
from worker.results.captures import summary_objects
from worker.results.envelope import Envelope
from worker.results.identity import DEFAULT_KINDS, Kind, Predecessor
from worker.results.structured_report import structured_report
from worker.results.summary import summary


def notice(
    findings: Findings,
    source: Dataset,
    kinds: Collection[Kind] = DEFAULT_KINDS,
    predecessor: Predecessor | None = None,
) -> list[Dataset]:
    """Of `kinds`, only SR, SC and PDF can carry a notice."""
    envelope = Envelope.around(findings, source, predecessor)
    objects = [structured_report(envelope, findings)] if Kind.SR in kinds else []
    return objects + summary_objects(envelope, kinds, lambda: summary(envelope, findings))
