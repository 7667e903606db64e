"""Is the node healthy? One answer for the console, `pulmonode status` and the metrics; no patient data."""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime

from dicom_node.admin import alarm_list
from dicom_node.admin.status import (
    BrokerStatus,
    DestinationStatus,
    DiskStatus,
    Health,
    NodeStatus,
    StateCount,
    WebhookStatus,
    WorkerStatus,
)
from dicom_node.admin.turnaround import Period, turnaround
from dicom_node.ledger import states
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import StudyState
from dicom_node.node import Node
from dicom_node.schedule import broker
from dicom_node.schedule.leases import is_paused
from dicom_node.spool.files import MB
from worker import __version__

WORKER_SILENCE_SECONDS = 35  # a worker announces itself every 10 s
WORKER_SHOWN_SECONDS = 3600
MAX_ALARMS = 20

# While one of these is open, studies get no result, or none arrives.
_OUTAGES = (Alarm.DESTINATION_DOWN, Alarm.QUEUE_STALLED, Alarm.BROKER_DOWN, Alarm.DISK_FULL)


def status(node: Node, period: Period = Period.DAY) -> NodeStatus:
    usage = shutil.disk_usage(node.spool.root)
    reserve_bytes = node.settings.storage.min_free_mb * MB
    error = node.waker.broker_error
    with node.ledger.read() as db:
        found = NodeStatus(
            health=Health.HEALTHY,
            problems=[],
            version=__version__,
            at=datetime.fromtimestamp(db.now, UTC),
            paused=is_paused(db),
            studies=state_counts(db),
            studies_received=db.value("SELECT seq FROM sqlite_sequence WHERE name = 'studies'") or 0,
            turnaround=turnaround(db, period),
            workers=_workers(db),
            broker=BrokerStatus(
                description=broker.describe_broker(node.broker), up=error is None, error=error or ""
            ),
            destinations=_destinations(db, node),
            disk=DiskStatus(free_bytes=usage.free, total_bytes=usage.total, reserve_bytes=reserve_bytes),
            webhook=WebhookStatus(error=node.webhook.error) if node.webhook else None,
            alarm_counts=alarm_list.open_counts(db),
            alarms=alarm_list.open_alarms(db, MAX_ALARMS),
        )
    outages, warnings = list(_outages(found)), list(_warnings(found))
    failing = outages or any(found.alarm_counts[kind] for kind in _OUTAGES)
    health = Health.FAILING if failing else Health.ATTENTION if warnings else Health.HEALTHY
    return found.model_copy(update={"health": health, "problems": outages + warnings})


def state_counts(db: Transaction) -> dict[StudyState, StateCount]:
    counts = {}
    for state in StudyState:
        count = db.value("SELECT count(*) FROM studies WHERE state = ?", state)
        sql = "SELECT min(last_image_at) FROM studies WHERE state = ?"
        age = db.now - db.value(sql, state) if count and state not in states.SETTLED else None
        counts[state] = StateCount(count=count, oldest_seconds=age)
    return counts


def _outages(found: NodeStatus) -> Iterator[str]:
    if not any(worker.connected and worker.version == found.version for worker in found.workers):
        yield "No worker is connected."
    elif found.alarm_counts[Alarm.QUEUE_STALLED]:
        yield "No worker takes the queued studies."
    if not found.broker.up:
        yield "The broker does not answer."
    for destination in found.destinations:
        if destination.down_since:
            yield f"Results cannot go to {destination.name}."
    if found.disk.free_bytes < found.disk.reserve_bytes:
        yield "The disk is full, so new images are refused."


def _warnings(found: NodeStatus) -> Iterator[str]:
    if found.paused:
        yield "The queue is paused."
    if not found.destinations:
        yield "No destination is configured, so results stay here."
    if stuck := sum(found.studies[state].count for state in (StudyState.UNDELIVERED, StudyState.CONFLICT)):
        yield "1 study is stuck." if stuck == 1 else f"{stuck:,} studies are stuck."
    if alarms := sum(found.alarm_counts.values()):
        yield "1 alarm is open." if alarms == 1 else f"{alarms:,} alarms are open."
    if found.webhook and found.webhook.error:
        yield "The webhook does not answer."


def _workers(db: Transaction) -> list[WorkerStatus]:
    rows = db.all(
        """SELECT *, seen_at >= ? AS connected,
                  (SELECT count(*) FROM attempts WHERE ended_at IS NULL AND worker = name) AS busy
           FROM workers WHERE seen_at >= ? ORDER BY connected DESC, name""",
        db.now - WORKER_SILENCE_SECONDS,
        db.now - WORKER_SHOWN_SECONDS,
    )
    return WorkerStatus.each(rows)


def _destinations(db: Transaction, node: Node) -> list[DestinationStatus]:
    addresses = {
        each.name: str(each.url or f"{each.ae_title} at {each.host}:{each.port}")
        for each in node.settings.destinations
    }
    rows = db.all(
        """SELECT *, (SELECT count(*) FROM deliveries
                      WHERE destination = name AND state = 'pending') AS waiting_objects
           FROM destinations ORDER BY name"""
    )
    return [DestinationStatus.of(row, address=addresses.get(row["name"])) for row in rows]
