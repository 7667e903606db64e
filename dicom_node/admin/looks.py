"""Enters in the audit trail what changes nothing, such as a look or a refusal, without repeating itself."""

import threading

from dicom_node.admin.accounts import SESSION_SECONDS
from dicom_node.ledger import audit
from dicom_node.ledger.database import Ledger

SAME_LOOK_SECONDS = 300  # a viewer asks for each slice by itself
MAX_REMEMBERED = 10_000


class Looks:
    """Remembers when each access was last entered. After a restart, each is entered once more."""

    def __init__(self) -> None:
        self._entered_at: dict[audit.Access, float] = {}  # on the monotonic clock, oldest first
        self._lock = threading.Lock()

    def record(self, ledger: Ledger, access: audit.Access, is_refresh: bool = False) -> None:
        """Enter an access unless that was done a moment ago or, for a page that renews itself, this shift."""
        now = ledger.clock.monotonic()
        since = now - (SESSION_SECONDS if is_refresh else SAME_LOOK_SECONDS)
        if self._entered_at.get(access, since) > since:
            return
        with self._lock:
            if self._entered_at.get(access, since) > since:
                return
            with ledger.write() as db:
                audit.add(db, access)
            self._entered_at.pop(access, None)
            self._entered_at[access] = now
            if len(self._entered_at) > MAX_REMEMBERED:
                del self._entered_at[next(iter(self._entered_at))]
