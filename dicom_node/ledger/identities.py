"""Whose study it is: the patient details that its images carry, and whether they agree.

A study's identity is in doubt while its images contradict each other, or any still carries details that
have been corrected. Then nothing leaves. Nor does an object that was made under corrected details.
"""

import re
from dataclasses import dataclass, fields
from itertools import combinations

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.search import searchable


@dataclass(frozen=True)
class Identity:
    """The attributes by which a PACS files an object. One that is absent is empty."""

    patient_id: str
    issuer: str
    patient_name: str
    birth_date: str  # YYYYMMDD
    sex: str
    accession: str

    def contradicts(self, other: "Identity") -> bool:
        """Tell whether the two cannot be one patient. One may know more, such as a middle name."""
        ours, theirs = _words(self.patient_name), _words(other.patient_name)
        pairs = (
            (self.patient_id, other.patient_id),
            (self.issuer.casefold(), other.issuer.casefold()),
            (self.birth_date, other.birth_date),
            (self.sex, other.sex),
        )
        return not (ours <= theirs or theirs <= ours) or any(a and b and a != b for a, b in pairs)

    def corrects(self, earlier: "Identity") -> bool:
        """Tell whether an image that comes again with these details has been corrected since `earlier`.

        An archive may well add an issuer, a birth date or a sex to what it forwards, or change the case
        of a name. That is no correction, and neither is a value that is left out.
        """
        pairs = (
            (self.patient_id, earlier.patient_id),
            (self.accession, earlier.accession),
            (_words(self.patient_name), _words(earlier.patient_name)),
        )
        return self.contradicts(earlier) or any(new and new != old for new, old in pairs)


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


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", searchable(re.sub("['’]", "", name))))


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
    """Record that an identity is wrong. That is never undone: a stale copy must not bring it back."""
    db.update("identities", identity_id, outdated=True)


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
        search_text=searchable(*dict.fromkeys(texts), description),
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
