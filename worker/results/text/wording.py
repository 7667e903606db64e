"""The words that every form of a result uses for the whole study, so that no two can disagree."""

from collections import Counter
from collections.abc import Sequence

from worker import __version__
from worker.cad.nodule import Certainty, Nodule
from worker.guidelines.advice import Advice, NoduleAdvice
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import PRODUCT, Predecessor
from worker.results.findings import Findings
from worker.results.text import lesions

DISCLAIMER = "Unverified output of research software, which is not a cleared medical device."
_SIGNED_DISCLAIMER = "Made with research software, which is not a cleared medical device."
SUSPICION_MEANS = (
    "Suspicion predicts how radiologists would rate the look of a nodule, not the risk of cancer."
)
NOT_SEARCHED = (
    "The mediastinum, lymph nodes, central airways, heart, vessels, chest wall, bones and abdomen were not "
    "searched, nor were the lungs for diffuse disease."
)
_NOT_COVERED = (
    "This report is of lung nodules, masses and large opacities, and is no report of the whole scan."
)


def headline(findings: Findings) -> str:
    """State the outcome in a few words. Only a study that `is_clear` is said to have no nodules."""
    if findings.withdrawn:
        return "Result withdrawn"
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return "Not analysed"
    found = "confirmed" if findings.verdicts and findings.verdicts.is_complete else "found"
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        return f"Partly analysed: {count(findings)} {found}" if findings.has_marks else "Partly analysed"
    if findings.has_clear_lungs and findings.lost_nodules:
        return "No marks, but an earlier nodule to check"
    if findings.has_clear_lungs:
        return "No nodules found" if findings.is_clear else "No nodules, but another significant finding"
    return f"{count(findings)} {found}"


def count(findings: Findings) -> str:
    """Count what was found, as in "1 mass, 1 opacity, 2 likely nodules and 1 possible nodule"."""
    counts = Counter((each.is_mass, each.certainty) for each in findings.nodules)
    likely = "likely " if any(each.certainty is Certainty.POSSIBLE for each in findings.nodules) else ""
    parts = (
        (counts[True, Certainty.LIKELY], f"{likely}mass", f"{likely}masses"),
        (counts[True, Certainty.POSSIBLE], "possible mass", "possible masses"),
        (len(findings.opacities), "opacity", "opacities"),
        (counts[False, Certainty.LIKELY], f"{likely}nodule", f"{likely}nodules"),
        (counts[False, Certainty.POSSIBLE], "possible nodule", "possible nodules"),
    )
    return listed([counted(number, one, many) for number, one, many in parts if number])


def counted(number: int, one: str, many: str) -> str:
    """Put a number before the singular or the plural."""
    return f"{number} {one if number == 1 else many}"


