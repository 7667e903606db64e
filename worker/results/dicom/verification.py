"""How a structured report names the reader who has signed it."""

from highdicom import sr
from pydicom import Dataset

from worker.results.dicom import codes
from worker.results.dicom.common_attributes import item
from worker.results.verdicts import Signer

_MAX_BYTES = 64  # of a Person Name's group, and of a Long String
_NAME_COMPONENTS = 5


def verify(report: Dataset, signature: Signer) -> None:
    """Mark a report as final and verified. DICOM allows that only for a complete one, whatever it says."""
    report.CompletionFlag, report.VerificationFlag, report.PreliminaryFlag = "COMPLETE", "VERIFIED", "FINAL"
    report.VerifyingObserverSequence = [
        item(
            VerifyingObserverName=_person_name(signature.reader),
            VerifyingObserverIdentificationCodeSequence=[],
            VerifyingOrganization=_one_value(signature.organisation) or "Not stated",
            VerificationDateTime=f"{signature.signed_at:%Y%m%d%H%M%S%z}",
        )
    ]


def person_observer(signature: Signer) -> sr.ObserverContext:
    """Name the reader as an observer of the report's content."""
    person = sr.PersonObserverIdentifyingAttributes(_person_name(signature.reader))
    return sr.ObserverContext(codes.PERSON, person)


def _person_name(name: str) -> str:
    """Make a valid Person Name. "Family, Given" is parted at its comma; any other is all family name."""
    name = name if "^" in name else "^".join(part.strip() for part in name.split(",", 1))
    components = _one_value(name.replace("=", " "), _MAX_BYTES - 1).split("^")[:_NAME_COMPONENTS]
    return "^".join(components) if components[1:] else f"{components[0]}^"


def _one_value(text: str, max_bytes: int = _MAX_BYTES) -> str:
    return text.replace("\\", " ").encode()[:max_bytes].decode(errors="ignore").strip()
