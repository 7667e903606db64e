"""A study's images. Retention archives their headers, and a new arrival brings them back."""

import json
import zlib
from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from worker.intake.header import ImageHeader

_ARCHIVED_COLUMNS = "uid, series_uid, sop_class, syntax, pixel_crc, header, identity_id"

# The columns of `studies` that come from an image's header.
STUDY_ATTRIBUTES = {
    "uid": "StudyInstanceUID",
    "patient_id": "PatientID",
    "patient_name": "PatientName",
    "accession": "AccessionNumber",
    "description": "StudyDescription",
    "study_date": "StudyDate",
    "study_time": "StudyTime",
}


@dataclass(frozen=True)
class StoredCopy:
    """The copy of an image that the node has kept."""

    syntax: str
    pixel_crc: int | None  # of the pixel data as it was encoded; None unless it is a CT image
    file: str | None  # None once retention has removed it
    identity_id: int  # whose details it carries


@dataclass(frozen=True)
class Image(StoredCopy):
    """One SOP instance that has arrived."""

    id: int
    header: str  # an `ImageHeader`, as JSON


@dataclass(frozen=True)
class ImageFile:
    """Where one image lies in the spool."""

    id: int
    series_uid: str
    file: str


def add(db: Transaction, study_id: int, header: ImageHeader, copy: StoredCopy) -> None:
    """Enter a new image, and count it in its study."""
    db.insert(
        "images",
        study_id=study_id,
        uid=header.sop_uid,
        series_uid=header.series_uid,
        sop_class=header.sop_class_uid,
        header=header.to_json(),
        **vars(copy),
    )
    sql = "UPDATE studies SET image_count = image_count + 1, frame_count = frame_count + ? WHERE id = ?"
    db.run(sql, max(len(header.frames), 1), study_id)


def replace_copy(db: Transaction, image_id: int, header: ImageHeader, copy: StoredCopy) -> None:
    """Keep another copy of a known image."""
    db.update("images", image_id, header=header.to_json(), **vars(copy))


def replace_header(db: Transaction, image_id: int, header: ImageHeader) -> None:
    """Record what has become known about an image."""
    db.update("images", image_id, header=header.to_json())


def with_uid(db: Transaction, study_id: int, sop_uid: str) -> Image | None:
    """Return the study's image with this SOP Instance UID, if it has one."""
    return db.record(Image, "SELECT * FROM images WHERE study_id = ? AND uid = ?", study_id, sop_uid)


def headers(db: Transaction, study_id: int, with_files: bool = False) -> list[ImageHeader]:
    """Return the headers of a study's images; `with_files` leaves out those whose files are gone."""
    rows = db.run(
        "SELECT header FROM images WHERE study_id = ? AND (file NOT NULL OR NOT ?)", study_id, with_files
    )
    return [ImageHeader.from_json(row["header"]) for row in rows]


def any_kept(db: Transaction, study_id: int) -> bool:
    """Tell whether the spool still holds any image of the study."""
    return bool(db.one("SELECT 1 FROM images WHERE study_id = ? AND file NOT NULL", study_id))


def kept_files(db: Transaction, study_id: int) -> list[ImageFile]:
    """Return the study's images that the spool still holds, series by series."""
    sql = (
        "SELECT id, series_uid, file FROM images WHERE study_id = ? AND file NOT NULL ORDER BY series_uid, id"
    )
    return db.records(ImageFile, sql, study_id)


def uids_without_file(db: Transaction, study_id: int) -> set[str]:
    """Return the SOP Instance UIDs of the images that retention removed and no one has sent again."""
    return {uid for (uid,) in db.run("SELECT uid FROM images WHERE study_id = ? AND file IS NULL", study_id)}


def representative_file(db: Transaction, study_id: int) -> str | None:
    """Return the file of the study's first CT image, or failing that of any image that is still kept."""
    return db.value(
        "SELECT file FROM images WHERE study_id = ? AND file NOT NULL ORDER BY pixel_crc IS NULL, id LIMIT 1",
        study_id,
    )


def files_of(db: Transaction, study_id: int) -> list[str]:
    """Return all the study's files: images and result objects."""
    rows = db.all(
        """SELECT file FROM images WHERE study_id = ?1
           UNION ALL SELECT file FROM results JOIN objects ON result_id = results.id WHERE study_id = ?1""",
        study_id,
    )
    return [row["file"] for row in rows if row["file"]]


def archive_headers(db: Transaction, study_id: int) -> list[str]:
    """Compress the study's image rows into one, forget where its files are, and return them for removal."""
    files = files_of(db, study_id)
    rows = db.all(f"SELECT {_ARCHIVED_COLUMNS} FROM images WHERE study_id = ?", study_id)
    archive = zlib.compress(json.dumps([dict(row) for row in rows]).encode())
    db.insert("archived_headers", study_id=study_id, images=archive)
    db.run("DELETE FROM images WHERE study_id = ?", study_id)
    db.run(
        "UPDATE objects SET file = NULL WHERE result_id IN (SELECT id FROM results WHERE study_id = ?)",
        study_id,
    )
    db.run("UPDATE jobs SET stacks = '[]', priors = NULL WHERE study_id = ?", study_id)
    db.update("studies", study_id, files_removed_at=db.now, review_at=None)
    return files


def restore_headers(db: Transaction, study_id: int) -> None:
    """Bring back the image rows that `archive_headers` compressed, without their files."""
    archive = db.value("SELECT images FROM archived_headers WHERE study_id = ?", study_id)
    # Release 0.1.0 knew one identity for each study, and so archived none.
    first_identity = db.value("SELECT min(id) FROM identities WHERE study_id = ?", study_id)
    for row in json.loads(zlib.decompress(archive)):
        db.insert("images", study_id=study_id, **{"identity_id": first_identity} | row)
    db.run("DELETE FROM archived_headers WHERE study_id = ?", study_id)
    db.update("studies", study_id, files_removed_at=None)
