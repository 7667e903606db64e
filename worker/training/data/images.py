"""The images of a data folder."""

from pathlib import Path

import numpy as np
import SimpleITK

from worker.cad.resample import upright
from worker.cad.volume import Volume
from worker.intake.files import find_studies
from worker.intake.scan import LoadError, load_scan
from worker.intake.selection import select_series
from worker.training.data.labels import DataError


def read_cube(path: Path) -> Volume:
    """Upright at 1 mm."""
    try:
        image = SimpleITK.ReadImage(path)
    except RuntimeError as error:
        raise DataError(f"{path} cannot be read as a MetaImage") from error
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    affine[:3, 3] = image.GetOrigin()
    return upright(Volume(SimpleITK.GetArrayFromImage(image).astype(np.int16), affine), 1)


def read_scan(folder: Path) -> tuple[str, Volume]:
    """The series that the product would choose: its UID and its volume."""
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
