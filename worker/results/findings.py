"""The outcome for one study."""

from dataclasses import dataclass

from worker.cad.nodule import Nodule, Opacity
from worker.guidelines.advice import Advice
from worker.priors.outcome import Comparison
from worker.protocol.findings import AnalysisStatus


@dataclass(frozen=True)
class Findings:
    """Everything that a result says about one study.

    `reasons` say why the study was not, or only partly, analysed; `notes` are cautions. `method` and
    `model_digest` name the detection method and the weights, if they ran. `comparison` is None if no prior
    was asked for. `withdrawn` marks the notice that takes an earlier result back.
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
    opacities: tuple[Opacity, ...] = ()
    model_digest: str | None = None
    withdrawn: bool = False

    def __post_init__(self) -> None:
        if (self.status is AnalysisStatus.ANALYSED) == bool(self.reasons):
            raise ValueError("findings have reasons exactly when the study was not wholly analysed")
        if self.status is AnalysisStatus.NOT_ANALYSED and (self.nodules or self.opacities or self.advice):
            raise ValueError("a study that was not analysed has no nodules, opacities or advice")

    @classmethod
    def not_analysed(cls, study_uid: str, *reasons: str, series_uid: str | None = None) -> "Findings":
        """Make the findings of a study that could not be analysed."""
        return cls(AnalysisStatus.NOT_ANALYSED, study_uid, series_uid, reasons)
