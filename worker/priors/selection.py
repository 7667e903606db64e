"""The one rule that chooses a study's priors from headers. The service and `analyze` both use it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple, Protocol

from pydicom import Dataset

from worker import __version__
from worker.intake import descriptions
from worker.intake.header import date_of, sex_of, text_of
from worker.intake.selection import rank_stack
from worker.intake.stack import Stack
from worker.priors.reported import ReportedNodule
from worker.protocol.findings import PriorStatus
from worker.protocol.serialisation import JsonRecord

MAX_PRIORS = 4  # each costs a transfer from the PACS, and up to one more analysis
MAX_STUDIES_OPENED = 7  # including those that turn out to have no usable series
SAME_VISIT_DAYS = 14  # a scan this recent tells nothing of growth, so an older one is wanted as well
LOOK_BACK = timedelta(days=6 * 366)  # the longest surveillance, Fleischner's five years, with a late visit
_NAMED_DATES = 3
# Words of protocols that go beyond the chest; "P" is the last of "C/A/P".
_RANGES = frozenset({"CAP", "TAP", "NCAP", "AP", "P", "WB", "TORSO", "BODY", "WHOLEBODY", "PET", "THIGH"})


@dataclass(frozen=True)
class PriorCandidates(JsonRecord):
    """The earlier scans on offer to one analysis. The ledger stores this record with the job.

    `stacks` are of the latest study first, and within a study the best first. If there are none, `otherwise`
    and `reason` say why; if there are, `reason` is a caution. `passed_over` are sentences on unused studies.
    `records` are the node's records of earlier analyses, which a worker adds so as not to repeat them.
    """

    stacks: tuple[Stack, ...] = ()
    otherwise: PriorStatus = PriorStatus.NOT_AVAILABLE
    reason: str = ""
    reported: tuple[ReportedNodule, ...] = ()
    passed_over: tuple[str, ...] = ()
    study_dates: dict[str, date] = field(default_factory=dict)  # by UID, of the studies in `stacks`
    records: dict[str, str] = field(default_factory=dict, repr=False)  # by study UID


class OfferedStacks(NamedTuple):
    """A study's usable stacks, best first. Without any, `problem` says why if there should have been one."""

    stacks: Sequence[Stack]
    problem: str = ""


class OtherStudy(Protocol):
    """Another study that may be the patient's, wherever it lies. Only `header` costs nothing to read."""

    @property
    def header(self) -> Dataset:
        """An image's header, or a query's answer."""

    def labels(self) -> str:
        """Give the descriptions and body parts of the study and its series."""

    def open(self) -> OfferedStacks:
        """Bring the study's promising series to hand, and give their stacks."""

    def reported(self) -> Sequence[ReportedNodule]:
        """Give the nodules of Pulmonode's own result for the study, if that is at hand."""


def choose_priors(
    source: Dataset,
    current: Stack,
    studies: Iterable[OtherStudy],
    *,
    named_by_user: bool = False,
    on_progress: Callable[[PriorCandidates], object] = lambda priors: None,
) -> PriorCandidates:
    """Choose the latest earlier chest CT, the baseline, and then those in between, latest first.

    `source` and `current` are the current study's header and best stack. Studies that a user has named need
    no date, and one that is described as another region still serves if nothing else does. `on_progress` gets
    the choice so far whenever it grows. With nothing to use or to doubt, the outcome is `PriorStatus.NONE`.
    """
    choice = _Choice(source, current, on_progress)
    remaining = choice.eligible(studies, named_by_user)
    while remaining and not choice.is_full and not choice.has_prior:
        choice.consider(remaining.pop(0))
    remaining = [each for each in remaining if choice.is_in_reach(each)]
    before = len(choice.chosen)
    while remaining and not choice.is_full and len(choice.chosen) == before:
        choice.consider(remaining.pop())
    for study in remaining:
        if choice.has_sizes_of(study):
            continue
        if choice.is_full:
            choice.pass_over(study, f"at most {MAX_PRIORS} earlier scans are read")
        else:
            choice.consider(study)
    if named_by_user and not choice.chosen and choice.other_regions:
        choice.open(choice.other_regions.pop(0))
    return choice.candidates()


def patient_mismatch(one: Dataset, other: Dataset) -> str | None:
    """Say what shows two headers, or a header and a query's answer, to be of two patients."""
    for name, (a, b) in {
        "patient ID": (text_of(each, "PatientID") for each in (one, other)),
        "issuer of the patient ID": (text_of(each, "IssuerOfPatientID") for each in (one, other)),
        "birth date": (date_of(each, "PatientBirthDate") for each in (one, other)),
        "sex": (sex_of(each) for each in (one, other)),
    }.items():
        if a and b and a != b:
            return f"An earlier study differs in {name}, so it may be another patient's and was passed over."
    return None


def names_chest_alone(text: str) -> bool:
    """Tell whether a description names the chest, and no range or region beyond it."""
    words = re.findall(r"[^\W\d_]+", text)
    return descriptions.names_chest(text) and not any(
        descriptions.names_other_region(word) or word.upper() in _RANGES for word in words
    )


def study_time(dataset: Dataset) -> tuple[date, str]:
    """Give a key that orders studies in time. One without a date comes before all others."""
    time = text_of(dataset, "StudyTime").replace(":", "").partition(".")[0]
    return date_of(dataset, "StudyDate") or date.min, time.ljust(6, "0")


def interval_days(later: Dataset, earlier: Dataset) -> int | None:
    """Count the days between two studies, if both have a date."""
    last, first = date_of(later, "StudyDate"), date_of(earlier, "StudyDate")
    return (last - first).days if last and first else None


