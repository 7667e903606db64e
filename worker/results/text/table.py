"""The list of marks, as the summary, the web page and the terminal show it."""

from worker.cad.nodule import Certainty, Nodule, Opacity
from worker.intake.scan import Scan
from worker.results.findings import LARGE_MM, SMALL_MM, Findings
from worker.results.text import lesions

_MOST_DESCRIBED = 4  # small marks whose places fit on one line
TEXT_COLUMNS = ("No.", "Location", "Texture", "Reader", "Change")
_COLUMNS = (
    "No.",
    "Location",
    "Texture",
    "Axes, mm",
    "Mean, mm",
    "Volume, mm³",
    "Image",
)


def columns(findings: Findings) -> tuple[str, ...]:
    """Give the headings of the table of nodules."""
    headings = (*_COLUMNS, *(("Reader",) if findings.signature else ("Confidence", "Suspicion")))
    return (*headings, "Change") if any(nodule.history for nodule in findings.nodules) else headings


def row(findings: Findings, nodule: Nodule, scan: Scan) -> dict[str, str]:
    """Give a nodule's cells, by their headings in `columns`."""
    is_unsure = len(nodule.location.lobes) > 1
    cells = (
        str(nodule.number),
        lesions.short_location(nodule) if is_unsure else lesions.location(nodule).capitalize(),
        lesions.appearance(nodule),
        lesions.axes(nodule),
        f"{nodule.size.mean_diameter_mm:.1f}",
        f"{nodule.size.volume_mm3:.0f}",
        lesions.image(nodule, scan),
        *(
            [lesions.reading(nodule)]
            if findings.signature
            else [lesions.confidence(nodule), lesions.suspicion(nodule)]
        ),
        (nodule.change or "not compared").capitalize(),
    )
    return dict(zip(columns(findings), cells, strict=False))


def is_dimmed(nodule: Nodule) -> bool:
    """Tell whether a row is dim: a possible mark's is, unless it is large enough to bear on the advice."""
    return lesions.is_possible(nodule) and nodule.measurements.longest_diameter_mm < LARGE_MM


def opacity_line(opacity: Opacity, scan: Scan) -> str:
    """Give the line that follows an opacity's letter."""
    volume, image = lesions.opacity_volume(opacity), lesions.image(opacity, scan)
    return f"{lesions.opacity_subtitle(opacity)}  ·  {volume.capitalize()}  ·  Image {image}"


def small_marks_line(findings: Findings, scan: Scan) -> str:
    """Give the one line that the marks under 4 mm share, if there are any."""
    small, entries = findings.small_nodules, []
    if len(small) > _MOST_DESCRIBED:
        for certainty in Certainty:
            if numbers := [str(each.number) for each in small if each.certainty is certainty]:
                entries.append(f"{'' if findings.signature else certainty} no. {', '.join(numbers)}".lstrip())
        return f"{len(small)} under {SMALL_MM} mm, detailed in the structured report: {'; '.join(entries)}"
    for nodule in small:
        details: list[str] = [] if findings.signature else [nodule.certainty]
        details += [lesions.short_location(nodule), f"image {lesions.image(nodule, scan)}"]
        if nodule.change:
            details.append(lesions.change(nodule))
        entries.append(f"no. {nodule.number} ({', '.join(details)})")
    return f"{len(entries)} under {SMALL_MM} mm: {', '.join(entries)}" if entries else ""
