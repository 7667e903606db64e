"""What DICOMweb shows of the ledger: the images that are still kept, and each study's current result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.records import from_row
from dicom_node.ledger.studies import Study

_RESULT_OBJECTS = """results JOIN objects ON result_id = results.id
                     WHERE study_id = ?1 AND state = 'current' AND file IS NOT NULL
                       AND NOT (SELECT identity_in_doubt FROM studies WHERE id = ?1)
                       AND NOT (SELECT outdated FROM identities WHERE id = identity_id)"""
_INSTANCES = f"""
    SELECT uid, series_uid, sop_class, syntax, file, json_extract(header, '$.instance_number') AS number
    FROM images WHERE study_id = ?1 AND file IS NOT NULL
    UNION ALL
    SELECT uid, series_uid, sop_class, '1.2.840.10008.1.2.1', file, NULL FROM {_RESULT_OBJECTS}"""


@dataclass(frozen=True)
class Instance:
    """An image or a result object, with its file in the spool."""

    uid: str
    series_uid: str
    sop_class: str
    syntax: str
    file: str
    number: int | None


@dataclass(frozen=True)
class ReceivedSeries:
    """A series that was sent to the node."""

    uid: str
    modality: str
    number: int | None
    description: str
    image_count: int


@dataclass(frozen=True)
class ResultSeries:
    """The objects of one kind in a study's current result."""

    uid: str
    kind: str
    object_count: int


def kept_studies(db: Transaction, uids: Sequence[str] = ()) -> Iterator[Study]:
    """Yield the studies that still have their files, newest first: those with these UIDs, or all."""
    only = "AND uid IN (SELECT value FROM json_each(?))" if uids else ""
    sql = f"SELECT * FROM studies WHERE files_removed_at IS NULL {only} ORDER BY last_image_at DESC"
    return (from_row(Study, row) for row in db.run(sql, *([json.dumps(uids)] if uids else [])))


def received_series(db: Transaction, study_id: int) -> list[ReceivedSeries]:
    """Return the series of a study that were sent to the node."""
    return db.records(ReceivedSeries, "SELECT * FROM series WHERE study_id = ?", study_id)


def result_series(db: Transaction, study_id: int) -> list[ResultSeries]:
    """Return the series of a study's current result."""
    columns = "series_uid AS uid, kind, count(*) AS object_count"
    return db.records(ResultSeries, f"SELECT {columns} FROM {_RESULT_OBJECTS} GROUP BY series_uid", study_id)


def instances(
    db: Transaction, study_uid: str, series_uid: str | None = None, sop_uid: str | None = None
) -> list[Instance]:
    """Return the instances of a study, or of one of its series, or the one instance, in order."""
    return db.records(
        Instance,
        f"""SELECT * FROM ({_INSTANCES})
            WHERE (?2 IS NULL OR series_uid = ?2) AND (?3 IS NULL OR uid = ?3)
            ORDER BY series_uid, number, uid""",
        *(db.value("SELECT id FROM studies WHERE uid = ?", study_uid), series_uid, sop_uid),
    )
