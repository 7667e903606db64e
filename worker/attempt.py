"""One attempt at one job: claim it, fetch its images, analyse them and hand in the results."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from pydicom import Dataset

from worker import pipeline
from worker.client import LeaseLost, NodeClient
from worker.intake.stack import Stack
from worker.job import Assignment, Interrupted, Report
from worker.options import Options
from worker.results.build import build
from worker.results.findings_json import findings_json
from worker.results.identity import Predecessor
from worker.setup import Setup
from worker.watchdog import Watchdog

log = logging.getLogger(__name__)


def take_a_job(setup: Setup) -> None:
    with closing(NodeClient(setup.node)) as node:
        try:
            job = node.claim(setup.presence)
        except Interrupted as error:
            log.warning("no job: %s", error)
            return
        if job is None:
            return
        started = time.monotonic()
        try:
            with Watchdog(node, job) as watchdog:
                _work(setup, node, job, watchdog)
        except LeaseLost:
            log.info("job %d: the node has taken it back", job.job)
        except (Exception, Interrupted) as error:
            log.exception("job %d failed", job.job)
            with suppress(Interrupted):
                node.fail(job, f"{type(error).__name__}: {error}")
        else:
            log.info("job %d: done in %.1f s", job.job, time.monotonic() - started)


def _work(setup: Setup, node: NodeClient, job: Assignment, watchdog: Watchdog) -> None:
    def fetch(stack: Stack) -> Iterator[Dataset]:
        datasets = node.series(job, stack.series_uid)
        while datasets:  # each is let go as soon as its pixels are in the volume
            yield datasets.pop()

    stacks = [Stack.from_json(text) for text in job.stacks]
    options = Options(**job.analysis, models=setup.models, threads=setup.threads)
    analysis = pipeline.analyse(stacks, fetch, options, watchdog.progress)
    watchdog.progress("results")
    predecessor = Predecessor.from_json(job.predecessor) if job.predecessor else None
    objects = build(analysis.findings, analysis.scan, analysis.source, analysis.lungs, job.kinds, predecessor)
    report = Report(
        findings=findings_json(analysis.findings, analysis.scan),
        stack=stacks.index(analysis.scan.stack) if analysis.scan else None,
        covers_lungs=analysis.covers_lungs,
    )
    node.finish(job, report, objects)
