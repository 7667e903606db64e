"""What was found in one scan, in a form that holds no voxels of the scan and needs no model."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from worker.cad.nodule import Nodule, Opacity, Side
from worker.cad.volume import Point, Volume


@dataclass(frozen=True, eq=False)
class Candidate:
    """One of the detector's marks, however weak, with the fields of a `Mark`."""

    center_mm: Point
    diameter_mm: float
    confidence: float
    extent: Volume | None = None


@dataclass(frozen=True, eq=False)
class LungOutline:
    """As much of a scan's `Lungs` as it takes to say where a nodule lies.

    `lobes` holds, for each lobe of a lung, the logarithm of its probability in eighths, on a coarse grid.
    """

    labels: Volume
    divide: NDArray[np.int_]
    cut_off: tuple[str, ...] = ()
    lobes: dict[Side, tuple[Volume, ...]] = field(default_factory=dict)
    lost_lobe_side: Side | None = None


@dataclass(frozen=True, eq=False)
class Examination:
    """The findings of one scan, before any comparison. `checksum` tells its pixels from any others."""

    lungs: LungOutline
    checksum: int = 0
    candidates: tuple[Candidate, ...] = ()
    nodules: tuple[Nodule, ...] = ()
    opacities: tuple[Opacity, ...] = ()
    airless: tuple[Side, ...] = ()
    small_lung: Side | None = None
