"""From an object's bytes to a durable, recorded image. C-STORE and STOW-RS both come through here."""

import errno
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from pydicom import Dataset
from pydicom.uid import UID

from dicom_node.config.settings import Settings
from dicom_node.dicom import reading
from dicom_node.dicom.receiver import Offer, Sender
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.ledger import events, refusals, studies
from dicom_node.ledger.database import Ledger, LedgerUnavailable
from dicom_node.receive.callers import CallerLog
from dicom_node.receive.moves import Moves
from dicom_node.schedule.arrivals import Arrival, PixelsNeeded, record_sent_in_own_right, register
from dicom_node.spool.files import MB, Incoming, Spool
from worker.intake.copies import compare_copies
from worker.protocol.dicom_file import read_object
from worker.protocol.identity import is_ours

log = logging.getLogger(__name__)

REPEAT_LOG_SECONDS = 60  # the same refusal is logged again only after such a gap


class Reception:
    """Takes objects in three steps: `incoming` gathers the bytes, `admit` checks, `commit` records."""

    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool) -> None:
        self._settings = settings
        self.ledger = ledger
        self.callers = CallerLog(settings.dicom, ledger)
        self._spool = spool
        self._moves = Moves(ledger.clock.monotonic)

    @contextmanager
    def awaiting_move(self, series_uid: str, title: str) -> Iterator[None]:
        """Treat what our C-MOVE of this series brings from the AE `title` as a prior, which starts no job."""
        move, completed = self._moves.begin(series_uid, title), False
        try:
            yield
            completed = True
        finally:
            for study_uid in self._moves.end(move, completed):
                with self.ledger.write() as db:
                    if study := studies.with_uid(db, study_uid):
                        record_sent_in_own_right(db, study, title)
                        studies.review_at(db, study.id, db.now)

    def end_transfer(self, study_uids: Iterable[str]) -> None:
        """Record that these studies have been handed in whole, so that their results wait for no more."""
        with self.ledger.write() as db:
            for study in filter(None, (studies.with_uid(db, uid) for uid in study_uids)):
                studies.record_end_of_transfer(db, study.id)

    @property
    def disk_is_full(self) -> bool:
        """Whether only the reserve is free. That is kept for results and the ledger."""
        return self._spool.free_bytes() < self._settings.storage.min_free_mb * MB

    def incoming(self) -> Incoming:
        """Return an empty buffer for the bytes of one object."""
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
            if self._moves.is_answer(offer.read.header, sender):
                offer.sender = replace(sender, prior=True)
            if not is_ours(offer.read.dataset):
                return offer
        except Refusal as refusal:
            offer.refusal = refusal
        except Exception as error:
            offer.refusal = _refusal_for_error(error)
        finally:
            incoming.close()
        if offer.file:
            with suppress(OSError):
                self._spool.remove([offer.file])
        offer.file = None
        return offer

    def commit(self, offers: Sequence[Offer]) -> None:
        """Make the admitted objects durable, and record them all at once."""
        unrecorded = [
            (offer, Arrival(offer.read, offer.file, offer.sender))
            for offer in offers
            if offer.read and offer.file
        ]
        unneeded: list[str] = []
        try:
            self._spool.sync([arrival.file for _, arrival in unrecorded])
            while unrecorded:
                duplicates, undecided = self._record(unrecorded)
                unneeded += duplicates
                unrecorded = [(offer, arrival) for offer, arrival, _ in undecided]  # if comparing fails
                unrecorded = [(offer, self._compare(arrival, known)) for offer, arrival, known in undecided]
        except Exception as error:
            for offer, arrival in unrecorded:
                offer.refusal = _refusal_for_error(error)
                unneeded.append(arrival.file)
        with suppress(OSError):
            self._spool.remove(unneeded)
        if refused := [(offer.sender, offer.refusal) for offer in offers if offer.refusal]:
            self.record_refusals(refused)

    def record_refusals(self, refused: Sequence[tuple[Sender, Refusal]]) -> None:
        """Count what was not taken, for the console. Nothing is lost if the ledger cannot be written."""
        with suppress(LedgerUnavailable), self.ledger.write() as db:
            for sender, refusal in refused:
                study_uid = refusal.header.study_uid if refusal.header else ""
                last_at = refusals.add(db, study_uid, sender.name, refusal.reason)
                if last_at is None or db.now - last_at > REPEAT_LOG_SECONDS:
                    log.warning("refused what %r sent: %s", sender.name, refusal.reason)
                    if study := studies.with_uid(db, study_uid):
                        events.add(db, study.id, "image-refused", f"An image was refused: {refusal.reason}.")

    def _record(
        self, offers: Sequence[tuple[Offer, Arrival]]
    ) -> tuple[list[str], list[tuple[Offer, Arrival, PixelsNeeded]]]:
        """Enter the objects in the ledger. Returns the files that are not needed, and what has to wait."""
        duplicates, undecided = [], []
        with self.ledger.write() as db:
            for offer, arrival in offers:
                try:
                    if unneeded := register(db, self._spool, arrival, self._settings):
                        duplicates.append(unneeded)
                except PixelsNeeded as known:
                    undecided.append((offer, arrival, known))
                except Refusal as refusal:
                    offer.refusal = refusal
                    duplicates.append(arrival.file)
        return duplicates, undecided

    def _compare(self, arrival: Arrival, known: PixelsNeeded) -> Arrival:
        def read(name: str) -> Dataset:
            with self._spool.path(name).open("rb") as file:
                return read_object(file)

        readers = partial(read, known.file), partial(read, arrival.file)
        return replace(arrival, compared=compare_copies(known.kept, arrival.read.header, *readers))


def _refusal_for_error(error: Exception) -> Refusal:
    if not isinstance(error, OSError | MemoryError | LedgerUnavailable):
        log.error("receiving failed", exc_info=error)
        return Refusal(StoreStatus.PROCESSING_FAILURE, "the node failed while storing it")
    return Refusal(StoreStatus.OUT_OF_RESOURCES, f"it cannot be stored ({getattr(error, 'strerror', error)})")
