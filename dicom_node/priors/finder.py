"""Holds each job back, for a limited time, while its priors are sought."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace

from dicom_node.config.settings import Settings
from dicom_node.dicom.remote import Remote
from dicom_node.ledger import events, priors
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.priors import SearchingJob
from dicom_node.priors.prior_search import PriorSearch
from dicom_node.receive.reception import Reception
from dicom_node.spool.files import Spool
from worker.priors.selection import PriorCandidates

SEARCHES_AT_ONCE = 4


def start(db: Transaction, job_id: int, settings: Settings) -> None:
    """Hold a new job back for the search, and record what it is told if the search does not end in time."""
    if settings.priors.compare:
        wait = settings.priors.wait_seconds
        timed_out = PriorCandidates(reason=f"The search for it took more than {wait:g} s.")
        priors.begin_search(db, job_id, timed_out.to_json(), wait)


class PriorFinder:
    """Runs the search for each job that waits for one.

    Several threads may call `step`, so that one slow transfer does not hold up the others.
    """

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
        self._ledger, self._spool, self._reception = ledger, spool, reception
        self._in_progress: set[int] = set()
        self._lock = threading.Lock()
        with ledger.write() as db:  # nothing was sought while the node was down
            priors.restart_searches(db, self._wait_seconds)

    def step(self) -> bool:
        """Search for the priors of the most urgent job that waits. Returns false if there is none."""
        with self._lock, self._ledger.read() as db:
            jobs = priors.searching_jobs(db, SEARCHES_AT_ONCE)
            if not (job := next((each for each in jobs if each.id not in self._in_progress), None)):
                return False
            self._in_progress.add(job.id)
        found = PriorCandidates(reason="The search for it failed.")
        try:
            found = self._search(job)
        finally:
            try:
                self._finish(job, found)
            finally:
                self._in_progress.discard(job.id)
        return True

    def _search(self, job: SearchingJob) -> PriorCandidates:
        """Search, and record whatever is at hand on the way, since the job may start at any moment."""
        deadline = time.monotonic() + self._wait_seconds
        search = PriorSearch(self._ledger, self._spool, self._reception, job)

        def record(so_far: PriorCandidates, caution: str) -> None:
            with self._ledger.write() as db:
                priors.record_search(db, job.id, replace(so_far, reason=caution).to_json())

        if not self.remotes:
            return search.run([], deadline)
        if (held := search.run([], deadline)).stacks:
            record(held, "The PACS did not answer in time, so there may be a later prior.")
        unfinished = "The PACS did not send every earlier scan in time, so the history may be incomplete."
        return search.run(list(self.remotes.values()), deadline, lambda so_far: record(so_far, unfinished))

    def _finish(self, job: SearchingJob, found: PriorCandidates) -> None:
        with self._ledger.write() as db:
            if priors.record_search(db, job.id, found.to_json()):
                priors.end_search(db, job.id)
                outcome = "A prior is at hand." if found.stacks else "No prior is at hand."
                text = " ".join(filter(None, (outcome, found.reason, *found.passed_over)))
                events.add(db, job.study_id, "prior-sought", text)
