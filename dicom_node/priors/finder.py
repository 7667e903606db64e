"""Holds each job back, for a limited time, while its prior is sought."""

import threading
import time
from collections.abc import Mapping

from dicom_node.config.settings import Settings
from dicom_node.dicom.remote import Remote
from dicom_node.ledger.database import Ledger, Row, Transaction
from dicom_node.priors.prior_search import PriorSearch
from dicom_node.receive.reception import Reception
from dicom_node.spool.files import Spool
from worker.priors.selection import PriorCandidates

SEARCHES_AT_ONCE = 4
_SEARCHING = "searching AND jobs.state = 'queued'"


def start(db: Transaction, job_id: int, settings: Settings) -> None:
    """What the job is told if the search does not end in time."""
    if settings.priors.compare:
        wait = settings.priors.wait_seconds
        priors = PriorCandidates(reason=f"The search for it took more than {wait:g} s.")
        db.update("jobs", job_id, priors=priors.to_json(), searching=True, offered_at=db.now + wait)


class PriorFinder:
    """Several threads may call `step`, so that one slow transfer does not hold up the others."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        spool: Spool,
        reception: Reception,
        remotes: Mapping[str, Remote],
    ) -> None:
        self.remotes = dict(remotes)
        self._wait_seconds = settings.priors.wait_seconds
        self._parts = ledger, spool, reception
        self._ledger = ledger
        self._taken: set[int] = set()
        self._lock = threading.Lock()
        with ledger.write() as db:  # nothing was sought while the node was down
            db.run(f"UPDATE jobs SET offered_at = ? WHERE {_SEARCHING}", db.now + self._wait_seconds)

    def step(self) -> bool:
        with self._lock, self._ledger.read() as db:
            jobs = db.run(
                f"""SELECT jobs.* FROM jobs INDEXED BY jobs_searching JOIN studies ON studies.id = study_id
                    WHERE {_SEARCHING} ORDER BY priority DESC, jobs.id LIMIT ?""",
                SEARCHES_AT_ONCE,
            ).fetchall()
            if not (job := next((each for each in jobs if each["id"] not in self._taken), None)):
                return False
            self._taken.add(job["id"])
        priors = PriorCandidates(reason="The search for it failed.")
        try:
            search = PriorSearch(*self._parts, job)
            if self.remotes and (held := search.run({}, 0)).stacks:
                late = "The PACS did not answer in time, so there may be a later prior."
                self._record(
                    job, PriorCandidates(held.stacks, reason=late, reported=held.reported), final=False
                )
            priors = search.run(self.remotes, time.monotonic() + self._wait_seconds)
        finally:
            try:
                self._record(job, priors, final=True)
            finally:
                self._taken.discard(job["id"])
        return True

    def _record(self, job: Row, priors: PriorCandidates, final: bool) -> None:
        with self._ledger.write() as db:
            if not db.one(f"SELECT 1 FROM jobs WHERE id = ? AND {_SEARCHING}", job["id"]):
                return
            db.update("jobs", job["id"], priors=priors.to_json())
            if final:
                db.update("jobs", job["id"], searching=False, offered_at=db.now)
                found = "A prior is at hand." if priors.stacks else "No prior is at hand."
                db.note(job["study_id"], "prior-sought", f"{found} {priors.reason}".strip())
