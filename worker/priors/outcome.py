"""The outcome of comparing a study with its prior."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from worker.cad.examination import Examination
from worker.cad.nodule import AbsentNodule, Nodule
from worker.cad.volume import Point
from worker.intake.scan import Scan
from worker.priors.reported import ReportedNodule
from worker.protocol.findings import PriorStatus


@dataclass(frozen=True, eq=False)
class PriorDetail:
    """What it takes to seek one more nodule in the prior, or to match one otherwise.

    `places_mm` are where the examination's nodules would lie in the current scan. `anchors_mm` are the
    registration's: (n, 3) places in the current scan, and the same in the prior. `reported` is the prior's
    own result.
    """

    examination: Examination
    places_mm: tuple[Point, ...]
    anchors_mm: tuple[NDArray[np.float64], NDArray[np.float64]]
    reported: tuple[ReportedNodule, ...] = ()


@dataclass(frozen=True)
class Comparison:
    """What became of comparing a study with its earlier scans.

    Either `reason` says why nothing was compared, or `scan` is the prior, of `day`, `days` earlier.
    `other_days` are the dates of the other scans that the nodules' histories draw on, oldest first.
    `both_clear` says that both scans were analysed whole, and that neither has a mark or an opacity.
    `still_rejected` are marks that are not reported, as a reader rejected them and they have not changed.
    """

    status: PriorStatus
    reason: str = ""
    scan: Scan | None = None
    day: date | None = None
    days: int | None = None
    cautions: tuple[str, ...] = ()
    absent: tuple[AbsentNodule, ...] = ()
    other_days: tuple[date, ...] = ()
    both_clear: bool = False
    still_rejected: tuple[Nodule, ...] = ()
    detail: PriorDetail | None = None
    has_pixels: bool = True  # false if the prior's images were gone when the result was signed
