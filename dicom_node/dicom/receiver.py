"""What the DIMSE and DICOMweb code needs of the part of the node that stores arriving objects."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from pydicom.uid import UID

from dicom_node.dicom.reading import Reading
from dicom_node.dicom.refusal import Refusal
from dicom_node.spool.files import Incoming


@dataclass(frozen=True)
class Sender:
    """Who sent an object, and what the request said about it."""

    name: str  # a calling AE title, or the name that goes with a credential
    urgent: bool = False
    moved: bool = False  # it answers a C-MOVE of ours
    prior: bool = False  # we asked for it, to compare another study with


@dataclass
class Offer:
    """One object's progress. It may be acknowledged after `Receiver.commit`, if it has no refusal."""

    sender: Sender
    read: Reading | None = None
    file: str | None = None
    refusal: Refusal | None = None


class Receiver(Protocol):
    """Stores objects in three steps: gather the bytes, check them, and make them durable."""

    def incoming(self) -> Incoming:
        """Return an empty buffer for the bytes of one object."""

    def admit(
        self,
        incoming: Incoming,
        sender: Sender,
        syntax: UID | None = None,
        offset: int = 0,
        study_uid: str = "",
    ) -> Offer:
        """Check a PS3.10 file and put it in the spool. Given `syntax`, its data set starts at `offset`."""

    def commit(self, offers: Sequence[Offer]) -> None:
        """Make the admitted objects durable, and record them all at once."""

    def awaiting_move(self, series_uid: str, title: str) -> AbstractContextManager[None]:
        """Treat what our C-MOVE of this series brings from the AE `title` as a prior."""
