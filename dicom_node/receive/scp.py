"""The DICOM listener: C-ECHO and C-STORE."""

import ipaddress
import socket
import socketserver
import ssl
import threading
import time
from typing import Any, cast

from pynetdicom import evt
from pynetdicom.events import Event
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from dicom_node.config.settings import Settings
from dicom_node.dicom import contexts
from dicom_node.dicom.association import application_entity, tune
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.receive.c_store import CStoreHandler
from dicom_node.receive.reception import Reception
from dicom_node.schedule.arrivals import Sender

HANDSHAKE_SECONDS = 10


class Scp:
    def __init__(self, settings: Settings, reception: Reception) -> None:
        """Binds the port, or raises OSError."""
        self._dicom = settings.dicom
        self._reception = reception
        self._tls = self._dicom.tls.files.server() if self._dicom.tls else None
        entity = application_entity(self._dicom.ae_title)
        entity.maximum_associations = settings.limits.associations
        entity.acse_timeout = HANDSHAKE_SECONDS
        entity.require_called_aet = True
        server = entity.make_server(
            (self._dicom.host, self._dicom.port),
            contexts=contexts.supported(set()),
            evt_handlers=[(evt.EVT_CONN_OPEN, self._on_connection)],
            server_class=_Server,
            request_handler=self._handle,
        )
        self._server = cast(_Server, server)
        self._server.connections = threading.BoundedSemaphore(2 * settings.limits.associations)

    def serve(self) -> None:
        self._server.serve_forever(poll_interval=0.2)

    def stop(self, grace_seconds: float) -> None:
        """Take no new associations, and give the open ones time to end."""
        self._server.stop()
        deadline = time.monotonic() + grace_seconds
        while self._server.active_associations and time.monotonic() < deadline:
            time.sleep(0.05)
        for association in self._server.active_associations:
            association.abort()

    def _titles_at(self, address: str) -> set[str]:
        ip = ipaddress.ip_address(address.partition("%")[0])
        ip = getattr(ip, "ipv4_mapped", None) or ip
        return {caller.ae_title for caller in self._dicom.callers if ip in caller.address}

    def _handle(self, connection: socket.socket, peer: tuple[str, int], server: "_Server") -> None:
        """In a thread of the connection's own, so that a slow handshake holds up no one else."""
        connection.settimeout(HANDSHAKE_SECONDS)
        try:
            if not connection.recv(1, socket.MSG_PEEK):  # a monitor that only tries the port
                raise ConnectionResetError
            if self._dicom.callers and not self._titles_at(peer[0]):
                self._turned_away(peer[0], "its address is not in dicom.callers")
                raise ConnectionRefusedError
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
        except OSError as error:
            connection.close()
            if isinstance(error, ssl.SSLError):
                self._turned_away(peer[0], f"the TLS handshake failed ({error.reason})")
        else:
            RequestHandler(connection, peer, server)

    def _turned_away(self, caller: str, reason: str) -> None:
        self._reception.record_refusals([(Sender(caller), Refusal(StoreStatus.PROCESSING_FAILURE, reason))])

    def _on_connection(self, event: Event) -> None:
        tune(event)
        CStoreHandler(event.assoc, self._reception)
        event.assoc.bind(evt.EVT_REQUESTED, self._on_request)
        event.assoc.bind(evt.EVT_REJECTED, self._on_rejection)

    def _on_request(self, event: Event) -> None:
        association, request = event.assoc, event.assoc.requestor.primitive
        assert request
        titles = self._titles_at(association.requestor.address)
        if self._dicom.callers and not titles & {request.calling_ae_title.strip(), "*"}:
            # Permanent, by the service user: calling AE title not recognised (PS3.8 table 9-21).
            association.acse.send_reject(0x01, 0x01, 0x03)
            self._on_rejection(event)
            association.kill()
            return
        # Copying all our contexts for each association would take longer than receiving an image.
        proposed = {str(each.abstract_syntax) for each in request.presentation_context_definition_list}
        association.acceptor.supported_contexts = contexts.supported(proposed)

    def _on_rejection(self, event: Event) -> None:
        requestor, answer = event.assoc.requestor, event.assoc.acceptor.primitive
        assert requestor.primitive and answer
        caller = f"{requestor.primitive.calling_ae_title.strip()} at {requestor.address}"
        self._turned_away(caller, f"the association was rejected ({answer.reason_str})")


class _Server(ThreadedAssociationServer):
    request_queue_size = 128
    daemon_threads = True
    block_on_close = False
    connections: threading.BoundedSemaphore

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """A connection that has not yet asked for an association costs threads too."""
        return len(self.active_associations) < 2 * self.ae.maximum_associations and self.connections.acquire(
            blocking=False
        )

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self.connections.release()

    def stop(self) -> None:
        socketserver.BaseServer.shutdown(self)
        self.server_close()
