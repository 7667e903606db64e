"""Reads a DICOM file with pydicom, under limits on what its header may cost.

Every file from outside comes through here, whether by C-STORE, STOW-RS, an upload or `analyze`.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from pydicom import DataElement, Dataset, FileMetaDataset, Sequence
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_sequence
from pydicom.hooks import raw_element_vr
from pydicom.tag import BaseTag
from pydicom.uid import UID
from pydicom.valuerep import STR_VR

from worker.protocol.inflating import InflatedStream
from worker.protocol.part10 import NotDicom, UnreadableFile, locate_dataset

__all__ = [
    "FileHeader",
    "NotDicom",
    "OverLimit",
    "UnreadableFile",
    "read_header",
    "read_object",
    "read_pixels",
]

MB = 1 << 20

# An Enhanced CT of 2,000 frames has a header of about 3 MB, with 30,000 items and 150,000 elements.
# A slice has a few hundred elements, and a structured report nests about ten deep.
MAX_HEADER_BYTES = 16 * MB
MAX_DEPTH = 32
MAX_ITEMS = 100_000
MAX_ELEMENTS = 500_000
MAX_TOP_LEVEL_ELEMENTS = 20_000
MAX_VALUES = 500_000
MAX_INFLATED_BYTES = MAX_PIXEL_BYTES = 2048 * MB
# CT deflates about 2 to 1, and zeros 230 to 1 or more. A small object may pack as it likes.
MAX_INFLATION = 100
ANY_RATIO_BYTES = 64 * MB

# DVH Data and Contour Data rightly hold millions of numbers. Nothing may convert them.
UNCOUNTED_TAGS = frozenset({0x3004_0058, 0x3006_0050})
UNDEFINED_LENGTH = 0xFFFF_FFFF
HEADER_TOO_LARGE = f"its header is larger than the limit of {MAX_HEADER_BYTES // MB} MB"
_TOO_DEEP = f"its sequences are nested deeper than the limit of {MAX_DEPTH}"
_TOO_MANY_ITEMS = f"it has more than the limit of {MAX_ITEMS:,} sequence items"
_ITEM_TAG = {True: b"\xfe\xff\x00\xe0", False: b"\xff\xfe\xe0\x00"}  # by whether it is little endian
_SMALL_HEADER_BYTES = 1 << 16  # too few to break any limit but that on depth
_BYTES_PER_LEVEL = 16  # at least: the tag and length of a sequence, and those of its item
_PIXEL_DATA = 0x7FE0_0010
_CHARACTER_SET_TAGS = (b"\x08\x00\x05\x00", b"\x00\x08\x00\x05")  # in either byte order
_MAX_CHARACTER_SETS = 1000  # pydicom looks each up as it reads, slowly if it is unknown
_MAX_SMALL_HEADER_VALUES = 4000
_BYTES_PER_NUMBER = {"US": 2, "SS": 2, "US or SS": 2} | dict.fromkeys(("UL", "SL", "FL", "AT"), 4)
_BYTES_PER_NUMBER |= dict.fromkeys(("FD", "SV", "UV"), 8)


class OverLimit(UnreadableFile):
    """A file or an archive is over one of the stated limits."""


@dataclass(frozen=True)
class FileHeader:
    """An object's attributes up to its pixel data, where in `stream` they end, and where the pixels lie.

    `stream` is the file, or what it inflates to. `is_partial` means that reading stopped at the limit on the
    header's size, as it does for a large document or waveform.
    """

    dataset: Dataset
    syntax: UID
    stream: BinaryIO
    end: int
    pixel_offset: int | None
    pixel_length: int
    is_partial: bool


def read_header(file: BinaryIO, syntax: UID | None = None) -> FileHeader:
    """Read a file's header or, given `syntax`, that of the data set at which `file` stands.

    The dataset's `file_meta` holds the transfer syntax and nothing else. Raises `UnreadableFile`.
    """
    with _reading():
        syntax = syntax or locate_dataset(file).syntax
        # A private syntax is read as the standard's compressed ones are.
        known = syntax.is_transfer_syntax
        encoding = (syntax.is_implicit_VR, syntax.is_little_endian) if known else (False, True)
        stream = _inflate(file) if known and syntax.is_deflated else file
        dataset, stop = _read_small(stream, *encoding) or _read_large(stream, *encoding)
        stream.seek(stop.end)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    return FileHeader(
        dataset, syntax, stream, stop.end, stop.pixel_offset, stop.pixel_length, stop.is_partial
    )


def read_object(file: BinaryIO) -> Dataset:
    """Read a file's header and its pixel data, but nothing that follows. Raises `UnreadableFile`."""
    return read_pixels(read_header(file))


