"""A destination reached by C-STORE, C-ECHO, C-FIND, C-GET and C-MOVE."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelGet,
    StudyRootQueryRetrieveInformationModelMove,
    Verification,
)

from dicom_node.config.settings import DestinationSettings
from dicom_node.dicom.association import MAX_PDU_BYTES, application_entity, tune
from dicom_node.dicom.contexts import SYNTAXES
from dicom_node.dicom.remote import MOST_ANSWERS, Answer, Receipt, Unreachable
from dicom_node.receive.c_store import CStoreHandler
from dicom_node.receive.reception import Reception
from dicom_node.schedule.arrivals import Sender
from worker.intake.series import CT_CLASSES

PROPOSED_SYNTAXES = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
FIND = StudyRootQueryRetrieveInformationModelFind
GET = StudyRootQueryRetrieveInformationModelGet
MOVE = StudyRootQueryRetrieveInformationModelMove
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60


class DimseRemote:
    def __init__(self, destination: DestinationSettings, calling_title: str) -> None:
        self._destination = destination
        self._name = f"{destination.ae_title} at {destination.host}:{destination.port}"
        self._entity = application_entity(calling_title)
        self._entity.connection_timeout = CONNECT_SECONDS
        self._entity.acse_timeout = CONNECT_SECONDS
        self._entity.dimse_timeout = ANSWER_SECONDS

    def echo(self) -> str:
        kinds = sorted(self._destination.objects)
        with self._associate([Verification, *(kind.sop_class_uid for kind in kinds)]) as association:
            if not _accepts(association, Verification) or association.send_c_echo().get("Status") != 0:
                raise Unreachable(f"{self._name} does not answer C-ECHO")
            unwanted = [kind for kind in kinds if not _accepts(association, kind.sop_class_uid)]
        if unwanted:
            raise Unreachable(f"{self._name} answers C-ECHO, but does not accept {', '.join(unwanted)}")
        return f"{self._name} answers C-ECHO and accepts {', '.join(kinds)}"

    def has_study(self, study_uid: str) -> bool:
        return bool(self.find("STUDY", {"StudyInstanceUID": study_uid}))

    def find(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        with self._associate([FIND]) as association:
            if not _accepts(association, FIND):
                raise Unreachable(f"{self._name} does not accept C-FIND")
            answers = list(islice(association.send_c_find(_query(level, keys), FIND), MOST_ANSWERS + 1))
            if answers[-1][0].get("Status") != 0:
                association.abort()
                raise Unreachable(f"{self._name} does not answer our C-FIND")
        return [answer for _, answer in answers[:-1] if answer is not None]

    def retrieve(self, study_uid: str, series_uid: str, into: Reception, deadline: float) -> None:
        """C-GET needs no set-up in the PACS, so it is tried first; many offer only C-MOVE."""
        query = _query("SERIES", {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid})
        title = str(self._destination.ae_title)
        with suppress(Unreachable), self._associate([GET], to_receive=CT_CLASSES) as association:
            if _accepts(association, GET):
                CStoreHandler(association, into, Sender(title, prior=True))
                if _completes(association, association.send_c_get(query, GET), deadline):
                    return
        if time.monotonic() > deadline:
            raise Unreachable(f"{self._name} is too slow")
        with self._associate([MOVE]) as association, into.awaiting_move(series_uid, title):
            moves = _accepts(association, MOVE) and association.send_c_move(
                query, self._entity.ae_title, MOVE
            )
            if not moves or not _completes(association, moves, deadline):
                raise Unreachable(
                    f"{self._name} completes neither C-GET nor C-MOVE to {self._entity.ae_title}"
                )

    def store(self, files: Sequence[Path]) -> Iterator[Receipt]:
        classes = [dcmread(file, specific_tags=["SOPClassUID"]).SOPClassUID for file in files]
        with self._associate(set(classes)) as association:
            for file, sop_class in zip(files, classes, strict=True):
                if not _accepts(association, sop_class):
                    yield Receipt(Answer.UNWANTED, f"{sop_class.name} is not accepted")
                    continue
                status = association.is_established and association.send_c_store(dcmread(file))
                if not status:
                    yield Receipt(Answer.BUSY, "the association ended without an answer")
                    return
                yield Receipt.for_status(status.Status)

    @contextmanager
    def _associate(self, sop_classes: Iterable[str], to_receive: Sequence[str] = ()) -> Iterator[Association]:
        to = self._destination
        assert to.host and to.port and to.ae_title
        contexts = [build_context(sop_class, list(PROPOSED_SYNTAXES)) for sop_class in sop_classes]
        # A context for each syntax, so that the PACS can send an image as it keeps it.
        contexts += [build_context(sop_class, syntax) for sop_class in to_receive for syntax in SYNTAXES]
        try:
            association = self._entity.associate(
                to.host,
                to.port,
                contexts,
                to.ae_title,
                max_pdu=MAX_PDU_BYTES,
                ext_neg=[build_role(sop_class, scp_role=True) for sop_class in to_receive],
                tls_args=(to.tls.files.client(), to.host) if to.tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, tune)],
            )
        except (OSError, UnicodeError) as error:
            raise Unreachable(f"cannot reach {self._name}: {error}") from error
        if association.is_rejected:
            reason = getattr(association.acceptor.primitive, "reason_str", "no reason given")
            raise Unreachable(f"{self._name} rejects {self._entity.ae_title}: {reason}")
        if not association.is_established and not association.rejected_contexts:
            raise Unreachable(f"{self._name} does not answer" + (" over TLS" if to.tls else ""))
        try:
            yield association
        finally:
            association.release()


def _query(level: str, keys: dict[str, str]) -> Dataset:
    query = Dataset()
    if not all(value.isascii() for value in keys.values()):
        query.SpecificCharacterSet = "ISO_IR 192"
    query.QueryRetrieveLevel = level
    for keyword, value in keys.items():
        setattr(query, keyword, value or None)
    return query


def _completes(association: Association, answers: Iterable[tuple[Dataset, object]], deadline: float) -> bool:
    """Whether a C-GET or C-MOVE sends every image in time."""
    association.dimse_timeout = max(deadline - time.monotonic(), 1)
    status = None
    for answer, _ in answers:
        status = answer.get("Status")
        if status != 0 and time.monotonic() > deadline:
            association.abort()
            break
    return status == 0


def _accepts(association: Association, sop_class: str) -> bool:
    return any(context.abstract_syntax == sop_class for context in association.accepted_contexts)
