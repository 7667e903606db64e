"""Every hook into the internals of pynetdicom.

Each is here for speed, or for a limit that the library lacks. pyproject.toml caps its version, and
tests/dicom_node/dicom/test_hooks.py fails when the code that a hook relies on changes.
"""

import io
import queue
import select
import socket
import socketserver
from contextlib import suppress
from functools import lru_cache
from typing import Any, Protocol

from pydicom.uid import UID
from pynetdicom import _config, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.spool.files import IN_MEMORY_BYTES
from worker.intake.header import is_uid

MAX_PDU_BYTES = 1 << 20
IDLE_SECONDS = 120
LINGER_SECONDS = 0.005
MAX_WAITING_MESSAGES = 4
_MAX_SUCCESS_BYTES = 512

# pynetdicom's documented switch: do not format a log record for every PDU.
_config.LOG_HANDLER_LEVEL = "none"


def tune_connection(event: Event) -> None:
    """Replace the reading of an association's socket. Bind it to EVT_CONN_OPEN, at either end.

    pynetdicom reads 4 kB at a time, waits for ever, and takes a PDU of whatever length it claims.
    """
    transport = event.assoc.dul.socket
    assert transport and transport.socket
    connection = transport.socket
    connection.settimeout(IDLE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    transport.recv = lambda nr_bytes: _receive(connection, nr_bytes)  # type: ignore[method-assign]
    if event.assoc.is_requestor:
        event.assoc.dimse.msg_queue = _ResponseQueue()


def _receive(connection: socket.socket, count: int) -> bytearray:
    if count > 2 * MAX_PDU_BYTES:
        raise ConnectionAbortedError(f"a PDU of {count} bytes is over the limit")
    # DCMTK writes a PDU in pieces, and by default waits for each to be acknowledged: 40 ms unless we hurry.
    with suppress(AttributeError):  # Linux only
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    data = bytearray(count)
    filled = 0
    while filled < count and (received := connection.recv_into(memoryview(data)[filled:])):
        filled += received
    return data if filled == count else data[:filled]


class _ResponseQueue(queue.Queue[Any]):
    """The message queue of an association that we opened.

    pynetdicom's service thread polls it for requests, and on a busy machine now and then takes the response
    that the caller is waiting for, which then times out. We serve no requests there, so polls get nothing.
    """

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if not block:
            raise queue.Empty
        return super().get(timeout=timeout)


class StoreHandler(Protocol):
    """Takes the objects of one association, one after another."""

    def write(self, sop_class: UID, instance: UID, syntax: UID, data: bytes) -> None:
        """Take the next bytes of an object's data set."""

    def finish(self, request: C_STORE) -> Refusal | None:
        """Store the object whose bytes have all been written, or say why not."""

    def discard(self) -> None:
        """Drop what has been written of an object that will not be finished."""


def intercept_c_store(association: Association, handler: StoreHandler) -> None:
    """Give an association's C-STOREs to `handler` in the socket's thread, and large ones piece by piece.

    pynetdicom gathers a message in memory, however large. It then hands it from its socket thread to its
    service thread and back, and each polls once a millisecond. Other messages still go that way.
    """
    interceptor = _StoreInterceptor(association, handler)
    association.dimse.msg_queue = interceptor
    association.bind(evt.EVT_PDU_RECV, interceptor.on_pdu)
    association.bind(evt.EVT_DATA_SENT, interceptor.linger)
    association.bind(evt.EVT_FSM_TRANSITION, interceptor.await_rest)
    association.bind(evt.EVT_CONN_CLOSE, lambda event: handler.discard())


class _StoreInterceptor(_ResponseQueue):
    """Takes the place of the association's queue of DIMSE messages."""

    def __init__(self, association: Association, handler: StoreHandler) -> None:
        super().__init__()
        self._association = association
        self._handler = handler

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        context_id, message = item
        if isinstance(message, C_STORE) and message.is_valid_request and (syntax := self._syntax(context_id)):
            assert message.DataSet
            self._drain(message.DataSet, message, syntax)
            self._respond(message, context_id, self._handler.finish(message))
            return
        self._handler.discard()
        if self.qsize() >= MAX_WAITING_MESSAGES and self._association.is_acceptor:
            self._hang_up()
        super().put(item)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Slow the service thread's polling, which would compete with the work for the interpreter."""
        if block or self._association.is_requestor:
            return super().get(block, timeout)
        return super().get(timeout=LINGER_SECONDS)

    def on_pdu(self, event: Event) -> None:
        """Pass a message on as it grows."""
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

    def linger(self, event: Event) -> None:
        """Stay awake for the next image, which usually follows a response at once."""
        transport = self._association.dul.socket
        if transport and transport.socket and not transport.ready:  # TLS may hold bytes that `select` misses
            with suppress(OSError, ValueError):
                select.select([transport.socket], [], [], LINGER_SECONDS)

    def await_rest(self, event: Event) -> None:
        """Stay awake for the rest of a message. pynetdicom sleeps whenever it is ahead of the sender."""
        if event.action == "DT-2" and self._association.dimse.message:
            self.linger(event)

    def _drain(self, gathered: io.BytesIO, command: Any, syntax: UID) -> None:
        self._handler.write(
            command.AffectedSOPClassUID, command.AffectedSOPInstanceUID, syntax, gathered.getvalue()
        )
        gathered.seek(0)
        gathered.truncate()

    def _respond(self, request: C_STORE, context_id: int, refusal: Refusal | None) -> None:
        sop_class, instance = request.AffectedSOPClassUID, request.AffectedSOPInstanceUID
        assert sop_class and instance and request.MessageID is not None
        dimse = self._association.dimse
        if refusal or not is_uid(instance) or 0 < dimse.maximum_pdu_size < _MAX_SUCCESS_BYTES:
            dimse.send_msg(_response(request.MessageID, sop_class, instance, refusal), context_id)
            return
        before, between, after = _encoded_success(sop_class, len(instance))
        data = P_DATA()
        command = before + request.MessageID.to_bytes(2, "little") + between + instance.encode() + after
        data.presentation_data_value_list.append((context_id, command))
        self._association.dul.send_pdu(data)

    def _syntax(self, context_id: int | None) -> UID | None:
        accepted = self._association.accepted_contexts
        return next((each.transfer_syntax[0] for each in accepted if each.context_id == context_id), None)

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


@lru_cache(64)
def _encoded_success(sop_class: UID, uid_length: int) -> tuple[bytes, bytes, bytes]:
    """Return what stands before, between and after the message ID and the instance UID in a response.

    Encoding this and the file's header anew would take a fifth of the time that receiving an image does.
    """
    message = C_STORE_RSP()
    message.primitive_to_message(_response(0xFFFF, sop_class, UID("9" * uid_length)))
    (data,) = message.encode_msg(1, _MAX_SUCCESS_BYTES)
    before, _, rest = data.presentation_data_value_list[0][1].partition(b"\xff\xff")
    between, _, after = rest.rpartition(b"9" * uid_length)
    return before, between, after


def reject_association(association: Association, result_source_reason: tuple[int, int, int]) -> None:
    """Reject a request from within EVT_REQUESTED, with the three codes of PS3.8 table 9-21."""
    association.acse.send_reject(*result_source_reason)
    evt.trigger(association, evt.EVT_REJECTED, {})
    association.kill()


class AssociationServer(ThreadedAssociationServer):
    """A server for `AE.make_server` whose `request_handler` vets a connection before `start_association`.

    pynetdicom's own does the TLS handshake in the listening thread, where a silent caller holds up others.
    """

    request_queue_size = 128
    daemon_threads = True
    block_on_close = False

    def start_association(self, connection: socket.socket, peer: tuple[str, int]) -> None:
        """Hand a connection to pynetdicom, which serves it in threads of its own."""
        RequestHandler(connection, peer, self)

    def shutdown(self) -> None:
        """Stop listening. pynetdicom's own fails for a server that `AE.start_server` did not make."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()
