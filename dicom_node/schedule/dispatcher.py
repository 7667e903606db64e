"""Keeps waking workers while work lies unclaimed, and raises the alarm when none comes."""

from dicom_node.ledger import alarms, jobs
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Ledger
from dicom_node.schedule.broker import TaskPublisher

MAX_TASKS = 16
REPUBLISH_SECONDS = 1
IDLE_PROBE_SECONDS = 10
BROKER_ALARM_SECONDS = 15
STALLED_SECONDS = 45


class Dispatcher:
    """Keeps a task in the broker for each job on offer. `broker_error` is None while the broker answers."""

    def __init__(self, ledger: Ledger, publisher: TaskPublisher) -> None:
        self.broker_error: str | None = "not tried yet"
        self._ledger = ledger
        self._publisher = publisher
        self._published_at = -float("inf")
        self._published_for = 0
        self._broker_reached_at = self._queue_moved_at = ledger.clock.monotonic()

    def step(self) -> None:
        """Publish tasks if they are due, and check that workers take the jobs."""
        now = self._ledger.clock.monotonic()
        with self._ledger.read() as db:
            waiting = 0 if jobs.is_paused(db) else jobs.count_on_offer(db)
            if is_moving := not waiting or jobs.any_running(db):
                self._queue_moved_at = now
        interval_seconds = REPUBLISH_SECONDS if waiting else IDLE_PROBE_SECONDS
        if waiting != self._published_for or now - self._published_at >= interval_seconds:
            self._publish(waiting, now)
        stalled = now - self._queue_moved_at >= STALLED_SECONDS
        if stalled or is_moving:  # in between, as after a restart, an open alarm is not over
            problem = "Studies are queued and no worker takes them." if stalled else None
            alarms.watch(self._ledger, Alarm.QUEUE_STALLED, problem)

    def _publish(self, waiting: int, now: float) -> None:
        self._published_at, self._published_for = now, waiting
        try:
            self._publisher.publish(min(waiting, MAX_TASKS))
        except Exception as error:  # each transport has errors of its own
            self.broker_error = str(error)
        else:
            self.broker_error, self._broker_reached_at = None, now
        down = self.broker_error is not None and now - self._broker_reached_at >= BROKER_ALARM_SECONDS
        if down or self.broker_error is None:
            problem = f"Cannot reach the broker: {self.broker_error}" if down else None
            alarms.watch(self._ledger, Alarm.BROKER_DOWN, problem)
