"""A signing job: the result objects of a reviewed record. Nothing is detected or measured again."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

from pydicom import Dataset

from worker.cad.anatomy.lungs import segment_lungs
from worker.intake.scan import LoadError, Scan, load_scan
from worker.intake.stack import Stack
from worker.priors.selection import patient_mismatch
from worker.protocol.identity import Predecessor
from worker.protocol.job import Assignment, JobResult
from worker.protocol.review import Signing
from worker.results.build import build_result_objects
from worker.results.findings import Findings
from worker.results.findings_json import findings_json
from worker.review.draft import draft
from worker.review.record import Record

log = logging.getLogger(__name__)

Fetch = Callable[[Stack], Iterable[Dataset]]


def sign_job(
    job: Assignment, signing: Signing, fetch: Fetch, progress: Callable[[str], object]
) -> tuple[JobResult, list[Dataset]]:
    """Build the verified result of a review. It fails unless all the reviewed images are at hand."""
    record = Record.from_json(signing.record)
    if record.stack.study_uid != job.study_uid:
        raise ValueError("the record is of another study")
    findings = draft(record, signing.review, signing.measured, signing.signature)
    progress("Reading images")
    scan = _reload(record.stack, fetch)
    source = scan.sources[0].dataset
    if record.prior_stack:
        findings = _with_prior_pictures(findings, record.prior_stack, source, fetch)
    progress("Writing the results")
    predecessor = Predecessor.from_json(job.predecessor) if job.predecessor else None
    objects = build_result_objects(findings, scan, source, segment_lungs(scan.volume), job.kinds, predecessor)
    return JobResult(
        findings=findings_json(findings, scan), stack=0, covers_lungs=record.covers_lungs
    ), objects


def _reload(stack: Stack, fetch: Fetch) -> Scan:
    scan = load_scan(stack, fetch(stack))
    if scan.stack.slices != stack.slices:
        raise LoadError("Some of the images that were reviewed are missing.")
    return replace(scan, stack=stack)


def _with_prior_pictures(findings: Findings, stack: Stack, source: Dataset, fetch: Fetch) -> Findings:
    """Give the comparison the prior's pixels. Without them it keeps its words and loses its pictures."""
    assert findings.comparison
    try:
        prior = _reload(stack, fetch)
    except LoadError:
        log.warning("the prior's images are not at hand, so the signed result has no pictures of it")
        return replace(findings, comparison=replace(findings.comparison, has_pixels=False))
    if patient_mismatch(source, prior.sources[0].dataset):
        raise ValueError("the prior that was compared no longer names this patient")
    return replace(findings, comparison=replace(findings.comparison, scan=prior))
