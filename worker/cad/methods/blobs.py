"""Connected structures as lists of voxels, so that thousands are measured at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

NEW_CANDIDATE_VOLUME_SHARE = 0.6  # of its last volume, under which a structure has become a new candidate


@dataclass(frozen=True, eq=False)
class Blobs:
    """Connected structures of one image.

    `flat` indexes the 1 mm image `hu`, sorted by `owner` and then by place. Owners count from 0.

    `faces` holds, per voxel and axis, how many of its two faces lie on its structure's surface.
    """

    hu: NDArray
    flat: NDArray
    owner: NDArray
    faces: NDArray

    @classmethod
    def of(cls, hu: NDArray, labels: NDArray, flat: NDArray) -> "Blobs":
        """Group the ascending voxels `flat` by their labels. None may lie on the image's faces."""
        labels = labels.ravel()
        flat = flat[np.argsort(labels[flat], kind="stable")]
        own = labels[flat]
        faces = [
            (labels[flat - step] != own).astype(np.uint8) + (labels[flat + step] != own) for step in steps(hu)
        ]
        return cls(hu, flat, _numbered(own), np.column_stack(faces))

    @classmethod
    def joined(cls, several: Iterable["Blobs"]) -> "Blobs":
        """Concatenate several sets of structures of one image, which may overlap."""
        parts = list(several)
        firsts = np.cumsum([0, *map(len, parts)])
        return cls(
            parts[0].hu,
            np.concatenate([part.flat for part in parts]),
            np.concatenate([part.owner + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.faces for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def only(self, keep: NDArray) -> "Blobs":
        """Select the structures for which `keep` is true."""
        rows = keep[self.owner]
        return Blobs(self.hu, self.flat[rows], _numbered(self.owner[rows]), self.faces[rows])

    @cached_property
    def starts(self) -> NDArray:
        """The row of each structure's first voxel."""
        return np.flatnonzero(np.diff(self.owner, prepend=-1))

    def each(self, operation: np.ufunc, values: NDArray) -> NDArray:
        """Reduce the voxels' values to a sum, minimum or maximum for each structure."""
        return operation.reduceat(values, self.starts, axis=0)

    def mean(self, values: NDArray) -> NDArray:
        """Average the voxels' values over each structure."""
        return (self.each(np.add, values.astype(float)).T / self.size).T

    @cached_property
    def size(self) -> NDArray:
        """Each structure's number of voxels, which is its volume in mm³."""
        return np.diff(self.starts, append=len(self.flat))

    @cached_property
    def places(self) -> NDArray:
        """Each voxel's (slice, row, column)."""
        return np.column_stack(np.unravel_index(self.flat, self.hu.shape))

    @cached_property
    def centers(self) -> NDArray:
        """Each structure's centroid, as a fractional index."""
        return self.mean(self.places)

    @cached_property
    def offsets(self) -> NDArray:
        """Each voxel's offset from its structure's centroid."""
        return self.places - self.centers[self.owner]

    @cached_property
    def values(self) -> NDArray:
        """Each voxel's attenuation in HU."""
        return self.hu.ravel()[self.flat].astype(float)

    @property
    def spread_hu(self) -> NDArray:
        """The standard deviation of each structure's attenuation."""
        return np.sqrt(np.maximum(self.mean(self.values**2) - self.mean(self.values) ** 2, 0))

    @property
    def diameters_mm(self) -> NDArray:
        """The diameter of the sphere of equal volume, for each structure."""
        return np.cbrt(6 / np.pi * self.size)

    @cached_property
    def extents(self) -> NDArray:
        """The sides of each structure's bounding box."""
        return self.each(np.maximum, self.places) - self.each(np.minimum, self.places) + 1

    @cached_property
    def moments(self) -> NDArray:
        """The covariance of each structure's voxels, taken as unit cubes."""
        rows = [self.mean(self.offsets * self.offsets[:, [axis]]) for axis in range(3)]
        return np.stack(rows, axis=1) + np.eye(3) / 12

    def share_within(self, radii: NDArray) -> NDArray:
        """Measure the share of each structure that lies within its radius of its centroid."""
        return self.mean((self.offsets**2).sum(axis=1) <= radii[self.owner] ** 2)

    @cached_property
    def sections(self) -> tuple["Blobs", NDArray]:
        """Each structure's part in each slice, and the number of the structure that it belongs to."""
        key = self.owner * len(self.hu) + self.places[:, 0]
        sections = Blobs(self.hu, self.flat, _numbered(key), self.faces)
        return sections, self.owner[sections.starts]

    @property
    def perimeter_mm(self) -> NDArray:
        """Each section's perimeter. A circle's staircase of pixels is 4 / pi times too long."""
        return np.pi / 4 * self.each(np.add, self.faces[:, 1:].sum(axis=1))

    @property
    def compactness(self) -> NDArray:
        """Each section's area over its squared perimeter, scaled to about 1 for a disc."""
        return 4 * np.pi * self.size / self.perimeter_mm**2

    @property
    def circularity(self) -> NDArray:
        """The share of each section that lies inside the circle of equal area."""
        return self.share_within(np.sqrt(self.size / np.pi))

    @property
    def axes_mm(self) -> NDArray:
        """The minor and major axis of the ellipse with the same moments, for each section."""
        return 4 * np.sqrt(np.linalg.eigvalsh(self.moments[:, 1:, 1:]))


def steps(image: NDArray) -> tuple[int, int, int]:
    """Give the step from a voxel's flat index to its neighbour's, along each axis."""
    return image.shape[1] * image.shape[2], image.shape[2], 1


def best_of_each(groups: NDArray, values: NDArray) -> NDArray:
    """Find the row with the highest value in each group, in the groups' order."""
    order = np.lexsort((-values, groups))
    return order[np.flatnonzero(np.diff(groups[order], prepend=-1))]


def _numbered(runs: NDArray) -> NDArray:
    return np.cumsum(np.diff(runs, prepend=runs[:1]) != 0)


def multiple_thresholds(
    hu: NDArray,
    searched: NDArray,
    thresholds_hu: Iterable[int],
    connectivity: NDArray,
    volumes_mm3: tuple[float, float],
    fits: Callable[[Blobs], NDArray] | None = None,
) -> Iterator[Blobs]:
    """Yield, for each rising threshold, the structures of `searched` that first have a nodule's size.

    They are measured on `hu`. On thin slices a nodule first breaks free together with a twig of vessels, so a
    structure is taken again whenever it has shrunk much.
    """
    flat = np.flatnonzero(searched > min(thresholds_hu := list(thresholds_hu)))
    last_size = np.full(len(flat), np.inf)
    labels = np.empty(hu.shape, np.int32)
    for threshold in thresholds_hu:
        still = searched.ravel()[flat] > threshold
        flat, last_size = flat[still], last_size[still]
        ndimage.label(searched > threshold, connectivity, labels)
        own = labels.ravel()[flat]
        size = np.bincount(own)[own]
        new = (
            (size >= volumes_mm3[0])
            & (size <= volumes_mm3[1])
            & (size < NEW_CANDIDATE_VOLUME_SHARE * last_size)
        )
        blobs = Blobs.of(hu, labels, flat[new])
        if fits:
            blobs = blobs.only(fits(blobs))
        taken = np.searchsorted(flat, blobs.flat)
        last_size[taken] = size[taken]
        yield blobs
