"""Every DICOM object of one result."""

from collections.abc import Collection

from pydicom import Dataset

from worker.cad.lungs import Lungs
from worker.findings import Findings, Status
from worker.intake.scan import Scan
from worker.results.captures import summary_objects
from worker.results.envelope import Envelope
from worker.results.identity import DEFAULT_KINDS, Kind, Predecessor
from worker.results.illustrations import illustrate
from worker.results.key_objects import key_images
from worker.results.notice import notice
from worker.results.presentation import presentation_state
from worker.results.segmentation import segmentation
from worker.results.structured_report import structured_report
from worker.results.summary import Illustrations, summary


def build(
    findings: Findings,
    scan: Scan | None,
    source: Dataset,
    lungs: Lungs | None,
    kinds: Collection[Kind] = DEFAULT_KINDS,
    predecessor: Predecessor | None = None,
    pictures: Illustrations | None = None,
) -> list[Dataset]:
    """In the order to send them: the SEG before the SR that refers to it. SEG and KO need a nodule.

    A caller that has `illustrate`d the findings already can pass the `pictures`.
    """
    if findings.status is Status.NOT_ANALYSED:
        return notice(findings, source, kinds, predecessor)
    if scan is None or lungs is None:
        raise ValueError("the result of an analysis needs its scan and its lungs")
    envelope = Envelope.around(findings, source, predecessor)
    nodules = findings.nodules
    outlines = segmentation(envelope, nodules, scan) if nodules and Kind.SEG in kinds else None
    objects = [outlines] if outlines else []
    if Kind.SR in kinds:
        objects.append(structured_report(envelope, findings, scan, outlines))
    if Kind.PR in kinds:
        objects.append(presentation_state(envelope, findings, scan))
    if nodules and Kind.KO in kinds:
        objects.append(key_images(envelope, nodules, scan))
    return objects + summary_objects(
        envelope, kinds, lambda: summary(envelope, findings, pictures or illustrate(findings, scan, lungs))
    )
