"""A stack's images as one volume in HU."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from worker.cad.volume import Volume
from worker.intake.header import numbers
from worker.intake.pixels import PixelError, hounsfield_frames, is_compressed
from worker.intake.stack import Stack

_BRIDGED_MM = 10.0  # a wider gap is left blank: interpolating across it would smear nodules into rods
_DECODERS = 4  # threads
_BULK_DATA = 0x6000_0000  # overlays and pixels have tags from here on


class LoadError(ValueError):
    """A stack cannot be loaded. The message is a sentence for the reader of the result."""


@dataclass(frozen=True, eq=False)
class SourceImage:
    """An image: its dataset without pixels, its frame from 1, and the volume's slice that shows it."""

    dataset: Dataset
    frame: int
    slice_index: int


@dataclass(frozen=True, eq=False)
class Scan:
    """A loaded stack: its volume in int16 HU, and the images that it was made from.

    Slices and `sources` ascend along the normal, and nearly always `sources[i]` is slice i. Where images are
    missing or unevenly spaced the volume has slices of its own, which no source shows.
    """

    volume: Volume
    sources: tuple[SourceImage, ...]
    stack: Stack

    def source_of(self, slice_index: int) -> SourceImage:
        """Find the image that lies nearest to a slice of the volume."""
        return min(self.sources, key=lambda source: abs(source.slice_index - slice_index))

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        """For each slice, whether it only fills a wide gap. Nothing that is seen there is real."""
        blank = np.zeros(len(self.volume.voxels), bool)
        for (a, b), step_mm in zip(pairwise(self.sources), self.stack.steps_mm, strict=True):
            blank[a.slice_index + 1 : b.slice_index] = step_mm > _BRIDGED_MM
        return blank


def load_scan(stack: Stack, datasets: Iterable[Dataset]) -> Scan:
    """Decode a stack's images into one volume in HU. Raises `LoadError`.

    The data sets may come in any order, and are read one at a time. Those that the stack does not name are
    ignored.
    """
    wanted: dict[str, dict[int, int]] = defaultdict(dict)
    for k, each in enumerate(stack.slices):
        wanted[each.sop_uid][each.frame] = k
    places = np.array([each.place for each in stack.slices])
    on_grid = bool((places == places.round()).all())
    slots = places.astype(int) if on_grid else np.arange(len(places))
    images = np.empty((slots[-1] + 1, stack.rows, stack.columns), np.int16)
    sources = {}

    def decode(dataset: Dataset, indices: dict[int, int]) -> None:
        header = without_pixels(dataset)
        for frame, pixels in _frames(stack, dataset, indices):
            k = indices[frame]
            images[slots[k]] = pixels
            sources[k] = SourceImage(header, frame, round(places[k]))

    with ThreadPoolExecutor(_DECODERS) as decoders:
        underway: deque[Future[None]] = deque()
        for dataset in datasets:
            if not (indices := wanted.pop(dataset.get("SOPInstanceUID"), None)):
                continue
            if is_compressed(dataset):  # the codecs let go of the interpreter
                underway.append(decoders.submit(decode, dataset, indices))
            else:
                decode(dataset, indices)
            if len(underway) > 2 * _DECODERS:
                underway.popleft().result()
        for decoding in underway:
            decoding.result()
    if wanted:
        raise LoadError(
            f"{len(wanted)} of the {len(stack.instances)} images of the series could not be read."
        )

    voxels = images if on_grid else np.empty(stack.shape, np.int16)
    for k, (start, end) in enumerate(pairwise(places)):
        below, above = images[slots[k]], images[slots[k + 1]]
        for index in range(int(start) + 1, int(end)) if on_grid else range(ceil(start), floor(end) + 1):
            share = (index - start) / (end - start)
            if stack.steps_mm[k] > _BRIDGED_MM and round(start) < index < round(end):
                voxels[index] = np.minimum(below, above)  # lung stays lung; vessels and nodules end
            else:
                voxels[index] = np.rint(below * np.float32(1 - share) + above * np.float32(share))
    return Scan(Volume(voxels, stack.affine), tuple(sources[k] for k in range(len(places))), stack)


def without_pixels(dataset: Dataset) -> Dataset:
    """Copy a data set without its pixel data and overlays."""
    header = dataset[:_BULK_DATA]
    if hasattr(dataset, "file_meta"):
        header.file_meta = dataset.file_meta
    return header


def _frames(stack: Stack, dataset: Dataset, frames: Iterable[int]) -> Iterator[tuple[int, NDArray[np.int16]]]:
    try:
        if numbers(dataset, "SamplesPerPixel", 1) not in ((), (1,)):
            raise PixelError("it is in colour")
        if numbers(dataset, "Rows", 1) + numbers(dataset, "Columns", 1) != (stack.rows, stack.columns):
            raise PixelError("its size differs from that of the other slices")
        yield from hounsfield_frames(dataset, frames)
    except PixelError as error:
        number = numbers(dataset, "InstanceNumber", 1)
        name = f"Image {number[0]:.0f}" if number else "An image"
        raise LoadError(f"{name} of the series cannot be used: {error}.") from error
