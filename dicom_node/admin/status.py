"""The node's status, as `health` gathers it and as `pulmonode status` reads it back."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from dicom_node.admin.record import Record
from dicom_node.admin.turnaround import Turnaround
from dicom_node.deliver.alarm_messages import RaisedAlarm
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.states import StudyState


class Health(StrEnum):
    """The node's verdict on itself."""

    HEALTHY = "healthy"
    ATTENTION = "attention"  # results flow, but something needs an administrator
    FAILING = "failing"  # a study sent now would get no result, or its result would not arrive


class StateCount(Record):
    """The studies in one state."""

    count: int
    oldest_seconds: float | None = Field(description="Since its last image; null if nothing is owed.")


class WorkerStatus(Record):
    """A worker that has been heard from in the last hour."""

    name: str
    version: str
    model_digest: str = Field(description="Names its weights; empty if it has not said.")
    connected: bool
    slots: int
    busy: int
    seen_at: datetime


class BrokerStatus(Record):
    """Whether the broker answers."""

    description: str
    up: bool
    error: str


class DestinationStatus(Record):
    """What was last seen of a destination, and what waits for it."""

    name: str
    address: str | None = Field(description="Null if it has left the configuration.")
    waiting_objects: int
    failing_objects: int = Field(description="Those of them that it was offered and did not store.")
    reached_at: datetime | None
    down_since: datetime | None
    error: str


class DiskStatus(Record):
    """The file system of the data folder."""

    free_bytes: int
    total_bytes: int
    reserve_bytes: int


class WebhookStatus(Record):
    """Why the last message to the webhook failed; empty if it did not."""

    error: str


class NodeStatus(Record):
    """The node as a whole, without patient data."""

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
