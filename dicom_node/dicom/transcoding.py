"""Re-encodes a stored object, a frame at a time, in Explicit VR Little Endian: the default of WADO-RS."""

import struct
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from pydicom import DataElement, Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.utils import get_expected_length, get_nr_frames
from pydicom.uid import ExplicitVRLittleEndian

from dicom_node.dicom.association import file_header
from worker.protocol.dicom_file import HEADER_TOO_LARGE, MB, UNDEFINED_LENGTH, FileHeader, OverLimit

MAX_FRAME_BYTES = 64 * MB
_WORD_BYTES = {
    "OW": 2,
    "OF": 4,
    "OL": 4,
    "OD": 8,
    "OV": 8,
}  # pydicom leaves these in the order that they came
_OF_FRAGMENTS = ("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "EncapsulatedPixelDataValueTotalLength")


def as_explicit_little_endian(found: FileHeader) -> Iterator[bytes]:
    """Return the chunks of a PS3.10 file. What follows the pixel data is left out.

    The header and the first frame are done before it returns, so that an object that cannot be converted
    raises here. The UIDs stay, as does any note of lossy compression.
    """
    if found.is_partial:
        raise OverLimit(HEADER_TOO_LARGE)
    dataset, pixels = found.dataset, _pixel_data_element(found)
    first = next(pixels, b"")  # decoding may change the attributes that describe the pixels
    if not found.syntax.is_little_endian:
        dataset.walk(_swap_words)
    encoded = DicomBytesIO()
    encoded.is_implicit_VR, encoded.is_little_endian = False, True
    write_dataset(encoded, dataset)
    start = file_header(dataset.SOPClassUID, dataset.SOPInstanceUID, ExplicitVRLittleEndian)
    return chain([start, encoded.getvalue(), first], pixels)


def uncompressed_frames(found: FileHeader, indices: Sequence[int] | None = None) -> Iterator[bytes]:
    """Yield frames, which count from 0, as little-endian pixels. `found.dataset` is made to describe them."""
    dataset, stream = found.dataset, found.stream
    assert found.pixel_offset is not None
    count = get_nr_frames(dataset, warn=False)
    size = get_expected_length(dataset) // count
    if size > MAX_FRAME_BYTES:
        raise OverLimit(f"a frame is larger than the limit of {MAX_FRAME_BYTES // MB} MB")
    if found.syntax.is_encapsulated:
        yield from _decoded(found, indices)
        return
    for index in range(count) if indices is None else indices:
        if dataset.BitsAllocated == 1:  # a segmentation's frames need not start on a byte
            bits = dataset.Rows * dataset.Columns
            first_byte, first_bit = divmod(index * bits, 8)
            stream.seek(found.pixel_offset + first_byte)
            unpacked = np.unpackbits(np.frombuffer(stream.read(size + 2), np.uint8), bitorder="little")
            yield np.packbits(unpacked[first_bit : first_bit + bits], bitorder="little").tobytes()
        else:
            stream.seek(found.pixel_offset + index * size)
            yield _little_endian(stream.read(size), found)


def _decoded(found: FileHeader, indices: Sequence[int] | None) -> Iterator[bytes]:
    from worker.intake import jpeg  # the codecs are loaded only if someone asks for this

    dataset, syntax = found.dataset, found.syntax
    is_grey = dataset.get("SamplesPerPixel", 1) == 1
    plugin = jpeg.plugin(syntax) if is_grey and jpeg.is_available(syntax) else ""
    found.stream.seek(found.pixel_offset or 0)
    options = as_pixel_options(dataset)
    for frame, described in get_decoder(syntax).iter_array(
        found.stream, indices=indices, decoding_plugin=plugin, **options
    ):
        dataset.BitsAllocated = 8 * frame.itemsize
        dataset.PhotometricInterpretation = str(described["photometric_interpretation"])
        if not is_grey:
            dataset.PlanarConfiguration = 0
        yield frame.tobytes()


def _pixel_data_element(found: FileHeader) -> Iterator[bytes]:
    dataset = found.dataset
    if found.pixel_offset is None:
        return
    if found.pixel_length == UNDEFINED_LENGTH:
        frames = uncompressed_frames(found)
        first = next(frames)
        chunks, length = chain([first], frames), len(first) * get_nr_frames(dataset, warn=False)
        for keyword in _OF_FRAGMENTS:
            dataset.pop(keyword, None)
    else:
        found.stream.seek(found.pixel_offset)
        length = found.pixel_length
        blocks = (found.stream.read(min(MB, length - done)) for done in range(0, length, MB))
        chunks = chain(_little_endian(block, found) for block in blocks)
    vr = b"OW" if dataset.get("BitsAllocated", 8) > 8 else b"OB"
    yield struct.pack("<HH2sHI", 0x7FE0, 0x0010, vr, 0, length + length % 2)
    yield from chunks
    yield bytes(length % 2)


def _little_endian(pixels: bytes, found: FileHeader) -> bytes:
    return (
        pixels if found.syntax.is_little_endian else _swapped(pixels, found.dataset.BitsAllocated // 8 or 1)
    )


def _swap_words(dataset: Dataset, element: DataElement) -> None:
    if element.VR in _WORD_BYTES and element.value:
        element.value = _swapped(element.value, _WORD_BYTES[element.VR])


def _swapped(data: bytes, word_bytes: int) -> bytes:
    return np.frombuffer(data, f"u{word_bytes}").byteswap().tobytes()
