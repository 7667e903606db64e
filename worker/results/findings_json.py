"""Findings as plain data, for `findings.json`. Later releases add keys and change none."""

from dataclasses import asdict
from typing import Any

from worker import __version__
from worker.cad.measurement.growth import doubling_time, size_difference
from worker.cad.nodule import Characteristics, Location, Nodule, Opacity
from worker.guidelines.advice import Advice, NoduleAdvice
from worker.intake.scan import Scan
from worker.priors.outcome import Comparison
from worker.priors.stored import earlier_verdict_json, history_json
from worker.priors.tracking import tracking_uid
from worker.results.findings import Findings
from worker.results.placement import image_number, image_of, key_image
from worker.results.review_json import confirmation_json, review_json
from worker.results.text import changes, lesions, wording
from worker.results.text.report_text import report_text

_PRIOR_KEYS = (
    *("center_mm", "confidence", "side", "zone", "image", "texture"),
    *("certainty", "lobe", "lobes", "location"),
    *("long_axis_mm", "short_axis_mm", "mean_diameter_mm", "solid_part_mm", "volume_mm3", "mean_hu"),
)


def findings_json(findings: Findings, scan: Scan | None = None) -> dict[str, Any]:
    """Turn findings into the content of `findings.json`. Without `scan`, each nodule's `image` is null."""
    return {
        "status": findings.status.value,
        "headline": wording.headline(findings),
        "clear": findings.is_clear,
        "reasons": list(findings.reasons),
        "notes": list(findings.notes),
        "study_uid": findings.study_uid,
        "series_uid": findings.series_uid,
        "software_version": __version__,
        "method": findings.method,
        "model_digest": findings.model_digest,
        "scanner": findings.scanner and asdict(findings.scanner),
        "verified": findings.signature is not None,
        "review": findings.verdicts and review_json(findings.verdicts),
        "report_text": asdict(report_text(findings, scan)),
        "advice": findings.advice and _study_advice(findings.advice),
        "comparison": findings.comparison and _comparison(findings, findings.comparison, scan),
        "nodules": [
            _nodule(each, scan, wording.advice_for(findings, each)) | _history(findings, each)
            for each in findings.nodules
        ],
        "opacities": [_opacity(letter, each, scan) for letter, each in findings.lettered_opacities.items()],
    }


def _comparison(findings: Findings, comparison: Comparison, scan: Scan | None) -> dict[str, Any]:
    prior = comparison.scan
    return {
        "status": comparison.status.value,
        "headline": changes.title(comparison),
        "summary": changes.tally(findings, comparison),
        "study_uid": prior and prior.stack.study_uid,
        "series_uid": prior and prior.stack.series_uid,
        "study_date": comparison.day and comparison.day.isoformat(),
        "interval_days": comparison.days,
        "other_study_dates": [day.isoformat() for day in comparison.other_days],
        "cautions": list(comparison.cautions),
        "gone": [_prior_nodule(each.before, prior) for each in comparison.absent if each.gone],
        "not_shown": [_prior_nodule(each.before, prior) for each in comparison.absent if not each.gone],
        "still_rejected": [
            _prior_nodule(each, scan) | _history(findings, each) for each in comparison.still_rejected
        ],
    }


def _history(findings: Findings, nodule: Nodule) -> dict[str, Any]:
    found: dict[str, Any] = {"tracking_uid": str(tracking_uid(findings.series_uid or "", nodule))}
    found |= {"history": history_json(nodule), "earlier_verdict": earlier_verdict_json(nodule)}
    if not (nodule.history and findings.comparison):
        return found
    found |= {"change": nodule.change and nodule.change.value, "prior": None}
    if before := nodule.before:
        change = size_difference(before, nodule, nodule.history.error)
        time = doubling_time(nodule, findings.comparison.days)
        found["prior"] = _prior_nodule(before, findings.comparison.scan) | {
            "diameter_change_mm": _rounded(change.diameter_mm, 1),
            "volume_change_percent": round(change.volume_percent),
            "volume_error_percent": round(change.error_percent),
            "doubling_time": time and {name: round(days) for name, days in time._asdict().items()},
        }
    return found


def _prior_nodule(nodule: Nodule, prior: Scan | None) -> dict[str, Any]:
    whole = _nodule(nodule, prior, None)
    return {key: whole[key] for key in _PRIOR_KEYS}


