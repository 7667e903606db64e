"""What the outbox and the search for priors need of a destination, over either protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from pydicom import Dataset

from dicom_node.receive.reception import Reception

NO_STUDY = "2.25.0"  # for a search that only tries the connection
MOST_ANSWERS = 2000  # to one query; no patient has as many studies


class Unreachable(Exception):
    """The destination cannot be used at all just now."""


class Answer(Enum):
    STORED = auto()
    BUSY = auto()  # nothing is wrong with the object, so it is offered for as long as it takes
    FAILED = auto()  # offered a few more times
    UNWANTED = auto()  # the destination does not take this type


@dataclass(frozen=True)
class Receipt:
    answer: Answer
    detail: str = ""

    @classmethod
    def for_status(cls, status: int) -> "Receipt":
        """Read a storage status (PS3.4 B.2.3, PS3.7 annex C)."""
        already_there = status == 0x0111  # our UIDs are unique, so an earlier try arrived
        if status in (0x0000, 0x0001, 0x0107, 0x0116) or status >> 12 == 0xB or already_there:
            return cls(Answer.STORED)
        if status >> 8 == 0xA7 or status == 0x0213:
            return cls(Answer.BUSY, f"out of resources (status {status:04X})")
        if status == 0x0122:
            return cls(Answer.UNWANTED, "this type of object is not accepted")
        return cls(Answer.FAILED, f"failure status {status:04X}")


class Remote(Protocol):
    """Each method raises `Unreachable`."""

    def echo(self) -> str:
        """Try the connection without storing anything, and say how it went."""

    def has_study(self, study_uid: str) -> bool: ...

    def find(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        """Studies, or one study's series. A key with an empty value is asked for, and matches all."""

    def retrieve(self, study_uid: str, series_uid: str, into: Reception, deadline: float) -> None:
        """Fetch a whole series as a prior, or give up at `deadline` on the monotonic clock."""

    def store(self, files: Sequence[Path]) -> Iterator[Receipt]:
        """A receipt for each file in turn. It may stop early, after one that is not `STORED`."""
