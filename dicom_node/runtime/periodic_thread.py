"""A thread that does one small thing again and again, and outlives its failures."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)

REST_AFTER_FAILURE_SECONDS = 2


class PeriodicThread:
    """Calls `step` until it is stopped, resting between calls. An exception is logged, and it goes on."""

    def __init__(self, name: str, step: Callable[[], bool | None], rest_seconds: float) -> None:
        """`step` returns True if there may be more to do at once."""
        self._step = step
        self._rest_seconds = rest_seconds
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def stop(self, grace_seconds: float = 5) -> None:
        """Stop after the step in hand, and wait at most `grace_seconds` for it."""
        self._stopping.set()
        self._thread.join(grace_seconds)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                rest_seconds = 0 if self._step() else self._rest_seconds
            except Exception:
                log.exception("%s failed, and will try again", self._thread.name)
                rest_seconds = max(self._rest_seconds, REST_AFTER_FAILURE_SECONDS)
            self._stopping.wait(rest_seconds)
