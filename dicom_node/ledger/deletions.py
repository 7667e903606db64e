"""What is remembered of a deleted study, so that the rest of its transfer is not taken for a new study."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.studies import Study
from worker.intake.header import ImageHeader

_DIGEST_BYTES = 8


def remember(db: Transaction, study: Study, arriving_until: float) -> None:
    """Keep digests of the UIDs of a study that is about to be deleted."""
    images = db.run("SELECT series_uid, uid FROM images WHERE study_id = ?", study.id)
    for series_digest, instances in _by_series(images).items():
        db.insert(
            "deleted_series",
            study_digest=_digest(study.uid),
            series_digest=series_digest,
            instance_digests=b"".join(instances),
            deleted_at=db.now,
            arriving_until=arriving_until,
        )


def is_remainder(db: Transaction, study: Study, headers: Sequence[ImageHeader]) -> bool:
    """Tell whether these images continue a study that was deleted, as against sending it again.

    A study is being sent again if most of what was deleted of any one series has come back.
    """
    deleted = db.all("SELECT * FROM deleted_series WHERE study_digest = ?", _digest(study.uid))
    if not deleted:
        return False
    present = _by_series((header.series_uid, header.sop_uid) for header in headers)
    for row in deleted:
        joined = row["instance_digests"]
        instances = {joined[at : at + _DIGEST_BYTES] for at in range(0, len(joined), _DIGEST_BYTES)}
        if 2 * len(instances & present.get(row["series_digest"], set())) > len(instances):
            return False
    return any(
        row["series_digest"] in present or study.first_image_at < row["arriving_until"] for row in deleted
    )


def forget_before(db: Transaction, moment: float) -> None:
    """Forget the studies that were deleted before this time."""
    db.run("DELETE FROM deleted_series WHERE deleted_at < ?", moment)


def _by_series(images: Iterable[Sequence[str]]) -> dict[bytes, set[bytes]]:
    digests = defaultdict(set)
    for series_uid, sop_uid in images:
        digests[_digest(series_uid)].add(_digest(sop_uid))
    return digests


def _digest(uid: str) -> bytes:
    return hashlib.blake2b(uid.encode(), digest_size=_DIGEST_BYTES).digest()
