"""Voxels and where they lie in the patient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Point = tuple[float, float, float]
"""DICOM patient coordinates in mm: x to the patient's left, y to the back, z to the head."""


def point(position: NDArray) -> Point:
    """Convert an array of three coordinates to a `Point`."""
    x, y, z = map(float, position)
    return x, y, z


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array indexed (slice, row, column), and the affine that takes such an index to a `Point`.

    A scan holds int16 HU. The affine may flip, rotate and shear (gantry tilt).
    """

    voxels: NDArray
    affine: NDArray[np.float64]

    def __post_init__(self) -> None:
        if self.voxels.ndim != 3 or self.affine.shape != (4, 4):
            raise ValueError("a volume needs 3D voxels and a 4 x 4 affine")
        if not (np.isfinite(self.affine).all() and self.voxel_volume_mm3 > 0):
            raise ValueError("a volume's affine must be finite and invertible")

    @classmethod
    def upright(cls, voxels: NDArray, origin_mm: ArrayLike, spacing_mm: ArrayLike) -> "Volume":
        """Make a volume whose slices, rows and columns run along z, y and x; spacing is in that order."""
        affine = np.eye(4)
        affine[:3, :3] = np.diag(np.broadcast_to(spacing_mm, 3))[::-1]
        affine[:3, 3] = origin_mm
        return cls(voxels, affine)

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        """Length of one step along (slice, row, column)."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume_mm3(self) -> float:
        """The volume of one voxel."""
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    @property
    def corners_mm(self) -> NDArray[np.float64]:
        """Centres of the eight corner voxels."""
        return self.to_patient(np.argwhere(np.ones((2, 2, 2))) * (np.array(self.voxels.shape) - 1))

    def to_patient(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) indices, which may be fractional, to patient coordinates."""
        return np.asarray(indices, float) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) patient coordinates to fractional indices."""
        return (np.asarray(points_mm, float) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def at(self, points_mm: ArrayLike) -> NDArray:
        """Look up the nearest voxel at each of (n, 3) patient positions; outside the array, give zero."""
        indices = np.rint(self.to_index(points_mm)).astype(int)
        clipped = np.clip(indices, 0, np.array(self.voxels.shape) - 1)
        return self.voxels[tuple(clipped.T)] * (indices == clipped).all(axis=-1)

    def holds(self, point_mm: ArrayLike) -> bool:
        """Tell whether a patient position lies within the array."""
        index = np.rint(self.to_index(point_mm))
        return bool(((index >= 0) & (index < self.voxels.shape)).all())

    def crop(self, box: tuple[slice, ...]) -> "Volume":
        """Give a view of the part within a box, still in its place in the patient."""
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient(
            [s.indices(n)[0] for s, n in zip(box, self.voxels.shape, strict=True)]
        )
        return Volume(self.voxels[box], affine)
