"""Decode a stack's images, and keep account of those that cannot be used."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from worker.intake.attributes import numbers, standardise_numbers, text_of
from worker.intake.pixels import (
    AIR_HU,
    DENSEST_HU,
    PixelError,
    TruncatedError,
    is_compressed,
    rescaled_frames,
)
from worker.intake.stack import Stack

_DECODERS = 4  # threads
_BULK_DATA = 0x6000_0000  # overlays and pixels have tags from here on

Preview = Callable[[NDArray[np.int16]], NDArray[np.int16]]


@dataclass(frozen=True)
class Defect:
    """Why a slice is left out, as a clause about its image.

    `hides_anatomy` if the image exists and could show anything, so that its loss counts even at an end.
    """

    clause: str
    hides_anatomy: bool = False


@dataclass(eq=False)
class DecodedStack:
    """A stack's pixels in HU, before gaps are filled. Slice k of the stack is `images[slots[k]]`.

    `stack` is `candidate` with whatever its pixels have given away. `headers` gives each decoded slice's data
    set and frame. `previews` are small, and keep the values below air that `images` clip. `conflicts` are
    the slices with a copy that shows something else. `defects` are the slices to leave out.
    """

    candidate: Stack
    stack: Stack
    images: NDArray[np.int16]
    slots: NDArray[np.intp]
    headers: dict[int, tuple[Dataset, int]] = field(default_factory=dict)
    previews: dict[int, NDArray[np.int16]] = field(default_factory=dict)
    conflicts: set[int] = field(default_factory=set)
    defects: dict[int, Defect] = field(default_factory=dict)

    @property
    def usable(self) -> list[int]:
        """The slices that have no defect, in order."""
        return [k for k in range(len(self.slots)) if k not in self.defects]

    def pixels(self, k: int) -> NDArray[np.int16]:
        """Return a view of slice k's image."""
        return self.images[self.slots[k]]


def decode_stack(stack: Stack, datasets: Iterable[Dataset], preview: Preview | None = None) -> DecodedStack:
    """Decode the images that a stack names, which may come in any order and among others.

    Of several copies of a slice the first in the stack's order that can be decoded is kept. `preview` makes
    the previews, if any are wanted.
    """
    decoder = _Decoder(stack, preview)
    with ThreadPoolExecutor(_DECODERS) as threads:
        underway: deque[Future[None]] = deque()
        for dataset in datasets:
            if not (frames := decoder.wanted.pop(text_of(dataset, "SOPInstanceUID"), None)):
                continue
            if is_compressed(dataset):  # the codecs let go of the interpreter
                underway.append(threads.submit(decoder.decode, dataset, frames))
            else:
                decoder.decode(dataset, frames)
            if len(underway) > 2 * _DECODERS:
                underway.popleft().result()
        for decoding in underway:
            decoding.result()
    decoded, missing = decoder.decoded, Defect("it is missing or cannot be read")
    for k in range(len(stack.slices)):
        if k not in decoded.headers:
            decoded.defects[k] = decoder.failures.get(k, missing)
    return decoded


def without_pixels(dataset: Dataset) -> Dataset:
    """Copy a data set without its pixel data and overlays."""
    header = Dataset({tag: element for tag, element in dataset.items() if int(tag) < _BULK_DATA})
    implicit, little_endian = dataset.original_encoding
    header.set_original_encoding(implicit, little_endian, dataset.original_character_set)
    if hasattr(dataset, "file_meta"):
        header.file_meta = dataset.file_meta
    return header


class _Decoder:
    """Fills a `DecodedStack`, from several threads.

    `wanted` gives, by SOP instance UID and frame, the slice and which of its copies that frame is.
    """

    def __init__(self, stack: Stack, preview: Preview | None) -> None:
        self._preview = preview
        self.wanted: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        for k, each in enumerate(stack.slices):
            for copy, (sop_uid, frame) in enumerate(((each.sop_uid, each.frame), *each.copies)):
                self.wanted[sop_uid][frame] = k, copy
        slots = np.array(stack.slots)
        images = np.empty((slots[-1] + 1, stack.rows, stack.columns), np.int16)
        self.decoded = DecodedStack(stack, stack, images, slots)
        self.failures: dict[int, Defect] = {}
        self._kept_copy: dict[int, int] = {}
        self._keeping = Lock()

    def decode(self, dataset: Dataset, frames: dict[int, tuple[int, int]]) -> None:
        stack, header = self.decoded.stack, without_pixels(dataset)
        standardise_numbers(header, frames)
        try:
            if numbers(dataset, "Rows", 1) + numbers(dataset, "Columns", 1) != (stack.rows, stack.columns):
                raise PixelError("its size differs from that of the other slices")
            for frame, pixels in rescaled_frames(dataset, frames):
                self._keep(*frames[frame], pixels, header, frame)
        except PixelError as error:
            defect = Defect(str(error), hides_anatomy=not isinstance(error, TruncatedError))
            self.failures.update({k: defect for k, _ in frames.values()})

    def _keep(self, k: int, copy: int, pixels: NDArray[np.int16], header: Dataset, frame: int) -> None:
        small = self._preview(pixels) if self._preview else None
        with self._keeping:
            slot = self.decoded.pixels(k)
            if k in self._kept_copy and not np.array_equal(slot, pixels.clip(AIR_HU, DENSEST_HU)):
                self.decoded.conflicts.add(k)
            if copy <= self._kept_copy.get(k, copy):
                pixels.clip(AIR_HU, DENSEST_HU, out=slot)
                self._kept_copy[k], self.decoded.headers[k] = copy, (header, frame)
                if small is not None:
                    self.decoded.previews[k] = small
