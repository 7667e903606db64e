"""Names for scans and patients that tell nothing without the node's key, and each patient's split."""

import hmac
import re
from collections.abc import Iterator, Sequence

from scipy.cluster.hierarchy import DisjointSet

from dicom_node.ledger.signed_studies import SignedStudy
from worker.intake.patient import searchable

VALIDATION_SHARE = 0.2


class Pseudonyms:
    """Gives the same names at every export, so that no patient moves from one split to the other."""

    def __init__(self, key: bytes, studies: Sequence[SignedStudy]) -> None:
        self._key = key
        self.prefix = f"site-{self._digest('node')[:6]}-"
        self._patients = _patients(studies)

    def scan(self, study: SignedStudy, series_uid: str) -> str:
        """Name one series of a study."""
        return self.prefix + self._digest("scan", study.uid, series_uid)

    def patient(self, study: SignedStudy) -> str:
        """Name a study's patient."""
        return self.prefix + self._digest("patient", self._patients[study.id])

    def split(self, study: SignedStudy) -> str:
        """Choose the split of a study's patient."""
        chance = int(self._digest("split", self._patients[study.id]), 16) / 16**16
        return "validation" if chance < VALIDATION_SHARE else "train"

    def _digest(self, *parts: str) -> str:
        return hmac.new(self._key, "\0".join(parts).encode(), "sha256").hexdigest()[:16]


def _patients(studies: Sequence[SignedStudy]) -> dict[int, str]:
    """Give each study the first sign of the first study that may be of the same person.

    Joining two people costs nothing, while parting one would put them in both splits.
    """
    people, signs = DisjointSet(), {study.id: list(_signs(study)) for study in studies}
    for first, *others in signs.values():
        people.add(first)
        for other in others:
            people.add(other)
            people.merge(first, other)
    names: dict[str, str] = {}
    return {study_id: names.setdefault(people[first], first) for study_id, (first, *_) in signs.items()}


def _signs(study: SignedStudy) -> Iterator[str]:
    """Yield what a person is known by: an ID however it is padded, and a name with a birth date."""
    if number := "".join(re.findall(r"\w", study.patient_id.casefold())).lstrip("0"):
        yield f"ID {number}"
    for spelling in study.patient_name.split("=") if study.birth_date else ():
        if words := searchable(*spelling.split("^")[:2]).split():
            yield f"name {' '.join(sorted(words))} {study.birth_date}"
    yield f"study {study.uid}"
