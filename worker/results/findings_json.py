"""Findings as plain data, for `findings.json`. Later releases add keys and change none."""

from typing import Any

from worker import __version__
from worker.cad.nodule import Nodule
from worker.findings import Findings
from worker.guidelines.advice import Advice, NoduleAdvice
from worker.intake.scan import Scan
from worker.results import wording
from worker.results.placement import image_number, image_of, key_image


def findings_json(findings: Findings, scan: Scan | None = None) -> dict[str, Any]:
    """Without `scan`, each nodule's `image` is null."""
    return {
        "status": findings.status.value,
        "headline": wording.headline(findings),
        "reasons": list(findings.reasons),
        "notes": list(findings.notes),
        "study_uid": findings.study_uid,
        "series_uid": findings.series_uid,
        "software_version": __version__,
        "method": findings.method,
        "advice": findings.advice and _study_advice(findings.advice),
        "nodules": [_nodule(each, scan, wording.advice_for(findings, each)) for each in findings.nodules],
    }


def _nodule(nodule: Nodule, scan: Scan | None, advice: NoduleAdvice | None) -> dict[str, Any]:
    measured, character = nodule.measurements, nodule.character
    return {
        "number": nodule.number,
        "kind": "mass" if nodule.is_mass else "nodule",
        "center_mm": [_rounded(x, 2) for x in measured.center_mm],
        "confidence": _rounded(nodule.confidence, 3),
        "side": nodule.location.side.value,
        "zone": nodule.location.zone.value,
        "touches_pleura": bool(nodule.location.touches_pleura),
        "image": scan and _image(nodule, scan),
        "long_axis_mm": _rounded(measured.long_axis.length_mm, 1),
        "short_axis_mm": _rounded(measured.short_axis.length_mm, 1),
        "mean_diameter_mm": _rounded(measured.mean_diameter_mm, 1),
        "equivalent_diameter_mm": _rounded(measured.equivalent_diameter_mm, 1),
        "volume_mm3": round(measured.volume_mm3),
        "mean_hu": round(measured.mean_hu),
        "texture": character.texture.value,
        "solid_part_mm": _rounded(character.solid_part_mm, 1),
        "calcified": bool(character.calcified),
        "ratings": {name: _rounded(rating, 1) for name, rating in character.ratings.items()},
        "radiologist_suspicion": {
            "expected": _rounded(character.suspicion, 1),
            "degrees": [_rounded(chance, 3) for chance in character.suspicion_degrees],
        },
        "advice": advice and _nodule_advice(advice),
    }


def _image(nodule: Nodule, scan: Scan) -> dict[str, Any]:
    reference, frame = image_of(key_image(scan, nodule))
    return {
        "number": image_number(scan, nodule),
        "sop_instance_uid": reference.sop_instance_uid,
        "frame": frame,
    }


def _study_advice(advice: Advice) -> dict[str, Any]:
    return {
        "guideline": advice.guideline.value,
        "applies": advice.applies,
        "category": advice.category,
        "action": advice.action,
        "rule": advice.rule,
        "driver": advice.driver,
        "scope": advice.scope,
        "caveats": list(advice.caveats),
    }


def _nodule_advice(advice: NoduleAdvice) -> dict[str, Any]:
    brock = advice.brock
    return {
        "category": advice.category,
        "action": advice.action,
        "rule": advice.rule,
        "counted": bool(advice.counted),
        "brock_risk": brock
        and {"low": _rounded(brock.low, 4), "high": _rounded(brock.high, 4), "unknown": list(brock.unknown)},
    }


def _rounded(value: float, digits: int) -> float:
    return round(float(value), digits)