def _nodule(nodule: Nodule, scan: Scan | None, advice: NoduleAdvice | None) -> dict[str, Any]:
    measured, character = nodule.measurements, nodule.character
    return {
        "number": nodule.number,
        "kind": lesions.noun(nodule),
        "center_mm": [_rounded(x, 2) for x in measured.center_mm],
        "confidence": _rounded(nodule.confidence, 3),
        "certainty": nodule.certainty.value,
        **_place(nodule, nodule.location),
        "zone": nodule.location.zone.value,
        "touches_pleura": bool(nodule.location.touches_pleura),
        "image": scan and _image(nodule, scan),
        "long_axis_mm": _rounded(measured.long_axis.length_mm, 1),
        "short_axis_mm": _rounded(measured.short_axis.length_mm, 1),
        "mean_diameter_mm": _rounded(measured.mean_diameter_mm, 1),
        "longest_diameter_mm": _rounded(measured.longest_diameter_mm, 1),
        "equivalent_diameter_mm": _rounded(measured.equivalent_diameter_mm, 1),
        "volume_mm3": round(measured.volume_mm3),
        "mean_hu": round(measured.mean_hu),
        "core_hu": None if measured.core_hu is None else round(measured.core_hu),
        "texture": character.texture.value,
        "solid_part_mm": _rounded(character.solid_part_mm, 1),
        "solid_part_mean_diameter_mm": _rounded(nodule.size.solid_mean_diameter_mm, 1),
        "form": [form.value for form in character.form],
        "calcified": bool(character.calcified),
        "ratings": {name: _rounded(rating, 1) for name, rating in character.ratings.items()},
        "radiologist_suspicion": _suspicion(character),
        "advice": advice and _nodule_advice(advice),
        **confirmation_json(nodule),
    }


def _suspicion(character: Characteristics) -> dict[str, Any] | None:
    if not character.suspicion_degrees:  # a ball that a reader has placed
        return None
    degrees = [_rounded(chance, 3) for chance in character.suspicion_degrees]
    return {"expected": _rounded(character.suspicion, 1), "degrees": degrees}


def _opacity(letter: str, opacity: Opacity, scan: Scan | None) -> dict[str, Any]:
    return {
        "letter": letter,
        "kind": opacity.kind.value,
        "center_mm": [_rounded(x, 2) for x in opacity.center_mm],
        **_place(opacity, opacity),
        "volume_ml": _rounded(opacity.volume_ml, 1),
        "image": scan and _image(opacity, scan),
    }


def _place(lesion: Nodule | Opacity, place: Location | Opacity) -> dict[str, Any]:
    lobes = [lobe.value for lobe in place.lobes]
    return {
        "side": place.side.value,
        "lobe": lobes[0] if len(lobes) == 1 else None,
        "lobes": lobes,
        "location": lesions.location(lesion).capitalize(),
    }


def _image(lesion: Nodule | Opacity, scan: Scan) -> dict[str, Any]:
    source = key_image(scan, lesion)
    reference, frame = image_of(source)
    return {
        "number": image_number(source),
        "series_uid": reference.series_uid,
        "sop_instance_uid": reference.sop_instance_uid,
        "frame": frame,
    }


def _study_advice(advice: Advice) -> dict[str, Any]:
    return {
        "guideline": advice.guideline.value,
        "applies": advice.applies,
        "category": advice.category,
        "modifier": advice.modifier,
        "urgency": int(advice.priority),
        "action": advice.action,
        "rule": advice.rule,
        "driver": advice.driver,
        "scope": advice.scope,
        "caveats": list(advice.caveats),
        "reason": advice.reason,
        "if_rejected": advice.if_rejected and asdict(advice.if_rejected),
    }


def _nodule_advice(advice: NoduleAdvice) -> dict[str, Any]:
    brock = advice.brock
    return {
        "category": advice.category,
        "action": advice.action,
        "rule": advice.rule,
        "counted": bool(advice.counted),
        "options": [asdict(option) for option in advice.options],
        "brock_risk": brock
        and {
            "estimate": _rounded(brock.estimate, 4),
            "assumptions": list(brock.assumptions),
            "low": _rounded(brock.low, 4),
            "high": _rounded(brock.high, 4),
            "unknown": list(brock.unknown),
        },
    }


def _rounded(value: float, digits: int) -> float:
    return round(float(value), digits)
