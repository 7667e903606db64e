"""`pulmonode serve`: the node with its listeners, its periodic threads, its broker and its local workers."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from dicom_node.admin.accounts import first_run_link
from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.config.settings import Settings
from dicom_node.ledger.database import LedgerUnavailable
from dicom_node.node import Node
from dicom_node.priors.finder import SEARCHES_AT_ONCE
from dicom_node.receive.scp import Scp
from dicom_node.review.refetch import FETCHES_AT_ONCE
from dicom_node.runtime.child_process import ChildProcess
from dicom_node.runtime.periodic_thread import PeriodicThread
from dicom_node.runtime.ports import claiming, listen
from dicom_node.schedule import broker, worker_config
from dicom_node.spool.retention import DAY_SECONDS
from dicom_node.web.app import create_app
from dicom_node.web.server import WebServer
from worker import __version__
from worker.protocol import logs

log = logging.getLogger(__name__)

SENDER_GRACE_SECONDS = 5
WORKER_GRACE_SECONDS = 20


def serve(settings: Settings) -> None:
    """Run the node until SIGTERM or SIGINT."""
    logs.set_up(log_format=settings.log_format)
    stop = stop_signal()
    with running(settings) as node:
        if link := first_run_link(node.ledger, settings):
            log.warning("There is no administrator yet. To become the first, open %s", link)
        gc.freeze()  # else each full collection walks all that was imported, and holds every thread for 50 ms
        stop.wait()
        log.info("stopping")


def stop_signal() -> threading.Event:
    """Return an event that SIGTERM and SIGINT set."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


@contextmanager
def running(settings: Settings) -> Iterator[Node]:
    """Start the whole service, and stop it in reverse order on leaving: senders first, the ledger last."""
    os.umask(0o077)
    directory = DataDirectory(settings.data_dir)
    directory.create()
    with ExitStack() as stack:
        stack.enter_context(directory.occupied())
        try:
            node = Node(settings)
        except (OSError, LedgerUnavailable) as error:
            raise UserError(f"data_dir: cannot use {settings.data_dir}: {error}") from error
        stack.callback(node.close)
        dicom, web = settings.dicom, settings.web
        with claiming("web", web.host, web.port):
            web_socket = stack.enter_context(listen(web.host, web.port))
        with claiming("dicom", dicom.host, dicom.port):
            scp = Scp(settings, node.reception)
        directory.node_socket.unlink(missing_ok=True)
        local_socket = stack.enter_context(
            socket.create_server(str(directory.node_socket), family=socket.AF_UNIX)
        )

        def start(name: str, step: Callable[[], bool | None], rest_seconds: float) -> None:
            stack.callback(PeriodicThread(name, step, rest_seconds).stop)

        app = create_app(node)
        stack.callback(WebServer(app, web_socket, web.tls.files.server() if web.tls else None).stop)
        stack.callback(WebServer(app, local_socket).stop)
        stack.callback(node.desk.lane.close)
        for name, outbox in node.outboxes.items():
            start(f"the outbox of {name}", outbox.step, 0.05)
        start("the check of readiness", node.readiness.step, 0.05)
        for _ in range(SEARCHES_AT_ONCE):
            start("the search for priors", node.priors.step, 0.2)
        start("the probe of queries", lambda: node.query_probe.step(node.priors.remotes), 1)
        for _ in range(FETCHES_AT_ONCE):
            start("fetching images for readers", node.desk.refetcher.step, 0.2)
        start("the watch on the clock, leases and deliveries", node.watch, 1)
        start("retention", node.retention.step, 2)
        start("the sweep of the spool", node.retention.sweep, DAY_SECONDS)
        if node.webhook:
            start("the webhook", node.webhook.step, 1)
        if node.broker_command:
            redis = ChildProcess("Redis", node.broker_command)
            stack.callback(redis.stop, 2)
            start("the watch on Redis", redis.revive, 0.5)
        node.leases.worker_ended(worker_config.LOCAL, blameless=False)
        if settings.worker.processes:
            stack.enter_context(_local_workers(node))
        start("waking workers", node.dispatcher.step, 0.05)
        threading.Thread(target=scp.serve, name="dicom", daemon=True).start()
        stack.callback(scp.stop, SENDER_GRACE_SECONDS)
        _log_start(node)
        yield node


@contextmanager
def _local_workers(node: Node) -> Iterator[None]:
    config = worker_config.local(node.settings, node.broker).model_copy(
        update={"log_level": log.getEffectiveLevel()}
    )
    # It holds secrets, so it travels in the environment and not on the command line.
    child = ChildProcess(
        "The worker", [sys.executable, "-P", "-m", "worker.tasks"], os.environ | config.as_environment()
    )

    def watch() -> None:
        if child.has_ended():
            node.leases.worker_ended(worker_config.LOCAL, blameless=False)
            child.revive()

    watcher = PeriodicThread("the watch on the worker", watch, 0.5)
    try:
        yield
    finally:
        watcher.stop()
        child.stop(WORKER_GRACE_SECONDS)
        node.leases.worker_ended(worker_config.LOCAL, blameless=True)


def _log_start(node: Node) -> None:
    settings, dicom = node.settings, node.settings.dicom
    log.info("Pulmonode %s keeps its data in %s", __version__, settings.data_dir)
    log.info(
        "DICOM: %s at %s:%d%s", dicom.ae_title, dicom.host, dicom.port, ", with TLS" if dicom.tls else ""
    )
    log.info("Web: %s", settings.web.url)
    log.info("Broker: %s", broker.describe_broker(node.broker))
    log.info("Workers here: %d", settings.worker.processes)
    if settings.destinations:
        log.info("Results go to: %s", ", ".join(node.outboxes))
    else:
        log.warning("No destination is configured, so results stay here. Add a [[destinations]] section.")
