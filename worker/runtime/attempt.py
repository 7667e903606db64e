"""One attempt at one job: claim it, fetch its images, analyse them and hand in the results."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from pydicom import Dataset

from worker import pipeline
from worker.cad.networks import ModelError
from worker.intake.stack import Stack
from worker.priors.selection import PriorCandidates
from worker.protocol.identity import Predecessor
from worker.protocol.job import Assignment, JobInterrupted, JobResult, Presence
from worker.protocol.options import Options
from worker.protocol.worker_config import WorkerConfig
from worker.results.build import build_result_objects
from worker.results.findings_json import findings_json
from worker.review.record import Record
from worker.runtime.node_client import LeaseLost, NodeClient, RequestRefused
from worker.runtime.signing import sign_job
from worker.runtime.watchdog import Watchdog

log = logging.getLogger(__name__)


def run_next_job(config: WorkerConfig) -> bool:
    """Claim one job, analyse it, and hand in its result or its failure. Returns False if none waits."""
    with closing(NodeClient(config.node)) as node:
        try:
            job = node.claim(presence(config))
        except JobInterrupted as error:
            log.warning("no job: %s", error)
            return False
        if job is None:
            return False
        started = time.monotonic()
        try:
            with Watchdog(node, job) as watchdog:
                options = Options(**job.analysis, models=config.models, threads=config.threads)
                fetch = partial(_fetch, node, job)
                node.finish(job, *analyse_job(job, fetch, options, watchdog.progress))
        except LeaseLost:
            log.info("job %d: the node has taken it back", job.job)
        except (Exception, JobInterrupted) as error:
            log.exception("job %d failed", job.job)
            with suppress(JobInterrupted):
                node.fail(job, f"{type(error).__name__}: {error}")
        else:
            log.info("job %d: done in %.1f s", job.job, time.monotonic() - started)
        return True


def analyse_job(
    job: Assignment,
    fetch: Callable[[Stack], Iterable[Dataset]],
    options: Options,
    progress: Callable[[str], object],
) -> tuple[JobResult, list[Dataset]]:
    """Analyse a job's images or sign its review, and build the report and the objects for the node."""
    if job.signing:
        return sign_job(job, job.signing, fetch, progress)
    stacks = [Stack.from_json(text) for text in job.stacks]
    priors = PriorCandidates.from_json(job.priors) if job.priors else None
    priors = priors and replace(priors, records=job.prior_records)
    analysis = pipeline.analyse(stacks, fetch, options, progress, priors)
    if analysis.source is None:
        raise FileNotFoundError("the node sent none of the images")
    progress("Writing the results")
    predecessor = Predecessor.from_json(job.predecessor) if job.predecessor else None
    objects = build_result_objects(
        analysis.findings, analysis.scan, analysis.source, analysis.lungs, job.kinds, predecessor
    )
    scan = analysis.scan
    # What only the pixels showed to be lacking, a later image or series may yet make good.
    as_offered = scan is not None and scan.stack.reasons == scan.candidate.reasons
    covers_lungs, record = analysis.covers_lungs and as_offered, None
    if scan and analysis.examined:
        examination = analysis.examined.examination(with_lobes=True)
        record = Record.of(analysis.findings, examination, scan, options, covers_lungs).to_json()
    report = JobResult(
        findings=findings_json(analysis.findings, scan),
        stack=stacks.index(scan.candidate) if scan else None,
        covers_lungs=covers_lungs,
        record=record,
    )
    return report, objects


def presence(config: WorkerConfig) -> Presence:
    """Describe this worker to the node, with the digest of its weights if they can be read."""
    try:
        digest = pipeline.models_for(Options(models=config.models)).digest
    except ModelError:  # `warm_up` logs it
        return config.presence
    return config.presence.model_copy(update={"model_digest": digest})


def warm_up(config: WorkerConfig) -> None:
    """Open the models before the first job, and log any that is damaged."""
    try:
        pipeline.warm_up(Options(models=config.models, threads=config.threads))
    except ModelError as error:
        log.error("%s", error)


def _fetch(node: NodeClient, job: Assignment, stack: Stack) -> Iterable[Dataset]:
    try:
        for series_uid in stack.series_uids:
            yield from node.series(job, stack.study_uid, series_uid)
    except RequestRefused:
        if stack.study_uid == job.study_uid:  # a prior that has been deleted since is only missed
            raise
