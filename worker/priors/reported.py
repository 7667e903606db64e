"""What an earlier study's own result says of its nodules, read back from its `findings.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any


@dataclass(frozen=True)
class ReportedSize:
    """One entry of a nodule's `history`. `texture` is None if the nodule was not there."""

    study_uid: str
    study_date: date | None
    same_models: bool
    change_since: str = "new"
    error: float = 1.0
    texture: str | None = None
    long_axis_mm: float = 0.0
    mean_diameter_mm: float = 0.0
    solid_part_mm: float = 0.0
    solid_part_mean_diameter_mm: float = 0.0
    volume_mm3: float = 0.0


@dataclass(frozen=True)
class ReportedNodule:
    """A nodule as an earlier study's own result gave it.

    `category` is its Lung-RADS category, if it had one. The last three fields name what measured it.
    """

    study_uid: str
    center_mm: tuple[float, float, float]
    tracking_uid: str
    category: str | None = None
    history: tuple[ReportedSize, ...] = ()
    software_version: str = ""
    method: str | None = None
    model_digest: str | None = None


def reported_nodules(findings: Mapping[str, Any]) -> list[ReportedNodule]:
    """Read the nodules of a `findings.json`, written by this release or an earlier one."""
    advice = findings.get("advice") or {}
    has_category = advice.get("guideline") == "lung-rads" and advice.get("applies")
    return [
        ReportedNodule(
            findings["study_uid"],
            tuple(each["center_mm"]),
            each["tracking_uid"],
            each["advice"]["category"] if has_category else None,
            tuple(map(_reported_size, each.get("history", ()))),
            findings["software_version"],
            findings["method"],
            findings.get("model_digest"),
        )
        for each in findings["nodules"]
    ]


def _reported_size(entry: Mapping[str, Any]) -> ReportedSize:
    day = date.fromisoformat(entry["study_date"]) if entry["study_date"] else None
    if not entry["present"]:
        return ReportedSize(entry["study_uid"], day, entry["same_models"])
    return ReportedSize(
        entry["study_uid"],
        day,
        entry["same_models"],
        entry["change_since"],
        1 + entry["volume_error_percent"] / 100,
        entry["texture"],
        entry["long_axis_mm"],
        entry["mean_diameter_mm"],
        entry["solid_part_mm"],
        entry["solid_part_mean_diameter_mm"],
        entry["volume_mm3"],
    )
