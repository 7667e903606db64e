"""A result's life: stored and held, released to the outboxes, then perhaps replaced or withdrawn."""

import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydicom import Dataset, dcmread

from dicom_node.config.settings import Settings
from dicom_node.ledger import images, states
from dicom_node.ledger.alarms import Alarm, clear_alarm
from dicom_node.ledger.database import Row, Transaction
from dicom_node.ledger.states import DeliveryState, ResultState, move
from dicom_node.schedule import halt
from dicom_node.spool.files import Incoming, Spool
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import Predecessor, ResultType

REJECTION = "rejection"


@dataclass(frozen=True)
class StoredObject:
    header: Dataset
    file: str


def predecessor(db: Transaction, study_id: int) -> str | None:
    released = states.last_released(db, study_id)
    return released["identity"] if released else None


class Results:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._destinations = settings.destinations
        self._spool = spool

    def store(self, study_uid: str, parts: Iterable[Incoming]) -> list[StoredObject]:
        """Make result objects durable. Raises ValueError if one belongs to another study."""
        stored: list[StoredObject] = []
        try:
            for part in parts:
                if part.error:
                    raise part.error
                part.file.seek(0)
                header = dcmread(part.file, stop_before_pixels=True)
                if part.too_large or header.StudyInstanceUID != study_uid:
                    raise ValueError("a result object is too large, or belongs to another study")
                stored.append(StoredObject(header, self._spool.keep(part)))
            self._spool.sync([each.file for each in stored])
        except Exception:
            self.discard(stored)
            raise
        return stored

    def store_own(self, study_uid: str, datasets: Iterable[Dataset]) -> list[StoredObject]:
        parts = []
        try:
            for dataset in datasets:
                file = io.BytesIO()
                dataset.save_as(file, enforce_file_format=True)
                parts.append(self._spool.incoming(file.getvalue()))
            return self.store(study_uid, parts)
        finally:
            for part in parts:
                part.close()

    def discard(self, objects: Iterable[StoredObject]) -> None:
        self._spool.remove(each.file for each in objects)

    def hold(
        self,
        db: Transaction,
        study_id: int,
        job_id: int | None,
        findings: dict[str, Any],
        objects: Sequence[StoredObject],
        complete: bool,
    ) -> None:
        result_id = db.insert(
            "results",
            study_id=study_id,
            job_id=job_id,
            state=ResultState.HELD,
            status=AnalysisStatus(findings["status"]),
            complete=complete,
            created_at=db.now,
            findings=json.dumps(findings),
            identity=Predecessor.of(each.header for each in objects).to_json(),
        )
        for each in objects:
            _add_object(db, result_id, ResultType.of(each.header.SOPClassUID), each)
        db.update("studies", study_id, review_at=db.now)
        db.note(study_id, "result-held", "A result is ready, and waits until the sender has finished.")
        states.restate(db, study_id)

    def release(self, db: Transaction, study: Row, result: Row) -> None:
        findings = json.loads(result["findings"])
        replaced = states.result_in(db, study["id"], ResultState.CURRENT)
        if replaced:
            halt.drop_deliveries(db, study["id"], replaced["id"], "A newer result replaces it.")
            move(
                db,
                "results",
                replaced["id"],
                ResultState.REPLACED,
                study["id"],
                "The earlier result is replaced.",
            )
        last_image_at = None if study["ordered"] else study["last_image_at"]
        db.update("results", result["id"], released_at=db.now, last_image_at=last_image_at)
        self.queue(db, study["id"], result["id"])
        if replaced:
            self._reject(db, study, replaced, withdrawn=False)
        analysed = result["status"] != AnalysisStatus.NOT_ANALYSED
        db.update(
            "studies",
            study["id"],
            outcome=result["status"],
            nodule_count=len(findings["nodules"]) if analysed else None,
            reason=" ".join(findings["reasons"]),
            ordered=False,
            **({} if study["ordered"] else {"delivered_at": None, "delivery_seconds": None}),
        )
        if analysed:
            clear_alarm(db, Alarm.STUDY_FAILED, study["id"])
        headline = Predecessor.from_json(result["identity"]).headline
        move(db, "results", result["id"], ResultState.CURRENT, study["id"], f"Result released: {headline}")

    def queue(self, db: Transaction, study_id: int, result_id: int, only: str | None = None) -> None:
        """Put a result in each outbox, or in one, whether or not it has been there before."""
        earlier = {(row["object_id"], row["destination"]): row for row in states.deliveries_of(db, result_id)}
        for each in db.all("SELECT id, kind FROM objects WHERE result_id = ? ORDER BY id", result_id):
            for destination in self._destinations:
                if each["kind"] not in destination.objects or only not in (None, destination.name):
                    continue
                if not (delivery := earlier.get((each["id"], destination.name))):
                    _add_delivery(db, each["id"], destination.name)
                    continue
                db.update("deliveries", delivery["id"], next_at=db.now, failures=0)
                if delivery["state"] != DeliveryState.PENDING:
                    text = f"{each['kind'].upper()} will be sent to {destination.name} again."
                    move(db, "deliveries", delivery["id"], DeliveryState.PENDING, study_id, text)

    def withdraw(self, db: Transaction, study: Row, result: Row, why: str) -> None:
        halt.drop_deliveries(db, study["id"], result["id"], "The result is withdrawn.")
        self._reject(db, study, result, withdrawn=True)
        db.update("studies", study["id"], outcome=None, nodule_count=None, reason=why)
        move(db, "results", result["id"], ResultState.WITHDRAWN, study["id"], why)

    def _reject(self, db: Transaction, study: Row, result: Row, withdrawn: bool) -> None:
        """A rejection note to each destination that understands one, naming what it may have got."""
        identity = Predecessor.from_json(result["identity"])
        deliveries = states.deliveries_of(db, result["id"])
        for name in (each.name for each in self._destinations if each.rejection_notes):
            tried = {row["uid"] for row in deliveries if row["destination"] == name and row["tries"]}
            if got := tuple(each for each in identity.objects if each.sop_instance_uid in tried):
                from worker.results.dicom.rejection_note import rejection_note

                source = images.source_header(db, self._spool, study)
                note = rejection_note(source, replace(identity, objects=got), withdrawn)
                (stored,) = self.store_own(study["uid"], [note])
                _add_delivery(db, _add_object(db, result["id"], REJECTION, stored), name)


def _add_object(db: Transaction, result_id: int, kind: str, stored: StoredObject) -> int:
    return db.insert(
        "objects",
        result_id=result_id,
        kind=kind,
        uid=str(stored.header.SOPInstanceUID),
        series_uid=str(stored.header.SeriesInstanceUID),
        sop_class=str(stored.header.SOPClassUID),
        file=stored.file,
    )


def _add_delivery(db: Transaction, object_id: int, destination: str) -> None:
    times = {"created_at": db.now, "next_at": db.now}
    db.insert(
        "deliveries", object_id=object_id, destination=destination, state=DeliveryState.PENDING, **times
    )