def read_pixels(header: FileHeader) -> Dataset:
    """Add the pixel data to a header's data set, and return that. Raises `UnreadableFile`."""
    if header.is_partial:
        raise OverLimit(HEADER_TOO_LARGE)
    if header.pixel_offset is not None:
        budget = _Budget(MAX_PIXEL_BYTES, f"it is larger than the limit of {MAX_PIXEL_BYTES // MB:,} MB")
        implicit, little_endian = cast(tuple[bool, bool], header.dataset.original_encoding)
        with _reading(), budget.enforced():
            header.stream.seek(header.end)
            stream = budget.meter(header.stream)
            pixels = read_dataset(stream, implicit, little_endian, bytelength=1, at_top_level=False)
            header.dataset.update(pixels)
    return header.dataset


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (UnreadableFile, MemoryError):
        raise
    except Exception as error:  # a damaged file makes pydicom raise many kinds of error
        if _is_recursion(error):
            raise OverLimit(_TOO_DEEP) from None
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableFile(f"it cannot be read ({error.strerror})") from error
        raise UnreadableFile("it is truncated or damaged") from error


def _is_recursion(error: BaseException) -> bool:
    """Tell whether the stack ran out, which pydicom may have turned into an OSError."""
    return isinstance(error, RecursionError) or isinstance(error.__context__, RecursionError)


class _StopAtPixels:
    """pydicom's `stop_when` for the top level. Offsets count from `origin`."""

    def __init__(self, tell: Callable[[], int], origin: int = 0) -> None:
        self.pixel_offset: int | None = None
        self.pixel_length = 0
        self.is_partial = False
        self.has_stopped = False
        self.end = 0
        self._tell, self._origin = tell, origin
        self._last_byte = tell() + MAX_HEADER_BYTES
        self._count = 0

    def __call__(self, tag: BaseTag, vr: str | None, length: int) -> bool:
        self._count += 1
        if (number := int(tag)) >= _PIXEL_DATA:
            self.has_stopped = True
            if number == _PIXEL_DATA:
                self.pixel_offset, self.pixel_length = self._origin + self._tell(), length
            return True
        if self._count > MAX_TOP_LEVEL_ELEMENTS:
            raise OverLimit(f"it has more than the limit of {MAX_TOP_LEVEL_ELEMENTS:,} top-level elements")
        self.is_partial = length != UNDEFINED_LENGTH and self._tell() + length > self._last_byte
        return self.is_partial


def _read_small(stream: BinaryIO, implicit: bool, little: bool) -> tuple[Dataset, _StopAtPixels] | None:
    """Read a header as small as nearly all are, which needs no metering. None if it is not one."""
    origin = stream.tell()
    start = io.BytesIO(stream.read(_SMALL_HEADER_BYTES))
    stream.seek(origin)
    if start.getvalue().count(b"\\") > _MAX_SMALL_HEADER_VALUES:
        return None
    stop = _StopAtPixels(start.tell, origin)
    try:
        dataset = read_dataset(start, implicit, little, stop_when=stop)
    except Exception:  # it may only have run out of bytes
        return None
    if not stop.has_stopped:
        return None
    stop.end = origin + start.tell()
    _check_sequences(dataset, None)
    return dataset, stop


def _read_large(stream: BinaryIO, implicit: bool, little: bool) -> tuple[Dataset, _StopAtPixels]:
    origin = stream.tell()
    # Metering would find the same, but only after seconds.
    if stream.read(MAX_HEADER_BYTES).count(_ITEM_TAG[little]) > MAX_ITEMS:
        raise OverLimit(_TOO_MANY_ITEMS)
    stream.seek(origin)
    budget = _Budget(MAX_HEADER_BYTES + _SMALL_HEADER_BYTES, HEADER_TOO_LARGE)  # pydicom looks ahead
    stop = _StopAtPixels(stream.tell)
    with budget.enforced():
        dataset = read_dataset(budget.meter(stream), implicit, little, stop_when=stop)
        stop.end = stream.tell()
        _check_sequences(dataset, budget)
    return dataset, stop


def _check_sequences(top: Dataset, budget: "_Budget | None") -> None:
    """Hold to the limits what pydicom has put off: sequences of known length, and the splitting of values.

    Without a budget only depth counts, and a sequence too short to go too deep is left unparsed.
    """
    pending = [(top, 0)]
    while pending:
        dataset, depth = pending.pop()
        shortest = 1 if budget else _BYTES_PER_LEVEL * (MAX_DEPTH - depth)
        for element in list(dataset.values()):
            if isinstance(element, DataElement):
                items = element.value if element.VR == "SQ" else None
            else:
                items = _parse_items(dataset, element, budget) if element.length >= shortest else None
            if items:
                if depth == MAX_DEPTH:
                    raise OverLimit(_TOO_DEEP)
                pending += [(item, depth + 1) for item in items]


