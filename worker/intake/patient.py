"""Whose image it is: the one rule by which the node and `analyze` tell two patients apart."""

import re
import unicodedata
from dataclasses import dataclass

from pydicom import Dataset

from worker.intake.attributes import date_of, text_of
from worker.intake.header import sex_of

_SEPARATORS = str.maketrans("^=,", "   ")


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


def identity_of(dataset: Dataset) -> Identity:
    """Read an image's patient details and accession number."""
    born = date_of(dataset, "PatientBirthDate")
    return Identity(
        patient_id=text_of(dataset, "PatientID"),
        issuer=text_of(dataset, "IssuerOfPatientID"),
        patient_name=text_of(dataset, "PatientName"),
        birth_date=born.isoformat().replace("-", "") if born else "",
        sex=sex_of(dataset),
        accession=text_of(dataset, "AccessionNumber"),
    )


def searchable(*texts: str) -> str:
    """Reduce texts to lower-case words without accents or name separators."""
    letters = unicodedata.normalize("NFKD", " ".join(texts).casefold()).translate(_SEPARATORS)
    return " ".join("".join(c for c in letters if not unicodedata.combining(c)).split())


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", searchable(re.sub("['’]", "", name))))
