"""A destination reached by C-STORE, C-ECHO and C-FIND."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StudyRootQueryRetrieveInformationModelFind,
    Verification,
)

from dicom_node import link
from dicom_node.pacs.remote import Answer, Receipt, Unreachable
from dicom_node.settings import Destination

PROPOSED_SYNTAXES = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
FIND = StudyRootQueryRetrieveInformationModelFind
PENDING = (0xFF00, 0xFF01)
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60


class DimseRemote:
    def __init__(self, destination: Destination, calling_title: str) -> None:
        self._destination = destination
        self._name = f"{destination.ae_title} at {destination.host}:{destination.port}"
        self._entity = link.application_entity(calling_title)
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
        query = Dataset()
        query.QueryRetrieveLevel = "STUDY"
        query.StudyInstanceUID = study_uid
        with self._associate([FIND]) as association:
            if not _accepts(association, FIND):
                raise Unreachable(f"{self._name} does not accept C-FIND, which wait_for_study needs")
            statuses = [status.get("Status") for status, _ in association.send_c_find(query, FIND)]
        if statuses[0] not in (0, *PENDING):
            raise Unreachable(f"{self._name} does not answer our C-FIND, which wait_for_study needs")
        return statuses[0] in PENDING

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
    def _associate(self, sop_classes: Iterable[str]) -> Iterator[Association]:
        to = self._destination
        assert to.host and to.port and to.ae_title
        try:
            association = self._entity.associate(
                to.host,
                to.port,
                [build_context(sop_class, list(PROPOSED_SYNTAXES)) for sop_class in sop_classes],
                to.ae_title,
                max_pdu=link.MAX_PDU_BYTES,
                tls_args=(to.tls.files.client(), to.host) if to.tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, link.tune)],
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


def _accepts(association: Association, sop_class: str) -> bool:
    return any(context.abstract_syntax == sop_class for context in association.accepted_contexts)
