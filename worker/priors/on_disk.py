"""The studies under `analyze --prior`, as the rule for priors sees them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from worker.intake.files import LocalStudy
from worker.intake.selection import select_series
from worker.intake.stack import Stack
from worker.priors.reported import ReportedNodule, reported_nodules
from worker.priors.selection import OfferedStacks, PriorCandidates, choose_priors


def priors_on_disk(
    study: LocalStudy, current: Stack, others: Sequence[LocalStudy], results: Path
) -> PriorCandidates:
    """Choose a study's priors among `others`, whose own results may lie in the folder `results`."""
    if not others:
        return PriorCandidates(reason="No DICOM study was found under --prior.")
    on_offer = [_StudyOnDisk(each, results) for each in others]
    return choose_priors(study.source, current, on_offer, named_by_user=True)


@dataclass(frozen=True)
class _StudyOnDisk:
    study: LocalStudy
    results: Path

    @property
    def header(self) -> Dataset:
        return self.study.source

    def labels(self) -> str:
        labels = {f"{h.study_description} {h.series_description} {h.body_part}" for h in self.study.headers}
        return " ".join(sorted(labels))

    def open(self) -> OfferedStacks:
        selection = select_series(self.study.headers)
        return OfferedStacks(selection.stacks, "" if selection.stacks else selection.reasons[0])

    def reported(self) -> Sequence[ReportedNodule]:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # absent, or not ours
            return reported_nodules(
                json.loads((self.results / self.study.uid / "findings.json").read_bytes())
            )
        return ()
