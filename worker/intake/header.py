"""The few facts of one DICOM object that choosing a series needs."""

import math
import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydicom import Dataset

from worker.intake.attributes import (
    GEOMETRY,
    date_of,
    functional_group,
    is_unreadable,
    item_of,
    numbers,
    text_of,
    values_of,
)
from worker.intake.limits import MAX_FRAMES
from worker.intake.syntaxes import LOSSY
from worker.protocol.serialisation import JsonRecord

# Leading zeros break the standard, but scanners in service write them.
_UID = re.compile(r"[0-9]+(\.[0-9]+)*")
_AGE = re.compile(r"([0-9]{1,3}) ?([DWMY]?)(?:AYS?|EEKS?|ONTHS?|EARS?|RS?)?")
_YEARS_PER_UNIT = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
_OLDEST_YEARS = 120
_FARTHEST_MM = 1e5
_COSINE_TOLERANCE = 0.02  # lets cosines through that were rounded to two decimals


class HeaderError(ValueError):
    """The object cannot be filed, since a UID that identifies it is absent or invalid."""


def is_uid(text: str) -> bool:
    """Tell whether a text is a UID: digits and dots, and so safe in a path, a URL or a log."""
    return len(text) <= 64 and _UID.fullmatch(text) is not None


@dataclass(frozen=True)
class Frame:
    """Where one frame lies. `number` counts from 1; `spacing_mm` is between rows, then between columns.

    `rescale` holds the slope and the intercept, as far as they are stated.
    """

    number: int
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]
    thickness_mm: float | None = None
    image_type: tuple[str, ...] = ()
    kernel: str = ""
    rescale_type: str = ""
    acquisition: int | None = None
    phase: int | None = None
    rescale: tuple[float, ...] | None = None


@dataclass(frozen=True)
class ImageHeader(JsonRecord):
    """The attributes of one DICOM object that choosing a series needs. The ledger stores it as JSON.

    `frames` leaves out any frame without usable geometry, and is empty past the limit on frames;
    `geometry_fault` is a clause that names the attribute to blame. `unreadable` are the keywords of other
    attributes that bear on the result and hold something that cannot be read. `disputed` means that another
    image came with the same instance UID and other content.
    """

    sop_uid: str
    series_uid: str
    study_uid: str
    sop_class_uid: str = ""
    modality: str = ""
    patient_id: str = ""
    patient_age_years: float | None = None
    patient_sex: str = ""
    study_date: date | None = None
    study_description: str = ""
    series_number: int | None = None
    series_description: str = ""
    protocol: str = ""
    body_part: str = ""
    image_type: tuple[str, ...] = ()
    instance_number: int | None = None
    rows: int = 0
    columns: int = 0
    colour: bool = False
    lossy: bool = False
    frame_count: int = 1
    frames: tuple[Frame, ...] = ()
    geometry_fault: str = ""
    unreadable: tuple[str, ...] = ()
    energy_kev: float | None = None  # of a virtual monoenergetic image
    frame_of_reference_uid: str = ""
    disputed: bool = False

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "ImageHeader":
        """Read the attributes from a data set. Raises `HeaderError` and nothing else, whatever it holds."""
        study_date = date_of(dataset, "StudyDate")
        image_type = _texts(dataset, "ImageType")
        frame_count = count_frames(dataset)
        frame_numbers = range(1, frame_count + 1) if frame_count <= MAX_FRAMES else ()
        frames = [_frame(dataset, number, image_type) for number in frame_numbers]
        age_years = _age_years(dataset, study_date)
        energy = item_of(dataset, "MultienergyCTCharacteristicsSequence")
        return cls(
            sop_uid=_uid(dataset, "SOPInstanceUID"),
            series_uid=_uid(dataset, "SeriesInstanceUID"),
            study_uid=_uid(dataset, "StudyInstanceUID"),
            sop_class_uid=text_of(dataset, "SOPClassUID"),
            modality=text_of(dataset, "Modality").upper(),
            patient_id=text_of(dataset, "PatientID"),
            patient_age_years=age_years,
            patient_sex=sex_of(dataset),
            study_date=study_date,
            study_description=text_of(dataset, "StudyDescription"),
            series_number=_integer(dataset, "SeriesNumber"),
            series_description=text_of(dataset, "SeriesDescription"),
            protocol=text_of(dataset, "ProtocolName"),
            body_part=text_of(dataset, "BodyPartExamined") or _anatomic_region(dataset),
            image_type=image_type,
            instance_number=_integer(dataset, "InstanceNumber"),
            rows=_integer(dataset, "Rows") or 0,
            columns=_integer(dataset, "Columns") or 0,
            colour=text_of(dataset, "PhotometricInterpretation") not in ("", "MONOCHROME1", "MONOCHROME2"),
            lossy=is_lossy(dataset),
            frame_count=frame_count,
            frames=tuple(frame for frame in frames if isinstance(frame, Frame)),
            geometry_fault=next((fault for fault in frames if isinstance(fault, str)), ""),
            unreadable=_unreadable(dataset, study_date, age_years),
            energy_kev=next(iter(numbers(energy, "MonoenergeticEnergyEquivalent", 1)), None)
            if energy
            else None,
            frame_of_reference_uid=text_of(dataset, "FrameOfReferenceUID"),
        )

    def same_place(self, other: "ImageHeader") -> bool:
        """Tell whether two objects agree in study, series, size and geometry, rounding aside."""

        def place(header: ImageHeader) -> tuple[Any, ...]:
            return header.study_uid, header.series_uid, header.rows, header.columns, len(header.frames)

        return place(self) == place(other) and all(
            math.dist(a.position_mm, b.position_mm) < 0.1
            and math.dist(a.orientation + a.spacing_mm, b.orientation + b.spacing_mm) < 0.01
            for a, b in zip(self.frames, other.frames, strict=True)
        )


