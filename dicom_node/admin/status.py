"""The node's status, as `health` gathers it and as `pulmonode status` reads it back."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from dicom_node.admin.alarm_list import RaisedAlarm
from dicom_node.admin.record import Record
from dicom_node.admin.turnaround import Turnaround
from dicom_node.store.alarms import Alarm
from dicom_node.store.states import Study


class Health(StrEnum):
    HEALTHY = "healthy"
    ATTENTION = "attention"  # results flow, but something needs an administrator
    FAILING = "failing"  # a study sent now would get no result, or its result would not arrive


class StateCount(Record):
    count: int
    oldest_seconds: float | None = Field(description="Since its last image; null if nothing is owed.")


class Worker(Record):
    name: str
    version: str
    connected: bool
    slots: int
    busy: int
    seen_at: datetime


class Broker(Record):
    description: str
    up: bool
    error: str


class Destination(Record):
    name: str
    address: str | None = Field(description="Null if it has left the configuration.")
    waiting_objects: int
    reached_at: datetime | None
    down_since: datetime | None
    error: str


class Disk(Record):
    free_bytes: int
    total_bytes: int
    reserve_bytes: int


class Hook(Record):
    error: str


class Status(Record):
    health: Health
    problems: list[str]
    version: str
    at: datetime
    paused: bool
    studies: dict[Study, StateCount]
    studies_received: int
    turnaround: Turnaround
    workers: list[Worker]
    broker: Broker
    destinations: list[Destination]
    disk: Disk
    webhook: Hook | None
    alarm_counts: dict[Alarm, int]
    alarms: list[RaisedAlarm]
