"""What is on offer as a study's prior, and the rules by which headers allow one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from pydicom import Dataset

from worker.intake.header import date_of, sex_of, text_of
from worker.intake.selection import rank_stack
from worker.intake.stack import Stack
from worker.protocol.findings import PriorStatus
from worker.protocol.serialisation import JsonRecord


@dataclass(frozen=True)
class ReportedNodule:
    """A nodule as the prior's own result gave it. `category` is its Lung-RADS category, if it had one."""

    study_uid: str
    center_mm: tuple[float, float, float]
    tracking_uid: str
    category: str | None = None

    @classmethod
    def all_in(cls, findings: dict[str, Any]) -> list[Self]:
        """From a `findings.json`."""
        advice = findings.get("advice") or {}
        has_category = advice.get("guideline") == "lung-rads" and advice.get("applies")
        return [
            cls(
                findings["study_uid"],
                tuple(each["center_mm"]),
                each["tracking_uid"],
                each["advice"]["category"] if has_category else None,
            )
            for each in findings["nodules"]
        ]


@dataclass(frozen=True)
class PriorCandidates(JsonRecord):
    """`stacks` are of earlier studies, best first. `reason` says why there are none, or is a caution."""

    stacks: tuple[Stack, ...] = ()
    otherwise: PriorStatus = PriorStatus.NOT_AVAILABLE
    reason: str = ""
    reported: tuple[ReportedNodule, ...] = ()


def patient_mismatch(one: Dataset, other: Dataset) -> str | None:
    """What shows two headers, or a header and a query's answer, to be of different patients."""
    for name, (a, b) in {
        "patient ID": (text_of(each, "PatientID") for each in (one, other)),
        "issuer of the patient ID": (text_of(each, "IssuerOfPatientID") for each in (one, other)),
        "birth date": (date_of(each, "PatientBirthDate") for each in (one, other)),
        "sex": (sex_of(each) for each in (one, other)),
    }.items():
        if a and b and a != b:
            return f"The earlier study differs in {name}, so it may be another patient's."
    return None


def preferred_stack(stacks: Sequence[Stack], current: Stack) -> Stack | None:
    """Of one earlier study's stacks, best first: among equals, one with the current kernel."""
    return min(stacks, key=lambda each: (*rank_stack(each)[:-1], each.kernel != current.kernel), default=None)


def study_time(dataset: Dataset) -> tuple[date, str]:
    """Orders studies in time. One without a date comes before all others."""
    time = text_of(dataset, "StudyTime").replace(":", "").partition(".")[0]
    return date_of(dataset, "StudyDate") or date.min, time.ljust(6, "0")