def is_lossy(dataset: Dataset) -> bool:
    """Tell whether an image has been through lossy compression, by its flag or by its transfer syntax."""
    syntax = getattr(dataset, "file_meta", {}).get("TransferSyntaxUID")
    return syntax in LOSSY or text_of(dataset, "LossyImageCompression") in ("01", "1")


def count_frames(dataset: Dataset) -> int:
    """Count an object's frames: by Number of Frames, or failing that by its per-frame functional groups."""
    return (
        _integer(dataset, "NumberOfFrames")
        or len(values_of(dataset, "PerFrameFunctionalGroupsSequence"))
        or 1
    )


def _unreadable(dataset: Dataset, study_date: date | None, age_years: float | None) -> tuple[str, ...]:
    """Name the attributes that can be spared and hold something that cannot be read.

    Zeros and words are what anonymisers leave in place of an age or a date, so those count as absent.
    """
    measures = functional_group(dataset, 1, "PixelMeasuresSequence")
    age = "" if age_years else text_of(dataset, "PatientAge").upper()
    faults = {
        "SliceThickness": is_unreadable(measures, "SliceThickness", 1),
        "InstanceNumber": is_unreadable(dataset, "InstanceNumber", 1),
        "PatientAge": re.search("[1-9]", age) and not _AGE.fullmatch(age),
        "StudyDate": not study_date and re.search("[1-9]", text_of(dataset, "StudyDate")),
    }
    return tuple(keyword for keyword, fault in faults.items() if fault)


def _frame(dataset: Dataset, number: int, image_type: tuple[str, ...]) -> Frame | str:
    """Read one frame, or return a clause that says what is wrong with its geometry."""

    def group(keyword: str) -> Dataset:
        return functional_group(dataset, number, keyword)

    geometry = []
    for keyword, (sequence, count) in GEOMETRY.items():
        geometry.append(values := numbers(holder := group(sequence), keyword, count))
        if not values:
            unreadable = is_unreadable(holder, keyword, count)
            return f"its {keyword} {f'cannot be read as {count} numbers' if unreadable else 'is missing'}"
    position, orientation, spacing = geometry
    if max(map(abs, position)) > _FARTHEST_MM:
        return "its ImagePositionPatient is out of range"
    if not _is_orthonormal(orientation):
        return "its ImageOrientationPatient is not two unit vectors at a right angle"
    if not 0 < min(spacing) <= max(spacing) <= _FARTHEST_MM:
        return "its PixelSpacing is out of range"
    measures, content = group("PixelMeasuresSequence"), group("FrameContentSequence")
    transform = group("PixelValueTransformationSequence")
    (thickness,) = numbers(measures, "SliceThickness", 1) or (0.0,)
    return Frame(
        number=number,
        position_mm=position,
        orientation=orientation,
        spacing_mm=spacing,
        thickness_mm=thickness if 0 < thickness < _FARTHEST_MM else None,
        image_type=_texts(group("CTImageFrameTypeSequence"), "FrameType") or image_type,
        kernel=text_of(group("CTReconstructionSequence"), "ConvolutionKernel"),
        rescale_type=text_of(transform, "RescaleType").upper(),
        acquisition=_integer(content, "FrameAcquisitionNumber") or _integer(dataset, "AcquisitionNumber"),
        phase=_integer(content, "TemporalPositionIndex") or _integer(dataset, "TemporalPositionIdentifier"),
        rescale=numbers(transform, "RescaleSlope", 1) + numbers(transform, "RescaleIntercept", 1),
    )


def _is_orthonormal(orientation: tuple[float, ...]) -> bool:
    row, column = orientation[:3], orientation[3:]
    errors = (
        math.hypot(*row) - 1,
        math.hypot(*column) - 1,
        sum(a * b for a, b in zip(row, column, strict=True)),
    )
    return all(abs(error) < _COSINE_TOLERANCE for error in errors)


def _texts(dataset: Dataset, keyword: str) -> tuple[str, ...]:
    text = text_of(dataset, keyword).upper()
    return tuple(part.strip() for part in text.split("\\")) if text else ()


def _integer(dataset: Dataset, keyword: str) -> int | None:
    found = numbers(dataset, keyword, 1)
    return int(found[0]) if found and abs(found[0]) < 2**53 else None


def _uid(dataset: Dataset, keyword: str) -> str:
    uid = text_of(dataset, keyword)
    if not is_uid(uid):
        raise HeaderError(f"its {keyword} is {'not a valid UID' if uid else 'missing'}")
    return uid


def sex_of(dataset: Dataset) -> str:
    """Read Patient's Sex as F, M or empty. Anonymisers write O, so that counts as unknown."""
    return {"F": "F", "FEMALE": "F", "M": "M", "MALE": "M"}.get(text_of(dataset, "PatientSex").upper(), "")


def _age_years(dataset: Dataset, study_date: date | None) -> float | None:
    """Read or work out the patient's age. Nought is what anonymisers leave, so it counts as unknown."""
    stated = _AGE.fullmatch(text_of(dataset, "PatientAge").upper())
    years = int(stated[1]) * _YEARS_PER_UNIT[stated[2]] if stated else 0.0
    if not years and study_date and (born := date_of(dataset, "PatientBirthDate")):
        before_birthday = (study_date.month, study_date.day) < (born.month, born.day)
        years = max(study_date.year - born.year - before_birthday, 0) or (study_date - born).days / 366
    return years if 0 < years <= _OLDEST_YEARS else None


def _anatomic_region(dataset: Dataset) -> str:
    region = item_of(functional_group(dataset, 1, "FrameAnatomySequence"), "AnatomicRegionSequence")
    return "" if region is None else text_of(region, "CodeMeaning")
