"""Stored pixels as Hounsfield units."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import get_decoder

from worker.intake import jpeg
from worker.intake.attributes import functional_group, is_unreadable, numbers
from worker.intake.header import count_frames
from worker.intake.syntaxes import DECODABLE

AIR_HU = -1024
DENSEST_HU = 3071
_EXTENDED_SCALE_HU = 31743  # the top of the widest scale that scanners offer for metal
_WIDEST_HU = 2**14  # leaves 16 bits room for an intercept
_MAX_SEEKS = 64  # each passes over the compressed frames before it, so many would take quadratic time
_UNDERSHOOT = 512  # how far below the value of air noise and streaks reach, in stored units


class PixelError(ValueError):
    """An image's pixels cannot be used. The message is a clause that says why."""


class TruncatedError(PixelError):
    """The pixel data is cut short or missing, for which the node does not take an image at all."""


def is_compressed(dataset: Dataset) -> bool:
    """Tell whether the pixel data is encapsulated, in a transfer syntax that can be decoded."""
    return (syntax := _syntax(dataset)) in DECODABLE and syntax.is_encapsulated


def hounsfield_frames(dataset: Dataset, frames: Iterable[int]) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Decode the given frames, which count from 1, and yield each with its values in HU.

    The values are clipped to the usual 12-bit scale. Raises `PixelError`.
    """
    return ((frame, hu.clip(AIR_HU, DENSEST_HU)) for frame, hu in rescaled_frames(dataset, frames))


def rescaled_frames(dataset: Dataset, frames: Iterable[int]) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Do as `hounsfield_frames` does, but keep values below air, which give a wrong rescale away.

    Frames come in stored order.
    """
    wanted, layout = set(frames), _pixel_layout(dataset)
    for frame, stored in _decode(dataset, layout, wanted):
        if frame in wanted:
            yield frame, _rescale(stored, layout["bits_stored"], dataset, frame)


def _pixel_layout(dataset: Dataset) -> dict[str, Any]:
    """Read the Image Pixel module as pydicom's options, and fill in what is missing but certain."""
    bits_allocated = int(_number(dataset, "BitsAllocated"))
    if _number(dataset, "SamplesPerPixel", 1) != 1:
        raise PixelError("it is in colour")
    return {
        "rows": int(_number(dataset, "Rows")),
        "columns": int(_number(dataset, "Columns")),
        "number_of_frames": count_frames(dataset),
        "samples_per_pixel": 1,
        "bits_allocated": bits_allocated,
        "bits_stored": int(_number(dataset, "BitsStored", bits_allocated)),
        "pixel_representation": int(_number(dataset, "PixelRepresentation", 0)),  # see `_correct_sign`
    }


def _number(dataset: Dataset, keyword: str, default: float | None = None) -> float:
    if found := numbers(dataset, keyword, 1):
        return found[0]
    if is_unreadable(dataset, keyword, 1):
        raise PixelError(f"its {keyword} cannot be read as a number")
    if default is None:
        raise PixelError(f"its {keyword} is missing")
    return default


def _decode(dataset: Dataset, layout: dict[str, Any], wanted: set[int]) -> Iterator[tuple[int, NDArray]]:
    """Decode the wanted frames alone if they are few, and otherwise all up to the last of them."""
    syntax = _syntax(dataset)
    if syntax not in DECODABLE:
        raise PixelError(f"its transfer syntax, {getattr(syntax, 'name', 'unknown')}, cannot be decoded")
    if "PixelData" not in dataset:
        raise TruncatedError("it has no pixel data, so it is probably truncated")
    frame_bytes = layout["rows"] * layout["columns"] * layout["bits_allocated"] // 8
    if (
        not syntax.is_encapsulated
        and len(dataset.PixelData or b"") < frame_bytes * layout["number_of_frames"]
    ):
        raise TruncatedError("its pixel data is truncated")
    last = max(wanted, default=0)
    seeks = len(wanted) < last and len(wanted) <= _MAX_SEEKS
    try:
        decoded = get_decoder(syntax).iter_array(
            dataset.PixelData,
            indices=[frame - 1 for frame in sorted(wanted)] if seeks else None,
            raw=True,
            decoding_plugin=jpeg.plugin(syntax) if jpeg.is_available(syntax) else "",
            pixel_keyword="PixelData",
            photometric_interpretation="MONOCHROME2",  # MONOCHROME1 only inverts the display
            **layout,
        )
        for frame in sorted(wanted) if seeks else range(1, last + 1):
            yield frame, next(decoded)[0]
    except Exception as error:  # each codec has errors of its own
        raise PixelError("its pixel data is truncated or damaged, and cannot be decoded") from error


