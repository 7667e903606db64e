"""The outcome of comparing a study with its prior."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from worker.cad.nodule import AbsentNodule
from worker.protocol.findings import PriorStatus

if TYPE_CHECKING:
    from worker.intake.scan import Scan


@dataclass(frozen=True)
class Comparison:
    """What became of comparing a study with its earlier scans.

    Either `reason` says why nothing was compared, or `scan` is the prior, of `day`, `days` earlier.
    `other_days` are the dates of the other scans that the nodules' histories draw on, oldest first.
    `both_clear` says that both scans were analysed whole, and that neither has a mark or an opacity.
    """

    status: PriorStatus
    reason: str = ""
    scan: "Scan | None" = None
    day: date | None = None
    days: int | None = None
    cautions: tuple[str, ...] = ()
    absent: tuple[AbsentNodule, ...] = ()
    other_days: tuple[date, ...] = ()
    both_clear: bool = False
