"""The words for a comparison with earlier scans, which every form of a result shares."""

from collections import Counter
from collections.abc import Iterator

from worker.cad.measurement.growth import doubling_time, size_difference
from worker.cad.nodule import Change, Nodule, Observation, Texture
from worker.intake.scan import Scan
from worker.priors.outcome import Comparison
from worker.protocol.findings import PriorStatus
from worker.results.findings import Findings
from worker.results.text import lesions, wording

NAMED_ABSENT = 6
URGENT = (Change.GROWING, Change.NEW, Change.INDETERMINATE)
_TITLES = {
    PriorStatus.NONE: "No prior",
    PriorStatus.NOT_AVAILABLE: "Prior not available",
    PriorStatus.NOT_COMPARED: "Not compared with the prior",
}


def title(comparison: Comparison) -> str:
    """Head the comparison: with the prior's date, or with why there is none."""
    if comparison.status is not PriorStatus.COMPARED:
        return _TITLES[comparison.status]
    compared = f"Compared with {comparison.day or 'the prior'}"
    if others := len(comparison.other_days):
        return f"{compared} and {wording.counted(others, 'other scan', 'other scans')}"
    return compared


def tally(findings: Findings, comparison: Comparison) -> str:
    """Count the changes, as in "1 growing, 1 gone after 183 days.", or say why nothing was compared."""
    if comparison.status is not PriorStatus.COMPARED:
        return comparison.reason
    counts = Counter(nodule.change or "not compared" for nodule in findings.nodules)
    counts["gone"] = sum(each.gone for each in comparison.absent)
    parts = [f"{counts[word]} {word}" for word in (*Change, "gone", "not compared") if counts[word]]
    if not parts:
        parts = [
            "No nodule in either scan"
            if comparison.both_clear and findings.has_clear_lungs
            else "Nothing to compare"
        ]
    interval = "" if comparison.days is None else f" after {wording.counted(comparison.days, 'day', 'days')}"
    if any(other_baseline(nodule, comparison) for nodule in findings.nodules):
        interval = ""  # not all of them count from the prior
    opacities = " Opacities are not compared." if findings.opacities else ""
    return f"{', '.join(parts)}{interval}.{opacities}"


def absences(comparison: Comparison, most: int | None = None) -> Iterator[str]:
    """Give a sentence for each nodule of the prior that is not seen now."""
    for each in comparison.absent[:most]:
        before = each.before
        fate = "Gone" if each.gone else "Not shown by this scan"
        doubt = ", only a possible nodule then" if lesions.is_possible(before) else ""
        what = f"{before.size.texture}, {before.size.mean_diameter_mm:.1f} mm{doubt}"
        seen = f", confirmed by a reader on {before.earlier_verdict.day}" if before.earlier_verdict else ""
        yield f"{fate}: {lesions.location(before)}, {what}{seen}."
    if most and (more := len(comparison.absent[most:])):
        yield f"The structured report lists {more} more."


def still_rejected(findings: Findings, scan: Scan | None) -> str:
    """Name the marks that are left out because a reader rejected them, unless a reader has seen them now."""
    marks = findings.comparison.still_rejected if findings.comparison and not findings.verdicts else ()
    places = [
        f"{lesions.short_location(each)}, {each.size.mean_diameter_mm:.1f} mm"
        + (f", image {lesions.image(each, scan)}" if scan else "")
        for each in marks[:NAMED_ABSENT]
    ]
    if more := len(marks[NAMED_ABSENT:]):
        places.append(f"and {more} more")
    which = wording.counted(len(marks), "mark that has", "marks that have")
    return (
        f"Not reported: {which} not grown since a reader's rejection ({'; '.join(places)})." if marks else ""
    )


def earlier_verdict(nodule: Nodule, is_reported: bool = True) -> str:
    """Tell what a reader said of a mark in an earlier study and, if it was rejected, why it is back."""
    if not (verdict := nodule.earlier_verdict) or nodule.confirmation:
        return ""
    if verdict.is_confirmed:
        return f"A reader confirmed it on {verdict.day}."
    rejected = f"A reader rejected it on {verdict.day}, at {verdict.mean_diameter_mm:.1f} mm"
    if not is_reported:
        return f"{rejected}, and it has not grown."
    why = "may have changed" if nodule.change is Change.INDETERMINATE else "looks different"
    why = "has grown" if nodule.change is Change.GROWING else why
    return f"{rejected}; it is marked again because it {why}."


