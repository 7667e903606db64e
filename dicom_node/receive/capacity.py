"""Shares the DICOM port among callers, so that one that hangs cannot shut the others out."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pynetdicom.association import Association

from dicom_node.config.settings import LimitSettings


class Capacity:
    """Counts connections by address, and associations by caller: an AE title at an address.

    The title counts because behind NAT, or Docker Desktop, every scanner has the same address.
    """

    def __init__(self, limits: LimitSettings) -> None:
        self._total = limits.associations
        self._per_caller = limits.per_caller
        self._lock = threading.Lock()
        self._handshakes: Counter[str] = Counter()
        self._callers: dict[Association, str] = {}
        self._turned_away: set[str] = set()

    @contextmanager
    def connection(self, address: str, active: Iterable[Association]) -> Iterator[bool]:
        """Count a new connection until it is among the `active`, and say whether there is room for it.

        One that has not yet asked for an association costs threads too.
        """
        with self._lock:
            counts = self._handshakes + Counter(each.requestor.address for each in active)
            self._handshakes[address] += 1
        try:
            yield counts[address] < 2 * self._total and counts.total() < 4 * self._total
        finally:
            with self._lock:
                self._handshakes -= Counter([address])

    def admit(self, association: Association, caller: str) -> bool:
        """Count a requested association, if there is room for it."""
        with self._lock:
            held = self._held()
            if held.total() >= self._total or held[caller] >= self._per_caller:
                self._turned_away.add(caller)
                return False
            self._callers[association] = caller
            return True

    def trouble(self) -> str | None:
        """Describe the shortage, from the first rejection until half of the room is free again."""
        with self._lock:
            held = self._held()
            if held.total() <= self._total // 2 or not self._turned_away:
                self._turned_away = {each for each in self._turned_away if held[each] > self._per_caller // 2}
            if not self._turned_away:
                return None
            busiest, count = held.most_common(1)[0]
            return (
                f"{min(self._turned_away)} was turned away. {busiest} holds {count} associations; "
                f"the limits are {self._per_caller} for one caller and {self._total} in all."
            )

    def _held(self) -> Counter[str]:
        self._callers = {each: caller for each, caller in self._callers.items() if _is_open(each)}
        return Counter(self._callers.values())


def _is_open(association: Association) -> bool:
    ended = association.is_released or association.is_aborted or association.is_rejected
    return association.is_alive() and not ended
