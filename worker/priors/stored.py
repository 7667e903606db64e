"""A nodule's dated sizes as `findings.json` keeps them, for readers and for the patient's next study."""

from typing import Any

from worker.cad.nodule import Nodule, Observation


def history_json(nodule: Nodule) -> list[dict[str, Any]]:
    """Give the `history` of a nodule in `findings.json`: an entry for each earlier scan, oldest first."""
    return [_observation_json(each) for each in nodule.observations]


def earlier_verdict_json(nodule: Nodule) -> dict[str, Any] | None:
    """Give the `earlier_verdict` of a nodule in `findings.json`, with the evidence that its reader had."""
    if not (verdict := nodule.earlier_verdict):
        return None
    return {
        "verdict": "accepted" if verdict.is_confirmed else "rejected",
        "date": verdict.day.isoformat(),
        "confidence": verdict.confidence,
        "texture": verdict.texture,
        "mean_diameter_mm": verdict.mean_diameter_mm,
        "solid_part_mm": verdict.solid_part_mm,
        "volume_mm3": verdict.volume_mm3,
    }


def _observation_json(observation: Observation) -> dict[str, Any]:
    size = observation.size
    return {
        "study_uid": observation.study_uid,
        "study_date": observation.day and observation.day.isoformat(),
        "interval_days": observation.days,
        "present": size is not None,
        "texture": size and size.texture.value,
        "long_axis_mm": size and round(size.long_axis_mm, 1),
        "short_axis_mm": size and round(size.short_axis_mm, 1),
        "mean_diameter_mm": size and round(size.mean_diameter_mm, 1),
        "solid_part_mm": size and round(size.solid_long_axis_mm, 1),
        "solid_part_mean_diameter_mm": size and round(size.solid_mean_diameter_mm, 1),
        "volume_mm3": size and round(size.volume_mm3),
        "change_since": observation.change.value,
        "volume_error_percent": size and round(100 * (observation.error - 1)),
        "same_models": observation.same_models,
    }
