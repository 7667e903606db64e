"""Reads the header of an arriving object and checks that it is whole. No pixel is decoded."""

import io
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.encaps import generate_fragments
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import BaseTag
from pydicom.uid import UID

from dicom_node.dicom.contexts import SYNTAXES
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.spool.files import MB
from worker.intake.header import HeaderError, ImageHeader, numbers
from worker.intake.series import CT_CLASSES

# An Enhanced CT of 2,000 frames has a header of about 3 MB, with 30,000 items.
MAX_HEADER_BYTES = 16 * MB
MAX_ITEMS = 100_000
MAX_INFLATED_BYTES = 64 * MB

_PIXEL_DATA = 0x7FE0_0010
_UNDEFINED_LENGTH = 0xFFFF_FFFF
_ITEM_TAG = {True: b"\xfe\xff\x00\xe0", False: b"\xff\xfe\xe0\x00"}  # by whether it is little endian
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


@dataclass(frozen=True)
class Reading:
    dataset: Dataset  # without pixels
    header: ImageHeader
    syntax: UID
    pixel_crc: int | None


def read(file: BinaryIO, syntax: UID | None = None) -> Reading:
    """A DICOM file from its start, or a bare data set in `syntax` from where it stands. Raises `Refusal`."""
    try:
        return _read(file, syntax or _read_file_meta(file))
    except (Refusal, MemoryError):
        raise
    except HeaderError as error:
        raise Refusal(StoreStatus.DOES_NOT_MATCH, str(error)) from error
    except Exception as error:  # pydicom has many ways to say this
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, "it is not DICOM, or it is damaged") from error


def _read_file_meta(file: BinaryIO) -> UID:
    file.seek(0)
    start = io.BytesIO(file.read(1 << 16))
    read_preamble(start, force=False)
    meta = read_dataset(start, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
    file.seek(start.tell())
    return UID(meta.TransferSyntaxUID)


def _read(file: BinaryIO, syntax: UID) -> Reading:
    if syntax not in SYNTAXES:
        raise Refusal(StoreStatus.SYNTAX_NOT_SUPPORTED, "its transfer syntax cannot be decoded here")
    if syntax.is_deflated:
        file = _inflate(file)
    origin = file.tell()
    start = file.read(MAX_HEADER_BYTES)
    if len(start) > 8 * MAX_ITEMS and start.count(_ITEM_TAG[syntax.is_little_endian]) > MAX_ITEMS:
        raise Refusal(
            StoreStatus.CANNOT_UNDERSTAND, f"it has more than the limit of {MAX_ITEMS:,} sequence items"
        )

    stream = io.BytesIO(start)
    pixels: list[tuple[int, int]] = []

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        number = int(tag)
        if number == _PIXEL_DATA:
            pixels.append((origin + stream.tell(), length))
        return number >= _PIXEL_DATA

    dataset = read_dataset(stream, syntax.is_implicit_VR, syntax.is_little_endian, stop_when=at_pixels)
    dataset = _Remembering(dataset)
    header = ImageHeader.from_dataset(dataset)
    if header.sop_class_uid not in CT_CLASSES:  # kept for the record, and never decoded
        return Reading(dataset, header, syntax, None)
    if not pixels and len(start) == MAX_HEADER_BYTES:
        reason = f"its header is larger than the limit of {MAX_HEADER_BYTES // MB} MB"
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, reason, header)
    crc = _pixel_crc(file, *pixels[-1], _native_length(dataset, header)) if pixels else None
    if crc is None:
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, "its pixel data is cut short or missing", header)
    return Reading(dataset, header, syntax, crc)


class _Remembering(Dataset):
    """Converting values costs more than all else here, and nearly all are the same as in the last slice."""

    def __init__(self, read: Dataset) -> None:
        super().__init__(read)
        implicit, little_endian = read.original_encoding
        self.set_original_encoding(implicit, little_endian, read.original_character_set)
        self._raw = {int(tag): element for tag, element in read.items()}
        self._encodings = tuple([names] if isinstance(names := read.original_character_set, str) else names)

    def get(self, key: Any, default: Any = None) -> Any:
        if not isinstance(key, str) or (key.endswith("Sequence") and tag_for_keyword(key) in self._raw):
            return super().get(key, default)
        raw = self._raw.get(tag_for_keyword(key) or 0)
        if raw is None:
            return default
        if not isinstance(raw, RawDataElement) or raw.length > 256:
            return super().get(key, default)
        return _converted(int(raw.tag), raw[1:4], raw[5:], self._encodings)


@lru_cache(1024)
def _converted(
    tag: int, content: tuple[Any, ...], layout: tuple[Any, ...], encodings: tuple[str, ...]
) -> Any:
    raw = RawDataElement._make((BaseTag(tag), *content, 0, *layout))
    return convert_raw_data_element(raw, encoding=list(encodings)).value


def _inflate(file: BinaryIO) -> BinaryIO:
    inflater, inflated = zlib.decompressobj(-zlib.MAX_WBITS), io.BytesIO()
    while not inflater.eof and (chunk := file.read(4096)):  # deflate packs up to 1,000 to 1
        inflated.write(inflater.decompress(chunk, MAX_INFLATED_BYTES + 1 - inflated.tell()))
        if inflated.tell() > MAX_INFLATED_BYTES:
            reason = f"it inflates to more than the limit of {MAX_INFLATED_BYTES // MB} MB"
            raise Refusal(StoreStatus.CANNOT_UNDERSTAND, reason)
    inflated.seek(0)
    return inflated


def _native_length(dataset: Dataset, header: ImageHeader) -> int:
    (bits,) = numbers(dataset, "BitsAllocated", 1) or (8,)
    return header.rows * header.columns * header.frame_count * int(bits) // 8


def _pixel_crc(file: BinaryIO, offset: int, length: int, native_length: int) -> int | None:
    """None if the pixel data is not all there."""
    file.seek(offset)
    crc = 0
    if length != _UNDEFINED_LENGTH:
        left = length
        while left and (chunk := file.read(min(left, MB))):
            crc, left = zlib.crc32(chunk, crc), left - len(chunk)
        return None if left or length < native_length else crc
    try:
        for number, fragment in enumerate(generate_fragments(_Sips(file))):  # type: ignore[arg-type]
            if number > MAX_ITEMS:
                return None
            crc = zlib.crc32(fragment, crc) if number else 0  # the first is the offset table
    except ValueError:
        return None
    file.seek(-4, io.SEEK_CUR)
    return crc if file.read(4) == _END_OF_FRAGMENTS else None


class _Sips:
    """Refuses to read a fragment that is larger than any frame."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        if size > MAX_HEADER_BYTES:
            raise ValueError("oversized fragment")
        return self._file.read(size)
