"""The Celery worker. Its one task means "there may be work": the job itself comes from the node."""

import gc
import logging
import threading
from contextlib import closing
from typing import Any

from celery import bootsteps, signals

from worker.protocol import logs
from worker.protocol.broker import WAKE_TASK
from worker.protocol.worker_config import WorkerConfig
from worker.runtime import process_tuning
from worker.runtime.attempt import presence, run_next_job, warm_up
from worker.runtime.node_client import NodeClient, NodeUnavailable
from worker.runtime.review_lane import ReviewLane

log = logging.getLogger("worker.tasks")

PRESENCE_SECONDS = 10


def run(config: WorkerConfig) -> int:
    """Run a Celery worker until SIGTERM, finish the job in hand, and return the exit status."""
    logs.set_up(config.log_level, config.log_format)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery from replacing it
    app = config.broker.celery()
    process_tuning.defer_garbage_collection()
    gc.freeze()  # what is imported by now need never be walked again
    lane = ReviewLane(config)
    lane.ensure_running()

    @app.task(name=WAKE_TASK)
    def wake() -> None:
        if run_next_job(config):
            gc.collect()

    @signals.worker_process_init.connect(weak=False)
    def load_models(**_: Any) -> None:
        """After the fork, and in a thread, because Celery gives a child only 4 s to start."""
        threading.Thread(target=warm_up, args=(config,), daemon=True).start()

    class Announcer(bootsteps.StartStopStep):
        """Tells the node that we are here, so that it can show its workers, and tends the review lane."""

        requires = ("celery.worker.components:Timer",)

        def start(self, worker: Any) -> None:
            _announce(config)
            worker.timer.call_repeatedly(PRESENCE_SECONDS, _announce, (config,))
            worker.timer.call_repeatedly(PRESENCE_SECONDS, lane.ensure_running)

    app.steps["worker"].add(Announcer)
    worker = app.Worker(
        concurrency=config.processes,
        pool="prefork",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    log.info("worker %s is ready for %d at a time", config.name, config.processes)
    worker.start()
    return worker.exitcode or 0


def _announce(config: WorkerConfig) -> None:
    with closing(NodeClient(config.node)) as node:
        try:
            node.announce(presence(config))
        except NodeUnavailable as error:
            log.warning("%s", error)


if __name__ == "__main__":
    raise SystemExit(run(WorkerConfig.from_environment()))
