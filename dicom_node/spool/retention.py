"""Removes files that are no longer owed to anyone, and watches the disk."""

from contextlib import suppress

from dicom_node.config.settings import Settings
from dicom_node.ledger import alarms, images, states
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.spool.files import MB, Spool

DAY_SECONDS = 86400
ROOM_FACTOR = 4  # with less than this many times storage.min_free_mb, settled studies go early
HISTORY_DAYS = 90  # of refusals, past alarms and absent workers


class Retention:
    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool) -> None:
        self._keep_seconds = max(settings.storage.keep_days * DAY_SECONDS, settings.timing.long_wait_seconds)
        self._least_seconds = settings.timing.long_wait_seconds
        self._min_free_bytes = settings.storage.min_free_mb * MB
        self._ledger = ledger
        self._spool = spool

    def step(self) -> bool:
        """Remove the files of the oldest study that can go. False if there is none."""
        free = self._spool.free_bytes()
        tight = free < ROOM_FACTOR * self._min_free_bytes
        # The rest of a study that was not wholly analysed may yet come, and would need what we have.
        early = self._least_seconds, min(self._keep_seconds, DAY_SECONDS)
        ages = early if tight else (self._keep_seconds, self._keep_seconds)
        with self._ledger.read() as db:
            due = _oldest_settled(db, *ages)
        full = free < self._min_free_bytes
        if due:
            with self._ledger.write() as db:
                files = []
                if study_id := _oldest_settled(db, *ages):
                    if full:  # the ledger may need the room before it can record anything
                        self._spool.remove(images.files_of(db, study_id))
                    files = images.archive_headers(db, study_id)
                    why = " early, because the disk is filling" if tight else ""
                    db.note(study_id, "files-removed", f"Images and result files were removed{why}.")
            self._spool.remove(files)
            return True
        left = f"{free // MB:,} MB are free, and all the images kept are still needed"
        alarms.watch(self._ledger, Alarm.DISK_FILLING, f"The disk is filling: {left}." if tight else None)
        alarms.watch(self._ledger, Alarm.DISK_FULL, f"New images are refused: {left}." if full else None)
        return False

    def sweep(self) -> None:
        """Daily: what a crash left between writing a file and recording it, and old history."""
        # A ledger restored from a backup does not know the newest files; they get their full time.
        folders = self._spool.folders_before(self._ledger.clock() - self._keep_seconds - DAY_SECONDS)
        if folders:
            with self._ledger.read() as db:
                sql = """SELECT file FROM images WHERE file < ?1
                         UNION ALL SELECT file FROM objects WHERE file < ?1"""
                known = {row["file"] for row in db.run(sql, f"{folders[-1].name}~")}
            for folder in folders:
                self._spool.remove({f"{folder.name}/{path.name}" for path in folder.iterdir()} - known)
                with suppress(OSError):  # some of its files are still owed
                    folder.rmdir()
        with self._ledger.write() as db:
            for table, column in (("refusals", "last_at"), ("alarms", "cleared_at"), ("workers", "seen_at")):
                db.run(f"DELETE FROM {table} WHERE {column} < ?", db.now - HISTORY_DAYS * DAY_SECONDS)


def _oldest_settled(db: Transaction, age_seconds: float, unfinished_age_seconds: float) -> int | None:
    return db.value(
        f"""SELECT id FROM studies INDEXED BY studies_with_files
            WHERE files_removed_at IS NULL AND last_image_at <= ? AND review_at IS NULL
              AND (coalesce(outcome, 'analysed') = 'analysed' OR last_image_at <= ?)
              AND state IN ({", ".join("?" * len(states.SETTLED))})
              AND NOT EXISTS ({states.PENDING_FOR_STUDY})
              AND NOT EXISTS (SELECT 1 FROM job_priors JOIN jobs ON jobs.id = job_id
                              WHERE study_uid = studies.uid AND jobs.state IN ('queued', 'running'))
            ORDER BY last_image_at LIMIT 1""",
        db.now - age_seconds,
        db.now - unfinished_age_seconds,
        *states.SETTLED,
    )
