"""What the outbox and the search for priors need of a destination, over either protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from pydicom import Dataset

from dicom_node.dicom.receiver import Receiver

NO_STUDY = "2.25.0"  # for a search that only tries the connection
MAX_MATCHES = 2000  # to one query; no patient has as many studies


class Unreachable(Exception):
    """The destination cannot be used just now. The message is a clause for administrators."""


class Answer(Enum):
    """What a destination's answer to one object means for sending it again."""

    STORED = auto()  # it is there, from this try or an earlier one
    BUSY = auto()  # the destination as a whole is short of resources; nothing is wrong with the object
    FAILED = auto()  # this object failed, and may pass later
    REFUSED = auto()  # this object will not be taken until someone changes it or the destination
    UNWANTED = auto()  # the destination takes no object of this type
    UNANSWERED = auto()  # it was sent and no verdict came, so it may be there


# PS3.4 B.2.3, PS3.7 annex C and PS3.18 table I.2-2, then the codes that archives add in their conformance
# statements. dcm4chee's lie in the standard's range for "out of resources", but waiting cures only A77A.
_FAILURES = {
    0x0110: (Answer.FAILED, "it had a processing failure"),
    0x0111: (Answer.STORED, ""),  # a duplicate: our UIDs are unique, so an earlier try arrived
    0x0117: (Answer.REFUSED, "it finds the instance UID invalid"),
    0x0122: (Answer.UNWANTED, "this type of object is not accepted"),
    0x0124: (Answer.FAILED, "it does not authorise us to store"),
    0x0213: (Answer.BUSY, "out of resources"),
    0xC122: (Answer.REFUSED, "it does not take the transfer syntax"),
    # dcm4chee
    0xA770: (Answer.STORED, ""),  # it already has this rejection note
    0xA771: (Answer.REFUSED, "this object was rejected there earlier"),
    0xA772: (Answer.REFUSED, "the rejection note names an object that it does not have"),
    0xA773: (Answer.REFUSED, "the rejection note names an object that it has under another SOP class"),
    0xA774: (Answer.REFUSED, "the rejection note names an object that is already rejected"),
    0xA775: (Answer.REFUSED, "it does not allow this kind of rejection note"),
    0xA776: (Answer.REFUSED, "it allows no rejection while the study's retention period runs"),
    0xA777: (Answer.REFUSED, "the patient ID is missing, or not from an issuer that it trusts"),
    0xA778: (Answer.REFUSED, "it has this study under another patient ID"),
    0xA779: (Answer.REFUSED, "it has other details for this patient"),
    0xA77A: (Answer.FAILED, "it is deleting this study"),
    0xA77B: (Answer.REFUSED, "it has this object in another study or series"),
    # Azure, by STOW-RS only
    0xB00E: (Answer.STORED, ""),  # it already has this instance
    0xB00F: (Answer.FAILED, "another request is storing this object, or one that failed is not cleared up"),
}
_FAILURES_BY_HIGH_BYTE = {
    0xA7: (Answer.BUSY, "out of resources"),
    0xA9: (Answer.REFUSED, "it finds that the object does not match its SOP class"),
}
_WARNINGS = (0x0001, 0x0107, 0x0116)  # and all of Bxxx


@dataclass(frozen=True)
class Receipt:
    """A destination's answer to one object. `detail` is a clause for administrators, without patient data."""

    answer: Answer
    detail: str = ""

    @classmethod
    def for_status(cls, status: int) -> "Receipt":
        """Interpret the status of a C-STORE response. A warning means that the object is stored."""
        if status == 0 or status in _WARNINGS or status >> 12 == 0xB:
            return cls(Answer.STORED)
        return cls.for_failure_reason(status)

    @classmethod
    def for_failure_reason(cls, code: int) -> "Receipt":
        """Interpret a Failure Reason of STOW-RS, where even a code in the range of warnings is a failure.

        An unknown code may pass later. So may Cxxx, "cannot understand": archives use it for any exception.
        """
        unknown = Answer.FAILED, "it reports a failure"
        answer, meaning = _FAILURES.get(code) or _FAILURES_BY_HIGH_BYTE.get(code >> 8, unknown)
        return cls(answer, meaning and f"{meaning} (status {code:04X})")


class Remote(Protocol):
    """A destination, as a client sees it. Each method raises `Unreachable`."""

    def echo(self, strict: bool = False) -> str:
        """Try the connection without storing anything, and say how it went.

        It passes if a study's outcome could be delivered or, with `strict`, every type of object.
        """

    def has_study(self, study_uid: str) -> bool:
        """Ask whether the destination holds this study."""

    def find(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        """Query for studies, or one study's series. An empty key is returned, and matches all."""

    def retrieve(self, study_uid: str, series_uid: str, into: Receiver, deadline: float) -> None:
        """Fetch a whole series as a prior, or give up at `deadline` on the monotonic clock."""

    def store(self, files: Sequence[Path]) -> Iterator[Receipt]:
        """Send the files one by one, and yield a receipt for each. It may stop after one not `STORED`.

        If it raises, the file that was next has not been stored.
        """
