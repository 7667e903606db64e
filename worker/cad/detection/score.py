"""Joins the networks' opinions of each candidate into a score, a size and a centre."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from worker.cad.detection.multiview import OBLIQUE, UPRIGHT, view_candidates
from worker.cad.detection.rank import FLIPS, UNFLIPPED, rank_candidates
from worker.cad.networks import Models

SCREEN_WEIGHT = 0.1  # of its logit in the score; more would hold back large, irregular lesions
# The multi-view network's share of the score rises with the diameter, as the 3D ones see less of the lesion.
MULTIVIEW_DIAMETERS_MM = (6, 15)
MULTIVIEW_SHARES = (0.2, 0.7)
SIZE_COUNTS_FROM_MM = 6
# The 3D networks cost most, so they skip a candidate if the multi-view logit plus half the screen's is lower.
RANKED_FROM_LOGIT = -3.5  # spares half of them, and on validation none that would be reported
SECOND_LOOK_FROM_SCORE = -1.0  # far under any score that is reported


class Scored(NamedTuple):
    """Per candidate: the index of its lesion's centre, its diameter, and an uncalibrated logit."""

    centers: NDArray
    diameters_mm: NDArray
    scores: NDArray


def score_candidates(voxels: NDArray, indices: NDArray, screen_logits: NDArray, models: Models) -> Scored:
    """Score (n, 3) places in an upright 1 mm image.

    The multi-view network sees a promising one three more times, from its lesion's centre. Two 3D networks
    see it four times each, from the screen's peak, as in their training.
    """
    viewed = view_candidates(voxels, indices, models["multiview"], UPRIGHT)
    ranked, possible = viewed[:, :2].copy(), viewed[:, 0] + screen_logits / 2 > RANKED_FROM_LOGIT
    ranked[possible] = rank_candidates(voxels, indices[possible], models["rank"], UNFLIPPED)
    again = _joined(ranked, viewed, screen_logits)[1] > SECOND_LOOK_FROM_SCORE

    centers = np.array(indices, float)
    centers[again] += viewed[again, 2:]
    flipped = rank_candidates(voxels, indices[again], models["rank"], FLIPS)
    second = rank_candidates(voxels, indices[again], models["rank-2"], UNFLIPPED + FLIPS)
    ranked[again] = (ranked[again] + 3 * flipped) / 8 + second / 2
    viewed[again] = view_candidates(voxels, centers[again], models["multiview"], OBLIQUE)
    centers[again] += viewed[again, 2:]
    return Scored(np.clip(centers, 0, np.array(voxels.shape) - 1), *_joined(ranked, viewed, screen_logits))


def size_evidence(diameters_mm: ArrayLike) -> NDArray:
    """Return the term by which the calibration trusts a large candidate more than a small one."""
    return np.log(np.maximum(diameters_mm, SIZE_COUNTS_FROM_MM) / SIZE_COUNTS_FROM_MM)


def _joined(ranked: NDArray, viewed: NDArray, screen_logits: NDArray) -> tuple[NDArray, NDArray]:
    """Weigh the networks' outputs into diameters in mm and scores."""
    share = np.interp(viewed[:, 1:2], np.log(np.divide(MULTIVIEW_DIAMETERS_MM, 8)), MULTIVIEW_SHARES)
    logits, log_diameters = ((1 - share) * ranked + share * viewed[:, :2]).T
    return 8 * np.exp(log_diameters), logits + SCREEN_WEIGHT * screen_logits
