"""The words for a comparison with a prior, which every form of a result shares."""

from collections import Counter
from collections.abc import Iterator

from worker.cad.measurement.growth import doubling_time, size_difference
from worker.cad.nodule import LIKELY, Change, Nodule
from worker.priors.outcome import Comparison
from worker.protocol.findings import PriorStatus
from worker.results.findings import Findings
from worker.results.text import wording

NAMED_ABSENT = 6
_TITLES = {
    PriorStatus.NONE: "No prior",
    PriorStatus.NOT_AVAILABLE: "Prior not available",
    PriorStatus.NOT_COMPARED: "Not compared with the prior",
}


def title(comparison: Comparison) -> str:
    """Head the comparison: with the prior's date, or with why there is none."""
    if comparison.status is not PriorStatus.COMPARED:
        return _TITLES[comparison.status]
    return f"Compared with {comparison.day}" if comparison.day else "Compared with the prior"


def tally(findings: Findings, comparison: Comparison) -> str:
    """Count the changes, as in "1 growing, 1 gone after 183 days.", or say why nothing was compared."""
    if comparison.status is not PriorStatus.COMPARED:
        return comparison.reason
    counts = Counter(map(wording.change, findings.nodules))
    counts["gone"] = sum(each.gone for each in comparison.absent)
    parts = [f"{counts[word]} {word}" for word in (*Change, "gone", "not compared") if counts[word]]
    days = comparison.days
    interval = "" if days is None else f" after {days} {'day' if days == 1 else 'days'}"
    if not parts:
        return (
            f"Nothing to compare{interval}." if comparison.absent else f"No nodule in either scan{interval}."
        )
    return f"{', '.join(parts)}{interval}."


def absences(comparison: Comparison, most: int | None = None) -> Iterator[str]:
    """Give a sentence for each nodule of the prior that is not seen now."""
    for each in comparison.absent[:most]:
        before = each.before
        doubt = f", confidence {wording.confidence(before)}" if before.confidence < LIKELY else ""
        what = f"{before.character.texture}, {before.measurements.mean_diameter_mm:.1f} mm{doubt}"
        fate = "Gone" if each.gone else "Not shown by this scan"
        yield f"{fate}: {wording.location(before).lower()}, {what}."
    if most and (more := len(comparison.absent[most:])):
        yield f"The structured report lists {more} more."


def facts(nodule: Nodule, days: int | None) -> dict[str, str]:
    """List a nodule's measurements then and now, by name."""
    now = nodule.measurements
    if not (nodule.history and nodule.before):
        then = "not there" if nodule.change else "its place is not shown"
        return {"Then": then, "Now": f"{now.mean_diameter_mm:.1f} mm, {now.volume_mm3:.0f} mm³"}
    was = nodule.before.measurements
    error = nodule.history.error
    longer, larger, explained = size_difference(nodule.before, nodule, error)
    found = {
        "Mean diameter": f"{was.mean_diameter_mm:.1f} to {now.mean_diameter_mm:.1f} mm ({longer:+.1f})",
        "Volume": f"{was.volume_mm3:.0f} to {now.volume_mm3:.0f} mm³ ({larger:+.0f} %)",
        "Measurement error": f"{100 * (1 / error - 1):+.0f} to {explained:+.0f} %",
        "Mean attenuation": f"{round(was.mean_hu)} to {round(now.mean_hu)} HU",
    }
    if time := doubling_time(nodule, days):
        found["Doubling time"] = f"{time.days:.0f} days ({time.shortest:.0f} to {time.longest:.0f})"
    return found
