"""Reads the header of an arriving object and checks that it is whole. No pixel is decoded."""

import io
import zlib
from dataclasses import dataclass
from typing import BinaryIO

from pydicom import Dataset
from pydicom.encaps import generate_fragments
from pydicom.uid import UID

from dicom_node.dicom.contexts import SYNTAXES
from dicom_node.dicom.refusal import Refusal, StoreStatus
from worker.intake.header import HeaderError, ImageHeader, numbers
from worker.intake.series import CT_CLASSES
from worker.protocol import dicom_file
from worker.protocol.dicom_file import MB, FileHeader, UnreadableFile
from worker.protocol.part10 import locate_dataset

MAX_FRAGMENT_BYTES = 16 * MB  # larger than any frame
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


@dataclass(frozen=True)
class Reading:
    """What the node keeps of an object's header. `pixel_crc` is of the encoded pixels of a CT image."""

    dataset: Dataset  # without pixels
    header: ImageHeader
    syntax: UID
    pixel_crc: int | None


def read(file: BinaryIO, syntax: UID | None = None) -> Reading:
    """Read a DICOM file from its start, or a data set in `syntax` from where it stands. Raises `Refusal`."""
    try:
        return _read(file, syntax or locate_dataset(file).syntax)
    except (Refusal, MemoryError):
        raise
    except HeaderError as error:
        raise Refusal(StoreStatus.DOES_NOT_MATCH, str(error)) from error
    except UnreadableFile as error:
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, str(error)) from error
    except Exception as error:  # pydicom has many ways to say this
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, "it is truncated or damaged") from error


def _read(file: BinaryIO, syntax: UID) -> Reading:
    if syntax not in SYNTAXES:
        raise Refusal(StoreStatus.SYNTAX_NOT_SUPPORTED, "its transfer syntax cannot be decoded here")
    found = dicom_file.read_header(file, syntax)
    dataset = found.dataset
    header = ImageHeader.from_dataset(dataset)
    if header.sop_class_uid not in CT_CLASSES:  # kept for the record, and never decoded
        return Reading(dataset, header, syntax, None)
    if found.is_partial:
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, dicom_file.HEADER_TOO_LARGE, header)
    crc = _pixel_crc(found, _native_length(dataset, header))
    if crc is None:
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, "its pixel data is cut short or missing", header)
    return Reading(dataset, header, syntax, crc)


def _native_length(dataset: Dataset, header: ImageHeader) -> int:
    (bits,) = numbers(dataset, "BitsAllocated", 1) or (8,)
    return header.rows * header.columns * header.frame_count * int(bits) // 8


def _pixel_crc(found: FileHeader, native_length: int) -> int | None:
    """Return the checksum of the pixel data, or None if it is not all there."""
    if found.pixel_offset is None:
        return None
    file, length, crc = found.stream, found.pixel_length, 0
    file.seek(found.pixel_offset)
    if length != dicom_file.UNDEFINED_LENGTH:
        left = length
        while left and (chunk := file.read(min(left, MB))):
            crc, left = zlib.crc32(chunk, crc), left - len(chunk)
        return None if left or length < native_length else crc
    try:
        for number, fragment in enumerate(generate_fragments(_BoundedReader(file))):  # type: ignore[arg-type]
            if number > dicom_file.MAX_ITEMS:
                return None
            crc = zlib.crc32(fragment, crc) if number else 0  # the first is the offset table
    except ValueError:
        return None
    file.seek(-4, io.SEEK_CUR)
    return crc if file.read(4) == _END_OF_FRAGMENTS else None


class _BoundedReader:
    """Refuses to read a fragment that is larger than any frame."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        if size > MAX_FRAGMENT_BYTES:
            raise ValueError("oversized fragment")
        return self._file.read(size)
