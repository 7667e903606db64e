"""The search for a patient's latest earlier chest CT, among the studies held here and in the PACS."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydicom import Dataset

from dicom_node.dicom.remote import Remote, Unreachable
from dicom_node.ledger import images, states
from dicom_node.ledger.database import Ledger, Row
from dicom_node.ledger.states import ResultState
from dicom_node.receive.reception import Reception
from dicom_node.spool.files import Spool
from worker.intake import descriptions
from worker.intake.header import date_of, is_uid, numbers, text_of
from worker.intake.selection import rank_stack, select_series
from worker.intake.stack import THICK_MM, Stack
from worker.priors.selection import (
    PriorCandidates,
    ReportedNodule,
    patient_mismatch,
    preferred_stack,
    study_time,
)
from worker.protocol.findings import PriorStatus

MOST_OFFERED = 2  # studies; the second is for when the pixels show the first to be no chest
MOST_STUDIES = 4  # whose images are fetched
MOST_HELD = 30  # studies looked at here; test patients have thousands
MOST_SERIES = 3  # fetched from one study
FEW_IMAGES = 20  # a scout or a dose report, unless it is an Enhanced CT

_STUDY_KEYS = dict.fromkeys(
    ("StudyInstanceUID", "StudyDate", "StudyTime", "StudyDescription", "ModalitiesInStudy"), ""
) | dict.fromkeys(("IssuerOfPatientID", "PatientBirthDate", "PatientSex"), "")
_SERIES_KEYS = dict.fromkeys(
    (
        "SeriesInstanceUID",
        "Modality",
        "SeriesDescription",
        "BodyPartExamined",
        "NumberOfSeriesRelatedInstances",
    ),
    "",
)


@dataclass
class _Study:
    """`header` is an image's, or a query's answer. `remotes` are those that have the study."""

    uid: str
    header: Dataset
    remotes: list[Remote] = field(default_factory=list)
    was_analysed: bool = False


class PriorSearch:
    def __init__(self, ledger: Ledger, spool: Spool, reception: Reception, job: Row) -> None:
        self._ledger = ledger
        self._spool = spool
        self._reception = reception
        self._job_id = job["id"]
        self._current = Stack.from_json(json.loads(job["stacks"])[0])
        with ledger.read() as db:
            self._source = images.source_header(db, spool, db.get("studies", job["study_id"]))
        self._troubles: list[str] = []

    def run(self, remotes: Mapping[str, Remote], deadline: float) -> PriorCandidates:
        """`deadline` is on the monotonic clock."""
        patient_id = text_of(self._source, "PatientID")
        if not patient_id or re.search(r"[*?\\]", patient_id):  # either would match other patients
            return PriorCandidates(reason="This study has no patient ID that can be searched for.")
        if not date_of(self._source, "StudyDate"):
            return PriorCandidates(reason="This study has no date, so no other is known to be earlier.")
        self._troubles = []
        stacks: list[Stack] = []
        tried, doubt = 0, None
        for study in self._earlier(patient_id, remotes):
            if tried == MOST_STUDIES or len(stacks) == MOST_OFFERED:
                break
            offered = self._series(study, deadline)
            said = " ".join([text_of(study.header, "StudyDescription"), *map(_label, offered)])
            said += self._held_labels(study)
            if descriptions.names_other_region(said):
                continue
            if why := patient_mismatch(self._source, study.header):
                doubt = why
                continue
            tried += bool(offered)
            if stack := self._stack(study, offered, deadline):
                stacks.append(stack)
                if descriptions.names_chest(said) and not rank_stack(stack).shortfall:
                    break
        return self._outcome(stacks, doubt, asked=bool(remotes))

    def _outcome(self, stacks: list[Stack], doubt: str | None, asked: bool) -> PriorCandidates:
        trouble = self._troubles[0] if self._troubles else ""
        if stacks:
            caution = trouble and f"There may be a later prior. {trouble}"
            return PriorCandidates(tuple(stacks), reason=caution, reported=self._reported(stacks))
        if trouble:
            return PriorCandidates(reason=trouble)
        if doubt:
            return PriorCandidates(otherwise=PriorStatus.NOT_COMPARED, reason=doubt)
        if not asked:
            return PriorCandidates(reason="None is held here, and no PACS is asked.")
        return PriorCandidates(
            otherwise=PriorStatus.NONE, reason="The PACS has no earlier chest CT under this patient ID."
        )

    def _earlier(self, patient_id: str, remotes: Mapping[str, Remote]) -> list[_Study]:
        """Latest first."""
        with self._ledger.read() as db:
            rows = db.all(
                """SELECT * FROM studies WHERE patient_id = ? AND uid != ? AND study_date BETWEEN '1' AND ?
                   ORDER BY study_date DESC, study_time DESC LIMIT ?""",
                *(patient_id, self._current.study_uid, f"{study_time(self._source)[0]:%Y%m%d}", MOST_HELD),
            )
            studies = {
                row["uid"]: _Study(row["uid"], images.source_header(db, self._spool, row), [], _saw_lung(row))
                for row in rows
                if row["verdict"] != states.StudyState.CONFLICT
            }
        for remote in remotes.values():
            for answer in self._ask(remote, "STUDY", _STUDY_KEYS | {"PatientID": patient_id}):
                uid, modalities = text_of(answer, "StudyInstanceUID"), text_of(answer, "ModalitiesInStudy")
                # A PACS may match without regard to case, or on a part of the ID.
                if (
                    is_uid(uid)
                    and text_of(answer, "PatientID") == patient_id
                    and "CT" in (modalities or "CT")
                ):
                    studies.setdefault(uid, _Study(uid, answer)).remotes.append(remote)
        earlier = [
            study
            for study in studies.values()
            if study.uid != self._current.study_uid
            and date_of(study.header, "StudyDate")
            and study_time(study.header) < study_time(self._source)
        ]
        return sorted(earlier, key=lambda study: study_time(study.header), reverse=True)

    def _series(self, study: _Study, deadline: float) -> list[Dataset]:
        """The PACS's series that may be axial CT, most promising first."""
        if not study.remotes or self._is_late(deadline):
            return []
        found = [
            each
            for each in self._ask(study.remotes[0], "SERIES", _SERIES_KEYS | {"StudyInstanceUID": study.uid})
            if text_of(each, "Modality") == "CT" and is_uid(text_of(each, "SeriesInstanceUID"))
        ]

        def promise(series: Dataset) -> tuple[object, ...]:
            description = text_of(series, "SeriesDescription")
            return (
                not self._is_held(study, series),
                descriptions.names_reformat(description),
                0 < _count(series) < FEW_IMAGES,
                descriptions.names_later_phase(description),
                descriptions.names_other_region(_label(series)),
                not description or description != self._current.description,
                -_count(series),
            )

        return sorted(found, key=promise)

    def _stack(self, study: _Study, offered: list[Dataset], deadline: float) -> Stack | None:
        with self._ledger.write() as db:
            db.run("INSERT OR IGNORE INTO job_priors VALUES (?, ?)", self._job_id, study.uid)
        torn = set()
        for series in offered[:MOST_SERIES]:
            uid = text_of(series, "SeriesInstanceUID")
            try:
                if not self._is_held(study, series) and not self._is_late(deadline):
                    study.remotes[0].retrieve(study.uid, uid, self._reception, deadline)
            except Unreachable as error:
                self._troubles.append(f"The PACS did not send it: {error}.")
                torn.add(uid)
                break
            stack = self._best_held(study, torn)
            if stack and not rank_stack(stack).shortfall and stack.thickness_mm <= THICK_MM:
                return stack
        stack = self._best_held(study, torn)
        if not stack and (study.was_analysed or descriptions.names_chest(" ".join(map(_label, offered)))):
            self._troubles.append(
                f"No usable series of the study of {study_time(study.header)[0]} is at hand."
            )
        return stack

    def _best_held(self, study: _Study, torn: set[str]) -> Stack | None:
        with self._ledger.read() as db:
            study_id = db.value("SELECT id FROM studies WHERE uid = ?", study.uid)
            headers = images.headers(db, study_id, with_files=True)
        stacks = select_series(headers).stacks if headers else ()
        return preferred_stack([stack for stack in stacks if stack.series_uid not in torn], self._current)

    def _held_labels(self, study: _Study) -> str:
        with self._ledger.read() as db:
            sql = "SELECT description FROM series WHERE study_id = (SELECT id FROM studies WHERE uid = ?)"
            rows = db.all(sql, study.uid)
        return " ".join(["", _label(study.header), *(row["description"] for row in rows)])

    def _is_held(self, study: _Study, series: Dataset) -> bool:
        with self._ledger.read() as db:
            held = db.value(
                """SELECT count(file) FROM images JOIN studies ON studies.id = study_id
                   WHERE studies.uid = ? AND series_uid = ?""",
                *(study.uid, text_of(series, "SeriesInstanceUID")),
            )
        return 0 < _count(series) <= held

    def _reported(self, stacks: list[Stack]) -> tuple[ReportedNodule, ...]:
        with self._ledger.read() as db:
            rows = [
                db.one(
                    """SELECT findings FROM results JOIN studies ON studies.id = study_id
                       WHERE uid = ? AND results.state = ?""",
                    *(stack.study_uid, ResultState.CURRENT),
                )
                for stack in stacks
            ]
        return tuple(
            each for row in rows if row for each in ReportedNodule.all_in(json.loads(row["findings"]))
        )

    def _ask(self, remote: Remote, level: str, keys: dict[str, str]) -> list[Dataset]:
        try:
            return remote.find(level, keys)
        except Unreachable as error:
            self._troubles.append(f"The PACS could not be searched: {error}.")
            return []

    def _is_late(self, deadline: float) -> bool:
        if late := time.monotonic() > deadline:
            self._troubles.append("The PACS was too slow.")
        return late


def _saw_lung(study: Row) -> bool:
    return study["nodule_count"] is not None


def _label(series: Dataset) -> str:
    return f"{text_of(series, 'SeriesDescription')} {text_of(series, 'BodyPartExamined')}"


def _count(series: Dataset) -> int:
    """Nought if the PACS does not say."""
    (count,) = numbers(series, "NumberOfSeriesRelatedInstances", 1) or (0,)
    return int(count)
