"""Removes files that are no longer owed to anyone and records that have expired, and watches the disk."""

from contextlib import suppress

from dicom_node.config.settings import Settings
from dicom_node.ledger import alarms, audit, deletions, events, expiry, images, readings, studies
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Ledger
from dicom_node.spool.files import MB, Spool

DAY_SECONDS = 86400
ROOM_FACTOR = 4  # with less than this many times storage.min_free_mb, settled studies go early
HISTORY_DAYS = 90  # of refusals, past alarms, absent workers, and studies that were not for this node
EXPIRY_SECONDS = 60  # between two looks for records that have expired
RECORDS_AT_ONCE = 100


class Retention:
    """Removes each study's files when their time is up, or sooner when the disk fills."""

    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool) -> None:
        self._keep_seconds = max(settings.storage.keep_days * DAY_SECONDS, settings.timing.long_wait_seconds)
        self._least_seconds = settings.timing.long_wait_seconds
        self._min_free_bytes = settings.storage.min_free_mb * MB
        self._record_seconds = settings.storage.record_days * DAY_SECONDS
        self._audit_seconds = settings.storage.audit_days * DAY_SECONDS
        self._expired_at = -float("inf")  # on the monotonic clock
        self._ledger = ledger
        self._spool = spool

    def step(self) -> bool:
        """Remove one study's files, or else some expired records. False if there was nothing to remove."""
        if self._ledger.erasure_due:
            self._ledger.erase_deleted()
        return self._remove_files() or self._expire_records()

    def _expire_records(self) -> bool:
        if self._ledger.clock.monotonic() - self._expired_at < EXPIRY_SECONDS:
            return False
        ignored_seconds = min(self._record_seconds, HISTORY_DAYS * DAY_SECONDS)
        with self._ledger.write() as db:
            expired = expiry.expired_records(db, self._record_seconds, ignored_seconds, RECORDS_AT_ONCE)
            for study in expired:
                studies.delete(db, study)
            audit.delete_before(db, db.now - self._audit_seconds)
            deletions.forget_before(db, db.now - max(self._keep_seconds, DAY_SECONDS))
            readings.forget_before(db, db.now - max(self._keep_seconds, expiry.READING_SECONDS))
        if expired:
            self._ledger.erase_deleted()
        else:
            self._expired_at = self._ledger.clock.monotonic()
        return bool(expired)

    def _remove_files(self) -> bool:
        free = self._spool.free_bytes()
        filling = free < ROOM_FACTOR * self._min_free_bytes
        # The rest of a study that was not wholly analysed may yet come, and would need what we have.
        early = self._least_seconds, min(self._keep_seconds, DAY_SECONDS)
        ages = early if filling else (self._keep_seconds, self._keep_seconds)
        with self._ledger.read() as db:
            due = expiry.oldest_with_unneeded_files(db, *ages)
        full = free < self._min_free_bytes
        if due:
            with self._ledger.write() as db:
                files = []
                if study_id := expiry.oldest_with_unneeded_files(db, *ages):
                    if full:  # the ledger may need the room before it can record anything
                        self._spool.remove(images.files_of(db, study_id))
                    files = images.archive_headers(db, study_id)
                    why = " early, because the disk is filling" if filling else ""
                    events.add(db, study_id, "files-removed", f"Images and result files were removed{why}.")
            self._spool.remove(files)
            return True
        left = f"{free // MB:,} MB are free, and all the images kept are still needed"
        alarms.watch(self._ledger, Alarm.DISK_FILLING, f"The disk is filling: {left}." if filling else None)
        alarms.watch(self._ledger, Alarm.DISK_FULL, f"New images are refused: {left}." if full else None)
        return False

    def sweep(self) -> None:
        """Remove old history, and files that a crash left unrecorded. It runs daily."""
        # A ledger restored from a backup does not know the newest files; they get their full time.
        folders = self._spool.folders_before(self._ledger.clock() - self._keep_seconds - DAY_SECONDS)
        if folders:
            with self._ledger.read() as db:
                known = expiry.files_up_to(db, folders[-1].name)
            for folder in folders:
                self._spool.remove({f"{folder.name}/{path.name}" for path in folder.iterdir()} - known)
                with suppress(OSError):  # some of its files are still owed
                    folder.rmdir()
        with self._ledger.write() as db:
            expiry.delete_history_before(db, db.now - HISTORY_DAYS * DAY_SECONDS)
