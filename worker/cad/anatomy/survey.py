"""What is large and unexplained in a chest: masses, opacities, and lungs that hold too little air."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.anatomy.chest_grid import AIR, DENSITY, ENHANCEMENT, ENHANCEMENT_HU, UNSEEN
from worker.cad.anatomy.lesion_map import LesionMap, map_lesions
from worker.cad.anatomy.lobes import LobeMap
from worker.cad.anatomy.lungs import Lungs
from worker.cad.anatomy.mass_extent import traced_extent
from worker.cad.morphology import bounding_box, dilated
from worker.cad.networks import IMAGE_MODELS, SHAPE_MODEL, Models
from worker.cad.nodule import Opacity, OpacityKind, Side
from worker.cad.resample import onto
from worker.cad.volume import Point, Volume, point

KINDS = (None, OpacityKind.EFFUSION, OpacityKind.CONSOLIDATION)  # the networks' classes; None is a mass
IMAGE_EDGE, SHAPE_EDGE = 0.5, 0.7  # probabilities at which a lesion ends; the image shows its border better
CORE_ML = 3  # a lesion's probability is the least within its most probable 3 ml
# Organs of unseen patients reached 0.85 by one model and 0.75 by the mean of both.
ONE_IS_SURE, BOTH_ARE_SURE = 0.9, 0.85
SURE_AT_CUT = 0.95  # where the images end within the lungs, a hilum's vessels cannot be followed
CUT_SHARE = 0.15  # of the lungs' largest section
CONTRAST_HU = 150  # blood; tumours enhance less
MIN_KIND_PROBABILITY = 0.55
MIN_LESION_ML = 6  # a ball of 22 mm; the nodule detector is better below it
MIN_PART_ML = 14  # a ball of 30 mm; a smaller part of another kind joins its neighbour
MIN_DENSITY = 0.5  # -500 HU; less is air that the lung mask left out
EXPLAINED_SHARE = 0.5  # of a lesion, within the outlines of reported nodules
AIRLESS_SHARE = 0.2  # of one lung
MIN_AIR_RATIO = 0.4  # smaller lung over larger


@dataclass(frozen=True, eq=False)
class Lesion:
    """Lung that holds no air. `kind` is None for a mass, and `extent` is its share of each voxel."""

    kind: OpacityKind | None
    side: Side
    probability: float
    extent: Volume

    @property
    def volume_ml(self) -> float:
        """The volume of `extent`."""
        return float(self.extent.voxels.sum()) * self.extent.voxel_volume_mm3 / 1000

    @property
    def diameter_mm(self) -> float:
        """The diameter of the sphere of equal volume."""
        return (6000 * self.volume_ml / np.pi) ** (1 / 3)

    @property
    def center_mm(self) -> Point:
        """The centre of mass or, where a crescent or a ring leaves that out, the nearest place within."""
        center, inside = ndimage.center_of_mass(self.extent.voxels), np.argwhere(self.extent.voxels >= 0.5)
        distances = np.linalg.norm(inside - center, axis=1)
        return point(self.extent.to_patient(center if distances.min() < 1 else inside[distances.argmin()]))


@dataclass(frozen=True, eq=False)
class ChestSurvey:
    """The large findings of one scan. On the `airless` sides much of the lung holds no air."""

    lesions: tuple[Lesion, ...]
    airless: tuple[Side, ...]

    @property
    def masses(self) -> list[Lesion]:
        """The lesions that look like tumours."""
        return [lesion for lesion in self.lesions if lesion.kind is None]

    def opacities(self, reported: Iterable[Volume], lobes: LobeMap | None = None) -> tuple[Opacity, ...]:
        """Return each lesion that the masks of the `reported` nodules and masses leave unexplained.

        So a mass that was dropped, or of which only a corner was outlined, is an indeterminate opacity.
        """
        outlines, opacities = list(reported), []
        for lesion in self.lesions:
            inside = lesion.extent.voxels >= 0.5
            covered = np.zeros_like(inside)
            for outline in outlines:
                covered |= onto(outline, lesion.extent, 0).voxels > 0.5
            if dilated(covered, 1)[inside].mean() < EXPLAINED_SHARE:
                extent = Volume(inside.astype(np.uint8), lesion.extent.affine)
                kind = lesion.kind or OpacityKind.INDETERMINATE
                center, in_lobe = lesion.center_mm, kind is not OpacityKind.EFFUSION
                named = lobes.lobes_at(center, lesion.diameter_mm / 2) if lobes and in_lobe else ()
                opacities.append(Opacity(kind, lesion.side, center, lesion.volume_ml, extent, named))
        return tuple(opacities)


def survey_chest(lungs: Lungs, models: Models) -> ChestSurvey:
    """Find the masses and opacities of a chest, and the lungs that hold too little air."""
    return interpret(map_lesions(lungs, models[SHAPE_MODEL], [models[name] for name in IMAGE_MODELS]), lungs)


def interpret(found: LesionMap, lungs: Lungs) -> ChestSurvey:
    """Turn the models' probabilities into findings, the largest first."""
    lesions = sorted(_lesions(found, lungs), key=lambda lesion: -lesion.volume_ml)
    air_ml = {side: lungs.aerated_ml(side) for side in Side}
    whole = not lungs.cut_off
    airless = []
    for side in Side:
        filled_ml = sum(lesion.volume_ml for lesion in lesions if lesion.side is side)
        if filled_ml > AIRLESS_SHARE * (filled_ml + air_ml[side]) or (
            whole and air_ml[side] < MIN_AIR_RATIO * max(air_ml.values())
        ):
            airless.append(side)
    return ChestSurvey(tuple(lesions), tuple(airless))


