"""The ledger's time: that of the system clock, but counted on the monotonic one."""

from typing import Protocol


class SystemClock(Protocol):
    """The two clocks of the machine. The module `time` is one, and tests pass another."""

    def time(self) -> float:
        """Return the seconds since 1970. An administrator or NTP may step them, in either direction."""

    def monotonic(self) -> float:
        """Return seconds that only ever advance, at a steady rate."""


class Clock:
    """Gives seconds since 1970 that do not jump when the system clock is stepped.

    `deadlines.follow_system_clock` then steps this clock and every wait in the ledger together. A wait that
    is kept in memory uses `monotonic`.
    """

    def __init__(self, system: SystemClock) -> None:
        self.monotonic = system.monotonic
        self._system = system
        self._started = system.monotonic()
        self._offset = system.time() - self._started

    def __call__(self) -> float:
        """Return the present time."""
        return self.monotonic() + self._offset

    @property
    def started_at(self) -> float:
        """When the node started."""
        return self._started + self._offset

    @property
    def lag_seconds(self) -> float:
        """How far the system clock is ahead of this one."""
        return self._system.time() - self()

    def step(self, seconds: float) -> None:
        """Move this clock forward, or back."""
        self._offset += seconds
