"""Keeps waking workers while work lies unclaimed, and raises the alarm when none comes."""

from dicom_node.ledger import alarms
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Ledger
from dicom_node.schedule.broker import TaskPublisher
from dicom_node.schedule.leases import is_paused

MAX_TASKS = 16
AGAIN_SECONDS = 1
IDLE_PROBE_SECONDS = 10
BROKER_ALARM_SECONDS = 15
STALLED_SECONDS = 45


class Waker:
    def __init__(self, ledger: Ledger, bell: TaskPublisher) -> None:
        self.broker_error: str | None = "not tried yet"
        self._ledger = ledger
        self._bell = bell
        self._rang_at = -float("inf")
        self._rang_for = 0
        self._reached_at = self._moving_at = ledger.clock()

    def step(self) -> None:
        with self._ledger.read() as db:
            now = db.now
            sql = "SELECT count(*) FROM jobs WHERE state = 'queued' AND offered_at <= ?"
            waiting = 0 if is_paused(db) else db.value(sql, now)
            running = db.one("SELECT 1 FROM jobs WHERE state = 'running'")
        if running or not waiting:
            self._moving_at = now
        if waiting != self._rang_for or now - self._rang_at >= (
            AGAIN_SECONDS if waiting else IDLE_PROBE_SECONDS
        ):
            self._ring(waiting, now)
        stalled = now - self._moving_at >= STALLED_SECONDS
        alarms.watch(
            self._ledger,
            Alarm.QUEUE_STALLED,
            "Studies are queued and no worker takes them." if stalled else None,
        )

    def _ring(self, waiting: int, now: float) -> None:
        self._rang_at, self._rang_for = now, waiting
        try:
            self._bell.ring(min(waiting, MAX_TASKS))
        except Exception as error:  # each transport has errors of its own
            self.broker_error = str(error)
        else:
            self.broker_error, self._reached_at = None, now
        down = self.broker_error is not None and now - self._reached_at >= BROKER_ALARM_SECONDS
        alarms.watch(
            self._ledger, Alarm.BROKER_DOWN, f"Cannot reach the broker: {self.broker_error}" if down else None
        )