def _lesions(found: LesionMap, lungs: Lungs) -> Iterator[Lesion]:
    """Yield what either model is sure of. It is a mass only if they agree."""
    either, both = np.maximum(found.by_shape, found.by_image), (found.by_shape + found.by_image) / 2
    voxel_ml, cut = found.grid.voxel_volume_mm3 / 1000, _cut_slices(found.channels)
    suspect = (found.by_image > IMAGE_EDGE) | (found.by_shape > SHAPE_EDGE)
    for component in _components(suspect, MIN_LESION_ML / voxel_ml):
        shape, image, core = (
            float(np.sort(probability[component])[-math.ceil(CORE_ML / voxel_ml)])
            for probability in (found.by_shape, found.by_image, both)
        )
        seen = found.channels[:, component]
        is_air = np.percentile(seen[DENSITY], 75) < MIN_DENSITY
        is_vessel = np.median(seen[ENHANCEMENT]) * ENHANCEMENT_HU > CONTRAST_HU
        if component[cut].any():
            stands = core >= SURE_AT_CUT
        else:
            stands = core >= BOTH_ARE_SURE or (max(shape, image) >= ONE_IS_SURE and not is_vessel)
        if is_air or not stands:
            continue
        for part in _parts(component, found.kinds, MIN_PART_ML / voxel_ml):
            kinds = found.kinds[:, part].mean(axis=1)
            kind = KINDS[kinds.argmax()]
            if kinds.max() < MIN_KIND_PROBABILITY or (kind is None and core < BOTH_ARE_SURE):
                kind = OpacityKind.INDETERMINATE
            right = lungs.is_right(found.grid.to_patient(np.argwhere(part))).mean() > 0.5
            share = np.minimum(part * either / np.percentile(either[part], 75), 1).astype(np.float32)
            extent = Volume(share, found.grid.affine).crop(bounding_box(part, 2))
            if kind in (None, OpacityKind.INDETERMINATE):
                extent = traced_extent(extent, Volume(either * (part | ~suspect), found.grid.affine), lungs)
            yield Lesion(kind, Side.RIGHT if right else Side.LEFT, core, extent)


def _cut_slices(channels: NDArray) -> NDArray[np.bool_]:
    """Tell for each slice whether the images end beside it, with much lung still in view."""
    areas, unseen = channels[AIR].sum(axis=(1, 2)), channels[UNSEEN].min(axis=(1, 2)) > 0.5
    return ndimage.binary_dilation(unseen, iterations=2) & (areas > CUT_SHARE * areas.max())


def _components(mask: NDArray, min_voxels: float) -> list[NDArray[np.bool_]]:
    labels, _ = ndimage.label(mask)
    return [labels == 1 + index for index in np.flatnonzero(np.bincount(labels.ravel())[1:] >= min_voxels)]


def _parts(component: NDArray, kinds: NDArray, min_voxels: float) -> list[NDArray[np.bool_]]:
    """Split a lesion where its kind changes, so that a tumour stands apart from what is round it."""
    kind = kinds.argmax(axis=0)
    cores = [core for k in range(len(KINDS)) for core in _components(component & (kind == k), min_voxels)]
    if len(cores) < 2:
        return [component]
    labels = sum(core * number for number, core in enumerate(cores, 1))
    nearest = ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)
    labels = np.asarray(labels)[tuple(nearest)]
    return [component & (labels == number) for number in range(1, len(cores) + 1)]
