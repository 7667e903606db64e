"""The words, roundings and colours that every form of a result shares, so that no two can disagree."""

from worker.cad.nodule import Nodule, Texture
from worker.guidelines.advice import Advice, NoduleAdvice
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import PRODUCT, Predecessor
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
    """Return the colour of the nodule with this number."""
    return _COLOURS[(number - 1) % len(_COLOURS)]


def name(nodule: Nodule) -> str:
    """Name a nodule, as in "Mass 1" or "Nodule 2"."""
    return f"{'Mass' if nodule.is_mass else 'Nodule'} {nodule.number}"


def count(findings: Findings) -> str:
    """Count what was found, as in "1 mass and 2 nodules"."""
    masses = sum(nodule.is_mass for nodule in findings.nodules)
    counts = (masses, "mass", "masses"), (len(findings.nodules) - masses, "nodule", "nodules")
    return " and ".join(f"{n} {one if n == 1 else many}" for n, one, many in counts if n)


def headline(findings: Findings) -> str:
    """State the outcome in a few words. Only a study analysed whole is said to have no nodules."""
    if findings.withdrawn:
        return "Result withdrawn"
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return "Not analysed"
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        return f"Partly analysed: {count(findings)} found" if findings.nodules else "Partly analysed"
    return f"{count(findings) or 'No nodules'} found"


def meaning(findings: Findings) -> str:
    """Give the sentence under the headline."""
    if findings.withdrawn:
        return f"This is not a negative result. Do not use any earlier {PRODUCT} result in this study."
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return "This is not a negative result. The lungs were not searched for nodules."
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        seen = "There may be more" if findings.nodules else "Nothing was marked, but there may be nodules"
        return f"{seen} in what was not analysed."
    if findings.nodules:
        return "Each mark needs a radiologist's confirmation."
    return "The lungs were searched for nodules of 3 mm or more."


def not_pictured(findings: Findings) -> str:
    """Say how many nodules have no picture, if any."""
    more = len(findings.nodules) - PICTURED
    return (
        f"The {PICTURED} most significant are shown; the structured report lists {more} more."
        if more > 0
        else ""
    )


def replaces(findings: Findings, predecessor: Predecessor | None) -> str:
    """Say which earlier result this one replaces, if any."""
    if predecessor is None:
        return ""
    earlier = f"the result of {predecessor.issued:%Y-%m-%d %H:%M:%S}"
    if findings.withdrawn:  # what it said may be another patient's
        return f"Withdraws {earlier}, with its measurements, outlines and marks."
    return f"Replaces {earlier} ({predecessor.headline})."


def series(scan: Scan) -> str:
    """Describe the analysed series: its number, description, images and slice thickness."""
    stack = scan.stack
    number = "Series" if stack.series_number is None else f"Series {stack.series_number}"
    title = f"{number} ({stack.description})" if stack.description else number
    return f"{title}, {len(stack.slices)} images of {stack.thickness_mm:.3g} mm"


def location(nodule: Nodule) -> str:
    """Say where in the lungs a nodule lies."""
    return f"{nodule.location.side.title()} {nodule.location.zone} zone"


def appearance(nodule: Nodule) -> str:
    """Describe a nodule's texture and calcification."""
    character = nodule.character
    text = f"{character.texture.capitalize()} mass" if nodule.is_mass else character.texture.capitalize()
    return f"{text}, calcified" if character.calcified else text


def axes(nodule: Nodule) -> str:
    """Give a nodule's long and short axes, in mm."""
    return f"{nodule.measurements.long_axis.length_mm:.1f} × {nodule.measurements.short_axis.length_mm:.1f}"


def label(nodule: Nodule) -> str:
    """Describe a nodule briefly enough to stand beside it on an image."""
    text = f"{name(nodule)}: {nodule.character.texture}, {nodule.measurements.mean_diameter_mm:.1f} mm"
    return f"{text}, {nodule.change}" if nodule.change else text


def confidence(nodule: Nodule) -> str:
    """Give the probability that a mark is a nodule."""
    return f"{min(100 * nodule.confidence, 99):.0f} %"  # no mark is certain


def suspicion(nodule: Nodule) -> str:
    """Give the predicted radiologists' suspicion."""
    return f"{nodule.character.suspicion:.1f} of 5"


def degrees(nodule: Nodule) -> str:
    """List the chance of each degree of suspicion."""
    chances = zip(DEGREES, nodule.character.suspicion_degrees, strict=True)
    return ", ".join(f"{degree} {100 * chance:.0f} %" for degree, chance in chances)


def columns(findings: Findings) -> tuple[str, ...]:
    """Give the headings of the table of nodules."""
    return (*COLUMNS, "Change") if any(nodule.history for nodule in findings.nodules) else COLUMNS


def change(nodule: Nodule) -> str:
    """Name a nodule's change since the prior."""
    return nodule.change or "not compared"


def row(nodule: Nodule, scan: Scan) -> tuple[str, ...]:
    """Give a nodule's cells in the table whose headings are `columns`."""
    return (
        str(nodule.number),
        location(nodule),
        appearance(nodule),
        axes(nodule),
        f"{nodule.measurements.mean_diameter_mm:.1f}",
        f"{nodule.measurements.volume_mm3:.0f}",
        image(nodule, scan),
        confidence(nodule),
        suspicion(nodule),
        *([change(nodule).capitalize()] if nodule.history else []),
    )


def facts(nodule: Nodule, scan: Scan) -> dict[str, str]:
    """List a nodule's measurements, by name, for the panel beside its pictures."""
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
    """Name the guideline, and the study's category if it has one."""
    return f"{advice.guideline.label}: {advice.category}" if advice.category else advice.guideline.label


def advice_basis(findings: Findings) -> str:
    """Name the rule that set the study's advice, and the nodule that it applied to."""
    if (advice := findings.advice) is None:
        return ""
    drivers = [f" Set by {name(each).lower()}." for each in findings.nodules if each.number == advice.driver]
    return f"Rule: {advice.rule.rstrip('.')}." + "".join(drivers)


def advice_for(findings: Findings, nodule: Nodule) -> NoduleAdvice | None:
    """Find the advice for one nodule."""
    entries = findings.advice.nodules if findings.advice else ()
    return next((entry for entry in entries if entry.number == nodule.number), None)


def nodule_basis(advice: NoduleAdvice) -> str:
    """Name the rule behind a nodule's advice, and its Brock risk."""
    sentences = [f"Rule: {advice.rule.rstrip('.')}."]
    if not advice.counted:
        sentences.append("This mark is too uncertain to bear on the advice for the study.")
    if advice.brock:
        unknown = f" (unknown: {', '.join(advice.brock.unknown)})" if advice.brock.unknown else ""
        sentences.append(f"Brock risk of cancer, if confirmed: {advice.brock}{unknown}.")
    return " ".join(sentences)


def image(nodule: Nodule, scan: Scan) -> str:
    """Give the number of a nodule's key image, or its z position if images are not numbered."""
    number = image_number(scan, nodule)
    return f"z {nodule.measurements.center_mm[2]:.0f}" if number is None else str(number)