class _Choice:
    """The studies chosen so far, and why others were not."""

    def __init__(
        self, source: Dataset, current: Stack, on_progress: Callable[[PriorCandidates], object]
    ) -> None:
        self._source, self._current, self._on_progress = source, current, on_progress
        self.chosen: list[tuple[OtherStudy, Sequence[Stack]]] = []
        self.other_regions: list[OtherStudy] = []
        self.has_prior = False
        self._opened = 0
        self._reported: list[ReportedNodule] = []
        self._refusals: list[str] = []
        self._problems: list[str] = []
        self._passed_over: defaultdict[str, list[OtherStudy]] = defaultdict(list)
        self._is_offered_itself = False

    @property
    def is_full(self) -> bool:
        return len(self.chosen) >= MAX_PRIORS or self._opened >= MAX_STUDIES_OPENED

    def eligible(self, studies: Iterable[OtherStudy], named_by_user: bool) -> list[OtherStudy]:
        """Keep the studies that may be this patient's and earlier, latest first."""
        now, kept = study_time(self._source), []
        for study in sorted(studies, key=lambda each: (study_time(each.header), _uid(each)), reverse=True):
            then = study_time(study.header)
            if _uid(study) == self._current.study_uid:
                self._is_offered_itself = named_by_user
            elif not named_by_user and then >= now:
                continue
            elif not named_by_user and then[0] == date.min:
                self.pass_over(study, "it is not known to be earlier")
            elif why := patient_mismatch(self._source, study.header):
                self._refusals.append(why)
            elif date.min < now[0] and then > now:
                self._refusals.append(f"The other study, of {then[0]}, is the later one.")
            else:
                kept.append(study)
        return kept

    def is_in_reach(self, study: OtherStudy) -> bool:
        days = interval_days(self._source, study.header)
        if days is None or days > LOOK_BACK.days:
            self.pass_over(study, "a history holds dated scans of the last six years")
            return False
        return True

    def has_sizes_of(self, study: OtherStudy) -> bool:
        """Tell whether a later result of this release already holds the nodules' sizes in this study."""
        return any(
            size.study_uid == _uid(study) and size.same_models
            for nodule in self._reported
            if nodule.software_version == __version__
            for size in nodule.history
        )

    def consider(self, study: OtherStudy) -> None:
        if self._is_same_visit(study) and any(self._is_same_visit(each) for each, _ in self.chosen):
            self.pass_over(study, "a scan of the same two weeks is used")
        elif descriptions.names_other_region(study.labels()):
            self.other_regions.append(study)
        else:
            self.open(study)

    def open(self, study: OtherStudy) -> None:
        stacks, problem = study.open()
        self._opened += bool(stacks or problem)
        if not stacks:
            if problem:
                self._problems.append(f"{_name([study]).capitalize()} cannot be used. {problem}")
            return
        self.chosen.append((study, sorted(stacks, key=self._preference)))
        self._reported += study.reported()
        # Where the headers leave doubt, the study before it is taken too, and the pixels decide.
        is_chest = descriptions.names_chest(study.labels()) and not rank_stack(stacks[0]).shortfall
        self.has_prior |= is_chest and not self._is_same_visit(study)
        self.has_prior |= len(self.chosen) == MAX_PRIORS - 1  # the last place is the baseline's
        self._on_progress(self.candidates())

    def pass_over(self, study: OtherStudy, why: str) -> None:
        self._passed_over[why].append(study)

    def candidates(self) -> PriorCandidates:
        unused = {**self._passed_over, "the description names another region": self.other_regions}
        said = [f"Passed over: {_name(studies)}, as {why}." for why, studies in unused.items() if studies]
        problems, refusals = self._problems, list(dict.fromkeys(self._refusals))[:_NAMED_DATES]
        if self.chosen:
            latest_first = sorted(self.chosen, key=lambda each: study_time(each[0].header), reverse=True)
            return PriorCandidates(
                tuple(stack for _, stacks in latest_first for stack in stacks),
                reported=tuple(self._reported),
                passed_over=(*problems, *refusals, *said),
                study_dates={
                    _uid(each): day for each, _ in self.chosen if (day := date_of(each.header, "StudyDate"))
                },
            )
        if self._is_offered_itself and not (problems or refusals):
            refusals = ["A series of the same study is no prior."]
        if not (problems or refusals):
            return PriorCandidates(otherwise=PriorStatus.NONE, passed_over=tuple(said))
        reason, *others = *problems, *refusals
        status = PriorStatus.NOT_AVAILABLE if problems else PriorStatus.NOT_COMPARED
        return PriorCandidates(otherwise=status, reason=reason, passed_over=(*others, *said))

    def _is_same_visit(self, study: OtherStudy) -> bool:
        days = interval_days(self._source, study.header)
        return days is not None and days < SAME_VISIT_DAYS

    def _preference(self, stack: Stack) -> tuple[object, ...]:
        """Put the chest before other regions; among equals, prefer the current kernel."""
        return (
            descriptions.names_other_region(stack.description),
            *rank_stack(stack)[:-1],
            stack.kernel != self._current.kernel,
        )


def _uid(study: OtherStudy) -> str:
    return text_of(study.header, "StudyInstanceUID")


def _name(studies: Sequence[OtherStudy]) -> str:
    days = [str(date_of(each.header, "StudyDate") or "an unknown date") for each in studies]
    named = ", ".join(days[:_NAMED_DATES])
    if len(days) > _NAMED_DATES:
        named += f" and {len(days) - _NAMED_DATES} more"
    return f"the study of {named}" if len(days) == 1 else f"the studies of {named}"
