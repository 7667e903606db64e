"""What becomes of a second image with a known instance UID: one rule for both the node and `analyze`."""

import hashlib
from collections.abc import Callable
from enum import Enum, auto

from pydicom import Dataset

from worker.intake import limits
from worker.intake.header import ImageHeader
from worker.protocol.part10 import UnreadableFile


class Copy(Enum):
    """How a later copy stands to the one that is kept."""

    SAME = auto()  # it adds nothing
    BETTER = auto()  # it takes the place of one that is lossy or cannot be decoded
    MOVED = auto()  # it lies in another position or series, so the image is disputed
    DIFFERENT = auto()  # it has other values in HU, so the image is disputed


def compare_copies(
    kept: ImageHeader, later: ImageHeader, read_kept: Callable[[], Dataset], read_later: Callable[[], Dataset]
) -> Copy:
    """Compare two copies of an image by place and by their values in HU, however those are encoded."""
    if not kept.same_place(later):
        return Copy.MOVED
    if (new := _digest(later, read_later)) is None:
        return Copy.SAME
    if (old := _digest(kept, read_kept)) is None or (kept.lossy and not later.lossy):
        return Copy.BETTER
    return Copy.SAME if later.lossy or old == new else Copy.DIFFERENT


def _digest(header: ImageHeader, read: Callable[[], Dataset]) -> bytes | None:
    """Hash an image's values in HU. None if it cannot be decoded."""
    from worker.intake.pixels import PixelError, hounsfield_frames  # the node seldom needs the codecs

    voxels = header.rows * header.columns * header.frame_count
    if max(header.rows, header.columns) > limits.MAX_MATRIX or voxels > limits.MAX_VOXELS:
        return None
    digest = hashlib.sha256()
    try:
        for _, pixels in hounsfield_frames(read(), (frame.number for frame in header.frames)):
            digest.update(pixels.tobytes())
    except (UnreadableFile, PixelError, OSError):
        return None
    return digest.digest()
