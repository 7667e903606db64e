"""`pulmonode check`: tries everything that the settings name, and says a line about each."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from ipaddress import ip_address
from shutil import disk_usage

from dicom_node.admin import terminal
from dicom_node.admin.provider import Provider
from dicom_node.admin.status import DestinationState
from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.config.settings import DestinationSettings, Settings
from dicom_node.deliver import outbox
from dicom_node.dicom.remote import NO_STUDY, Unreachable
from dicom_node.ledger.alarms import Alarm
from dicom_node.priors.query_probe import try_query
from dicom_node.runtime.ports import claiming, listen
from dicom_node.schedule import broker as brokers
from dicom_node.schedule import worker_config
from dicom_node.spool.files import MB
from worker.protocol import logs
from worker.protocol.options import Options
from worker.runtime.node_client import NodeClient, NodeUnavailable

Trial = Callable[[], str]


def run(settings: Settings, say: Callable[[str], None]) -> bool:
    """Try each part that the settings name, `say` a line about it, and return whether all passed."""
    logs.set_up()
    passed = True
    for name, trial in _trials(settings):
        try:
            say(f"ok    {name}: {trial()}")
        except (UserError, Unreachable, NodeUnavailable) as error:
            say(f"FAIL  {name}: {error}")
            passed = False
    return passed


def _trials(settings: Settings) -> Iterator[tuple[str, Trial]]:
    if settings.worker.processes:
        yield "models", partial(_models, settings)
    if settings.worker.node_url:
        yield "node", partial(_node, settings)
        only_a_worker = not settings.destinations
        if only_a_worker:
            yield "broker", partial(_broker, settings)
            return
    yield "disk", partial(_disk, settings)
    yield "DICOM", partial(_port, settings, "dicom")
    yield "web", partial(_port, settings, "web")
    if settings.sign_on:
        yield "sign-on", Provider(settings.sign_on, settings.web).check
    yield "broker", partial(_broker, settings)
    for destination in settings.destinations:
        yield f"destination {destination.name}", partial(_destination, settings, destination)
    for archive in settings.archives:
        yield f"priors from {archive.name}", partial(_archive, settings, archive)
    if not settings.destinations:
        yield "destinations", lambda: "none, so results will stay on this node"
    yield from _seen_by_the_node(settings)


def _disk(settings: Settings) -> str:
    """Check the data folder's rights and free space.

    It creates nothing: a folder made here might belong to another user than the node's.
    """
    folder = next(each for each in (settings.data_dir, *settings.data_dir.parents) if os.path.lexists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"data_dir: cannot write in {folder}")
    free_mb = disk_usage(folder).free // MB
    if free_mb < settings.storage.min_free_mb:
        raise UserError(f"{free_mb:,} MB free is under storage.min_free_mb, so images would be refused")
    return f"{free_mb / 1024:,.1f} GB free in {settings.data_dir}"


def _port(settings: Settings, section: str) -> str:
    listener = getattr(settings, section)
    where = f"{listener.host}:{listener.port}"
    if DataDirectory(settings.data_dir).is_occupied():
        return f"{where} was not tried, because the node is running"
    with claiming(section, listener.host, listener.port):
        listen(listener.host, listener.port).close()
    exposed = not listener.tls and not ip_address(listener.host).is_loopback
    return f"{where} is free" + (f"; without {section}.tls, nothing on it is encrypted" if exposed else "")


def _broker(settings: Settings) -> str:
    if not settings.broker.url:
        return brokers.describe_broker(None)
    broker, _ = brokers.choose_broker(settings)
    try:
        brokers.TaskPublisher(broker, 0).publish(0)
    except Exception as error:  # each transport has errors of its own
        raise UserError(f"cannot use {brokers.describe_broker(broker)}: {error}") from error
    return brokers.describe_broker(broker)


def _models(settings: Settings) -> str:
    from worker.cad.networks import ModelError
    from worker.pipeline import warm_up

    try:
        warm_up(Options(settings.analysis.method, models=settings.worker.models))
    except ModelError as error:
        raise UserError(str(error)) from error
    return f"those in {settings.worker.models} load" if settings.worker.models else "the shipped ones load"


def _destination(settings: Settings, destination: DestinationSettings) -> str:
    text = outbox.connect_any(destination, settings).echo(strict=True)
    if destination.wait_for_study:
        outbox.connect(destination, settings).has_study(NO_STUDY)
    return text


def _archive(settings: Settings, archive: DestinationSettings) -> str:
    return try_query(outbox.connect(archive, settings))


def _seen_by_the_node(settings: Settings) -> Iterator[tuple[str, Trial]]:
    """Report what only the running node knows: whom it turns away, and who fails to store its results."""
    try:
        status = terminal.status(settings)
    except UserError:
        return
    for each in status.destinations:
        if each.failing_objects or each.state is DestinationState.NOT_STORING:
            yield f"results to {each.name}", partial(_fail, each.error)
    for alarm in status.alarms:
        if alarm.kind is Alarm.CALLER_REJECTED:
            yield "sender", partial(_fail, alarm.text.removesuffix("."))


def _fail(clause: str) -> str:
    raise UserError(clause)


def _node(settings: Settings) -> str:
    setup = worker_config.separate(settings)
    with closing(NodeClient(setup.node)) as node:
        node.announce(setup.presence)
    return f"{settings.worker.node_url} takes our token"
