"""Stored pixels as Hounsfield units."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from worker.intake import jpeg
from worker.intake.header import functional_group, numbers
from worker.intake.syntaxes import DECODABLE

AIR_HU = -1024
DENSEST_HU = 3071


class PixelError(ValueError):
    """An image's pixels cannot be used. The message is a clause that says why."""


def is_compressed(dataset: Dataset) -> bool:
    """Tell whether the pixel data is encapsulated, in a transfer syntax that can be decoded."""
    return (syntax := _syntax(dataset)) in DECODABLE and syntax.is_encapsulated


def hounsfield_frames(dataset: Dataset, frames: Iterable[int]) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Decode the given frames, which count from 1, and yield each with its values in HU.

    They come in stored order, since seeking to each would take quadratic time.
    """
    wanted = set(frames)
    for frame, stored in enumerate(_decode(dataset, max(wanted, default=0)), 1):
        if frame in wanted:
            yield frame, _rescale(stored, dataset, frame)


def _rescale(stored: NDArray, dataset: Dataset, frame: int) -> NDArray[np.int16]:
    """Clipped to the usual 12-bit scale, with padding turned into air."""
    transform = functional_group(dataset, frame, "PixelValueTransformationSequence")
    (slope,) = numbers(transform, "RescaleSlope", 1) or (None,)
    (intercept,) = numbers(transform, "RescaleIntercept", 1) or (None,)
    if (intercept is None and stored.dtype.kind == "u") or slope == 0:
        raise PixelError("its rescale to Hounsfield units is missing or invalid")
    slope, intercept = slope or 1.0, intercept or 0.0

    with np.errstate(over="ignore", invalid="ignore"):
        hu = stored.astype(np.float32)
        hu *= slope
        hu += intercept
    highest = hu.max()
    if not np.isfinite(highest):
        raise PixelError("its rescale to Hounsfield units is missing or invalid")
    if highest > np.iinfo(np.int16).max:  # negative padding in pixels that are declared unsigned
        hu[hu > np.iinfo(np.int16).max] = AIR_HU
    if (padding := _padding(dataset, stored.dtype)) and max(p * slope + intercept for p in padding) > AIR_HU:
        hu[_connected_to_corners((stored >= padding[0]) & (stored <= padding[-1]))] = AIR_HU
    return np.rint(hu.clip(AIR_HU, DENSEST_HU, out=hu), out=hu).astype(np.int16)


def _decode(dataset: Dataset, count: int) -> Iterator[NDArray]:
    syntax = _syntax(dataset)
    if syntax not in DECODABLE:
        raise PixelError(f"its transfer syntax, {getattr(syntax, 'name', 'unknown')}, cannot be decoded")
    if "PixelData" not in dataset:
        raise PixelError("it has no pixel data, so it is probably truncated")
    plugin = jpeg.plugin(syntax) if jpeg.is_available(syntax) else ""
    try:
        decoded = iter_pixels(dataset, decoding_plugin=plugin)
        for _ in range(count):
            yield next(decoded)
    except Exception as error:  # each codec has errors of its own
        raise PixelError("its pixel data is truncated or damaged, and cannot be decoded") from error


def _syntax(dataset: Dataset) -> Any:
    return getattr(dataset, "file_meta", Dataset()).get("TransferSyntaxUID")


def _padding(dataset: Dataset, dtype: np.dtype) -> list[int]:
    """The ends of the range of padding values. Writers mix up their sign, so the bits are what counts."""
    ends = numbers(dataset, "PixelPaddingValue", 1) + numbers(dataset, "PixelPaddingRangeLimit", 1)
    return sorted(np.array(ends).astype(np.int64).astype(dtype).tolist())


def _connected_to_corners(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Only what reaches a corner is padding: tissue can have the same value."""
    from scipy import ndimage  # few scanners pad with anything but air

    regions, _ = ndimage.label(mask)
    return mask & np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]])
