"""The words, roundings and colours that every form of a result shares, so that no two can disagree."""

from worker.cad.nodule import Nodule, Texture
from worker.guidelines.advice import Advice, NoduleAdvice
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import Predecessor
from worker.results.findings import Findings
from worker.results.placement import image_number

DISCLAIMER = "Unverified output of research software, which is not a cleared medical device."
SUSPICION_MEANS = (
    "Suspicion predicts how radiologists would rate the look of a nodule, not the risk of cancer."
)
DEGREES = (
    "highly unlikely",
    "moderately unlikely",
    "indeterminate",
    "moderately suspicious",
    "highly suspicious",
)

PICTURED = 10
LUNG_WINDOW_HU = (-600, 1500)

# Light enough to carry a dark number and to show on lung, and as far apart as ten colours get.
_COLOURS = (
    (255, 122, 69),
    (56, 199, 255),
    (255, 219, 77),
    (240, 119, 255),
    (94, 227, 128),
    (143, 150, 255),
    (255, 133, 168),
    (64, 232, 210),
    (197, 232, 74),
    (222, 178, 135),
)

COLUMNS = (
    "No.",
    "Location",
    "Texture",
    "Axes, mm",
    "Mean, mm",
    "Volume, mm³",
    "Image",
    "Confidence",
    "Suspicion",
)


def colour(number: int) -> tuple[int, int, int]:
    return _COLOURS[(number - 1) % len(_COLOURS)]


def name(nodule: Nodule) -> str:
    return f"{'Mass' if nodule.is_mass else 'Nodule'} {nodule.number}"


def count(findings: Findings) -> str:
    """Such as "1 mass and 2 nodules"."""
    masses = sum(nodule.is_mass for nodule in findings.nodules)
    kinds = (masses, "mass", "masses"), (len(findings.nodules) - masses, "nodule", "nodules")
    return " and ".join(f"{n} {one if n == 1 else many}" for n, one, many in kinds if n)


def headline(findings: Findings) -> str:
    """Only a study that was analysed whole is ever said to have no nodules."""
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return "Not analysed"
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        return f"Partly analysed: {count(findings)} found" if findings.nodules else "Partly analysed"
    return f"{count(findings) or 'No nodules'} found"


def meaning(findings: Findings) -> str:
    """The sentence under the headline."""
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return "This is not a negative result. The lungs were not searched for nodules."
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        seen = "There may be more" if findings.nodules else "Nothing was marked, but there may be nodules"
        return f"{seen} in what was not analysed."
    if findings.nodules:
        return "Each mark needs a radiologist's confirmation."
    return "The lungs were searched for nodules of 3 mm or more."


def not_pictured(findings: Findings) -> str:
    more = len(findings.nodules) - PICTURED
    return f"The {PICTURED} most significant are shown; the structured report lists {more} more." * (more > 0)


def replaces(predecessor: Predecessor | None) -> str:
    if predecessor is None:
        return ""
    return f"Replaces the result of {predecessor.issued:%Y-%m-%d %H:%M:%S} ({predecessor.headline})."


def series(scan: Scan) -> str:
    stack = scan.stack
    number = "Series" if stack.series_number is None else f"Series {stack.series_number}"
    title = f"{number} ({stack.description})" if stack.description else number
    return f"{title}, {len(stack.slices)} images of {stack.thickness_mm:.3g} mm"


def place(nodule: Nodule) -> str:
    return f"{nodule.location.side.title()} {nodule.location.zone} zone"


def kind(nodule: Nodule) -> str:
    character = nodule.character
    return character.texture.capitalize() + " mass" * nodule.is_mass + ", calcified" * character.calcified


def axes(nodule: Nodule) -> str:
    return f"{nodule.measurements.long_axis.length_mm:.1f} × {nodule.measurements.short_axis.length_mm:.1f}"


def label(nodule: Nodule) -> str:
    """Short enough to stand beside the nodule on an image."""
    text = f"{name(nodule)}: {nodule.character.texture}, {nodule.measurements.mean_diameter_mm:.1f} mm"
    return f"{text}, {nodule.change}" if nodule.change else text


def confidence(nodule: Nodule) -> str:
    return f"{min(100 * nodule.confidence, 99):.0f} %"  # no mark is certain


def suspicion(nodule: Nodule) -> str:
    return f"{nodule.character.suspicion:.1f} of 5"


def degrees(nodule: Nodule) -> str:
    chances = zip(DEGREES, nodule.character.suspicion_degrees, strict=True)
    return ", ".join(f"{degree} {100 * chance:.0f} %" for degree, chance in chances)


def columns(findings: Findings) -> tuple[str, ...]:
    return (*COLUMNS, "Change") if any(nodule.history for nodule in findings.nodules) else COLUMNS


def change(nodule: Nodule) -> str:
    return nodule.change or "not compared"


def row(nodule: Nodule, scan: Scan) -> tuple[str, ...]:
    """A line of the table whose headings are `columns`."""
    return (
        str(nodule.number),
        place(nodule),
        kind(nodule),
        axes(nodule),
        f"{nodule.measurements.mean_diameter_mm:.1f}",
        f"{nodule.measurements.volume_mm3:.0f}",
        image(nodule, scan),
        confidence(nodule),
        suspicion(nodule),
        *([change(nodule).capitalize()] if nodule.history else []),
    )


def facts(nodule: Nodule, scan: Scan) -> dict[str, str]:
    measured, character = nodule.measurements, nodule.character
    solid_part = {"Solid part": f"{character.solid_part_mm:.1f} mm"}
    return {
        "Axes": f"{axes(nodule)} mm",
        "Mean diameter": f"{measured.mean_diameter_mm:.1f} mm",
        **(solid_part if character.texture is Texture.PART_SOLID else {}),
        "Volume": f"{measured.volume_mm3:.0f} mm³",
        "Mean attenuation": f"{round(measured.mean_hu)} HU",
        "Calcified": "yes" if character.calcified else "no",
        "Touches the pleura": "yes" if nodule.location.touches_pleura else "no",
        "Image": image(nodule, scan),
        "Confidence": confidence(nodule),
        "Radiologists' suspicion": suspicion(nodule),
    }


def advice_title(advice: Advice) -> str:
    return f"{advice.guideline.label}: {advice.category}" if advice.category else advice.guideline.label


def advice_basis(findings: Findings) -> str:
    """The rule that fired, and the nodule that fired it."""
    if (advice := findings.advice) is None:
        return ""
    drivers = [f" Set by {name(each).lower()}." for each in findings.nodules if each.number == advice.driver]
    return f"Rule: {advice.rule.rstrip('.')}." + "".join(drivers)


def advice_for(findings: Findings, nodule: Nodule) -> NoduleAdvice | None:
    entries = findings.advice.nodules if findings.advice else ()
    return next((entry for entry in entries if entry.number == nodule.number), None)


def nodule_basis(advice: NoduleAdvice) -> str:
    sentences = [f"Rule: {advice.rule.rstrip('.')}."]
    if not advice.counted:
        sentences.append("This mark is too uncertain to bear on the advice for the study.")
    if advice.brock:
        unknown = f" (unknown: {', '.join(advice.brock.unknown)})" if advice.brock.unknown else ""
        sentences.append(f"Brock risk of cancer, if confirmed: {advice.brock}{unknown}.")
    return " ".join(sentences)


def image(nodule: Nodule, scan: Scan) -> str:
    number = image_number(scan, nodule)
    return f"z {nodule.measurements.center_mm[2]:.0f}" if number is None else str(number)
