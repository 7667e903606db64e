"""A generated chest CT with nodules of known size and place, for the demo and for tests.

The anatomy is fixed in patient millimetres, so any grid shows the same chest. The lungs span z = -115 to 115.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.dataset import validate_file_meta
from pydicom.valuerep import format_number_as_ds

from worker.cad.volume import Point, Volume

LENGTH_MM = 280.0
FIELD_OF_VIEW_MM = 350.0
_AIR_HU, _LUNG_HU, _FAT_HU, _SOFT_HU, _BLOOD_HU, _BONE_HU = -1000, -860, -100, 45, 40, 450
_CHAMBER_HU = 170  # blood with contrast
_EDGE_MM = 1.4  # from 0 to 100 % across an edge, as with a standard kernel
_CARINA = (0.0, 2.0, 42.0)
_HEART = (14, -28, -62), (62, 48, 84)  # centre and radii; it rests on the diaphragm
_AORTA = (16, 36, -50), (14, 14, 125)
_VESSEL_ENDS = 420  # in each tree, of which a lung has two


@dataclass(frozen=True)
class Sphere:
    """A nodule. About -600 HU makes it ground glass."""

    center_mm: Point
    diameter_mm: float
    hu: float = 30.0


NODULES = (
    Sphere((-82.0, 22.0, 48.0), 16.0),
    Sphere((88.0, 42.0, -36.0), 11.0),
    Sphere((-92.0, -24.0, -14.0), 8.0),
)


def thorax(
    nodules: Sequence[Sphere] = NODULES,
    *,
    matrix: int = 512,
    slices: int = 224,
    thickness_mm: float | None = None,
    tilt_degrees: float = 0.0,
    noise_hu: float = 18.0,
    seed: int = 0,
) -> Volume:
    """Generate a chest CT with the given nodules, in contiguous slices about z = 0.

    The slices share `LENGTH_MM` between them unless `thickness_mm` is given.
    """
    step = thickness_mm or LENGTH_MM / slices
    pixel, tilt = FIELD_OF_VIEW_MM / matrix, math.radians(tilt_degrees)
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(
        [(0, 0, step), (0, pixel * math.cos(tilt), -pixel * math.sin(tilt)), (pixel, 0, 0)]
    )
    affine[:3, 3] = -affine[:3, :3] @ (np.array([slices, matrix, matrix]) - 1) / 2
    volume = Volume(np.empty((slices, matrix, matrix), np.int16), affine)

    x = (affine[0, 3] + pixel * np.arange(matrix, dtype=np.float32))[None].astype(np.float32)
    for index, image in enumerate(volume.voxels):
        _, y, z = (
            volume.to_patient([(index, row, 0) for row in range(matrix)]).astype(np.float32).T[..., None]
        )
        image[:] = _section(x, y, z if tilt else z[:1])

    rng = np.random.default_rng(seed)
    for side in (-1, 1):
        for hilum in ((side * 8, -8, 24), (side * 8, -6, -14)):  # artery and vein
            for start, end, radius in _tree(np.array(hilum, float), _lung_points(side, rng), nodules):
                if radius < pixel / 4:  # too faint to see on this grid
                    continue
                _paint(volume, start, end, radius, _BLOOD_HU)
    airways: list[tuple[Point, Point, float]] = [
        ((0, -8, 400), (0, -8, 110), 8.0),
        ((0, -8, 110), _CARINA, 8.0),
    ]
    airways += [(_CARINA, (side * 30, 6, 14), 5.5) for side in (-1, 1)]
    for top, bottom, width in airways:
        _paint(volume, top, bottom, width, _AIR_HU)
    for nodule in nodules:
        _paint(volume, nodule.center_mm, nodule.center_mm, nodule.diameter_mm / 2, nodule.hu)

    for image in volume.voxels if noise_hu else ():
        white = rng.standard_normal((matrix + 1, matrix + 1), np.float32)
        grain = white[1:] + white[:-1]  # reconstruction ties neighbouring pixels together
        image[:] = np.maximum(np.rint(image + (grain[:, 1:] + grain[:, :-1]) * (noise_hu / 2)), -1024)
    return volume


def datasets(volume: Volume, *, seed: int = 0, series: int = 1, **attributes: object) -> list[Dataset]:
    """Write a volume as a valid CT image for each slice, in order.

    `seed` sets the patient and the study, and `series` the series within it. Other DICOM attributes can be
    set by keyword, as in `PatientID="7"`.
    """

    def new_uid(*parts: object) -> str:
        return uid.generate_uid(entropy_srcs=[repr(("pulmonode phantom", seed, *parts))])

    def decimals(values: NDArray[np.float64]) -> list[str]:
        return [format_number_as_ds(round(float(value), 6) + 0.0) for value in values]

    down, across = (volume.affine[:3, axis] / volume.spacing_mm[axis] for axis in (1, 2))
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Phantom^Thorax",
        "PatientID": f"PHANTOM-{seed}",
        "PatientBirthDate": "",
        "PatientAge": "062Y",
        "PatientSex": "O",
        "StudyInstanceUID": new_uid("study"),
        "StudyDate": f"{date.today():%Y%m%d}",
        "StudyTime": "120000",
        "StudyID": "1",
        "StudyDescription": "Generated chest CT",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "Modality": "CT",
        "Manufacturer": "Generated phantom",
        "SeriesInstanceUID": new_uid("series", series),
        "SeriesNumber": series,
        "SeriesDescription": "Chest axial",
        "BodyPartExamined": "CHEST",
        "PatientPosition": "HFS",
        "FrameOfReferenceUID": new_uid("frame of reference"),
        "PositionReferenceIndicator": "",
        "AcquisitionNumber": 1,
        "KVP": 120,
        "ConvolutionKernel": "STANDARD",
        "ImageOrientationPatient": decimals(np.concatenate([across, down])),
        "PixelSpacing": decimals(volume.spacing_mm[1:]),
        "SliceThickness": decimals(np.abs([volume.affine[:3, 0] @ np.cross(across, down)]))[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": volume.voxels.shape[1],
        "Columns": volume.voxels.shape[2],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
        "WindowCenter": -600,
        "WindowWidth": 1500,
    }
    images = []
    for index, hu in enumerate(volume.voxels):
        image = Dataset()
        for keyword, value in shared.items():
            setattr(image, keyword, value)
        image.SOPInstanceUID = new_uid("image", series, index)
        image.InstanceNumber = index + 1
        image.ImagePositionPatient = decimals(volume.to_patient((index, 0, 0)))
        image.add_new("PixelData", "OW", (hu + 1024).astype("<i2").tobytes())
        for keyword, value in attributes.items():
            setattr(image, keyword, value)
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
        image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
        image.file_meta.FileMetaInformationGroupLength = 0  # pydicom counts it on writing
        validate_file_meta(image.file_meta)
        image.preamble = bytes(128)
        images.append(image)
    return images


def _depth(x: NDArray, y: NDArray, z: NDArray, center: Sequence[float], radii: Sequence[float]) -> NDArray:
    """Roughly the mm inside an ellipsoid; negative outside."""
    rest = ((y - center[1]) / radii[1]) ** 2 + ((z - center[2]) / radii[2]) ** 2
    return (1 - np.sqrt(((x - center[0]) / radii[0]) ** 2 + rest)) * min(radii)


def _cage(x: NDArray, y: NDArray, z: NDArray) -> NDArray:
    """Each half of the rib cage is a dome that narrows towards the apex."""
    height = np.maximum(z + 30, 0)
    return _depth(np.abs(x) + height * 0.13, y, height, (68, 8, 0), (68, 88, 145))


def _lung(x: NDArray, y: NDArray, z: NDArray, cage: NDArray) -> NDArray:
    dome = np.where(x < 0, -72, -84).astype(np.float32) - (np.abs(x) - 62) ** 2 / 150 - (y + 8) ** 2 / 260
    mediastinum = np.abs(x) - 9 - 13 * np.exp(-(((y - 20) / 55) ** 2))
    heart, aorta = -_depth(x, y, z, *_HEART), -_depth(x, y, z, *_AORTA)
    depth = np.minimum(cage, (z - np.maximum(dome, -115)) * 0.6)
    for other in (mediastinum, heart, aorta):
        np.minimum(depth, other, out=depth)
    return depth


def _section(x: NDArray, y: NDArray, z: NDArray) -> NDArray:
    """Chest wall, bones, table, mediastinum and plain lungs on one slice."""
    hu = np.full((y.size, x.size), _AIR_HU, np.float32)

    def fill(depth_mm: NDArray, value: float) -> None:
        hu[:] += (value - hu) * np.clip(depth_mm / _EDGE_MM + 0.5, 0, 1)

    body = (1 - (np.abs(x / 166) ** 2.6 + np.abs((y - 6) / 116) ** 2.6) ** (1 / 2.6)) * 116
    cage = _cage(x, y, z)
    rib = np.abs((z - 0.3 * y) % 26 - 13)
    fill(2 - np.abs(y - 136 + x**2 / 1500), 200)
    fill(body, _FAT_HU)
    fill(body - 9, _SOFT_HU)
    fill(np.minimum(np.minimum(3 - np.abs(cage + 6), 6 - rib), np.abs(x) - 16), _BONE_HU)
    fill(np.minimum(16 - np.hypot(x, y - 62), np.abs(z % 26 - 13) - 2), _BONE_HU * 0.6)
    fill(np.minimum(np.minimum(24 - np.abs(x), 40 - np.abs(y)), 75 - np.abs(z - 15)), _FAT_HU)
    heart = _depth(x, y, z, *_HEART)
    above_diaphragm = np.minimum(heart, z + 96)
    fill(above_diaphragm, _FAT_HU)
    fill(above_diaphragm - 3, _SOFT_HU)
    fill(np.minimum(above_diaphragm - 10, np.abs(x + y * 0.8 + 2) - 5), _CHAMBER_HU)
    fill(_depth(x, y, z, *_AORTA) - 1, _CHAMBER_HU)
    fill(_lung(x, y, z, cage), _LUNG_HU)
    return hu


def _lung_points(side: int, rng: np.random.Generator) -> NDArray[np.float64]:
    points = rng.uniform((0, -85, -115), (140, 100, 115), (8 * _VESSEL_ENDS, 3)) * (side, 1, 1)
    x, y, z = points.T
    return points[_lung(x, y, z, _cage(x, y, z)) > 3][:_VESSEL_ENDS]


def _tree(
    start: NDArray[np.float64], ends: NDArray[np.float64], nodules: Sequence[Sphere]
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64], float]]:
    """Branches that halve the lung again and again, as in Tawhai's volume-filling model of the airways."""
    center = ends.mean(axis=0)
    end = start + (center - start) * (0.42 if len(ends) > 1 else 0.9)
    radius = 0.4 * len(ends) ** 0.41
    for nodule in nodules:  # its size is only known if nothing touches it
        if _distance(np.subtract(nodule.center_mm, start), end - start) < nodule.diameter_mm / 2 + radius + 2:
            return
    yield start, end, radius
    if len(ends) > 1:
        spread = ends - center
        half = spread @ np.linalg.eigh(spread.T @ spread)[1][:, -1] > 0
        yield from _tree(end, ends[half], nodules)
        yield from _tree(end, ends[~half], nodules)