def _rescale(stored: NDArray, bits: int, dataset: Dataset, frame: int) -> NDArray[np.int16]:
    """Rescale a frame to HU. Padding that could pass for tissue is turned into air."""
    transform = functional_group(dataset, frame, "PixelValueTransformationSequence")
    slope = _number(transform, "RescaleSlope", 1.0)
    intercept = _number(transform, "RescaleIntercept", 0.0 if stored.dtype.kind == "i" else None)
    if not (0 < abs(slope) < 2**16 and abs(intercept) < 2**31):
        raise PixelError("its RescaleSlope or RescaleIntercept gives no Hounsfield units")
    stored = _correct_sign(stored, bits, slope, intercept)

    is_plain = slope == 1 and intercept.is_integer() and abs(intercept) <= DENSEST_HU
    if is_plain and stored.dtype in (np.int16, np.uint16):  # nearly every scanner
        hu = stored.clip(max(-_WIDEST_HU, np.iinfo(stored.dtype).min), _WIDEST_HU).view(np.int16)
        hu += int(intercept)
    else:
        exact = stored.astype(np.float32)
        exact *= slope
        exact += intercept
        hu = np.rint(exact.clip(-_WIDEST_HU, _WIDEST_HU, out=exact), out=exact).astype(np.int16)
    if (padding := _padding(dataset, stored.dtype)) and max(p * slope + intercept for p in padding) > AIR_HU:
        hu[_connected_to_corners((stored >= padding[0]) & (stored <= padding[-1]))] = AIR_HU
    return hu


def _correct_sign(stored: NDArray, bits: int, slope: float, intercept: float) -> NDArray:
    """Overrule a Pixel Representation with which the rescale could not give a CT's range of values."""
    if stored.itemsize != 2 or slope < 0:
        return stored
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    half, unused = 1 << (bits - 1), 16 - bits
    if stored.dtype.kind == "u":
        if intercept >= 0 or half * slope + intercept > _EXTENDED_SCALE_HU:  # no room for air, or padding
            return (stored.view(np.int16) << unused) >> unused if unused else stored.view(np.int16)
        return stored.view(np.int16) if unused else stored
    # Here the scale would end below cortical bone, which wraps round and would be read as air.
    ends_too_low = unused and intercept <= -1000 and half * slope + intercept < DENSEST_HU / 2
    if ends_too_low and (wrapped := stored < -_UNDERSHOOT).any():
        return np.where(wrapped & ~_connected_to_corners(wrapped), stored + half + half, stored)
    return stored


def _syntax(dataset: Dataset) -> Any:
    return getattr(dataset, "file_meta", {}).get("TransferSyntaxUID")


def _padding(dataset: Dataset, dtype: np.dtype) -> list[int]:
    """Read the ends of the padding range. Writers mix up their sign, so the bits are what counts."""
    ends = numbers(dataset, "PixelPaddingValue", 1) + numbers(dataset, "PixelPaddingRangeLimit", 1)
    return sorted(np.array(ends).astype(np.int64).astype(dtype).tolist())


def _connected_to_corners(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Keep the parts of a mask that reach a corner. Only those are padding: tissue can have its value."""
    from scipy import ndimage  # few scanners pad with anything but air

    regions, _ = ndimage.label(mask)
    return mask & np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]])
