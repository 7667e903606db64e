"""The images of a data folder."""

from pathlib import Path

import numpy as np
import SimpleITK

from worker.cad.resample import upright
from worker.cad.volume import Volume


def read_cube(path: Path) -> Volume:
    """Upright at 1 mm."""
    image = SimpleITK.ReadImage(path)
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    affine[:3, 3] = image.GetOrigin()
    return upright(Volume(SimpleITK.GetArrayFromImage(image).astype(np.int16), affine), 1)


def read_scan(folder: Path) -> tuple[str, Volume]:
    d = np.load(f"/work/scratch/lead/vol/{folder.name}.npz")
    return str(d["uid"]), Volume(d["v"], d["a"])