def _distance(offsets: NDArray[np.float64], line: NDArray[np.float64]) -> NDArray[np.float64]:
    """From (..., 3) points to the segment that runs from the origin to `line`."""
    along = np.clip(offsets @ line / max(float(line @ line), 1e-9), 0, 1)
    across = offsets - along[..., None] * line
    return np.sqrt(np.einsum("...i,...i", across, across))


def _paint(volume: Volume, start: Point | NDArray, end: Point | NDArray, radius_mm: float, hu: float) -> None:
    """Paint a rod with round ends, blurred at its edge and averaged over each slice's thickness."""
    step_mm, pixel_mm, _ = volume.spacing_mm
    edge_mm = max(_EDGE_MM, pixel_mm)
    tips = volume.to_index(np.array([start, end]))
    reach = 1.2 * (radius_mm + edge_mm / 2) / volume.spacing_mm + (0.5, 0, 0)
    low = np.maximum(np.ceil(tips.min(axis=0) - reach), 0).astype(int)
    high = np.minimum(np.floor(tips.max(axis=0) + reach) + 1, volume.voxels.shape).astype(int)
    if (high <= low).any():
        return
    box = tuple(map(slice, low, high))
    offsets = volume.to_patient(np.moveaxis(np.mgrid[box], 0, -1)) - start
    layers = math.ceil(step_mm / _EDGE_MM)
    share = np.zeros(offsets.shape[:-1])
    for shift in (np.arange(layers) + 0.5) / layers - 0.5:
        distance = _distance(offsets + shift * volume.affine[:3, 0], np.subtract(end, start))
        share += np.clip((radius_mm - distance) / edge_mm + 0.5, 0, 1)
    share *= min(2 * radius_mm / edge_mm, 1) / layers  # what is thinner than the blur loses contrast
    volume.voxels[box] = np.rint(volume.voxels[box] + (hu - volume.voxels[box]) * share)
