"""The outcome for one study."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from string import ascii_uppercase

from worker.cad.nodule import Change, Nodule, Opacity
from worker.guidelines.advice import Advice
from worker.priors.outcome import Comparison
from worker.protocol.findings import AnalysisStatus
from worker.results.verdicts import Signer, Verdicts

SMALL_MM = 4  # no guideline acts on a mark below this mean diameter, unless it grows
LARGE_MM = 8  # from here a mark bears on the advice even if it is only possible
PICTURED_NODULES, PICTURED_OPACITIES = 10, 4


@dataclass(frozen=True)
class Scanner:
    """The scanner that made a series, as its images name it."""

    manufacturer: str
    model: str
    station: str


@dataclass(frozen=True)
class Findings:
    """Everything that a result says about one study.

    `reasons` say why the study was not, or only partly, analysed; `notes` are cautions. `method` and
    `model_digest` name the detection method and the weights, if they ran. `comparison` is None if no prior
    was asked for. `withdrawn` marks the notice that takes an earlier result back. `verdicts` are a
    reader's, which the nodules, the opacities and the advice already follow.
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
    scanner: Scanner | None = None
    verdicts: Verdicts | None = None

    def __post_init__(self) -> None:
        if (self.status is AnalysisStatus.ANALYSED) == bool(self.reasons):
            raise ValueError("findings have reasons exactly when the study was not wholly analysed")
        if self.status is AnalysisStatus.NOT_ANALYSED and (self.nodules or self.opacities or self.advice):
            raise ValueError("a study that was not analysed has no nodules, opacities or advice")

    @classmethod
    def not_analysed(cls, study_uid: str, *reasons: str, series_uid: str | None = None) -> "Findings":
        """Make the findings of a study that could not be analysed."""
        return cls(AnalysisStatus.NOT_ANALYSED, study_uid, series_uid, reasons)

    @property
    def has_marks(self) -> bool:
        """Whether there is any nodule, mass or opacity to show."""
        return bool(self.nodules or self.opacities)

    @property
    def has_clear_lungs(self) -> bool:
        """Whether the lungs were analysed whole, and nothing in them is marked."""
        return self.status is AnalysisStatus.ANALYSED and not self.has_marks

    @property
    def is_clear(self) -> bool:
        """Whether the result may reassure: the lungs are clear, and no reader's finding is left open."""
        return self.has_clear_lungs and not (self.other_finding or self.lost_nodules)

    @property
    def lost_nodules(self) -> list[Nodule]:
        """The prior's confirmed nodules that were not found now, until a reader has looked."""
        absent = self.comparison.absent if self.comparison and not self.verdicts else ()
        return [each.before for each in absent if each.before.earlier_verdict]

    @property
    def signature(self) -> Signer | None:
        """Who has verified the findings, if anyone has."""
        return self.verdicts.signature if self.verdicts else None

    @property
    def other_finding(self) -> str:
        """A reader's words on a significant finding that is no nodule."""
        return self.verdicts.other_finding if self.verdicts else ""

    @property
    def driver(self) -> Nodule | None:
        """The nodule that sets the study's advice, if one does."""
        return next(
            (each for each in self.nodules if self.advice and each.number == self.advice.driver), None
        )

    @property
    def small_nodules(self) -> list[Nodule]:
        """The marks under 4 mm that are not growing, which share one line and get no page."""
        return [each for each in self.nodules if _is_small(each)]

    @property
    def listed_nodules(self) -> list[Nodule]:
        """The marks that get a line of their own."""
        return [each for each in self.nodules if not _is_small(each)]

    @property
    def pictured_nodules(self) -> list[Nodule]:
        """The marks that get a page: the one that sets the advice, then the large ones, then in order."""
        listed, driver = self.listed_nodules, self.driver
        kept = sorted(
            listed, key=lambda each: (each is not driver, each.measurements.longest_diameter_mm < LARGE_MM)
        )[:PICTURED_NODULES]
        return sorted(kept, key=lambda each: each.number)

    @property
    def lettered_opacities(self) -> dict[str, Opacity]:
        """The opacities by their letters, A, B and so on, which no reader can take for a nodule's number."""
        return dict(zip(letters(), self.opacities, strict=False))

    @property
    def pictured_opacities(self) -> dict[str, Opacity]:
        """The opacities that get a page, by their letters."""
        return dict(islice(self.lettered_opacities.items(), PICTURED_OPACITIES))


def letters() -> Iterator[str]:
    """Give the letters that name opacities, in order."""
    return (first + second for first, second in product(("", *ascii_uppercase), ascii_uppercase))


def _is_small(nodule: Nodule) -> bool:
    is_pressing = nodule.change is Change.GROWING or (nodule.confirmation and nodule.confirmation.suspicious)
    return round(nodule.measurements.mean_diameter_mm, 1) < SMALL_MM and not is_pressing
