"""Pixels for the review page and the review lane: a few slices at a time, on the grid of a record."""

import math
import mmap
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset

from dicom_node.ledger import readings
from dicom_node.ledger.database import Ledger
from dicom_node.schedule.actions import NotPossible
from dicom_node.spool.files import MB, Spool
from worker.intake.stack import Stack
from worker.protocol.dicom_file import UNDEFINED_LENGTH, FileHeader, UnreadableFile, read_header, read_object
from worker.protocol.review import Region

MAX_SLICES = 32  # in one slab: 16 MB at 512 pixels
REGION_SLICES = 8  # decoded at a time
LARGE_BYTES = 4 * MB  # such a file is an Enhanced CT, of which a slab needs only some frames
SLABS_AT_ONCE = 2  # being decoded, whatever the number of readers
_MIRRORED_MM = 20  # a wide gap is filled from the slices within 15 mm of it

NOT_AT_HAND = "The images are not at hand."


class Slabs:
    """Decodes slices from the spool as they are asked for, and keeps none."""

    def __init__(self, ledger: Ledger, spool: Spool) -> None:
        self._ledger, self._spool = ledger, spool
        self._turns = threading.BoundedSemaphore(SLABS_AT_ONCE)
        self._large_header = lru_cache(2)(_mappable_header)  # parsing one takes longer than a slab

    def slab(self, stack: Stack, first: int, count: int) -> NDArray[np.int16]:
        """Return slices of the stack's volume in HU, as far as it reaches. Raises `NotPossible`."""
        from worker.intake.decoding import decode_stack  # on first use: receiving needs no decoder
        from worker.intake.scan import assemble_scan

        end = min(first + count, stack.shape[0])
        part, offset = _part_of(stack, first, end - 1)
        with self._ledger.read() as db:
            files = readings.files(db, stack.study_uid, part.instances)
        if any(each.sop_uid not in files for each in part.slices):
            raise NotPossible(NOT_AT_HAND)
        with self._turns:
            decoded = decode_stack(part, self._read(list(files.values())))
            for defect in decoded.defects.values():
                raise NotPossible(f"An image cannot be shown: {defect.clause}. Send the study again.")
            decoded.conflicts.clear()  # the analysis has judged those, as a share of the whole stack
            return assemble_scan(decoded).volume.voxels[first - offset : end - offset]

    def region(self, stack: Stack, region: Region) -> list[bytes]:
        """Return a box of the stack's volume in pieces, as little-endian int16. Raises `NotPossible`."""
        (first, row, column), (slices, rows, columns) = region.corner, region.shape
        box = np.s_[:, row : row + rows, column : column + columns]
        return [
            as_bytes(self.slab(stack, start, min(REGION_SLICES, first + slices - start))[box])
            for start in range(first, first + slices, REGION_SLICES)
        ]

    def _read(self, files: list[str]) -> Iterator[Dataset]:
        for path in map(self._spool.path, files):
            with suppress(FileNotFoundError, UnreadableFile), path.open("rb") as file:
                header = self._large_header(path) if path.stat().st_size > LARGE_BYTES else None
                yield _with_mapped_pixels(header, file) if header else read_object(file)


def _mappable_header(path: Path) -> FileHeader | None:
    """Read the header of a file whose pixel data lies in it as it is."""
    with path.open("rb") as file:
        header = read_header(file)
        return header if header.stream is file and header.pixel_offset is not None else None


def _with_mapped_pixels(header: FileHeader, file: BinaryIO) -> Dataset:
    """Give an object its pixel data without reading it, so that only the frames that are used take memory."""
    dataset, mapped = header.dataset[:], mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.seek(header.pixel_offset or 0)
    # pydicom takes compressed frames from a stream, and others from a buffer.
    is_compressed = header.pixel_length == UNDEFINED_LENGTH
    pixels = mapped if is_compressed else memoryview(mapped)[mapped.tell() :][: header.pixel_length]
    dataset.file_meta = header.dataset.file_meta
    dataset.add(DataElement("PixelData", "OB", pixels, already_converted=True))
    return dataset


def as_bytes(voxels: NDArray[np.int16]) -> bytes:
    """Write voxels in C order, as little-endian int16."""
    return voxels.astype("<i2", copy=False).tobytes()


def _part_of(stack: Stack, first: int, last: int) -> tuple[Stack, int]:
    """Return the slices from which these planes of the volume are made, and the plane where they begin."""
    places = [each.place for each in stack.slices]
    low = min(bisect_right(places, first) - 1, len(places) - 2)
    high = min(max(bisect_left(places, last), low + 1), len(places) - 1)
    if any(above - below > 1 for below, above in pairwise(places[low : high + 1])):
        margin = _MIRRORED_MM * places[-1] / stack.length_mm
        low = max(bisect_right(places, places[low] - margin) - 1, 0)
        high = bisect_left(places, places[high] + margin)
    offset = math.floor(places[low])
    slices = tuple(replace(each, place=each.place - offset) for each in stack.slices[low : high + 1])
    return replace(stack, slices=slices), offset
