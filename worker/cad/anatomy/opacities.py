"""A coarse look at the whole chest for what a threshold cuts out of the lung: masses and airless lung."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from worker.cad.anatomy.lungs import Lungs
from worker.cad.morphology import bounding_box, dilated
from worker.cad.networks import Network
from worker.cad.nodule import Side
from worker.cad.resample import AIR_HU, downsample_by_two
from worker.cad.volume import Volume

GRID_MM = 4.0
VOXEL_ML = GRID_MM**3 / 1000
MAX_STRIDE = 8  # the network's deepest stride
BEYOND_LUNGS_MM = 72
MIN_MASS_MM = 20  # overlaps the range of the nodule detector, which is better below it
AIRLESS_SHARE = 0.2  # of one lung
MIN_AIR_RATIO = (
    0.4  # air in the smaller lung over air in the larger; scans with two open lungs gave 0.58 and up
)


@dataclass(frozen=True, eq=False)
class Opacities:
    """Probabilities on an upright 4 mm grid: of a mass, and of collapse, effusion or consolidation."""

    mass: Volume
    airless: Volume

    def masses(self) -> list[tuple[Volume, float]]:
        """Return each mass's probability map, and the probability of its core."""
        components, _ = ndimage.label(self.mass.voxels > 0.5)
        found = []
        for label in 1 + np.flatnonzero(
            np.bincount(components.ravel())[1:] * GRID_MM**3 > MIN_MASS_MM**3 * np.pi / 6
        ):
            box = bounding_box(components == label, 3)
            part, component = self.mass.crop(box), components[box] == label
            probability = float(np.percentile(part.voxels[component], 75))
            found.append((Volume(part.voxels * dilated(component, 1), part.affine), probability))
        return found


def find_opacities(lungs: Lungs, network: Network) -> Opacities:
    """Label each 4 mm voxel of the chest as mass, airless lung or neither."""
    # A lung without any air lies wholly outside the aerated part, so only the ends are cropped.
    ends = bounding_box(lungs.aerated, round(BEYOND_LUNGS_MM / lungs.labels.spacing_mm[0]))[0]
    hu = Volume(lungs.hu, lungs.labels.affine).crop(np.s_[ends, :, :])
    coarse = downsample_by_two(Volume(np.pad(hu.voxels, ((0, 1), (0, 0), (0, 0)), "edge"), hu.affine))
    padding = [(0, -n % MAX_STRIDE) for n in coarse.voxels.shape]
    given = np.pad(np.maximum(coarse.voxels, AIR_HU), padding, "edge")
    logits = network(given[None, None])[0][0][(..., *map(slice, coarse.voxels.shape))]
    _, mass, airless = special.softmax(logits, axis=0)
    return Opacities(Volume(mass, coarse.affine), Volume(airless, coarse.affine))


def poorly_aerated(lungs: Lungs, opacities: Opacities) -> list[Side]:
    """Return the sides on which much of the lung holds no air, so that a nodule could hide there."""
    airless: NDArray = opacities.airless.to_patient(np.argwhere(opacities.airless.voxels > 0.5))
    on_right = np.count_nonzero(lungs.is_right(airless))
    airless_ml = {Side.RIGHT: on_right * VOXEL_ML, Side.LEFT: (len(airless) - on_right) * VOXEL_ML}
    air_ml = {side: lungs.aerated_ml(side) for side in Side}
    return [
        side
        for side in Side
        if airless_ml[side] > AIRLESS_SHARE * (airless_ml[side] + air_ml[side])
        or (not lungs.cut_off and air_ml[side] < MIN_AIR_RATIO * max(air_ml.values()))
    ]
