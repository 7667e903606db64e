"""What `findings.json` says of a review: who signed it, and the verdict on each mark."""

from typing import Any

from worker.cad.nodule import Nodule
from worker.results.verdicts import JudgedMark, JudgedOpacity, Origin, Verdicts


def review_json(verdicts: Verdicts) -> dict[str, Any]:
    """Give the `review` of `findings.json`. Its marks are as they were measured, before any correction."""
    signature = verdicts.signature
    return {
        "reader": signature and signature.reader,
        "account": signature and signature.account,
        "organisation": signature and signature.organisation,
        "signed_at": signature and signature.signed_at.isoformat(timespec="seconds"),
        "other_finding": verdicts.other_finding,
        "brock": verdicts.brock,
        "marks": [_mark(each) for each in verdicts.marks],
        "opacities": [_opacity(each) for each in verdicts.opacities],
    }


def confirmation_json(nodule: Nodule) -> dict[str, Any]:
    """Give the keys that a nodule gains when a reader confirms it."""
    if not (said := nodule.confirmation):
        return {}
    calls = {"lymph_node": said.lymph_node, "fat": said.fat, "suspicious": said.suspicious}
    return {
        "mark": said.mark,
        "added": said.is_added,
        "corrected": list(said.corrected),
        "calls": [name for name, is_made in calls.items() if is_made],
    }


def _mark(mark: JudgedMark) -> dict[str, Any]:
    nodule, size, is_cads = mark.measured, mark.measured.size, mark.origin is not Origin.READER
    return {
        "id": mark.id,
        "origin": mark.origin.value,
        "verdict": mark.verdict and mark.verdict.value,
        "number": mark.number,
        "confidence": round(nodule.confidence, 3) if is_cads else None,
        "certainty": nodule.certainty.value if is_cads else None,
        "center_mm": [round(x, 2) for x in nodule.measurements.center_mm],
        "long_axis_mm": round(size.long_axis_mm, 1),
        "short_axis_mm": round(size.short_axis_mm, 1),
        "mean_diameter_mm": round(size.mean_diameter_mm, 1),
        "equivalent_diameter_mm": round(nodule.measurements.equivalent_diameter_mm, 1),
        "solid_part_mm": round(size.solid_long_axis_mm, 1),
        "volume_mm3": round(size.volume_mm3),
        "texture": size.texture.value,
        "corrected": list(mark.corrections),
    }


def _opacity(judged: JudgedOpacity) -> dict[str, Any]:
    return {
        "id": judged.id,
        "verdict": judged.verdict and judged.verdict.value,
        "letter": judged.letter,
        "kind": judged.measured.kind.value,
        "center_mm": [round(x, 2) for x in judged.measured.center_mm],
        "volume_ml": round(judged.measured.volume_ml, 1),
    }
