"""Keeps a job's lease alive, and ends the job if it takes too long or too much memory."""

import logging
import os
import threading
import time
from contextlib import suppress
from typing import Self

import psutil

from worker.protocol.job import Assignment, JobInterrupted
from worker.runtime.node_client import LeaseLost, NodeClient, NodeUnavailable

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
RENEW_SECONDS = 1  # also how soon a superseded job stops using the processor


class Watchdog:
    """A context in which a job's lease is renewed and its limits on time and memory are enforced."""

    def __init__(self, node: NodeClient, job: Assignment) -> None:
        self._node = node
        self._job = job
        self._stage = "Starting"
        self._lost = False
        self._over = threading.Event()

    def __enter__(self) -> Self:
        for loop in (self._renew, self._enforce_limits):
            threading.Thread(target=loop, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def progress(self, stage: str) -> None:
        """Record the stage that the analysis has reached. Raises `LeaseLost` if the job was taken back."""
        self._stage = stage
        if self._lost:
            raise LeaseLost("the node has taken the job back")

    def _renew(self) -> None:
        while not self._lost and not self._over.wait(min(RENEW_SECONDS, self._job.lease_seconds / 6)):
            try:
                self._node.renew(self._job, self._stage)
            except LeaseLost:
                self._lost = True
            except NodeUnavailable:
                continue

    def _enforce_limits(self) -> None:
        job, process, started = self._job, psutil.Process(), time.monotonic()
        while not self._over.wait(POLL_SECONDS):
            if time.monotonic() - started > job.time_limit_seconds:
                self._abort(f"it took longer than jobs.time_limit_seconds ({job.time_limit_seconds:g})")
            if process.memory_info().rss > job.memory_limit_mb << 20:
                self._abort(f"it needed more than jobs.memory_limit_mb ({job.memory_limit_mb})")

    def _abort(self, error: str) -> None:
        """Report the failure and end the process, as native code cannot be stopped. Celery starts another."""
        log.error("job %d: %s", self._job.job, error)
        with suppress(JobInterrupted):
            self._node.fail(self._job, error)
        os._exit(1)
