"""The attributes that all objects of one result share, and the ways they refer to other objects."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydicom import DataElement, Dataset, FileMetaDataset, config
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian

from worker import __version__
from worker.protocol.identity import (
    PRODUCT,
    REJECTIONS,
    InstanceReference,
    Predecessor,
    ResultType,
    derived_uid,
    new_uid,
    series_uid,
)
from worker.results.dicom import codes
from worker.results.findings import Findings
from worker.results.subject import local_time, requests_of, subject_of
from worker.results.text import wording

# Modality, number and description. A later result joins the same series, so no description tells an outcome.
_SERIES = {
    ResultType.SC: ("OT", 9001, "summary"),
    ResultType.SR: ("SR", 9002, "measurements"),
    ResultType.SEG: ("SEG", 9003, "outlines"),
    ResultType.PR: ("PR", 9004, "marks"),
    ResultType.PDF: ("DOC", 9005, "summary PDF"),
    ResultType.KO: ("KO", 9006, "key images"),
    REJECTIONS: ("KO", 9009, "rejection notes"),
}
_SOP_CLASS, _SOP_INSTANCE = Tag("ReferencedSOPClassUID"), Tag("ReferencedSOPInstanceUID")
_REQUEST_TYPE_2 = (
    "ReferencedStudySequence",
    "PlacerOrderNumberImagingServiceRequest",
    "FillerOrderNumberImagingServiceRequest",
    "RequestedProcedureID",
    "RequestedProcedureDescription",
    "RequestedProcedureCodeSequence",
)


@dataclass(frozen=True)
class CommonAttributes:
    """The patient, study, headline and time of issue that every object of one result carries."""

    source: Dataset
    subject: Dataset
    headline: str
    issued: datetime
    predecessor: Predecessor | None = None
    model_digest: str | None = None
    is_verified: bool = False

    @classmethod
    def for_result(cls, findings: Findings, source: Dataset, predecessor: Predecessor | None = None) -> Self:
        """Gather the attributes for these findings from one source header."""
        headline, issued, is_verified = (
            wording.headline(findings),
            local_time(source),
            bool(findings.signature),
        )
        return cls(
            source, subject_of(source), headline, issued, predecessor, findings.model_digest, is_verified
        )

    def follows(self, result_type: ResultType) -> bool:
        """Tell whether the result that this one replaces has an object of this type."""
        series = series_uid(str(self.subject.StudyInstanceUID), result_type)
        return any(
            each.series_uid == series for each in (self.predecessor.objects if self.predecessor else ())
        )

    def front_numbers(self, count: int) -> range:
        """Give instance numbers, in order, that put `count` objects before those of all earlier results.

        Viewers open a series at its lowest number. A first result starts at 1, so later ones are negative.
        """
        start = -self.predecessor.last_instance_number - count if self.predecessor else 1
        return range(start, start + count)

    def new_instance(
        self, result_type: ResultType, number: int | None = None, series: str | None = None
    ) -> Dataset:
        """Start a dataset that has these attributes, as `apply_to` sets them."""
        dataset = Dataset()
        self.apply_to(dataset, result_type, number, series)
        return dataset

    def apply_to(
        self, dataset: Dataset, result_type: ResultType, number: int | None = None, series: str | None = None
    ) -> None:
        """Make `dataset` a new instance in the study's result series of this type.

        Without a `number` it follows those of earlier results, as OHIF draws the last SR and SEG of a series.
        """
        earlier = self.predecessor
        started = earlier.series_started if earlier else self.issued
        dataset.update(self.subject)
        dataset.TimezoneOffsetFromUTC = f"{self.issued:%z}"
        self._add_requests(dataset, result_type)
        dataset.SOPClassUID = result_type.sop_class_uid
        dataset.SOPInstanceUID = new_uid()
        dataset.InstanceNumber = number or 1 + (earlier.last_instance_number if earlier else 0)
        dataset.InstanceCreationDate, dataset.InstanceCreationTime = _date_and_time(self.issued)
        if result_type is ResultType.PR:
            dataset.PresentationCreationDate, dataset.PresentationCreationTime = _date_and_time(self.issued)
        else:
            dataset.ContentDate, dataset.ContentTime = _date_and_time(self.issued)
        dataset.SeriesInstanceUID = series_uid(str(self.subject.StudyInstanceUID), series or result_type)
        dataset.Modality, dataset.SeriesNumber, description = _SERIES[series or result_type]
        dataset.SeriesDescription = f"{PRODUCT} {description}"
        dataset.SeriesDate, dataset.SeriesTime = _date_and_time(started)
        dataset.update(_equipment(self.model_digest))
        contribution = _equipment(self.model_digest)
        contribution.PurposeOfReferenceCodeSequence = [codes.PROCESSING_EQUIPMENT]
        contribution.ContributionDescription = self.headline
        dataset.ContributingEquipmentSequence = [contribution]
        dataset.preamble = bytes(128)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.file_meta.ImplementationClassUID = derived_uid("implementation")

    def hierarchical_references(self, references: Iterable[InstanceReference]) -> list[Dataset]:
        """Build the sequence in which documents list instances: by study, then by series."""
        study = Dataset()
        study.add(self.subject["StudyInstanceUID"])
        study.ReferencedSeriesSequence = by_series(references, "ReferencedSOPSequence")
        return [study]

    def _add_requests(self, dataset: Dataset, result_type: ResultType) -> None:
        """Name the order. Documents do so in one sequence, with all its attributes, and images in another."""
        if not (requests := requests_of(self.source)):
            return
        if result_type not in (ResultType.SR, ResultType.KO):
            dataset.RequestAttributesSequence = requests
            return
        for request in requests:
            for keyword in _REQUEST_TYPE_2:
                request.setdefault(keyword, None)
            request.add(self.subject["StudyInstanceUID"])
            request.add(self.subject["AccessionNumber"])
        dataset.ReferencedRequestSequence = requests


def short_text(text: str) -> str:
    """Cut text, between words, to the 64 characters that a Long String holds."""
    return textwrap.shorten(text, 64, placeholder="...")


def by_series(references: Iterable[InstanceReference], keyword: str) -> list[Dataset]:
    """Build an item for each series, which lists its instances, once each, under `keyword`."""
    grouped: dict[str, list[Dataset]] = {}
    for reference in dict.fromkeys(references):
        grouped.setdefault(reference.series_uid, []).append(sop_item(reference))
    return [item(SeriesInstanceUID=uid, **{keyword: instances}) for uid, instances in grouped.items()]


def sop_item(reference: InstanceReference, frame: int | list[int] | None = None) -> Dataset:
    """Build the item that refers to one instance, or to some of its frames."""
    result = Dataset()  # a result holds a thousand of these, so their UIDs are not checked again
    result[_SOP_CLASS] = DataElement(_SOP_CLASS, "UI", reference.sop_class_uid, validation_mode=config.IGNORE)
    result[_SOP_INSTANCE] = DataElement(
        _SOP_INSTANCE, "UI", reference.sop_instance_uid, validation_mode=config.IGNORE
    )
    if frame is not None:
        result.ReferencedFrameNumber = frame
    return result


def item(**attributes: object) -> Dataset:
    """Build a sequence item from keywords and their values."""
    dataset = Dataset()
    dataset.update(attributes)  # type: ignore[arg-type]
    return dataset


def _equipment(model_digest: str | None) -> Dataset:
    return item(
        Manufacturer=PRODUCT,
        ManufacturerModelName=PRODUCT,
        DeviceSerialNumber="0",
        SoftwareVersions=[__version__, f"models {model_digest}"] if model_digest else __version__,
    )


def _date_and_time(moment: datetime) -> tuple[str, str]:
    return f"{moment:%Y%m%d}", f"{moment:%H%M%S}"
