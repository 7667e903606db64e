"""Names the lobe of a place in or against a lung, or the two lobes that it may lie in."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, special

from worker.cad.anatomy.fissures import distance_to_seen_fissure_mm
from worker.cad.anatomy.lobes_input import (
    COARSE,
    SHAPE,
    lung_box_mm,
    network_input,
    sagittal_grid,
    sagittal_hu,
)
from worker.cad.anatomy.lungs import LABELS, Lungs
from worker.cad.morphology import bounding_box
from worker.cad.networks import Network
from worker.cad.nodule import Lobe, Side
from worker.cad.resample import bounds_mm
from worker.cad.volume import Volume

LOBES = {Side.RIGHT: (Lobe.RUL, Lobe.RML, Lobe.RLL), Side.LEFT: (Lobe.LUL, Lobe.LLL)}
OUTPUTS = {Side.RIGHT: slice(0, 3), Side.LEFT: slice(3, 5)}  # of the network, in the order of `LOBES`
MIN_PROBABILITY = 0.9  # to name one lobe alone
MAX_GAP_MM = 20  # from a finding's edge to its lung; the network learned no further out
CORE_SHARE = 0.6  # of a finding's radius. Its rim may only touch a fissure, and does not count.
# Where the oblique fissure is missing, the network must guess it. In open lungs it is unsure of the side for
# 0.04 to 0.08 of their volume, and for about as much in the right lung as in the left.
MAX_UNSURE_SHARE, MAX_UNSURE_RATIO = 0.09, 1.5
# Of its lung: about half of what the lobe usually holds, and a quarter for the variable middle lobe.
MIN_SHARES = {Lobe.RUL: 0.19, Lobe.RML: 0.04, Lobe.RLL: 0.2, Lobe.LUL: 0.27, Lobe.LLL: 0.22}
SAMPLE_STEP = 4  # voxels of the lung mask
_BALL = np.array([offset for offset in np.argwhere(np.ones((5, 5, 5))) / 2 - 1 if offset @ offset <= 1])


@dataclass(frozen=True, eq=False)
class LobeMap:
    """The lobes of one scan. The lungs are divided when they are first asked about."""

    scan: Volume
    lungs: Lungs
    network: Network
    _logits: dict[Side, list[Volume]] = field(default_factory=dict, init=False, repr=False)

    def lobes_at(self, center_mm: ArrayLike, radius_mm: float = 0.0) -> tuple[Lobe, ...]:
        """Name a finding's lobe, or the two that it may lie in or span, the upper one first.

        The answer is empty for a place that is neither in a lung nor against one. It is empty in a lung
        that may have lost a lobe too, since the others will have moved into its place.
        """
        side = self._side_within(center_mm, radius_mm + MAX_GAP_MM)
        if side is None or side is self.lost_lobe_side:
            return ()
        shares = self.probabilities(side, np.add(center_mm, _BALL * CORE_SHARE * radius_mm)).mean(axis=0)
        likeliest = np.argsort(-shares)[: 1 if shares.max() >= MIN_PROBABILITY else 2]
        return tuple(LOBES[side][index] for index in sorted(likeliest))

    @cached_property
    def lost_lobe_side(self) -> Side | None:
        """The lung in which a lobe may have collapsed or been removed, if both were imaged whole.

        It is much smaller than the other, or one of its lobes is, or only the other shows an oblique fissure.
        """
        lungs = self.lungs
        if lungs.shrunken_side or lungs.cut_off or lungs.has_gap:
            return lungs.shrunken_side
        sample, unsure = lungs.labels.voxels[::SAMPLE_STEP, ::SAMPLE_STEP, ::SAMPLE_STEP], {}
        for side, lobes in LOBES.items():
            places_mm = lungs.labels.to_patient(SAMPLE_STEP * np.argwhere(sample == LABELS[side]))
            probabilities = self.probabilities(side, places_mm)
            if np.any(probabilities.mean(axis=0) < [MIN_SHARES[lobe] for lobe in lobes]):
                return side
            unsure[side] = np.mean(np.abs(probabilities[:, -1] - 0.5) < MIN_PROBABILITY - 0.5)
        better, worse = sorted(unsure, key=unsure.__getitem__)
        is_one_sided = unsure[better] < MAX_UNSURE_SHARE < unsure[worse]
        return worse if is_one_sided and unsure[worse] > MAX_UNSURE_RATIO * unsure[better] else None

    def fissure_distance_mm(self, point_mm: ArrayLike) -> float | None:
        """Measure how far a place lies from the nearest fissure, if that is close and shows in the image."""
        side = self._side_within(point_mm, MAX_GAP_MM)
        if side is None:
            return None

        def lobe_indices(points_mm: NDArray) -> NDArray:
            in_lung = self.lungs.labels.at(points_mm) == LABELS[side]
            return np.where(in_lung, self.probabilities(side, points_mm).argmax(axis=1), -1)

        return distance_to_seen_fissure_mm(self.scan, lobe_indices, np.asarray(point_mm, float))

    def probabilities(self, side: Side, points_mm: NDArray) -> NDArray:
        """Give, in a row for each of (n, 3) positions, the probability of each of `LOBES[side]`."""
        if side not in self._logits:
            self._logits[side] = self._divide(side)
        lobes = self._logits[side]
        indices = lobes[0].to_index(points_mm).T
        logits = [ndimage.map_coordinates(lobe.voxels, indices, order=1, mode="nearest") for lobe in lobes]
        return special.softmax(logits, axis=0).T

    def _divide(self, side: Side) -> list[Volume]:
        labels = self.lungs.labels
        box_mm = lung_box_mm(bounds_mm(labels.crop(bounding_box(labels.voxels == LABELS[side]))))
        hu = sagittal_hu(self.scan, sagittal_grid(box_mm, side, SHAPE))
        (logits,) = self.network(network_input(np.add(hu[::2], hu[1::2], dtype=np.float32) / 2))
        affine = sagittal_grid(box_mm, side, COARSE).affine
        return [Volume(lobe, affine) for lobe in logits[OUTPUTS[side]]]

    def _side_within(self, point_mm: ArrayLike, reach_mm: float) -> Side | None:
        """Return the side that a place is on, unless no lung of that side lies within reach."""
        side = Side.RIGHT if self.lungs.is_right(point_mm) else Side.LEFT
        labels, point_mm = self.lungs.labels, np.asarray(point_mm, float)
        if labels.at(point_mm[None])[0] == LABELS[side]:
            return side
        index, reach = labels.to_index(point_mm), reach_mm / labels.spacing_mm
        near = labels.crop(tuple(map(slice, *np.maximum([index - reach, index + reach + 1], 0).astype(int))))
        lung_mm = near.to_patient(np.argwhere(near.voxels == LABELS[side]))
        return side if np.any(np.linalg.norm(lung_mm - point_mm, axis=1) <= reach_mm) else None


def find_lobes(scan: Volume, lungs: Lungs, network: Network) -> LobeMap:
    """Map the lobes of a scan with the model `lobes`."""
    return LobeMap(scan, lungs, network)
