"""A study's image rows, which retention folds away and a new arrival brings back."""

import json
import zlib

from pydicom import Dataset, dcmread

from dicom_node.ledger.database import Row, Transaction
from dicom_node.spool.files import MB, Spool
from worker.intake.header import ImageHeader

_KEPT_COLUMNS = "uid, series_uid, sop_class, syntax, pixel_crc, header"

# The columns of `studies` that come from the first image's header.
STUDY_ATTRIBUTES = {
    "uid": "StudyInstanceUID",
    "patient_id": "PatientID",
    "patient_name": "PatientName",
    "accession": "AccessionNumber",
    "description": "StudyDescription",
    "study_date": "StudyDate",
    "study_time": "StudyTime",
}


def headers(db: Transaction, study_id: int, with_files: bool = False) -> list[ImageHeader]:
    rows = db.run(
        "SELECT header FROM images WHERE study_id = ? AND (file NOT NULL OR NOT ?)", study_id, with_files
    )
    return [ImageHeader.from_json(row["header"]) for row in rows]


def files_of(db: Transaction, study_id: int) -> list[str]:
    """Images and result objects."""
    rows = db.all(
        """SELECT file FROM images WHERE study_id = ?1
           UNION ALL SELECT file FROM results JOIN objects ON result_id = results.id WHERE study_id = ?1""",
        study_id,
    )
    return [row["file"] for row in rows if row["file"]]


def archive_headers(db: Transaction, study_id: int) -> list[str]:
    """Forget where the study's files are, and return them for removal."""
    files = files_of(db, study_id)
    rows = [dict(row) for row in db.all(f"SELECT {_KEPT_COLUMNS} FROM images WHERE study_id = ?", study_id)]
    db.insert("folded_images", study_id=study_id, images=zlib.compress(json.dumps(rows).encode()))
    db.run("DELETE FROM images WHERE study_id = ?", study_id)
    db.run(
        "UPDATE objects SET file = NULL WHERE result_id IN (SELECT id FROM results WHERE study_id = ?)",
        study_id,
    )
    db.run("UPDATE jobs SET stacks = '[]', priors = NULL WHERE study_id = ?", study_id)
    db.update("studies", study_id, files_removed_at=db.now, review_at=None)
    return files


def restore_headers(db: Transaction, study_id: int) -> None:
    folded = db.value("SELECT images FROM folded_images WHERE study_id = ?", study_id)
    for row in json.loads(zlib.decompress(folded)):
        db.insert("images", study_id=study_id, **row)
    db.run("DELETE FROM folded_images WHERE study_id = ?", study_id)
    db.update("studies", study_id, files_removed_at=None)


def source_header(db: Transaction, spool: Spool, study: Row) -> Dataset:
    """A header to copy the patient and the study from: a CT image's, another's, or the ledger's."""
    file = db.value(
        "SELECT file FROM images WHERE study_id = ? AND file NOT NULL ORDER BY pixel_crc IS NULL, id LIMIT 1",
        study["id"],
    )
    if file and spool.path(file).exists():
        return dcmread(spool.path(file), stop_before_pixels=True, defer_size=MB)
    header = Dataset()
    header.SpecificCharacterSet = "ISO_IR 192"
    for column, keyword in STUDY_ATTRIBUTES.items():
        setattr(header, keyword, study[column])
    return header


def representative_file(db: Transaction, study_id: int) -> str | None:
    """Return the file of the study's first CT image, or failing that of any image that is still kept."""
    return db.value(
        "SELECT file FROM images WHERE study_id = ? AND file NOT NULL ORDER BY pixel_crc IS NULL, id LIMIT 1",
        study_id,
    )