def _parse_items(dataset: Dataset, raw: RawDataElement, budget: "_Budget | None") -> Sequence | None:
    """Parse an element in place if it is a sequence, or else count its values."""
    found: dict[str, Any] = {"VR": raw.VR}
    if raw.VR in (None, "UN"):
        with suppress(Exception):  # a damaged private creator
            raw_element_vr(raw, found, ds=dataset)
    value, vr = raw.value or b"", found["VR"]
    if vr != "SQ":
        if budget and int(raw.tag) not in UNCOUNTED_TAGS:
            size = _BYTES_PER_NUMBER.get(vr)
            budget.add_values(len(value) // size - 1 if size else value.count(b"\\") if vr in STR_VR else 0)
        return None
    stream = budget.meter(io.BytesIO(value), is_copy=True) if budget else io.BytesIO(value)
    try:
        encoding = dataset.original_character_set
        items = read_sequence(stream, raw.is_implicit_VR, raw.is_little_endian, len(value), encoding)
        dataset[raw.tag] = DataElement(raw.tag, "SQ", items)
    except Exception as error:
        if _is_recursion(error) or isinstance(error, MemoryError) or (budget and budget.broken_limit):
            raise
        return None  # one damaged sequence need not cost the image; whoever reads it gets the error
    return items


class _Budget:
    """What parsing one object has cost so far."""

    def __init__(self, max_bytes: int, too_large: str) -> None:
        self.bytes_left, self.too_large = max_bytes, too_large
        self.elements = self.items = self.character_sets = self._values = 0
        self.broken_limit = ""

    def meter(self, stream: BinaryIO, is_copy: bool = False) -> BinaryIO:
        return cast(BinaryIO, _MeteredReader(stream, self, is_copy))

    def add_values(self, count: int) -> None:
        self._values += count
        if self._values > MAX_VALUES:
            self.refuse(f"its multi-valued elements have more than the limit of {MAX_VALUES:,} values")

    def refuse(self, reason: str) -> None:
        self.broken_limit = reason
        raise OverLimit(reason)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """pydicom may catch what `refuse` raises, and raise something else or nothing."""
        try:
            yield
        finally:
            if self.broken_limit:
                raise OverLimit(self.broken_limit) from None


class _MeteredReader:
    """A stream that counts elements and items as pydicom parses them: it has no callback inside a sequence.

    Each element and item begins with a read of 8 bytes, and each item or fragment of pixels costs one seek.
    tests/dicom_node/dicom/test_hooks.py fails if pydicom's reader changes.
    """

    def __init__(self, stream: BinaryIO, budget: _Budget, is_copy: bool) -> None:
        self.tell = stream.tell
        self._stream, self._budget, self._is_copy = stream, budget, is_copy
        self._last_tag = b""

    def read(self, size: int) -> bytes:
        budget = self._budget
        if not self._is_copy:
            budget.bytes_left -= size
            if budget.bytes_left < 0:
                budget.refuse(budget.too_large)
        data = self._stream.read(size)
        if self._last_tag.startswith(_CHARACTER_SET_TAGS):
            budget.character_sets += data.count(b"\\")
            if budget.character_sets > _MAX_CHARACTER_SETS:
                budget.refuse("its Specific Character Set has too many values")
        if size == 8:
            self._last_tag = data
            budget.elements += 1
            if budget.elements > MAX_ELEMENTS:
                budget.refuse(f"it has more than the limit of {MAX_ELEMENTS:,} elements")
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._budget.items += 1
        if self._budget.items > MAX_ITEMS:
            self._budget.refuse(_TOO_MANY_ITEMS)
        return self._stream.seek(offset, whence)


def _inflate(file: BinaryIO) -> BinaryIO:
    stream = InflatedStream(file)
    for deflated_bytes, inflated_bytes in stream.measure():
        if inflated_bytes > MAX_INFLATED_BYTES:
            raise OverLimit(f"it inflates to more than the limit of {MAX_INFLATED_BYTES // MB:,} MB")
        if inflated_bytes > max(ANY_RATIO_BYTES, MAX_INFLATION * deflated_bytes):
            raise OverLimit(f"it inflates to more than the limit of {MAX_INFLATION} times its size")
    return cast(BinaryIO, stream)
