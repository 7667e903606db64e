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
from pynetdicom.events import Event
from pynetdicom.pdu import A_ASSOCIATE_RJ, PDU
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelGet,
    StudyRootQueryRetrieveInformationModelMove,
    Verification,
)

from dicom_node.config.settings import OUTCOME_OBJECT_TYPES, DestinationSettings
from dicom_node.dicom import hooks
from dicom_node.dicom.association import application_entity
from dicom_node.dicom.c_store import CStoreHandler
from dicom_node.dicom.contexts import SYNTAXES
from dicom_node.dicom.reachability import Cause, ConnectionFailure, Endpoint, cause_of_rejection, diagnose
from dicom_node.dicom.receiver import Receiver, Sender
from dicom_node.dicom.remote import MAX_MATCHES, Answer, Receipt, Unreachable
from worker.intake.series import CT_CLASSES

PROPOSED_SYNTAXES = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
FIND = StudyRootQueryRetrieveInformationModelFind
GET = StudyRootQueryRetrieveInformationModelGet
MOVE = StudyRootQueryRetrieveInformationModelMove
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60


class DimseRemote:
    """The `Remote` for a destination with an AE title."""

    def __init__(self, destination: DestinationSettings, calling_title: str) -> None:
        self._destination = destination
        self._name = f"{destination.ae_title} at {destination.host}:{destination.port}"
        self._entity = application_entity(calling_title)
        self._entity.connection_timeout = CONNECT_SECONDS
        self._entity.acse_timeout = CONNECT_SECONDS
        self._entity.dimse_timeout = ANSWER_SECONDS

    def echo(self, strict: bool = False) -> str:
        """Open an association for our results, and send a C-ECHO if the destination offers that."""
        kinds = sorted(self._destination.objects)
        with self._associate([Verification, *(kind.sop_class_uid for kind in kinds)]) as association:
            echoes = _accepts(association, Verification)
            started = time.monotonic()
            if echoes and "Status" not in association.send_c_echo():
                raise ConnectionFailure(self._name, _cause_of_silence(started), "at C-ECHO")
            wanted = [kind for kind in kinds if _accepts(association, kind.sop_class_uid)]
        answers = f"{self._name} {'answers C-ECHO' if echoes else 'takes associations'}"
        if len(wanted) == len(kinds):
            return f"{answers} and accepts {', '.join(kinds)}"
        unwanted = ", ".join(kind for kind in kinds if kind not in wanted)
        text = f"{answers}, but does not accept {unwanted}; enable that there, or change objects"
        if strict or OUTCOME_OBJECT_TYPES.isdisjoint(wanted):
            raise Unreachable(text)
        return text

    def has_study(self, study_uid: str) -> bool:
        """Ask by C-FIND whether the destination holds this study."""
        return bool(self.find("STUDY", {"StudyInstanceUID": study_uid}))

    def find(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        """Query by C-FIND in the Study Root model."""
        with self._associate([FIND]) as association:
            if not _accepts(association, FIND):
                raise Unreachable(f"{self._name} does not accept C-FIND")
            started = time.monotonic()
            answers = list(islice(association.send_c_find(_query(level, keys), FIND), MAX_MATCHES + 1))
            if (status := answers[-1][0].get("Status")) != 0:
                association.abort()
                if status is None:
                    raise ConnectionFailure(self._name, _cause_of_silence(started), "at C-FIND")
                if len(answers) > MAX_MATCHES:
                    raise Unreachable(f"{self._name} has more than {MAX_MATCHES:,} matches")
                raise Unreachable(f"{self._name} answers our C-FIND with status {status:04X}; see its log")
        return [answer for _, answer in answers[:-1] if answer is not None]

    def retrieve(self, study_uid: str, series_uid: str, into: Receiver, deadline: float) -> None:
        """Fetch a series by C-GET, which needs no set-up in the PACS, or else by C-MOVE."""
        query = _query("SERIES", {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid})
        title = str(self._destination.ae_title)
        with suppress(Unreachable), self._associate([GET], to_receive=CT_CLASSES) as association:
            if _accepts(association, GET):
                hooks.intercept_c_store(
                    association, CStoreHandler(association, into, Sender(title, prior=True))
                )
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
        """Send the files by C-STORE, in one association."""
        classes = [dcmread(file, specific_tags=["SOPClassUID"]).SOPClassUID for file in files]
        with self._associate(set(classes)) as association:
            for file, sop_class in zip(files, classes, strict=True):
                if not _accepts(association, sop_class):
                    yield Receipt(Answer.UNWANTED, f"{sop_class.name} is not accepted")
                    continue
                if not association.is_established:
                    raise ConnectionFailure(self._name, Cause.CONNECTION_DROPPED)
                started = time.monotonic()
                status = association.send_c_store(dcmread(file))
                if not status:
                    yield Receipt(Answer.UNANSWERED, _cause_of_silence(started).clause("at C-STORE"))
                    return
                yield Receipt.for_status(status.Status)

    @contextmanager
    def _associate(self, sop_classes: Iterable[str], to_receive: Sequence[str] = ()) -> Iterator[Association]:
        to = self._destination
        assert to.host and to.port and to.ae_title
        contexts = [build_context(sop_class, list(PROPOSED_SYNTAXES)) for sop_class in sop_classes]
        # A context for each syntax, so that the PACS can send an image as it keeps it.
        contexts += [build_context(sop_class, syntax) for sop_class in to_receive for syntax in SYNTAXES]
        tls = to.tls.files.client() if to.tls else None
        association, started = None, time.monotonic()
        answers: list[PDU] = []

        def note_answer(event: Event) -> None:
            # pynetdicom overlooks a rejection if the peer has hung up before it looks for one.
            answers.append(event.pdu)
            event.assoc.unbind(evt.EVT_PDU_RECV, note_answer)

        with suppress(OSError, UnicodeError):
            association = self._entity.associate(
                to.host,
                to.port,
                contexts,
                to.ae_title,
                max_pdu=hooks.MAX_PDU_BYTES,
                ext_neg=[build_role(sop_class, scp_role=True) for sop_class in to_receive],
                tls_args=(tls, to.host) if tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, hooks.tune_connection), (evt.EVT_PDU_RECV, note_answer)],
            )
        if answers and isinstance(answer := answers[0], A_ASSOCIATE_RJ):
            cause = cause_of_rejection(answer.source, answer.reason_diagnostic)
            raise ConnectionFailure(self._name, cause, f"we call as {self._entity.ae_title}")
        if not association or not (association.is_established or association.rejected_contexts):
            timed_out = time.monotonic() - started >= CONNECT_SECONDS
            cause = diagnose(Endpoint(to.host, to.port, tls, is_http=False))
            is_only_slow = timed_out and cause is Cause.CONNECTION_DROPPED
            raise ConnectionFailure(self._name, Cause.NO_ANSWER if is_only_slow else cause)
        try:
            yield association
        finally:
            association.release()


def _cause_of_silence(sent_at: float) -> Cause:
    """Tell a timeout from an abort, for both of which pynetdicom returns an empty status."""
    return Cause.NO_ANSWER if time.monotonic() - sent_at >= ANSWER_SECONDS else Cause.CONNECTION_DROPPED


def _query(level: str, keys: dict[str, str]) -> Dataset:
    query = Dataset()
    if not all(value.isascii() for value in keys.values()):
        query.SpecificCharacterSet = "ISO_IR 192"
    query.QueryRetrieveLevel = level
    for keyword, value in keys.items():
        setattr(query, keyword, value or None)
    return query


def _completes(association: Association, answers: Iterable[tuple[Dataset, object]], deadline: float) -> bool:
    """Tell whether a C-GET or C-MOVE sends every image in time."""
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
