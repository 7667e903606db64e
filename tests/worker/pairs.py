"""Follow-up pairs made from one real scan: a second visit, and real nodules put into either."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from dicom_node.demo import phantom
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.morphology import bounding_box, eroded
from worker.cad.resample import bounds_mm, onto
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.scan import load_scan
from worker.intake.selection import select_series
from worker.pipeline import examine
from worker.protocol.options import Options
from worker.training.data.images import read_cube

BREATH_MM = 20
FIELD_MM = 10


@dataclass
class Visit:
    """`scan` is the second visit's. `field` takes a place in it to the same place in the first."""

    scan: Volume
    field: sitk.Transform

    def first(self, point_mm):
        return np.array(self.field.TransformPoint([float(x) for x in point_mm]))

    def second(self, point_mm):
        found = self.scan.corners_mm.mean(axis=0)
        for _ in range(20):
            found += point_mm - self.first(found)
        return found


def visit(scan, lungs, rng, thickness_mm):
    """Another breath, posture, frame of reference, kernel, noise and slice thickness."""
    low, high = bounds_mm(lungs.labels.crop(bounding_box(lungs.aerated)))
    frame_mm = rng.uniform(-1, 1, 3) * (30, 120, 400)
    ends = bounds_mm(scan) + frame_mm
    origin = ends[0] - 3 * FIELD_MM
    shape = np.ceil((ends[1] - origin) / FIELD_MM).astype(int)[::-1] + 4
    grid = Volume.upright(np.empty(shape), origin, FIELD_MM)
    places = grid.to_patient(np.moveaxis(np.indices(shape), 0, -1)) - frame_mm
    from_middle = places - (low + high) / 2
    depth = rng.choice([-1, 1]) * rng.uniform(0.5, 1)
    down = np.clip((high[2] - places[..., 2]) / (high[2] - low[2]), 0, 1)
    breath = from_middle / (high - low) * (8, 12, 0) * (0.5 + down[..., None] / 2)
    breath[..., 2] = -BREATH_MM * down**1.5 * (1 + 0.4 * np.clip(from_middle[..., 1] / 100, -1, 0))
    ripple = ndimage.gaussian_filter(rng.normal(size=places.shape), (3, 3, 3, 0), mode="wrap")
    posture = from_middle @ (Rotation.from_rotvec(rng.normal(0, 0.03, 3)).as_matrix().T - np.eye(3))
    shifts = depth * breath + 1.5 * ripple / ripple.std() + posture - frame_mm
    field = sitk.DisplacementFieldTransform(_image(grid, shifts))

    layers = round(thickness_mm / 1.25) or 1
    pixel_mm = scan.spacing_mm[1] * rng.uniform(0.97, 1.06)
    count = int(np.ptp(ends[:, 2]) / thickness_mm)
    thin = Volume.upright(
        np.empty((count * layers, *scan.voxels.shape[1:]), np.uint8),
        ends[0],
        (thickness_mm / layers, pixel_mm, pixel_mm),
    )
    clipped = _image(scan, np.maximum(scan.voxels, -1024))
    moved = sitk.Resample(
        clipped, _image(thin), field, sitk.sitkLinear, -1024, useNearestNeighborExtrapolator=True
    )
    hu = sitk.GetArrayViewFromImage(moved).reshape(count, layers, *scan.voxels.shape[1:])
    hu = hu.mean(axis=1, dtype=np.float32)
    sharper, noise_hu = rng.uniform(-0.4, 1), rng.uniform(15, 50) / np.sqrt(thickness_mm)
    for plane in hu:
        plane += 0.12 * depth * (plane + 1000).clip(0, 150) * (-plane / 800).clip(0, 1)  # less air, or more
        plane += sharper * (plane - ndimage.uniform_filter(plane, 3))
        plane += noise_hu * rng.standard_normal(plane.shape, np.float32)
    spacing_mm = (thickness_mm, pixel_mm, pixel_mm)
    later = Volume.upright(
        np.rint(hu).astype(np.int16), thin.to_patient([(layers - 1) / 2, 0, 0]), spacing_mm
    )
    return Visit(later, field)


def places(lungs, rng, count, taken_mm=(), apart_mm=25):
    """In the lung, a third of them within about a centimetre of the pleura."""
    deep, shallow = eroded(lungs.aerated, 4), eroded(lungs.aerated, 2)
    pools = [np.argwhere(deep), np.argwhere(deep), np.argwhere(shallow & ~eroded(lungs.labels.voxels > 0, 6))]
    found = []
    while len(found) < count:
        place = lungs.labels.to_patient(rng.choice(pools[len(found) % 3]))
        if all(np.linalg.norm(place - other) > apart_mm for other in [*taken_mm, *found]):
            found.append(place)
    return found


def insert(scan, place_mm, cube, readers, volume_factor=1.0):
    """The nodule of a cube, within its readers' outline, at a place in `scan` and at another size."""
    source = read_cube(cube.path)
    shape = np.mean(readers.masks(cube, source), axis=0)
    cover = np.clip(ndimage.uniform_filter(shape, 3) * 3, 0, 1)
    zoom = volume_factor ** (1 / 3)
    affine = source.affine.copy()
    affine[:3, :3] *= zoom
    affine[:3, 3] = place_mm + (affine[:3, 3] - cube.nodule[:3]) * zoom
    middle, reach = scan.to_index(place_mm), (zoom * cube.nodule[3] + 5) / scan.spacing_mm
    part = scan.crop(
        tuple(slice(max(0, int(a)), int(b) + 1) for a, b in zip(middle - reach, middle + reach, strict=True))
    )
    hu = onto(Volume(source.voxels.astype(np.float32), affine), part, -1000).voxels
    added = onto(Volume(cover, affine), part, 0).voxels * np.maximum(hu - part.voxels, 0)
    part.voxels[:] += np.rint(added).astype(np.int16)


def examined(volume):
    images = phantom.datasets(volume)
    scan = load_scan(select_series(map(ImageHeader.from_dataset, images)).stacks[0], images)
    return examine(scan, segment_lungs(scan.volume), Options())


def _image(volume, values=None):
    image = sitk.GetImageFromArray(volume.voxels if values is None else values)
    image.SetSpacing(volume.spacing_mm[::-1].tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing_mm)[:, ::-1].ravel().tolist())
    return image
