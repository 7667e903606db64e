"""The review lane: a reader's click goes straight to a waiting worker, past the queue.

Nothing here is stored. A click that is lost costs the reader another click.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from worker.protocol.review import ClickAnswer, ClickTask

POLL_SECONDS = 20  # a worker's request for a click is answered after this long at the latest
ANSWER_SECONDS = 30
SILENCE_SECONDS = 30  # a worker that has not asked for so long is not busy with a click, but gone
MAX_CLICKS = 4  # under way at once; each holds some 35 MB of pixels


class LaneUnavailable(Exception):
    """No worker measures the click. The message is a sentence for the reader."""


@dataclass(frozen=True, eq=False)
class ClickWithPixels:
    """A click, with the pixels of each of its regions in pieces."""

    task: ClickTask
    regions: Sequence[Sequence[bytes]]


class Lane:
    """Hands each click to the first worker that asks, and that worker's answer back."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._places = threading.BoundedSemaphore(MAX_CLICKS)
        self._offered: deque[ClickWithPixels] = deque()
        self._answers: dict[str, Future[ClickAnswer]] = {}  # by ticket
        self._listeners: set[Future[None]] = set()
        self._heard_at = -math.inf

    def measure(self, prepare: Callable[[], ClickWithPixels]) -> ClickAnswer:
        """Have a worker measure the click that `prepare` gives, and wait. Raises `LaneUnavailable`."""
        if not self._listeners and time.monotonic() - self._heard_at > SILENCE_SECONDS:
            raise LaneUnavailable("No worker is connected, so nothing can be measured. Your work is saved.")
        if not self._places.acquire(blocking=False):
            raise LaneUnavailable("The workers are measuring other readers' clicks. Click again.")
        try:
            return self._await_answer(prepare())
        finally:
            self._places.release()

    @contextmanager
    def listening(self) -> Iterator[Future[None]]:
        """Count a worker as waiting. The future is done once there may be a click to `take`."""
        woken = Future[None]()
        woken.set_running_or_notify_cancel()  # so that no event loop can cancel it
        with self._lock:
            self._listeners.add(woken)
            if self._offered or self.closed:
                self._wake()
        try:
            yield woken
        finally:
            with self._lock:
                self._listeners.discard(woken)
                self._heard_at = time.monotonic()

    def take(self) -> ClickWithPixels | None:
        """Return the oldest click that no worker has taken."""
        with self._lock:
            return self._offered.popleft() if self._offered else None

    def answer(self, ticket: str, answer: ClickAnswer) -> bool:
        """Pass an answer on to its reader. False if nobody waits for it."""
        with self._lock:
            awaited = self._answers.pop(ticket, None)
        if awaited:
            awaited.set_result(answer)
        return awaited is not None

    def close(self) -> None:
        """End every worker's wait, so that the node can stop."""
        with self._lock:
            self.closed = True
            self._wake()

    def _await_answer(self, click: ClickWithPixels) -> ClickAnswer:
        with self._lock:
            awaited = self._answers[click.task.ticket] = Future()
            self._offered.append(click)
            self._wake()
        try:
            return awaited.result(ANSWER_SECONDS)
        except TimeoutError:
            raise LaneUnavailable("No worker has measured it in time. Click again.") from None
        finally:
            with self._lock:
                self._answers.pop(click.task.ticket, None)
                if click in self._offered:
                    self._offered.remove(click)

    def _wake(self) -> None:
        for each in self._listeners:
            if not each.done():
                each.set_result(None)
