"""The images of a data folder."""

import zlib
from pathlib import Path

import metaimageio
import numpy as np

from worker.cad.resample import upright
from worker.cad.volume import Volume
from worker.intake.files import find_studies
from worker.intake.scan import LoadError, load_scan
from worker.intake.selection import select_series
from worker.training.data.labels import DataError


def read_metaimage(path: Path) -> Volume:
    """Read a 3D MetaImage (.mha or .mhd) with its place in the patient."""
    try:
        voxels, tags = metaimageio.read(path)
        affine = np.eye(4)
        affine[:3, :3] = (tags["TransformMatrix"] * tags["ElementSpacing"])[:, ::-1]
        affine[:3, 3] = tags["Offset"].reshape(3)
    except (OSError, ValueError, TypeError, AttributeError, zlib.error) as error:
        raise DataError(f"{path} cannot be read as a MetaImage with Offset and TransformMatrix") from error
    return Volume(voxels, affine)


def write_metaimage(path: Path, volume: Volume, compressed: bool = False) -> None:
    """Write a volume as a MetaImage. That of a tilted gantry keeps its shear."""
    steps_mm = volume.affine[:3, 2::-1]
    spacing_mm = np.linalg.norm(steps_mm, axis=0)
    metaimageio.write(
        path,
        volume.voxels,
        Offset=volume.affine[:3, 3],
        TransformMatrix=steps_mm / spacing_mm,
        ElementSpacing=spacing_mm,
        CompressedData=compressed,
    )


def read_cube(path: Path) -> Volume:
    """Read a cube of CT in HU, upright at 1 mm."""
    cube = read_metaimage(path)
    return upright(Volume(cube.voxels.astype(np.int16), cube.affine), 1)


def read_scan(folder: Path) -> tuple[str, Volume]:
    """Read the series that the product would choose in a folder, and return its UID and volume.

    In place of DICOM files the folder may hold one MetaImage in HU, named for its series UID.
    """
    if len(images := list(folder.glob("*.mha"))) == 1:
        image = read_metaimage(images[0])
        return images[0].stem, Volume(np.array(image.voxels, np.int16), image.affine)
    studies = find_studies(folder).studies
    if len(studies) != 1:
        raise DataError(f"{folder} must hold one study, and holds {len(studies)}")
    choice = select_series(studies[0].headers)
    if not choice.stacks:
        raise DataError(f"{folder}: {' '.join(choice.reasons)}")
    try:
        return choice.stacks[0].series_uid, load_scan(
            choice.stacks[0], studies[0].fetch(choice.stacks[0])
        ).volume
    except LoadError as error:
        raise DataError(f"{folder}: {error}") from error
