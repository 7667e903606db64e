"""What an earlier study's own result says of its nodules, read back from its `findings.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from worker.cad.verdicts import EarlierVerdict

_SIZE_CORRECTIONS = {"size", "longest_mm", "texture", "solid_part"}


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
    short_axis_mm: float = 0.0


@dataclass(frozen=True)
class ReportedNodule:
    """A nodule as an earlier study's own result gave it.

    `category` is its Lung-RADS category, if it had one. `software_version`, `method` and `model_digest` name
    what measured it. A mark that a reader has rejected is listed too, for its `verdict`, and has no tracking
    UID. `corrected` is its size if a reader set that.
    """

    study_uid: str
    center_mm: tuple[float, float, float]
    tracking_uid: str
    category: str | None = None
    history: tuple[ReportedSize, ...] = ()
    software_version: str = ""
    method: str | None = None
    model_digest: str | None = None
    verdict: EarlierVerdict | None = None
    diameter_mm: float = 0.0
    corrected: ReportedSize | None = None

    @property
    def is_confirmed(self) -> bool:
        """Whether a reader has confirmed it, in that study or before."""
        return self.verdict is not None and self.verdict.is_confirmed


def reported_nodules(findings: Mapping[str, Any]) -> list[ReportedNodule]:
    """Read the nodules and the rejected marks of a `findings.json`, of this release or an earlier one."""
    advice, review = findings.get("advice") or {}, findings.get("review") or {}
    has_category = advice.get("guideline") == "lung-rads" and advice.get("applies")
    signed_on = date.fromisoformat(review["signed_at"][:10]) if findings.get("verified") else None

    def read(entry: Mapping[str, Any], is_confirmed: bool | None) -> ReportedNodule:
        verdict = None
        if signed_on and is_confirmed is not None:
            verdict = _verdict(entry, is_confirmed, signed_on)
        elif earlier := entry.get("earlier_verdict"):
            verdict = _verdict(earlier, earlier["verdict"] == "accepted", date.fromisoformat(earlier["date"]))
        is_corrected = is_confirmed and _SIZE_CORRECTIONS.intersection(entry.get("corrected", ()))
        return ReportedNodule(
            findings["study_uid"],
            tuple(entry["center_mm"]),
            entry.get("tracking_uid", ""),
            entry["advice"]["category"] if has_category and is_confirmed else None,
            tuple(map(_reported_size, entry.get("history", ()))),
            findings["software_version"],
            findings["method"],
            findings.get("model_digest"),
            verdict,
            entry["mean_diameter_mm"],
            ReportedSize(findings["study_uid"], None, True, **_sizes(entry)) if is_corrected else None,
        )

    rejected = [m for m in review.get("marks", ()) if m["origin"] == "cad" and m["verdict"] == "rejected"]
    return [
        *(read(each, True) for each in findings["nodules"]),
        *(read(each, False) for each in rejected),
        *(read(each, None) for each in (findings.get("comparison") or {}).get("still_rejected", ())),
    ]


def _verdict(entry: Mapping[str, Any], is_confirmed: bool, day: date) -> EarlierVerdict:
    evidence = "confidence", "texture", "mean_diameter_mm", "solid_part_mm", "volume_mm3"
    return EarlierVerdict(is_confirmed, day, *(entry[key] for key in evidence))


def _reported_size(entry: Mapping[str, Any]) -> ReportedSize:
    day = date.fromisoformat(entry["study_date"]) if entry["study_date"] else None
    if not entry["present"]:
        return ReportedSize(entry["study_uid"], day, entry["same_models"])
    error = 1 + entry["volume_error_percent"] / 100
    return ReportedSize(
        entry["study_uid"], day, entry["same_models"], entry["change_since"], error, **_sizes(entry)
    )


def _sizes(entry: Mapping[str, Any]) -> dict[str, Any]:
    lengths = (
        "long_axis_mm",
        "short_axis_mm",
        "mean_diameter_mm",
        "solid_part_mm",
        "solid_part_mean_diameter_mm",
    )
    return {key: entry[key] for key in ("texture", *lengths, "volume_mm3")}
