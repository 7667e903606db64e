"""A stack's images as one volume in HU."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from worker.cad.volume import Volume
from worker.intake.decoding import DecodedStack, decode_stack
from worker.intake.decoding import without_pixels as without_pixels
from worker.intake.stack import MIN_SLICES, Stack

_BRIDGED_MM = 10.0  # a wider gap is left blank: interpolating across it would smear nodules into rods
_MIRRORED_MM = 7.5  # into a blank gap; the mirror image then fades over as much again
_MAX_CONFLICT_SHARE = 0.1  # of the slices; more are a second acquisition, not a few rescanned images

END_UNUSABLE = "Images at an end of the series could not be used; any lung there was not analysed."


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
    `stack` is what was loaded: `candidate`, less any slices that could not be used, and with the reasons.
    """

    volume: Volume
    sources: tuple[SourceImage, ...]
    stack: Stack
    candidate: Stack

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
    return assemble_scan(decode_stack(stack, datasets))


def assemble_scan(decoded: DecodedStack) -> Scan:
    """Build the volume from the usable slices, and fill the gaps between them. Raises `LoadError`."""
    stack, usable = _usable_stack(decoded), decoded.usable
    places = [each.place for each in stack.slices]
    slots = decoded.slots[usable]
    in_place = stack.on_grid and np.array_equal(slots - slots[0], places)
    voxels = decoded.images[slots[0] : slots[-1] + 1] if in_place else np.empty(stack.shape, np.int16)
    for k, (start, end) in enumerate(pairwise(places)):
        below, above = decoded.images[slots[k]], decoded.images[slots[k + 1]]
        for index in range(int(start) + 1, int(end)) if in_place else range(ceil(start), floor(end) + 1):
            share = (index - start) / (end - start)
            if stack.steps_mm[k] > _BRIDGED_MM and round(start) < index < round(end):
                voxels[index] = np.minimum(below, above)  # lung stays lung; vessels and nodules end
            else:
                voxels[index] = np.rint(below * np.float32(1 - share) + above * np.float32(share))
    for k in np.flatnonzero(stack.steps_mm > _BRIDGED_MM).tolist():
        _mirror_into_gap(voxels, round(places[k]), round(places[k + 1]), stack.length_mm / places[-1])
    sources = (
        SourceImage(*decoded.headers[k], round(place)) for k, place in zip(usable, places, strict=True)
    )
    return Scan(Volume(voxels, stack.affine), tuple(sources), stack, decoded.candidate)


def _mirror_into_gap(voxels: NDArray[np.int16], below: int, above: int, step_mm: float) -> None:
    """Continue the anatomy into a wide gap as its mirror image.

    A vessel that simply ended there would look like a nodule, and half a nodule would not.
    """
    for index in range(below + 1, above):
        edge = below if index - below < above - index else above
        share = np.float32(np.clip(2 - abs(index - edge) * step_mm / _MIRRORED_MM, 0, 1))
        if share and 0 <= (twin := 2 * edge - index) < len(voxels):
            voxels[index] = np.rint(voxels[twin] * share + voxels[index] * (1 - share))


def _usable_stack(decoded: DecodedStack) -> Stack:
    """Reduce the stack to its usable slices. The others count as missing, and a note gives the cause."""
    stack, usable = decoded.stack, decoded.usable
    if len(decoded.conflicts) > max(_MAX_CONFLICT_SHARE * len(stack.slices), MIN_SLICES):
        raise LoadError(
            "The slice positions repeat with other pixels, and nothing tells the acquisitions apart."
        )
    reasons, notes = [], _describe_defects(decoded)
    if decoded.defects:
        if len(usable) < MIN_SLICES:
            raise LoadError(notes[0])
        stack = stack.keeping(usable)
        if any(
            defect.hides_anatomy and not usable[0] < k < usable[-1] for k, defect in decoded.defects.items()
        ):
            reasons.append(END_UNUSABLE)
    if decoded.conflicts:
        reasons.append(
            f"At {len(decoded.conflicts)} of the positions, images differ; only one of each was analysed."
        )
    return replace(stack, reasons=(*stack.reasons, *reasons), notes=(*stack.notes, *notes))


def _describe_defects(decoded: DecodedStack) -> list[str]:
    """Write a sentence for each cause, the commonest first."""
    heights = defaultdict(list)
    for k, defect in sorted(decoded.defects.items()):
        heights[defect.clause].append(decoded.stack.slices[k].position_mm[2])
    return [
        f"The image at z = {first:.1f} mm cannot be used: {clause}."
        + (f" The same holds for {len(others)} more." if others else "")
        for clause, (first, *others) in sorted(heights.items(), key=lambda item: -len(item[1]))
    ]
