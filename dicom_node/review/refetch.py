"""Fetches a series that retention has removed from the PACS again. It gets no new result by that."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dicom_node.dicom.remote import Remote, Unreachable
from dicom_node.ledger import events, identities, images, priors, readings, series, studies
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.states import StudyState
from dicom_node.receive.reception import Reception
from dicom_node.review.patients import is_same_patient
from dicom_node.spool.files import Spool
from worker.intake.header import text_of
from worker.intake.patient import Identity, identity_of
from worker.intake.stack import Stack

FETCHES_AT_ONCE = 2  # a study's and its prior's
FETCH_SECONDS = 600
MAX_PROBLEMS = 1000  # that are remembered

_PATIENT_KEYS = dict.fromkeys(("PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"), "")


@dataclass(frozen=True)
class WantedSeries:
    """The series of one scan that the review of study `study_id` needs: its own, or its prior's.

    Without `sop_uids`, every image that the node once had of the series is wanted.
    """

    study_id: int
    study_uid: str
    series_uids: tuple[str, ...]  # several, if the chest was joined from them
    sop_uids: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, study_id: int, stack: Stack) -> "WantedSeries":
        """Want the images of a stack."""
        return cls(study_id, stack.study_uid, stack.series_uids, frozenset(s.sop_uid for s in stack.slices))

    def is_at_hand(self, db: Transaction) -> bool:
        """Tell whether the spool holds all that is wanted."""
        if self.sop_uids:
            return len(readings.files(db, self.study_uid, self.sop_uids)) == len(self.sop_uids)
        known = sum(s.image_count for s in series.of_study(db, self.study_id) if s.uid in self.series_uids)
        return 0 < known <= sum(priors.count_files(db, self.study_uid, uid) for uid in self.series_uids)


@dataclass(frozen=True)
class Availability:
    """Whether a series can be shown. `problem` says why it cannot be had."""

    ready: bool = False
    fetching: bool = False
    problem: str = ""


class Refetcher:
    """Fetches the series that readers have asked for. Several threads may call `step`."""

    def __init__(
        self, ledger: Ledger, spool: Spool, reception: Reception, remotes: Mapping[str, Remote]
    ) -> None:
        self.remotes = dict(remotes)
        self._ledger, self._spool, self._reception = ledger, spool, reception
        self._lock = threading.Lock()
        self._asked: dict[WantedSeries, Callable[[], None] | None] = {}
        self._in_progress: set[WantedSeries] = set()
        self._problems: dict[WantedSeries, str] = {}

    def ask(
        self,
        db: Transaction,
        wanted: WantedSeries,
        *,
        optional: bool = False,
        then: Callable[[], None] | None = None,
    ) -> bool:
        """Keep retention off a series, and return whether it is at hand. If not, fetch it and call `then`.

        Nobody is made to wait twice for an `optional` one: while it is tried again, its problem stays.
        """
        readings.record(db, wanted.study_uid)
        if wanted.is_at_hand(db):
            return True
        with self._lock:
            self._asked[wanted] = then or self._asked.get(wanted)
            if not optional:
                self._problems.pop(wanted, None)
        return False

    def availability(self, db: Transaction, wanted: WantedSeries) -> Availability:
        """Say whether a series is at hand, on its way, or not to be had."""
        if wanted.is_at_hand(db):
            return Availability(ready=True)
        with self._lock:
            problem = self._problems.get(wanted, "")
            if wanted in self._asked and not problem:
                return Availability(fetching=True)
        return Availability(problem=problem or "The images have been removed. A reader can fetch them again.")

    def is_asked(self, wanted: WantedSeries) -> bool:
        """Tell whether a series is still to be fetched, or what follows that has yet to end."""
        return wanted in self._asked

    def step(self) -> bool:
        """Fetch the series that was asked for first. False if there is none."""
        with self._lock:
            if not (wanted := next((each for each in self._asked if each not in self._in_progress), None)):
                return False
            self._in_progress.add(wanted)
        problem = "The node failed while it fetched the images."
        try:
            problem = self._fetch(wanted)
            if not problem and (then := self._asked[wanted]):
                then()
        finally:
            with self._lock:
                self._in_progress.remove(wanted)
                del self._asked[wanted]
                self._problems.pop(wanted, None)
                if problem:
                    self._problems[wanted] = problem
                if len(self._problems) > MAX_PROBLEMS:
                    del self._problems[next(iter(self._problems))]
        return True

    def _fetch(self, wanted: WantedSeries) -> str:
        """Ask each archive in turn, and return why the series could not be had, if it could not."""
        with self._ledger.read() as db:
            if not (study := studies.find(db, wanted.study_id)):
                return "The study has been deleted."
            patient = identities.of_source_header(db, study.id)
        causes = []
        for name, remote in self.remotes.items():
            cause = self._retrieve(name, remote, wanted, patient)
            if self._undo_if_deleted(wanted.study_id, study.uid):
                return "The study has been deleted."
            with self._ledger.write() as db:
                if wanted.is_at_hand(db) and studies.find(db, study.id):
                    what = "images" if wanted.study_uid == study.uid else "prior's images"
                    events.add(db, study.id, "images-fetched", f"The {what} were fetched again from {name}.")
                    return ""
            causes.append(cause or f"{name} did not send all of them")
        why = "; ".join(causes) or "no PACS is set to be asked for them"
        return f"The images have been removed here, and {why}. Have the study sent to this node again."

    def _retrieve(self, name: str, remote: Remote, wanted: WantedSeries, patient: Identity) -> str:
        """Fetch the series from one archive if it has it under this patient. Return a clause if it fails."""
        try:
            answers = remote.find("STUDY", _PATIENT_KEYS | {"StudyInstanceUID": wanted.study_uid})
            matches = [each for each in answers if text_of(each, "StudyInstanceUID") == wanted.study_uid]
            if not matches:
                return f"{name} does not have the study"
            if not all(is_same_patient(patient, identity_of(each)) for each in matches):
                return f"{name} has the study under another patient"
            deadline = time.monotonic() + FETCH_SECONDS
            for series_uid in wanted.series_uids:
                remote.retrieve(wanted.study_uid, series_uid, self._reception, deadline)
        except Unreachable as error:
            return f"{name} did not send them ({error})"
        return ""

    def _undo_if_deleted(self, study_id: int, study_uid: str) -> bool:
        """If the study was deleted during the transfer, delete what that has brought since."""
        with self._ledger.write() as db:
            if studies.find(db, study_id):
                return False
            files, brought = [], studies.with_uid(db, study_uid)
            if brought and brought.state is StudyState.IGNORED:
                files = images.files_of(db, brought.id)
                studies.delete(db, brought)
        self._spool.remove(files)
        self._ledger.erase_deleted()
        return True
