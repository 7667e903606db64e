"""Removes files that are no longer owed to anyone, and watches the disk."""

from contextlib import suppress

from dicom_node.config.settings import Settings
from dicom_node.ledger import alarms, events, expiry, images
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Ledger
from dicom_node.spool.files import MB, Spool

DAY_SECONDS = 86400
ROOM_FACTOR = 4  # with less than this many times storage.min_free_mb, settled studies go early
HISTORY_DAYS = 90  # of refusals, past alarms and absent workers


class Retention:
    """Removes each study's files when their time is up, or sooner when the disk fills."""

    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool) -> None:
        self._keep_seconds = max(settings.storage.keep_days * DAY_SECONDS, settings.timing.long_wait_seconds)
        self._least_seconds = settings.timing.long_wait_seconds
        self._min_free_bytes = settings.storage.min_free_mb * MB
        self._ledger = ledger
        self._spool = spool

    def step(self) -> bool:
        """Remove the files of the oldest study that can go. False if there is none."""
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
