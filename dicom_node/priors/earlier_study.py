"""One earlier study, held here or in a PACS: what it is called, and fetching its chest series."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydicom import Dataset

from dicom_node.dicom.remote import Remote, Unreachable
from dicom_node.ledger import images, priors, studies
from dicom_node.ledger.database import Ledger
from dicom_node.receive.reception import Reception
from worker.intake import descriptions
from worker.intake.header import is_uid, numbers, text_of
from worker.intake.selection import rank_stack, select_series
from worker.intake.stack import THICK_MM, Stack
from worker.priors.reported import ReportedNodule, reported_nodules
from worker.priors.selection import OfferedStacks, names_chest_alone

MAX_SERIES_FETCHED = 3  # from one study
FEW_IMAGES = 20  # a scout or a dose report, unless it is an Enhanced CT

_SERIES_KEYS = dict.fromkeys(
    (
        "SeriesInstanceUID",
        "Modality",
        "SeriesDescription",
        "BodyPartExamined",
        "NumberOfSeriesRelatedInstances",
    ),
    "",
)


@dataclass(frozen=True)
class SearchContext:
    """What the studies of one search share. `failures` collects a sentence for each fault of a PACS."""

    ledger: Ledger
    reception: Reception
    job_id: int
    current: Stack
    deadline: float  # on the monotonic clock
    failures: list[str] = field(default_factory=list)

    def find(self, remote: Remote, level: str, keys: dict[str, str]) -> list[Dataset]:
        """Query a PACS. If it fails, note that and return no answers."""
        try:
            return remote.find(level, keys)
        except Unreachable as error:
            self.failures.append(f"The PACS could not be searched: {error}.")
            return []

    def has_time(self) -> bool:
        """Tell whether the PACS may still be asked. If not, note that it was too slow."""
        if time.monotonic() <= self.deadline:
            return True
        self.failures.append("The PACS was too slow.")
        return False


@dataclass
class EarlierStudy:
    """A study as the rule for priors sees it.

    `header` is an image's, or a query's answer. `remote` is the first PACS that has the study. `showed_lung`
    says that Pulmonode has analysed it.
    """

    context: SearchContext
    header: Dataset
    remote: Remote | None = None
    showed_lung: bool = False

    def labels(self) -> str:
        """Give the descriptions and body parts of the study and its series, here and in the PACS."""
        with self.context.ledger.read() as db:
            held = priors.series_descriptions(db, self._uid)
        own = text_of(self.header, "StudyDescription"), _label(self.header)
        return " ".join([*own, *held, *map(_label, self._remote_series)])

    def open(self) -> OfferedStacks:
        """Fetch series until one surely holds the chest in thin enough slices, and give all usable stacks."""
        with self.context.ledger.write() as db:
            priors.allow_reading(db, self.context.job_id, self._uid)
        stacks = None
        for series in self._remote_series[:MAX_SERIES_FETCHED]:
            if stacks and _is_unpromising(series) and any(map(_is_long_and_thin, stacks)):
                break
            if not self._fetch(series):
                stacks = self._held_stacks(incomplete={text_of(series, "SeriesInstanceUID")})
                break
            stacks = self._held_stacks()
            if any(_is_long_and_thin(stack) and self._is_chest(stack) for stack in stacks):
                break
        stacks = self._held_stacks() if stacks is None else stacks
        if not stacks and (self.showed_lung or descriptions.names_chest(self.labels())):
            return OfferedStacks((), "No usable series of it is at hand.")
        return OfferedStacks(stacks)

    def reported(self) -> Sequence[ReportedNodule]:
        """Give the nodules of the study's current result in the ledger, if it has one."""
        with self.context.ledger.read() as db:
            findings = priors.current_findings(db, self._uid)
        return reported_nodules(json.loads(findings)) if findings else ()

    @property
    def _uid(self) -> str:
        return text_of(self.header, "StudyInstanceUID")

    @cached_property
    def _remote_series(self) -> list[Dataset]:
        """The PACS's CT series, most promising first."""
        if not self.remote or not self.context.has_time():
            return []
        answers = self.context.find(self.remote, "SERIES", _SERIES_KEYS | {"StudyInstanceUID": self._uid})
        found = [
            each
            for each in answers
            if text_of(each, "Modality") == "CT" and is_uid(text_of(each, "SeriesInstanceUID"))
        ]
        return sorted(found, key=self._fetch_order)

    def _fetch_order(self, series: Dataset) -> tuple[object, ...]:
        description = text_of(series, "SeriesDescription")
        return (
            _is_unpromising(series),
            not self._is_held(series),
            not description or description != self.context.current.description,
            not descriptions.names_chest(description),
            -_count(series),
        )

    def _is_chest(self, stack: Stack) -> bool:
        """Tell whether the labels show a stack to be the chest. In a study of several regions, only its own
        can.
        """
        if descriptions.names_chest(stack.description):
            return True
        study = text_of(self.header, "StudyDescription")
        return names_chest_alone(study) and not descriptions.names_other_region(stack.description)

    def _fetch(self, series: Dataset) -> bool:
        """Fetch a series unless it is held. Returns false if the transfer broke off."""
        context = self.context
        if self.remote and not self._is_held(series) and context.has_time():
            uid = text_of(series, "SeriesInstanceUID")
            try:
                self.remote.retrieve(self._uid, uid, context.reception, context.deadline)
            except Unreachable as error:
                context.failures.append(f"The PACS did not send it: {error}.")
                return False
        return True

    def _is_held(self, series: Dataset) -> bool:
        with self.context.ledger.read() as db:
            return (
                0 < _count(series) <= priors.count_files(db, self._uid, text_of(series, "SeriesInstanceUID"))
            )

    def _held_stacks(self, incomplete: Collection[str] = ()) -> list[Stack]:
        with self.context.ledger.read() as db:
            study = studies.with_uid(db, self._uid)
            headers = images.headers(db, study.id, with_files=True) if study else []
        stacks = select_series(headers).stacks if headers else ()
        return [stack for stack in stacks if set(stack.series_uids).isdisjoint(incomplete)]


def _is_long_and_thin(stack: Stack) -> bool:
    return not rank_stack(stack).shortfall and stack.thickness_mm <= THICK_MM


def _is_unpromising(series: Dataset) -> bool:
    description = text_of(series, "SeriesDescription")
    return (
        descriptions.names_reformat(description)
        or descriptions.names_later_phase(description)
        or descriptions.names_other_region(description)
        or descriptions.names_other_region(_label(series))
        or 0 < _count(series) < FEW_IMAGES
    )


def _label(series: Dataset) -> str:
    return f"{text_of(series, 'SeriesDescription')} {text_of(series, 'BodyPartExamined')}"


def _count(series: Dataset) -> int:
    """Zero if the PACS does not say."""
    (count,) = numbers(series, "NumberOfSeriesRelatedInstances", 1) or (0,)
    return int(count)
