"""Training images, at 1 mm and in memory, with their labels in voxel indices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from worker.cad.anatomy.lungs import Lungs, segment_lungs
from worker.cad.detection.detect import lung_region
from worker.cad.volume import Volume
from worker.training.data.chests import labelled_chests
from worker.training.data.images import read_cube, read_scan
from worker.training.data.labels import Cube, DataError, Labels
from worker.training.data.readers import Readers

SMALLEST_MINORITY_MM = 3.5


@dataclass(frozen=True, eq=False)
class Case:
    """One training image, a cube or a whole scan, with its labels.

    `nodules` and `excluded` are rows of index and diameter. Only a whole scan has `lungs`.
    """

    image: Volume
    nodules: NDArray
    excluded: NDArray
    slice_spacing_mm: float
    lungs: Lungs | None = None

    @cached_property
    def parts(self) -> list[Volume] | None:
        """The masks in which candidates are sought, or None for a cube, which is searched whole."""
        return self.lungs.search_parts() if self.lungs else None

    def holds(self, index: NDArray) -> bool:
        """Tell whether an index is far enough from the image's border for a nodule there to be seen."""
        return bool(np.all((index >= 4) & (index < np.array(self.image.voxels.shape) - 4)))

    def is_apart(self, index: NDArray) -> bool:
        """Tell whether an index lies outside every reference nodule."""
        return bool((np.linalg.norm(self.nodules[:, :3] - index, axis=1) > self.nodules[:, 3] / 2 + 2).all())

    def is_clear(self, indices: NDArray) -> NDArray[np.bool_]:
        """Tell whether each of (n, 3) indices is safely away from everything that a reader marked."""
        marked = np.vstack([self.nodules, self.excluded])
        reach = np.maximum(marked[:, 3] * 0.65 + 2, 5)
        return (np.linalg.norm(indices[:, None] - marked[:, :3], axis=-1) > reach).all(axis=1)

    @cached_property
    def lung_points(self) -> NDArray:
        """A sample of indices in a whole scan's lungs."""
        points = [part.to_patient(np.argwhere(part.voxels)[::7]) for part in self.parts or []]
        return self.image.to_index(np.vstack(points)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The train split. `cubes[i]` is the image of `listed[i]`; its own nodule comes first in `nodules`."""

    labels: Labels

    @cached_property
    def listed(self) -> list[Cube]:
        """The split's rows of `labels/cubes.csv`."""
        if not (cubes := self.labels.cubes("train")):
            raise DataError(f"{self.labels.root}/cubes holds no cube of the train split")
        return cubes

    @cached_property
    def cubes(self) -> list[Case]:
        """The image and labels of each cube."""
        return [self._cube(cube) for cube in track(self.listed, "Reading cubes", transient=True)]

    @cached_property
    def scans(self) -> list[Case]:
        """The lungs and labels of each whole scan."""
        if not (folders := self.labels.scans("train")):
            raise DataError(f"{self.labels.root}/scans holds no whole scan of the train split")
        read = map(read_scan, track(folders, "Reading scans", transient=True))
        return [_whole(scan, self.labels.nodules[uid], self.labels.excluded[uid]) for uid, scan in read]

    @cached_property
    def chests(self) -> list[Case]:
        """The model-labelled chests of other vendors that the folder holds. They teach only negatives."""
        chests = track(labelled_chests(self.labels.root, "train"), "Reading chests", transient=True)
        return [_whole(read_scan(chest.folder)[1], chest.nodules, chest.excluded) for chest in chests]

    @cached_property
    def minority_nodules(self) -> list[tuple[Case, NDArray]]:
        """The nodules in the cubes that only one or two readers outlined. Without any, one other stands in.

        LUNA16's excluded findings also hold each reader's mark on a reference nodule; those are left out.
        """
        return [
            (case, finding)
            for case in self.cubes
            for finding in case.excluded
            if finding[3] >= SMALLEST_MINORITY_MM and case.holds(finding[:3]) and case.is_apart(finding[:3])
        ] or [(self.cubes[0], self.cubes[0].nodules[0])]

    @cached_property
    def masks(self) -> list[NDArray]:
        """Per cube, the share of its readers that count each voxel to its nodule."""
        return [
            np.mean(self._readers.masks(cube, case.image), axis=0)
            for cube, case in zip(self.listed, self.cubes, strict=True)
        ]

    @cached_property
    def ratings(self) -> NDArray:
        """Per cube, its readers' ratings as `Readers.ratings` gives them."""
        return np.array([self._readers.ratings(cube) for cube in self.listed])

    @cached_property
    def _readers(self) -> Readers:
        return Readers(self.labels.root)

    def _cube(self, cube: Cube) -> Case:
        image = read_cube(cube.path)
        others = [
            n for n in self.labels.nodules[cube.series_uid] if not np.allclose(n, cube.nodule, atol=0.1)
        ]
        nodules = _within(image, np.array([cube.nodule, *others]))
        return Case(
            image, nodules, _within(image, self.labels.excluded[cube.series_uid]), cube.slice_spacing_mm
        )


def _whole(scan: Volume, nodules: NDArray, excluded: NDArray) -> Case:
    lungs = segment_lungs(scan)
    image = lung_region(scan, lungs)
    return Case(image, _within(image, nodules), _within(image, excluded), scan.spacing_mm[0], lungs)


def _within(image: Volume, findings: NDArray) -> NDArray:
    rows = np.column_stack([image.to_index(findings[:, :3]), findings[:, 3]])
    reach = np.abs(rows[:, 3:]) + 5
    return rows[((rows[:, :3] > -reach) & (rows[:, :3] < image.voxels.shape + reach)).all(axis=1)]
