"""From an object's bytes to a durable, recorded image. C-STORE and STOW-RS both come through here."""

import errno
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pydicom.uid import UID

from dicom_node.config.settings import Settings
from dicom_node.dicom import reading
from dicom_node.dicom.receiver import Offer, Sender
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.ledger.database import Ledger
from dicom_node.schedule.arrivals import Arrival, register
from dicom_node.spool.files import MB, Incoming, Spool
from worker.protocol.identity import is_ours

log = logging.getLogger(__name__)

LATE_MOVE_SECONDS = 3600


class Reception:
    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool) -> None:
        self._settings = settings
        self.ledger = ledger
        self._spool = spool
        self._moves: dict[str, tuple[str, float]] = {}  # by series: the PACS's title, and until when

    @contextmanager
    def awaiting_move(self, series_uid: str, title: str) -> Iterator[None]:
        """What a C-MOVE brings is a prior and starts no job, even if the PACS goes on after we gave up."""
        now = self.ledger.clock()
        for uid in [uid for uid, (_, until) in self._moves.copy().items() if until < now]:
            self._moves.pop(uid, None)
        self._moves[series_uid] = title, now + LATE_MOVE_SECONDS
        yield
        self._moves.pop(series_uid, None)

    @property
    def disk_is_full(self) -> bool:
        """What is left is kept for results and the ledger, so that work in hand can finish."""
        return self._spool.free_bytes() < self._settings.storage.min_free_mb * MB

    def incoming(self) -> Incoming:
        incoming = self._spool.incoming()
        if self.disk_is_full:
            incoming.error = OSError(errno.ENOSPC, "the disk is nearly full")
        return incoming

    def admit(
        self,
        incoming: Incoming,
        sender: Sender,
        syntax: UID | None = None,
        offset: int = 0,
        study_uid: str = "",
    ) -> Offer:
        """Check an object and put it in the spool. Given `syntax`, its data set starts at `offset`."""
        offer = Offer(sender)
        try:
            if incoming.too_large:
                limit = self._settings.limits.object_mb
                raise Refusal(StoreStatus.CANNOT_UNDERSTAND, f"it is larger than the limit of {limit} MB")
            offer.file = self._spool.keep(incoming)
            incoming.file.seek(offset)
            offer.read = reading.read(incoming.file, syntax)
            if study_uid and offer.read.header.study_uid != study_uid:
                raise Refusal(StoreStatus.DOES_NOT_MATCH, "it belongs to another study than the URL names")
            title, until = self._moves.get(offer.read.header.series_uid, ("", 0))
            if self.ledger.clock() < until and (sender.moved or sender.name == title):
                offer.sender = replace(sender, prior=True)
            if not is_ours(offer.read.dataset):
                return offer
        except Refusal as refusal:
            offer.refusal = refusal
        except Exception as error:
            offer.refusal = _our_fault(error)
        finally:
            incoming.close()
        if offer.file:
            with suppress(OSError):
                self._spool.remove([offer.file])
        offer.file = None
        return offer

    def commit(self, offers: Sequence[Offer]) -> None:
        """Make the admitted objects durable, and record them all at once."""
        admitted = [offer for offer in offers if offer.file]
        try:
            spare = self._record(admitted) if admitted else []
        except Exception as error:
            spare = [offer.file for offer in admitted if offer.file]
            for offer in admitted:
                offer.refusal = _our_fault(error)
        with suppress(OSError):
            self._spool.remove(spare)
        if refused := [(offer.sender, offer.refusal) for offer in offers if offer.refusal]:
            self.record_refusals(refused)

    def record_refusals(self, refused: Sequence[tuple[Sender, Refusal]]) -> None:
        with suppress(sqlite3.OperationalError), self.ledger.write() as db:
            for sender, refusal in refused:
                study_uid = refusal.header.study_uid if refusal.header else ""
                key = study_uid, sender.name, refusal.reason
                last_at = db.value(
                    "SELECT last_at FROM refusals WHERE (study_uid, caller, reason) = (?, ?, ?)", *key
                )
                if last_at is None or db.now - last_at > 60:
                    log.warning("refused what %r sent: %s", sender.name, refusal.reason)
                    if study_id := db.value("SELECT id FROM studies WHERE uid = ?", study_uid):
                        db.note(study_id, "image-refused", f"An image was refused: {refusal.reason}.")
                db.run(
                    """INSERT INTO refusals (study_uid, caller, reason, first_at, last_at)
                       VALUES (?, ?, ?, ?4, ?4) ON CONFLICT (study_uid, caller, reason)
                       DO UPDATE SET count = count + 1, last_at = ?4""",
                    *key,
                    db.now,
                )

    def _record(self, offers: Sequence[Offer]) -> list[str]:
        """The files that turned out not to be needed."""
        self._spool.sync([offer.file for offer in offers if offer.file])
        spare = []
        with self.ledger.write() as db:
            for offer in offers:
                assert offer.read and offer.file
                try:
                    arrival = Arrival(offer.read, offer.file, offer.sender)
                    unneeded = register(db, self._spool, arrival, self._settings)
                except Refusal as refusal:
                    offer.refusal, unneeded = refusal, offer.file
                if unneeded:
                    spare.append(unneeded)
        return spare


def _our_fault(error: Exception) -> Refusal:
    if not isinstance(error, OSError | MemoryError | sqlite3.OperationalError):
        log.error("receiving failed", exc_info=error)
        return Refusal(StoreStatus.PROCESSING_FAILURE, "the node failed while storing it")
    return Refusal(StoreStatus.OUT_OF_RESOURCES, f"it cannot be stored ({getattr(error, 'strerror', error)})")
