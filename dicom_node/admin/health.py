"""Is the node healthy? One answer for the console, `pulmonode status` and the metrics; no patient data."""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime

from dicom_node.admin import connections, destination_status
from dicom_node.admin.status import (
    BrokerStatus,
    DiskStatus,
    Health,
    NodeStatus,
    StateCount,
    WebhookStatus,
    WorkerStatus,
)
from dicom_node.admin.turnaround import Period, turnaround
from dicom_node.deliver.alarm_messages import RaisedAlarm
from dicom_node.ledger import alarms, attempts, jobs, studies, study_lists
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import SETTLED, StudyState
from dicom_node.node import Node
from dicom_node.schedule import broker
from dicom_node.schedule.leases import WORKER_SILENCE_SECONDS
from dicom_node.spool.files import MB
from worker import __version__

WORKER_SHOWN_SECONDS = 3600
MAX_ALARMS = 20
REVIEW_OVERDUE_SECONDS = 120

# While one of these is open, studies get no result, or none arrives.
_OUTAGES = (Alarm.DESTINATION_DOWN, Alarm.QUEUE_STALLED, Alarm.BROKER_DOWN, Alarm.DISK_FULL)


def status(node: Node, period: Period = Period.DAY) -> NodeStatus:
    """Gather the node's status, and judge its health from it."""
    usage = shutil.disk_usage(node.spool.root)
    reserve_bytes = node.settings.storage.min_free_mb * MB
    error = node.dispatcher.broker_error
    with node.ledger.read() as db:
        facts = NodeStatus(
            health=Health.HEALTHY,
            problems=[],
            version=__version__,
            at=datetime.fromtimestamp(db.now, UTC),
            paused=jobs.is_paused(db),
            studies={state: _state_count(db, state) for state in StudyState},
            studies_received=study_lists.count_ever_received(db),
            turnaround=turnaround(db, period),
            workers=_workers(db),
            broker=BrokerStatus(
                description=broker.describe_broker(node.broker), up=error is None, error=error or ""
            ),
            destinations=destination_status.of_all(db, node),
            disk=DiskStatus(free_bytes=usage.free, total_bytes=usage.total, reserve_bytes=reserve_bytes),
            webhook=WebhookStatus.of(node.webhook) if node.webhook else None,
            alarm_counts=alarms.open_counts(db),
            alarms=[RaisedAlarm.without_patient(each) for each in alarms.open_alarms(db, MAX_ALARMS)],
        )
        due = studies.next_to_review(db)
        overdue_seconds = db.now - max(due.review_at or 0, node.ledger.clock.started_at) if due else 0
        senders = list(_sender_warnings(db, node))
    outages, warnings = list(_outages(facts)), senders + list(_warnings(facts))
    if overdue_seconds >= REVIEW_OVERDUE_SECONDS:
        outages.append("The node has stopped looking at the studies that have arrived.")
    failing = outages or any(facts.alarm_counts[kind] for kind in _OUTAGES)
    health = Health.FAILING if failing else Health.ATTENTION if warnings else Health.HEALTHY
    return facts.model_copy(update={"health": health, "problems": outages + warnings})


def _state_count(db: Transaction, state: StudyState) -> StateCount:
    oldest = [] if state in SETTLED else study_lists.oldest_in(db, state, 1)
    age_seconds = db.now - oldest[0].last_image_at if oldest else None
    return StateCount(count=study_lists.count_in(db, state), oldest_seconds=age_seconds)


def _outages(facts: NodeStatus) -> Iterator[str]:
    if not any(worker.connected and worker.version == facts.version for worker in facts.workers):
        yield "No worker is connected."
    elif facts.alarm_counts[Alarm.QUEUE_STALLED]:
        yield "No worker takes the queued studies."
    if not facts.broker.up:
        yield "The broker does not answer."
    for destination in facts.destinations:
        if destination.state.is_outage:
            yield f"Results cannot go to {destination.name}."
    if facts.disk.free_bytes < facts.disk.reserve_bytes:
        yield "The disk is full, so new images are refused."


def _warnings(facts: NodeStatus) -> Iterator[str]:
    if facts.paused:
        yield "The queue is paused."
    if not facts.destinations:
        yield "No destination is configured, so results stay here."
    for destination in (each for each in facts.destinations if not each.state.is_outage):
        yield from destination_status.problems(destination)
    if stuck := sum(facts.studies[state].count for state in (StudyState.UNDELIVERED, StudyState.CONFLICT)):
        yield "1 study is stuck." if stuck == 1 else f"{stuck:,} studies are stuck."
    if count := sum(facts.alarm_counts.values()):
        yield "1 alarm is open." if count == 1 else f"{count:,} alarms are open."
    if facts.webhook and facts.webhook.error:
        yield "The last message to the webhook failed."


def _sender_warnings(db: Transaction, node: Node) -> Iterator[str]:
    if rejected := [each.subject for each in alarms.open_of(db, Alarm.CALLER_REJECTED)]:
        yield f"The node has turned away {_some_of(rejected)}."
    if refused := {each.name for each in connections.heard_callers(db, node.settings) if each.images_refused}:
        yield f"Images from {_some_of(sorted(refused))} were refused in the last hour."


def _some_of(senders: list[str]) -> str:
    return " and ".join(senders) if len(senders) <= 2 else f"{len(senders)} senders"


def _workers(db: Transaction) -> list[WorkerStatus]:
    workers = [
        WorkerStatus.of(each, connected=db.now - each.seen_at <= WORKER_SILENCE_SECONDS)
        for each in attempts.workers_seen_since(db, db.now - WORKER_SHOWN_SECONDS)
    ]
    return sorted(workers, key=lambda worker: not worker.connected)
