"""What retention may remove."""

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import SETTLED
from dicom_node.ledger.studies import Study

READING_SECONDS = 3600  # however full the disk, images stay for so long after a reader has needed them

# A rejection note may still be on its way for a settled study, and a job may be reading it as a prior.
_NO_LONGER_NEEDED = f"""review_at IS NULL AND state IN ({", ".join(f"'{state}'" for state in SETTLED)})
    AND NOT EXISTS (SELECT 1 FROM results JOIN objects ON result_id = results.id
                    JOIN deliveries ON object_id = objects.id
                    WHERE study_id = studies.id AND deliveries.state = 'pending')
    AND NOT EXISTS (SELECT 1 FROM job_priors JOIN jobs ON jobs.id = job_id
                    WHERE study_uid = studies.uid AND jobs.state IN ('queued', 'running'))"""


def oldest_with_unneeded_files(
    db: Transaction, age_seconds: float, unfinished_age_seconds: float
) -> int | None:
    """Return the number of the oldest study whose files can go.

    A study that was not wholly analysed must also have reached `unfinished_age_seconds`. The age also counts
    from when a reader last needed the images.
    """
    return db.value(
        f"""SELECT id FROM studies INDEXED BY studies_with_files
            WHERE files_removed_at IS NULL AND last_image_at <= ? AND {_NO_LONGER_NEEDED}
              AND (coalesce(outcome, 'analysed') = 'analysed' OR last_image_at <= ?)
              AND NOT EXISTS (SELECT 1 FROM readings WHERE study_uid = studies.uid AND at > ?)
            ORDER BY last_image_at LIMIT 1""",
        db.now - age_seconds,
        db.now - unfinished_age_seconds,
        db.now - max(age_seconds, READING_SECONDS),
    )


def expired_records(
    db: Transaction, age_seconds: float, ignored_age_seconds: float, limit: int
) -> list[Study]:
    """Return studies whose files have gone, whose record has reached its age, and that no alarm is about."""
    return db.records(
        Study,
        f"""SELECT * FROM studies
            WHERE (last_image_at <= ? OR (state = 'ignored' AND last_image_at <= ?))
              AND files_removed_at NOT NULL AND {_NO_LONGER_NEEDED}
              AND NOT EXISTS (SELECT 1 FROM alarms WHERE study_id = studies.id AND cleared_at IS NULL)
            LIMIT ?""",
        *(db.now - age_seconds, db.now - ignored_age_seconds, limit),
    )


def files_up_to(db: Transaction, last_folder: str) -> set[str]:
    """Return every file that the ledger knows in this folder of the spool and in earlier ones."""
    sql = "SELECT file FROM images WHERE file < ?1 UNION ALL SELECT file FROM objects WHERE file < ?1"
    return {file for (file,) in db.run(sql, f"{last_folder}~")}


def delete_history_before(db: Transaction, moment: float) -> None:
    """Delete refusals, past alarms and absent workers."""
    for table, column in ("refusals", "last_at"), ("alarms", "cleared_at"), ("workers", "seen_at"):
        db.run(f"DELETE FROM {table} WHERE {column} < ?", moment)
