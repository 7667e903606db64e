"""The outcome for one study."""

from dataclasses import dataclass

from worker.cad.nodule import Nodule
from worker.guidelines.advice import Advice
from worker.priors.outcome import Comparison
from worker.protocol.findings import AnalysisStatus


@dataclass(frozen=True)
class Findings:
    """`reasons` say why the study was not, or only partly, analysed; `notes` are cautions.

    `method` names the detection method, if one ran. `comparison` is None if no prior was asked for.
    """

    status: AnalysisStatus
    study_uid: str
    series_uid: str | None = None
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    nodules: tuple[Nodule, ...] = ()
    advice: Advice | None = None
    method: str | None = None
    comparison: Comparison | None = None

    def __post_init__(self) -> None:
        if (self.status is AnalysisStatus.ANALYSED) == bool(self.reasons):
            raise ValueError("findings have reasons exactly when the study was not wholly analysed")
        if self.status is AnalysisStatus.NOT_ANALYSED and (self.nodules or self.advice):
            raise ValueError("a study that was not analysed has neither nodules nor advice")

    @classmethod
    def not_analysed(cls, study_uid: str, *reasons: str, series_uid: str | None = None) -> "Findings":
        return cls(AnalysisStatus.NOT_ANALYSED, study_uid, series_uid, reasons)
