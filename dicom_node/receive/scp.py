"""The DICOM listener: C-ECHO and C-STORE."""

import socket
import ssl
import sys
import time
from typing import cast

from pynetdicom import evt
from pynetdicom.events import Event

from dicom_node.config.settings import Settings
from dicom_node.dicom import contexts, hooks
from dicom_node.dicom.association import application_entity
from dicom_node.dicom.c_store import CStoreHandler
from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.ledger import alarms
from dicom_node.ledger.callers import Rejection
from dicom_node.receive.callers import GREETING_BYTES, is_listed
from dicom_node.receive.capacity import Capacity
from dicom_node.receive.reception import Reception
from dicom_node.runtime.periodic_thread import PeriodicThread

HANDSHAKE_SECONDS = 10
WATCH_SECONDS = 0.5
# Result, source and reason of an A-ASSOCIATE-RJ (PS3.8 table 9-21).
CALLING_AE_TITLE_NOT_RECOGNISED = (0x01, 0x01, 0x03)
LOCAL_LIMIT_EXCEEDED = (0x02, 0x03, 0x02)
_REJECTIONS = {
    CALLING_AE_TITLE_NOT_RECOGNISED[2]: Rejection.NOT_LISTED,
    LOCAL_LIMIT_EXCEEDED[2]: Rejection.AT_LIMIT,
}


class Scp:
    """The node's Storage and Verification SCP. Making one binds the port, or raises OSError."""

    def __init__(self, settings: Settings, reception: Reception) -> None:
        self._dicom = settings.dicom
        self._reception = reception
        self._capacity = Capacity(settings.limits)
        self._tls = self._dicom.tls.files.server() if self._dicom.tls else None
        entity = application_entity(self._dicom.ae_title)
        entity.maximum_associations = sys.maxsize  # pynetdicom would count connections that asked for none
        entity.acse_timeout = HANDSHAKE_SECONDS
        entity.require_called_aet = True
        server = entity.make_server(
            (self._dicom.host, self._dicom.port),
            contexts=contexts.supported(set()),
            evt_handlers=[(evt.EVT_CONN_OPEN, self._on_connection)],
            server_class=hooks.AssociationServer,
            request_handler=self._handle,
        )
        self._server = cast(hooks.AssociationServer, server)

    def serve(self) -> None:
        """Accept associations until `stop` is called."""
        watch = PeriodicThread("the watch on associations", self._watch_capacity, WATCH_SECONDS)
        try:
            self._server.serve_forever(poll_interval=0.2)
        finally:
            watch.stop()

    def stop(self, grace_seconds: float) -> None:
        """Take no new associations, and give the open ones time to end."""
        self._server.shutdown()
        deadline = time.monotonic() + grace_seconds
        while self._server.active_associations and time.monotonic() < deadline:
            time.sleep(0.05)
        for association in self._server.active_associations:
            association.abort()

    def _watch_capacity(self) -> None:
        alarms.watch(self._reception.ledger, alarms.Alarm.CALLER_AT_LIMIT, self._capacity.trouble())

    def _handle(
        self, connection: socket.socket, peer: tuple[str, int], server: hooks.AssociationServer
    ) -> None:
        """Vet a new connection, in a thread of its own so that a slow handshake holds up no one else."""
        with self._capacity.connection(peer[0], server.active_associations) as has_room:
            if has_room and (accepted := self._handshake(connection, peer[0])):
                server.start_association(accepted, peer)
            else:
                connection.close()

    def _handshake(self, connection: socket.socket, address: str) -> socket.socket | None:
        connection.settimeout(HANDSHAKE_SECONDS)
        try:
            if not (greeting := connection.recv(GREETING_BYTES, socket.MSG_PEEK)):
                return None  # a monitor that only tries the port
            if not self._reception.callers.admits(greeting, address):
                listed = is_listed(self._dicom, address)
                self._record_rejection(
                    address, "only one end uses TLS" if listed else "its address is not in dicom.callers"
                )
                return None
            return self._tls.wrap_socket(connection, server_side=True) if self._tls else connection
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                self._record_rejection(address, f"the TLS handshake failed ({error.reason})")
                self._reception.callers.rejected("", address, Rejection.TLS_FAILED, error.reason or "")
            return None

    def _record_rejection(self, caller: str, reason: str) -> None:
        self._reception.record_refusals([(Sender(caller), Refusal(StoreStatus.PROCESSING_FAILURE, reason))])

    def _on_connection(self, event: Event) -> None:
        hooks.tune_connection(event)
        hooks.intercept_c_store(event.assoc, CStoreHandler(event.assoc, self._reception))
        event.assoc.bind(evt.EVT_REQUESTED, self._on_request)
        event.assoc.bind(evt.EVT_ACCEPTED, self._on_acceptance)
        event.assoc.bind(evt.EVT_REJECTED, self._on_rejection)

    def _on_request(self, event: Event) -> None:
        association, request = event.assoc, event.assoc.requestor.primitive
        assert request
        if not is_listed(self._dicom, association.requestor.address, request.calling_ae_title.strip()):
            hooks.reject_association(association, CALLING_AE_TITLE_NOT_RECOGNISED)
        elif not self._capacity.admit(association, _caller(event)):
            hooks.reject_association(association, LOCAL_LIMIT_EXCEEDED)
        else:
            # Copying all our contexts for each association would take longer than receiving an image.
            proposed = {str(each.abstract_syntax) for each in request.presentation_context_definition_list}
            association.acceptor.supported_contexts = contexts.supported(proposed)

    def _on_acceptance(self, event: Event) -> None:
        requestor, callers = event.assoc.requestor, self._reception.callers
        if event.assoc.accepted_contexts:
            callers.accepted(requestor.ae_title, requestor.address)
        else:
            callers.rejected(requestor.ae_title, requestor.address, Rejection.NO_COMMON_CONTEXT)

    def _on_rejection(self, event: Event) -> None:
        request, answer = event.assoc.requestor.primitive, event.assoc.acceptor.primitive
        assert request and answer
        self._record_rejection(_caller(event), f"the association was rejected ({answer.reason_str})")
        rejection = _REJECTIONS.get(answer.diagnostic or 0, Rejection.WRONG_CALLED_TITLE)
        detail = request.called_ae_title.strip() if rejection is Rejection.WRONG_CALLED_TITLE else ""
        address = event.assoc.requestor.address
        self._reception.callers.rejected(request.calling_ae_title, address, rejection, detail)


def _caller(event: Event) -> str:
    requestor = event.assoc.requestor
    assert requestor.primitive
    return f"{requestor.primitive.calling_ae_title.strip()} at {requestor.address}"
