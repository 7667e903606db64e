"""Finds out, before a study needs it, whether the archives that are asked for priors answer our queries."""

from collections.abc import Mapping

from dicom_node.dicom.remote import NO_STUDY, Remote, Unreachable
from dicom_node.ledger import destinations
from dicom_node.ledger.database import Ledger

PASSING_SECONDS = 900  # seldom, since an archive may enter each query in its audit trail
FAILING_SECONDS = 60


def try_query(archive: Remote) -> str:
    """Send an archive a query that matches nothing, and say how it went. Raises `Unreachable`."""
    try:
        archive.has_study(NO_STUDY)
    except Unreachable as error:
        raise Unreachable(f"{error}; to do without it, set priors.ask = []") from error
    return "it answers queries"


class QueryProbe:
    """Queries each archive now and then. `errors` has the last answer of each that is up: empty if good."""

    def __init__(self, ledger: Ledger) -> None:
        self.errors: dict[str, str] = {}
        self._ledger = ledger
        self._due_at: dict[str, float] = {}  # on the monotonic clock

    def step(self, archives: Mapping[str, Remote]) -> None:
        """Probe the archives that are due. One that is down is probed as soon as it is back."""
        for name, archive in archives.items():
            with self._ledger.read() as db:
                destination = destinations.get(db, name)
            if destination.down_since or not destination.reached_at:
                self.errors.pop(name, None)
            elif name not in self.errors or self._ledger.clock.monotonic() >= self._due_at[name]:
                self.probe(name, archive)

    def probe(self, name: str, archive: Remote) -> str:
        """Probe one archive now, and return why it fails, or an empty string."""
        error = ""
        try:
            try_query(archive)
        except Unreachable as failure:
            error = str(failure)
        self._due_at[name] = self._ledger.clock.monotonic() + (FAILING_SECONDS if error else PASSING_SECONDS)
        self.errors[name] = error
        return error
