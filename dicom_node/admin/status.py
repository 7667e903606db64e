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


class DestinationState(StrEnum):
    """Where a destination stands."""

    UNTRIED = "untried"  # since the node started
    UP = "up"
    SILENT = "silent"  # its last answer is old, and no try has failed
    NOT_STORING = "not-storing"  # it answers, but has failed to store an object
    DOWN = "down"
    REMOVED = "removed"  # from the configuration, while results wait for it

    @property
    def is_outage(self) -> bool:
        """Whether no result can go there."""
        return self in (DestinationState.DOWN, DestinationState.REMOVED)


class DestinationStatus(Record):
    """What was last seen of a destination, and what waits for it."""

    name: str
    state: DestinationState
    address: str | None = Field(description="Null if it has left the configuration.")
    protocol: str | None = Field(description="C-STORE, STOW-RS, HL7 or FHIR.")
    verified_only: bool
    waiting_objects: int
    failing_objects: int = Field(description="Those of them that it was offered and did not store.")
    reached_at: datetime | None
    stored_at: datetime | None = Field(description="Of its last object since the node started.")
    down_since: datetime | None
    error: str = Field(description="What is wrong, and the step to take.")
    query_error: str | None = Field(description="Why priors cannot be sought there; null if not known.")


class DiskStatus(Record):
    """The file system of the data folder."""

    free_bytes: int
    total_bytes: int
    reserve_bytes: int


class WebhookStatus(Record):
    """How the last message to the webhook fared."""

    error: str = Field(description="Empty unless it failed.")
    reached_at: datetime | None = Field(description="When it last took one since the node started.")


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
