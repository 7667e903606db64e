"""Where a lesion lies on the images that were received, which viewers know by UID and not by slice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from worker.cad.nodule import Nodule, Opacity
from worker.cad.volume import Volume
from worker.intake.header import numbers
from worker.intake.scan import Scan, SourceImage
from worker.protocol.identity import InstanceReference

LUNG_WINDOW_HU, SOFT_TISSUE_WINDOW_HU = (-600, 1500), (40, 400)  # centre and width
RING_MARGIN_MM = 3.0  # leaves the nodule's edge in view


@dataclass(frozen=True)
class Ring:
    """A circle that encloses a nodule on each of its slices. The centre is a fractional index."""

    row: float
    column: float
    radius_mm: float


def image_of(source: SourceImage) -> tuple[InstanceReference, int | None]:
    """Return the reference to a source image, and its frame number if it is of a multi-frame class."""
    dataset = source.dataset
    is_multi_frame = "PerFrameFunctionalGroupsSequence" in dataset
    sop_class_uid = dataset.get("SOPClassUID") or (
        EnhancedCTImageStorage if is_multi_frame else CTImageStorage
    )
    reference = InstanceReference(
        str(dataset.SeriesInstanceUID), str(sop_class_uid), str(dataset.SOPInstanceUID)
    )
    return reference, source.frame if is_multi_frame else None


def images(scan: Scan) -> list[InstanceReference]:
    """List the references to all of a scan's source images."""
    return [image_of(source)[0] for source in scan.sources]


def key_image(scan: Scan, lesion: Nodule | Opacity) -> SourceImage:
    """Return the source image on which a nodule's axes were measured, or an opacity is largest."""
    if isinstance(lesion, Nodule):
        return scan.source_of(lesion.measurements.slice_index)
    slice_index = round(scan.volume.to_index(opacity_focus_mm(lesion))[0])
    return scan.source_of(min(max(slice_index, 0), len(scan.volume.voxels) - 1))


def opacity_focus_mm(opacity: Opacity) -> NDArray[np.float64]:
    """Find the point that an opacity's views pass through: inside it, on its largest section.

    Its centre will not do, as that of a crescent of fluid lies in the lung.
    """
    mask = opacity.extent.voxels > 0
    areas = mask.sum(axis=(1, 2))
    largest = np.flatnonzero(areas == areas.max())
    section = largest[len(largest) // 2]
    return opacity.extent.to_patient((section, *central_pixel(mask[section])))


def central_pixel(mask: NDArray[np.bool_]) -> NDArray[np.int_]:
    """Find the pixel of a flat mask that is nearest to its centroid."""
    inside = np.argwhere(mask)
    return inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()]


def opacity_points_mm(opacity: Opacity) -> NDArray[np.float64]:
    """List the centres of an opacity's voxels."""
    return opacity.extent.to_patient(np.argwhere(opacity.extent.voxels))


def image_number(source: SourceImage) -> int | None:
    """Return the number by which a viewer shows an image: its frame, or its instance number."""
    if numbers(source.dataset, "NumberOfFrames", 1) > (1,):
        return source.frame
    instance = numbers(source.dataset, "InstanceNumber", 1)
    return int(instance[0]) if instance else None


def series_number(source: SourceImage) -> int | None:
    """Return the number of an image's series."""
    series = numbers(source.dataset, "SeriesNumber", 1)
    return int(series[0]) if series else None


def sections(scan: Scan, nodule: Nodule) -> dict[SourceImage, NDArray[np.bool_]]:
    """Cut a nodule's outline, within its box, on each image that shows it; there is always one.

    Where the volume has slices that no image shows, the key image may stand in for the measured one.
    """
    first, mask = nodule.outline.corner[0], nodule.outline.mask
    shown = {
        source: mask[source.slice_index - first]
        for source in scan.sources
        if 0 <= source.slice_index - first < len(mask) and mask[source.slice_index - first].any()
    }
    return {key_image(scan, nodule): mask[nodule.measurements.slice_index - first]} | shown


def ring(volume: Volume, nodule: Nodule) -> Ring:
    """Find the circle that encloses a nodule on all its slices, with a margin."""
    shadow = np.argwhere(nodule.outline.mask.any(axis=0)) + nodule.outline.corner[1:]
    center = (shadow.min(axis=0) + shadow.max(axis=0)) / 2
    reach_mm = np.linalg.norm((shadow - center) * volume.spacing_mm[1:], axis=1).max()
    return Ring(float(center[0]), float(center[1]), float(reach_mm + RING_MARGIN_MM))
