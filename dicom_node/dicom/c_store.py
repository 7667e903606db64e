"""The C-STOREs of one association: from a scanner, or from a PACS that answers our C-GET."""

from pydicom.uid import UID
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE

from dicom_node.dicom.association import file_header
from dicom_node.dicom.receiver import Receiver, Sender
from dicom_node.dicom.refusal import Refusal
from dicom_node.spool.files import Incoming

HIGH_PRIORITY = 1


class CStoreHandler:
    """Writes each arriving data set as a PS3.10 file, and gives it to `receiver`.

    On an association that we opened, for a C-GET, every image is from `sender`.
    """

    def __init__(self, association: Association, receiver: Receiver, sender: Sender | None = None) -> None:
        self._association = association
        self._receiver = receiver
        self._sender = sender
        self._underway: tuple[Incoming, UID, int] | None = None  # with its syntax and its data set's offset

    def write(self, sop_class: UID, instance: UID, syntax: UID, data: bytes) -> None:
        """Take the next bytes of an object's data set."""
        if not self._underway:
            incoming = self._receiver.incoming()
            incoming.write(file_header(sop_class, instance, syntax))
            self._underway = incoming, syntax, incoming.size
        self._underway[0].write(data)

    def finish(self, request: C_STORE) -> Refusal | None:
        """Store the object durably, or say why not."""
        assert self._underway
        (incoming, syntax, offset), self._underway = self._underway, None
        offer = self._receiver.admit(incoming, self._sender or self._caller(request), syntax, offset)
        self._receiver.commit([offer])
        return offer.refusal

    def discard(self) -> None:
        """Drop what has been written of an object that will not be finished."""
        if self._underway:
            self._underway[0].close()
        self._underway = None

    def _caller(self, request: C_STORE) -> Sender:
        originator = request.MoveOriginatorApplicationEntityTitle or ""
        return Sender(
            self._association.requestor.ae_title.strip(),
            urgent=request.Priority == HIGH_PRIORITY,
            moved=originator.strip() == self._association.ae.ae_title,
        )
