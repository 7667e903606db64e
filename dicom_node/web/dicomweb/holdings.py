"""What DICOMweb shows of a study: the images that are still kept, and the current result."""

from dicom_node.ledger.database import Row, Transaction

_INSTANCES = """
    SELECT uid, series_uid, sop_class, syntax, file, NULL AS kind,
           json_extract(header, '$.instance_number') AS number
    FROM images WHERE study_id = ?1 AND file IS NOT NULL
    UNION ALL
    SELECT uid, series_uid, sop_class, '1.2.840.10008.1.2.1', file, kind, NULL
    FROM results JOIN objects ON result_id = results.id
    WHERE study_id = ?1 AND state = 'current' AND file IS NOT NULL"""


def instances(
    db: Transaction, study_uid: str, series_uid: str | None = None, sop_uid: str | None = None
) -> list[Row]:
    return db.all(
        f"""SELECT * FROM ({_INSTANCES})
            WHERE (?2 IS NULL OR series_uid = ?2) AND (?3 IS NULL OR uid = ?3)
            ORDER BY series_uid, number, uid""",
        db.value("SELECT id FROM studies WHERE uid = ?", study_uid),
        series_uid,
        sop_uid,
    )