def returned(findings: Findings) -> Iterator[str]:
    """Give a sentence for each mark that is reported although a reader once rejected it."""
    for nodule in findings.nodules:
        if nodule.earlier_verdict and not nodule.earlier_verdict.is_confirmed and not nodule.confirmation:
            yield f"{lesions.name(nodule)}: {earlier_verdict(nodule)}"


def other_baseline(nodule: Nodule, comparison: Comparison) -> Observation | None:
    """Find the scan that a nodule's change is judged against, if that is not the prior."""
    since = nodule.history.since if nodule.history else None
    is_prior = since and comparison.scan and since.study_uid == comparison.scan.stack.study_uid
    return None if is_prior else since


def heading(nodule: Nodule, comparison: Comparison) -> str:
    """Name a nodule's change, with the date that it counts from if that is not the prior's."""
    words = lesions.change(nodule).capitalize()
    since = other_baseline(nodule, comparison)
    return f"{words} since {since.day or 'an earlier scan'}" if since else words


def facts(nodule: Nodule, comparison: Comparison) -> dict[str, str]:
    """List a nodule's measurements in the prior and now, by name."""
    now, since = nodule.size, other_baseline(nodule, comparison)
    if nodule.history and nodule.before:
        was, error = nodule.before.size, nodule.history.error
        longer, larger, explained = size_difference(nodule.before, nodule, error)
        found = {
            "Diameter": f"{was.mean_diameter_mm:.1f} to {now.mean_diameter_mm:.1f} mm ({longer:+.1f})",
            "Volume": f"{was.volume_mm3:.0f} to {now.volume_mm3:.0f} mm³",
            "Volume change": f"{larger:+.0f} %",
            "Measurement error": f"{100 * (1 / error - 1):+.0f} to {explained:+.0f} %",
            "Attenuation": f"{lesions.attenuation_hu(nodule.before)} to {lesions.attenuation_hu(nodule)} HU",
        }
        if Texture.PART_SOLID in (was.texture, now.texture):
            found["Solid part"] = f"{was.solid_mean_diameter_mm:.1f} to {now.solid_mean_diameter_mm:.1f} mm"
    else:
        then = "not seen" if nodule.change and not since else "its place is not shown"
        found = {"Then": then, "Now": f"{now.mean_diameter_mm:.1f} mm, {now.volume_mm3:.0f} mm³"}
    if since:
        found[f"On {since.day}" if since.day else "Earlier"] = _diameter(since)
    if time := doubling_time(nodule, comparison.days):
        found["Doubling time"] = f"{time.days:.0f} days ({time.shortest:.0f} to {time.longest:.0f})"
    return found


def sentence(nodule: Nodule, comparison: Comparison) -> str:
    """Tell a nodule's change, its earlier sizes and its doubling time, as a report would."""
    if nodule.change is None:
        return "Not compared, as no earlier scan shows this place."
    since = other_baseline(nodule, comparison)
    day = (since.day or "an earlier scan") if since else (comparison.day or "the prior")
    text = f"{lesions.change(nodule).capitalize()} since {day}"
    sizes = [f"{_diameter(each)} on {each.day}" for each in nodule.observations if each.day]
    if not sizes and nodule.before:
        sizes = [f"{nodule.before.size.mean_diameter_mm:.1f} mm"]
    if sizes and nodule.change is not Change.NEW:
        text += f" (previously {', '.join(sizes)})"
    time = doubling_time(nodule, comparison.days)
    text += f"; volume doubling time {time.days:.0f} days." if time else "."
    return f"{text} {earlier_verdict(nodule)}".rstrip()


def _diameter(observation: Observation) -> str:
    return f"{observation.size.mean_diameter_mm:.1f} mm" if observation.size else "not seen"
