"""The search for a patient's earlier chest CTs, among the studies held here and in the PACS."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from dicom_node.dicom.remote import Remote
from dicom_node.ledger import priors, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.priors import SearchingJob
from dicom_node.priors.earlier_study import EarlierStudy, SearchContext
from dicom_node.receive.reception import Reception
from dicom_node.spool.files import Spool
from dicom_node.spool.headers import source_header
from worker.intake.header import date_of, is_uid, text_of
from worker.intake.stack import Stack
from worker.priors.selection import PriorCandidates, choose_priors, study_time
from worker.protocol.findings import PriorStatus

MAX_HELD_STUDIES = 30  # that are looked at; test patients have thousands

_STUDY_KEYS = {"ModalitiesInStudy": "CT"} | dict.fromkeys(
    (
        *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyDescription"),
        *("IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
    ),
    "",
)


class PriorSearch:
    """Lists the studies of one job's patient, and lets the rule for priors choose among them."""

    def __init__(self, ledger: Ledger, spool: Spool, reception: Reception, job: SearchingJob) -> None:
        self._ledger, self._spool, self._reception = ledger, spool, reception
        self._job_id = job.id
        self._current = Stack.from_json(json.loads(job.stacks)[0])
        with ledger.read() as db:
            self._source = source_header(db, spool, studies.get(db, job.study_id))

    def run(
        self,
        remotes: Sequence[Remote],
        deadline: float,
        on_progress: Callable[[PriorCandidates], object] = lambda so_far: None,
    ) -> PriorCandidates:
        """Find and fetch the priors, giving up on the PACS at `deadline` on the monotonic clock."""
        patient_id = text_of(self._source, "PatientID")
        if not patient_id or re.search(r"[*?\\]", patient_id):  # either would match other patients
            return PriorCandidates(reason="This study has no patient ID that can be searched for.")
        if not date_of(self._source, "StudyDate"):
            return PriorCandidates(reason="This study has no date, so no other is known to be earlier.")
        context = SearchContext(self._ledger, self._reception, self._job_id, self._current, deadline)
        known = self._studies(patient_id, remotes, context)
        found = choose_priors(self._source, self._current, known, on_progress=on_progress)
        if context.failures and found.stacks:
            return replace(
                found, reason=f"There may be a later prior, or an older one. {context.failures[0]}"
            )
        if context.failures:
            return replace(found, otherwise=PriorStatus.NOT_AVAILABLE, reason=context.failures[0])
        if found.otherwise is not PriorStatus.NONE:
            return found
        if remotes:
            return replace(found, reason="The PACS has no earlier chest CT under this patient ID.")
        unasked = "None is held here, and no PACS is asked."
        return replace(found, otherwise=PriorStatus.NOT_AVAILABLE, reason=unasked)

    def _studies(
        self, patient_id: str, remotes: Sequence[Remote], context: SearchContext
    ) -> list[EarlierStudy]:
        last_day = f"{study_time(self._source)[0]:%Y%m%d}"
        with self._ledger.read() as db:
            found = {
                held.uid: EarlierStudy(
                    context, source_header(db, self._spool, held), showed_lung=held.nodule_count is not None
                )
                for held in priors.studies_until(db, patient_id, last_day, MAX_HELD_STUDIES)
            }
        for remote in remotes:
            for answer in context.find(remote, "STUDY", _STUDY_KEYS | {"PatientID": patient_id}):
                uid, modalities = text_of(answer, "StudyInstanceUID"), text_of(answer, "ModalitiesInStudy")
                # A PACS may ignore the modality, and match an ID in part or without regard to case.
                is_ct = not modalities or "CT" in re.split(r"\W+", modalities)
                if is_uid(uid) and is_ct and text_of(answer, "PatientID") == patient_id:
                    study = found.setdefault(uid, EarlierStudy(context, answer))
                    study.remote = study.remote or remote
        return list(found.values())
