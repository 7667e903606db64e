"""What our objects are called, how to know them again, and what a later result must know of them."""

import json
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Self

from pydicom import Dataset, uid

PRODUCT = "Pulmonode"

# Every UID that must come out the same in each release is derived from this. Never change it.
_NAMESPACE = uuid.UUID("7d0c6b0e-52f1-4c58-9a43-b1e6f3a0d2c9")


class ResultType(StrEnum):
    """The object types that a destination can ask for, by their names in the configuration."""

    SR = "sr"
    SEG = "seg"
    PR = "pr"
    SC = "sc"
    PDF = "pdf"
    KO = "ko"

    @property
    def sop_class_uid(self) -> uid.UID:
        """The SOP class of this type's objects."""
        return _SOP_CLASSES[self]

    @classmethod
    def of(cls, sop_class_uid: str) -> Self:
        """Return the type of a SOP class, or raise KeyError. A rejection note counts as `KO`."""
        return {each.sop_class_uid: each for each in cls}[uid.UID(sop_class_uid)]


_SOP_CLASSES = {
    ResultType.SR: uid.ComprehensiveSRStorage,
    ResultType.SEG: uid.SegmentationStorage,
    ResultType.PR: uid.GrayscaleSoftcopyPresentationStateStorage,
    ResultType.SC: uid.SecondaryCaptureImageStorage,
    ResultType.PDF: uid.EncapsulatedPDFStorage,
    ResultType.KO: uid.KeyObjectSelectionDocumentStorage,
}

DEFAULT_RESULT_TYPES = frozenset({ResultType.SR, ResultType.SEG, ResultType.PR, ResultType.SC})

REJECTIONS = "rejections"
"""Names the series of a study's rejection notes, as a `ResultType` names each of the others."""


def derived_uid(*names: str) -> uid.UID:
    """Derive a UID that is the same for the same names, on any machine and in any release."""
    return uid.UID(f"2.25.{uuid.uuid5(_NAMESPACE, '/'.join(names)).int}")


def new_uid() -> uid.UID:
    """Generate a random UID under the root 2.25."""
    return uid.generate_uid(prefix=None)


def series_uid(study_uid: str, kind: str) -> uid.UID:
    """Return the UID of the series that all a study's results of one kind share."""
    return derived_uid("series", study_uid, kind)


@lru_cache(256)  # it is asked of every image that arrives
def is_our_series(study_uid: str, series: str) -> bool:
    """Tell whether this is one of the series that hold our results for the study."""
    return any(series == series_uid(study_uid, kind) for kind in (*ResultType, REJECTIONS))


def is_ours(dataset: Dataset) -> bool:
    """Tell whether we wrote this object, even if a PACS has since given it new UIDs or another maker."""
    return dataset.get("ManufacturerModelName") == PRODUCT or is_our_series(
        str(dataset.get("StudyInstanceUID", "")), str(dataset.get("SeriesInstanceUID", ""))
    )


@dataclass(frozen=True)
class InstanceReference:
    """One stored object."""

    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def to(cls, dataset: Dataset) -> Self:
        """Refer to this object."""
        return cls(str(dataset.SeriesInstanceUID), str(dataset.SOPClassUID), str(dataset.SOPInstanceUID))


@dataclass(frozen=True)
class Predecessor:
    """A result that has left, as far as its successor or a rejection note needs it. Names no patient."""

    headline: str
    issued: datetime
    series_started: datetime
    last_instance_number: int
    objects: tuple[InstanceReference, ...]

    @classmethod
    def of(cls, objects: Iterable[Dataset]) -> Self:
        """Describe a result from the headers of all its objects."""
        objects = list(objects)
        first = objects[0]
        return cls(
            headline=str(first.ContributingEquipmentSequence[0].ContributionDescription),
            issued=_moment(first.InstanceCreationDate, first.InstanceCreationTime),
            series_started=_moment(first.SeriesDate, first.SeriesTime),
            last_instance_number=max(abs(int(each.InstanceNumber)) for each in objects),
            objects=tuple(InstanceReference.to(each) for each in objects),
        )

    def to_json(self) -> str:
        """Serialise it for the ledger, or for a worker."""
        return json.dumps(asdict(self), default=datetime.isoformat)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote, in this release or an earlier one."""
        fields = json.loads(text)
        return cls(
            headline=fields["headline"],
            issued=datetime.fromisoformat(fields["issued"]),
            series_started=datetime.fromisoformat(fields["series_started"]),
            last_instance_number=fields["last_instance_number"],
            objects=tuple(InstanceReference(**each) for each in fields["objects"]),
        )


def _moment(date: str, time: str) -> datetime:
    return datetime.strptime(f"{date}{time}", "%Y%m%d%H%M%S")
