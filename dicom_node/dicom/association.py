"""The socket under a DICOM association, whichever end opened it."""

import queue
import socket
from contextlib import suppress
from typing import Any

from pynetdicom import AE, _config
from pynetdicom.events import Event

from worker import __version__
from worker.protocol.identity import derived_uid

MAX_PDU_BYTES = 1 << 20
IDLE_SECONDS = 120
IMPLEMENTATION_UID = derived_uid("implementation")
IMPLEMENTATION_NAME = f"PULMONODE_{__version__}"[:16]

# pynetdicom's documented switch: do not format a log record for every PDU.
_config.LOG_HANDLER_LEVEL = "none"


def application_entity(title: str) -> AE:
    entity = AE(title)
    entity.implementation_class_uid = IMPLEMENTATION_UID
    entity.implementation_version_name = IMPLEMENTATION_NAME
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.network_timeout = IDLE_SECONDS
    return entity


class Answers(queue.Queue[Any]):
    """The message queue of an association that we opened.

    pynetdicom's service thread polls it for requests, and on a busy machine now and then takes the answer
    that the caller is waiting for, which then times out. We serve no requests there, so polls get nothing.
    """

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if not block:
            raise queue.Empty
        return super().get(timeout=timeout)


def tune(event: Event) -> None:
    """On EVT_CONN_OPEN. pynetdicom reads 4 kB at a time, for ever, and a PDU of whatever length it claims."""
    transport = event.assoc.dul.socket
    assert transport and transport.socket
    connection = transport.socket
    connection.settimeout(IDLE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    transport.recv = lambda nr_bytes: _read(connection, nr_bytes)  # type: ignore[method-assign]
    if event.assoc.is_requestor:
        event.assoc.dimse.msg_queue = Answers()


def _read(connection: socket.socket, count: int) -> bytearray:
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
