"""The C-STOREs of one association."""

import io
import select
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydicom.uid import UID
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import P_DATA

from dicom_node.dicom import association
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.receive.reception import Reception
from dicom_node.schedule.arrivals import Sender
from dicom_node.spool.files import IN_MEMORY_BYTES, Incoming
from worker.intake.header import is_uid

HIGH_PRIORITY = 1
LINGER_SECONDS = 0.005
MAX_WAITING_MESSAGES = 4
_SUCCESS_BYTES = 512  # at most


class CStoreHandler(association.Answers):
    """Takes the place of the association's queue of DIMSE messages.

    pynetdicom hands each message from its socket thread to its service thread and back, and each polls once
    a millisecond. A C-STORE is answered in the socket thread instead; other messages go the usual way.
    On an association that we opened, for a C-GET, every image is from `sender`.
    """

    def __init__(self, association: Association, reception: Reception, sender: Sender | None = None) -> None:
        super().__init__()
        self._sender = sender
        self._association = association
        self._reception = reception
        self._underway: tuple[Incoming, int] | None = None
        association.dimse.msg_queue = self
        association.bind(evt.EVT_PDU_RECV, self._on_pdu)
        association.bind(evt.EVT_DATA_SENT, self._linger)
        association.bind(evt.EVT_CONN_CLOSE, self._forget)

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        context_id, message = item
        if isinstance(message, C_STORE) and message.is_valid_request and (syntax := self._syntax(context_id)):
            self._answer(message, context_id, self._store(message, syntax))
            return
        self._forget()
        if self.qsize() >= MAX_WAITING_MESSAGES and not self._sender:
            self._hang_up()
        super().put(item)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Slows the service thread's polling, which would compete with the work for the interpreter."""
        if block or self._sender:
            return super().get(block, timeout)
        return super().get(timeout=LINGER_SECONDS)

    def _store(self, request: C_STORE, syntax: UID) -> Refusal | None:
        assert request.DataSet
        incoming, offset = self._drain(request.DataSet, request, syntax)
        self._underway = None
        sender = self._sender or Sender(
            self._association.requestor.ae_title.strip(),
            urgent=request.Priority == HIGH_PRIORITY,
            moved=bool(request.MoveOriginatorApplicationEntityTitle),
        )
        offer = self._reception.admit(incoming, sender, syntax, offset)
        self._reception.commit([offer])
        return offer.refusal

    def _answer(self, request: C_STORE, context_id: int, refusal: Refusal | None) -> None:
        assert (
            request.AffectedSOPClassUID and request.AffectedSOPInstanceUID and request.MessageID is not None
        )
        sop_class, instance = request.AffectedSOPClassUID, request.AffectedSOPInstanceUID
        if refusal or not is_uid(instance) or 0 < self._association.dimse.maximum_pdu_size < _SUCCESS_BYTES:
            self._association.dimse.send_msg(
                _response(request.MessageID, sop_class, instance, refusal), context_id
            )
            return
        before, between, after = _success(sop_class, len(instance))
        data = P_DATA()
        command = before + request.MessageID.to_bytes(2, "little") + between + instance.encode() + after
        data.presentation_data_value_list.append((context_id, command))
        self._association.dul.send_pdu(data)

    def _on_pdu(self, event: Event) -> None:
        """pynetdicom gathers a message in memory, however large; move it to the spool as it grows."""
        message = self._association.dimse.message
        if not message or not message.data_set:
            return
        if message.encoded_command_set.tell() + message.data_set.tell() <= IN_MEMORY_BYTES:
            return
        named = {"AffectedSOPClassUID", "AffectedSOPInstanceUID"} <= set(message.command_set.dir())
        if named and message.data_set.tell() and (syntax := self._syntax(message.context_id)):
            self._drain(message.data_set, message.command_set, syntax)
        else:
            self._hang_up()

    def _drain(self, gathered: io.BytesIO, command: Any, syntax: UID) -> tuple[Incoming, int]:
        """The object so far, and where its data set starts."""
        if not self._underway:
            incoming = self._reception.incoming()
            instance = command.AffectedSOPInstanceUID.encode("ascii", "replace")[:64]
            head = _file_head(command.AffectedSOPClassUID, syntax, len(instance))
            incoming.write(head.replace(b"9" * len(instance), instance, 1))
            self._underway = incoming, incoming.size
        self._underway[0].write(gathered.getvalue())
        gathered.seek(0)
        gathered.truncate()
        return self._underway

    def _syntax(self, context_id: int | None) -> UID | None:
        accepted = self._association.accepted_contexts
        return next((each.transfer_syntax[0] for each in accepted if each.context_id == context_id), None)

    def _linger(self, event: Event) -> None:
        """The next image usually follows an answer at once: be awake for it."""
        transport = self._association.dul.socket
        if transport and transport.socket:
            with suppress(OSError, ValueError):
                select.select([transport.socket], [], [], LINGER_SECONDS)

    def _forget(self, event: Event | None = None) -> None:
        if self._underway:
            self._underway[0].close()
        self._underway = None

    def _hang_up(self) -> None:
        assert self._association.dul.socket
        self._association.dul.socket.close()


def _response(message_id: int, sop_class: UID, instance: UID, refusal: Refusal | None = None) -> C_STORE:
    response = C_STORE()
    response.MessageIDBeingRespondedTo = message_id
    response.AffectedSOPClassUID = sop_class
    response.AffectedSOPInstanceUID = instance
    response.Status = int(refusal.status if refusal else StoreStatus.SUCCESS)
    if refusal:
        response.ErrorComment = refusal.reason[:64]  # type: ignore[assignment]
    return response


# Encoding these two anew for each image would take a fifth of the time that receiving it does.


@lru_cache(64)
def _success(sop_class: UID, uid_length: int) -> tuple[bytes, bytes, bytes]:
    """An encoded answer: what stands before, between and after the message ID and the instance UID."""
    message = C_STORE_RSP()
    message.primitive_to_message(_response(0xFFFF, sop_class, UID("9" * uid_length)))
    (data,) = message.encode_msg(1, _SUCCESS_BYTES)
    before, _, rest = data.presentation_data_value_list[0][1].partition(b"\xff\xff")
    between, _, after = rest.rpartition(b"9" * uid_length)
    return before, between, after


@lru_cache(64)
def _file_head(sop_class: UID, syntax: UID, uid_length: int) -> bytes:
    """The preamble and file meta information, with nines for the instance UID."""
    meta = create_file_meta(
        sop_class_uid=sop_class,
        sop_instance_uid=UID("9" * uid_length),
        transfer_syntax=syntax,
        implementation_uid=association.IMPLEMENTATION_UID,
        implementation_version=association.IMPLEMENTATION_NAME,
    )
    return bytes(128) + b"DICM" + encode_file_meta(meta)
