"""The node's status, as `health` gathers it and as `pulmonode status` reads it back."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from dicom_node.admin.alarm_list import RaisedAlarm
from dicom_node.admin.record import Record
from dicom_node.admin.turnaround import Turnaround
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.states import StudyState


class Health(StrEnum):
    HEALTHY = "healthy"
    ATTENTION = "attention"  # results flow, but something needs an administrator
    FAILING = "failing"  # a study sent now would get no result, or its result would not arrive


class StateCount(Record):
    count: int
    oldest_seconds: float | None = Field(description="Since its last image; null if nothing is owed.")


class WorkerStatus(Record):
    name: str
    version: str
    connected: bool
    slots: int
    busy: int
    seen_at: datetime


class BrokerStatus(Record):
    description: str
    up: bool
    error: str


class DestinationStatus(Record):
    name: str
    address: str | None = Field(description="Null if it has left the configuration.")
    waiting_objects: int
    reached_at: datetime | None
    down_since: datetime | None
    error: str


class DiskStatus(Record):
    free_bytes: int
    total_bytes: int
    reserve_bytes: int


class WebhookStatus(Record):
    error: str


class NodeStatus(Record):
    health: Health
    problems: list[str]
    version: str
    at: datetime
    paused: bool
    studies: dict[StudyState, StateCount]
    studies_received: int
    turnaround: Turnaround
    workers: list[WorkerStatus]
    broker: BrokerStatus
    destinations: list[DestinationStatus]
    disk: DiskStatus
    webhook: WebhookStatus | None
    alarm_counts: dict[Alarm, int]
    alarms: list[RaisedAlarm]
