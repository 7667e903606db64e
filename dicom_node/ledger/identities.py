"""Whose study it is: the patient details that its images carry, and whether they agree.

A study's identity is in doubt while its images contradict each other, or any still carries details that
have been corrected. Then nothing leaves. Nor does an object that was made under corrected details.
"""

from dataclasses import dataclass, fields
from itertools import combinations

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.search import search_text
from worker.intake.patient import Identity


@dataclass(frozen=True)
class StudyIdentity(Identity):
    """An identity that images of one study carry, or once carried."""

    id: int
    image_count: int
    outdated: bool

    def equals(self, identity: Identity) -> bool:
        """Tell whether it has exactly these details."""
        return all(getattr(self, name) == getattr(identity, name) for name in _DETAILS)


_DETAILS = tuple(field.name for field in fields(Identity))


def of_study(db: Transaction, study_id: int) -> list[StudyIdentity]:
    """Return every identity that the study's images have carried, in the order of their arrival."""
    return db.records(StudyIdentity, "SELECT * FROM identities WHERE study_id = ? ORDER BY id", study_id)


def add(db: Transaction, study_id: int, identity: Identity) -> int:
    """Enter details that no image of the study has carried before, and return their number."""
    return db.insert("identities", study_id=study_id, **vars(identity))


def count_image(db: Transaction, identity_id: int, change: int = 1) -> None:
    """Count an image that has come to carry this identity or, with -1, has ceased to."""
    db.run("UPDATE identities SET image_count = image_count + ? WHERE id = ?", change, identity_id)


def mark_outdated(db: Transaction, identity_id: int) -> None:
    """Record that an identity is wrong. No image undoes that: a stale copy must not bring it back."""
    db.update("identities", identity_id, outdated=True)


def mark_confirmed(db: Transaction, identity_id: int) -> None:
    """Record an administrator's word that an identity which was corrected is right after all."""
    db.update("identities", identity_id, outdated=False)


def reassess(db: Transaction, study_id: int) -> bool:
    """Bring the study's patient and its search text up to date, and return whether it is in doubt."""
    known = of_study(db, study_id)
    carried = [each for each in known if each.image_count]
    in_doubt = any(each.outdated for each in carried) or any(
        a.contradicts(b) for a, b in combinations(carried, 2)
    )
    shown = min(carried, key=lambda each: (each.outdated, not each.patient_id))
    texts = [text for each in known for text in (each.patient_name, each.patient_id, each.accession)]
    description = db.value("SELECT description FROM studies WHERE id = ?", study_id)
    db.update(
        "studies",
        study_id,
        identity_in_doubt=in_doubt,
        patient_id=shown.patient_id,
        patient_name=shown.patient_name,
        accession=shown.accession,
        search_text=search_text(*dict.fromkeys(texts), description),
    )
    return in_doubt


def of_image(db: Transaction, study_id: int, sop_uid: str) -> int:
    """Return the number of the identity that one image carries."""
    return db.value("SELECT identity_id FROM images WHERE study_id = ? AND uid = ?", study_id, sop_uid)


def of_source_header(db: Transaction, study_id: int) -> StudyIdentity:
    """Return the identity under which the node writes its own objects: that of `representative_file`."""
    (identity,) = db.records(
        StudyIdentity,
        """SELECT * FROM identities WHERE study_id = ?1
           ORDER BY id IS (SELECT identity_id FROM images WHERE study_id = ?1 AND file NOT NULL
                           ORDER BY pixel_crc IS NULL, id LIMIT 1) DESC,
                    image_count = 0, outdated, patient_id = '', id LIMIT 1""",
        study_id,
    )
    return identity