def listed(phrases: Sequence[str]) -> str:
    """Join phrases as in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))


def meaning(findings: Findings) -> str:
    """Give the sentence under the headline."""
    if findings.withdrawn:
        return f"This is not a negative result. Do not use any earlier {PRODUCT} result in this study."
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return "This is not a negative result. The lungs were not searched for nodules."
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        nothing = "No mark was confirmed" if findings.verdicts else "Nothing was marked"
        seen = "There may be more" if findings.has_marks else f"{nothing}, but there may be nodules"
        return f"{seen} in what was not analysed. {signed(findings)}".rstrip()
    if findings.signature:
        return signed(findings)
    if findings.opacities:
        return "An opacity may be, or hide, a tumour. Each mark needs a radiologist's confirmation."
    if any(each.certainty is Certainty.POSSIBLE for each in findings.nodules):
        return "Each mark needs a radiologist's confirmation. Possible means a confidence under 50 %."
    if findings.nodules:
        return "Each mark needs a radiologist's confirmation."
    if findings.lost_nodules:
        return "A nodule that a reader confirmed in the prior was not found again. Look at its place."
    return "The lungs were searched for nodules of 3 mm or more, masses and large opacities."


def signed(findings: Findings) -> str:
    """Say who has verified the findings, and when, if anyone has."""
    if not (signature := findings.signature):
        return ""
    return f"Reviewed and signed by {signature.reader} on {signature.signed_at:%Y-%m-%d at %H:%M %z}."


def invitation(findings: Findings) -> str:
    """Tell the reader of a result that has not been reviewed that it can be."""
    if findings.verdicts or findings.status is AnalysisStatus.NOT_ANALYSED:
        return ""
    return f"A reader can confirm, reject, add or correct marks, and sign, on a {PRODUCT} node's review page."


def disclaimer(findings: Findings) -> str:
    """Say what made the result, and that it is unverified unless it is signed."""
    return _SIGNED_DISCLAIMER if findings.signature else DISCLAIMER


def not_searched(findings: Findings) -> str:
    """Say what a result does not speak for. A reader may have looked further than the software."""
    return _NOT_COVERED if findings.verdicts else NOT_SEARCHED


def not_pictured(findings: Findings) -> str:
    """Say how many marks, other than those under 4 mm, have no picture, if any."""
    shown = len(findings.pictured_nodules) + len(findings.pictured_opacities)
    more = len(findings.listed_nodules) + len(findings.opacities) - shown
    return f"The {shown} most significant are shown; the structured report lists {more} more." if more else ""


def replaces(findings: Findings, predecessor: Predecessor | None) -> str:
    """Say which earlier result this one replaces, if any."""
    if predecessor is None:
        return ""
    earlier = f"the result of {predecessor.issued:%Y-%m-%d %H:%M:%S}"
    if findings.withdrawn:  # what it said may be another patient's
        return f"Withdraws {earlier}, with its measurements, outlines and marks."
    if findings.signature:  # what it said may have been rejected
        return f"Replaces {earlier}."
    return f"Replaces {earlier} ({predecessor.headline})."


def version(findings: Findings) -> str:
    """Name the release, and the weights if any ran."""
    return (
        f"Version {__version__}, models {findings.model_digest}"
        if findings.model_digest
        else f"Version {__version__}"
    )


def series(scan: Scan) -> str:
    """Describe the analysed series: its number, description, images and slice thickness."""
    stack = scan.stack
    number = "Unnumbered series" if stack.series_number is None else f"Series {stack.series_number}"
    title = f"{number} ({stack.description})" if stack.description else number
    if others := len(stack.other_series_uids):
        title += f" and {others} more series"
    return f"{title}, {len(stack.slices)} images of {stack.thickness_mm:.3g} mm"


def advice_title(advice: Advice) -> str:
    """Name the guideline, and the study's category if it has one."""
    category = ", ".join(filter(None, (advice.category, advice.modifier and f"modifier {advice.modifier}")))
    return f"{advice.guideline.label}: {category}" if category else advice.guideline.label


def advice_basis(findings: Findings) -> str:
    """Name the rule that set the study's advice, and the nodule that it applied to."""
    if (advice := findings.advice) is None:
        return ""
    set_by = f" Set by {lesions.name(findings.driver).lower()}." if findings.driver else ""
    return f"Rule: {advice.rule.rstrip('.')}.{set_by}"


def advice_for(findings: Findings, nodule: Nodule) -> NoduleAdvice | None:
    """Find the advice for one nodule."""
    entries = findings.advice.nodules if findings.advice else ()
    return next((entry for entry in entries if entry.number == nodule.number), None)


def nodule_basis(advice: NoduleAdvice, is_confirmed: bool = False) -> str:
    """Name the rule behind a nodule's advice, and its Brock risk."""
    sentences = [f"Rule: {advice.rule.rstrip('.')}."]
    if not advice.counted:
        sentences.append("This mark is too uncertain to bear on the advice for the study.")
    if risk := advice.brock:
        assumed = f", assuming {listed(risk.assumptions)}" if risk.assumptions else ""
        condition = "" if is_confirmed else ", if confirmed"
        sentences.append(f"Brock risk of cancer{condition}: {100 * risk.estimate:.1f} %{assumed}.")
    return " ".join(sentences)
