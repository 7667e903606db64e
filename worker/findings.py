"""The outcome for one study."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING

from worker.cad.nodule import Absent, Nodule
from worker.guidelines.advice import Advice
from worker.intake.priors import Prior

if TYPE_CHECKING:
    from worker.intake.scan import Scan


class Status(StrEnum):
    ANALYSED = "analysed"
    PARTLY_ANALYSED = "partly-analysed"
    NOT_ANALYSED = "not-analysed"


@dataclass(frozen=True)
class Comparison:
    """Either `reason` says why nothing was compared, or `scan` is the prior, of `day`, `days` earlier."""

    status: Prior
    reason: str = ""
    scan: "Scan | None" = None
    day: date | None = None
    days: int | None = None
    cautions: tuple[str, ...] = ()
    absent: tuple[Absent, ...] = ()


@dataclass(frozen=True)
class Findings:
    """`reasons` say why the study was not, or only partly, analysed; `notes` are cautions.

    `method` names the detection method, if one ran. `comparison` is None if no prior was asked for.
    """

    status: Status
    study_uid: str
    series_uid: str | None = None
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    nodules: tuple[Nodule, ...] = ()
    advice: Advice | None = None
    method: str | None = None
    comparison: Comparison | None = None

    def __post_init__(self) -> None:
        if (self.status is Status.ANALYSED) == bool(self.reasons):
            raise ValueError("findings have reasons exactly when the study was not wholly analysed")
        if self.status is Status.NOT_ANALYSED and (self.nodules or self.advice):
            raise ValueError("a study that was not analysed has neither nodules nor advice")

    @classmethod
    def not_analysed(cls, study_uid: str, *reasons: str, series_uid: str | None = None) -> "Findings":
        return cls(Status.NOT_ANALYSED, study_uid, series_uid, reasons)
