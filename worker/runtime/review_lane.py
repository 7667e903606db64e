"""The review lane: a process of each worker that answers readers' clicks, whatever the queue holds."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import closing, suppress
from functools import lru_cache
from multiprocessing.process import BaseProcess

import numpy as np

from worker import pipeline
from worker.cad.networks import ModelError
from worker.protocol.job import JobInterrupted
from worker.protocol.options import Options
from worker.protocol.review import ClickAnswer, ClickOutcome, ClickTask
from worker.protocol.worker_config import WorkerConfig
from worker.review.click import measure_click
from worker.review.record import Record
from worker.runtime.node_client import LeaseLost, NodeClient

log = logging.getLogger(__name__)

RETRY_SECONDS = 1


class ReviewLane:
    """Keeps the lane's process alive. A thread would not do: Celery forks, and a forked model hangs."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._process: BaseProcess | None = None

    def ensure_running(self) -> None:
        """Start the process, or start it again if it has ended."""
        if not (self._process and self._process.is_alive()):
            arguments = self._config, os.getpid()
            self._process = multiprocessing.get_context("fork").Process(
                target=_serve, args=arguments, daemon=True
            )
            self._process.start()


def answer_next_click(node: NodeClient, config: WorkerConfig, options: Options) -> None:
    """Wait for a click, for as long as the node holds the request, and answer it."""
    if waiting := node.next_click(config.presence):
        task, parts = waiting
        node.answer_click(task, answer(task, parts, options))


def answer(task: ClickTask, parts: list[bytes], options: Options) -> ClickAnswer:
    """Measure a click. A reader is waiting, so a fault is an answer too."""
    try:
        regions = zip(task.regions, parts, strict=True)
        voxels = {region: np.frombuffer(part, "<i2").reshape(region.shape) for region, part in regions}
        return measure_click(
            _record(task.record), task.click, task.measured, voxels, pipeline.models_for(options)
        )
    except Exception as error:
        log.exception("a click could not be measured")
        message = f"The click could not be measured ({type(error).__name__})."
        return ClickAnswer(outcome=ClickOutcome.FAILED, message=message)


@lru_cache(4)
def _record(text: str) -> Record:
    return Record.from_json(text)


def _serve(config: WorkerConfig, parent: int) -> None:
    for each in (signal.SIGTERM, signal.SIGINT):  # Celery's handlers came with the fork
        signal.signal(each, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    options = Options(models=config.models, threads=1)
    with suppress(ModelError):  # the other processes log it, and each click will say that it failed
        pipeline.warm_up(options)
    with closing(NodeClient(config.node)) as node:
        while True:
            try:
                answer_next_click(node, config, options)
            except LeaseLost:
                continue  # the reader has stopped waiting
            except JobInterrupted:
                time.sleep(RETRY_SECONDS)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
