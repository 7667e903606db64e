"""Findings and impression in a radiologist's plain style, to paste into a report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from worker.cad.nodule import Certainty, Change, Nodule, Opacity, Texture
from worker.guidelines.caveats import PARTLY_ANALYSED
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus, PriorStatus
from worker.results.findings import SMALL_MM, Findings
from worker.results.text import changes, lesions, wording

_NAMED_IN_IMPRESSION = 3
_NAMED_SMALL = 10
_TEXTURES = {Texture.SOLID: "solid", Texture.PART_SOLID: "part-solid", Texture.NON_SOLID: "ground-glass"}


@dataclass(frozen=True)
class ReportText:
    """The two sections of a report, each with one paragraph to a line."""

    findings: str
    impression: str


def report_text(findings: Findings, scan: Scan | None) -> ReportText:
    """Write the report. Our own words are ASCII, which any reporting system takes."""
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        return ReportText(
            "\n".join(findings.reasons), f"{wording.headline(findings)}. {wording.meaning(findings)}"
        )
    points = list(_impression(findings))
    if len(points) > 1:
        points = [f"{number}. {point}" for number, point in enumerate(points, 1)]
    return ReportText("\n".join(_findings(findings, scan)), "\n".join(points))


def _findings(findings: Findings, scan: Scan | None) -> Iterator[str]:
    if findings.reasons:
        yield " ".join(["Limited analysis.", *findings.reasons])
    yield from findings.notes
    comparison = findings.comparison
    if comparison:
        is_compared = comparison.status is PriorStatus.COMPARED
        yield " ".join(
            [f"{changes.title(comparison)}.", *(comparison.cautions if is_compared else [comparison.reason])]
        )
    if findings.has_clear_lungs:
        yield "No pulmonary nodule of 3 mm or more, mass or large opacity."
    yield from (_nodule(findings, each, scan) for each in findings.listed_nodules)
    for letter, opacity in findings.lettered_opacities.items():
        yield f"{lesions.opacity_name(letter)}: {_opacity(opacity)}{_image_reference(opacity, scan)}."
    if small := findings.small_nodules:
        places = [_small_nodule(each, scan) for each in small[:_NAMED_SMALL]]
        more = f"; and {len(small[_NAMED_SMALL:])} more" if small[_NAMED_SMALL:] else ""
        yield f"Under {SMALL_MM} mm: {'; '.join(places)}{more}."
    if comparison:
        yield from changes.absences(comparison)
    if rejected := changes.still_rejected(findings, scan):
        yield rejected
    if findings.other_finding:
        yield _other_finding(findings)
    yield wording.not_searched(findings)


def _other_finding(findings: Findings) -> str:
    return f"Other significant finding: {findings.other_finding.rstrip('.')}."


def _nodule(findings: Findings, nodule: Nodule, scan: Scan | None) -> str:
    size, measured = nodule.size, nodule.measurements
    sizes = [f"{size.long_axis_mm:.1f} x {size.short_axis_mm:.1f} mm", f"mean {size.mean_diameter_mm:.1f} mm"]
    if measured.longest_axis:
        sizes.append(f"{measured.longest_diameter_mm:.1f} mm in its longest plane")
    sizes.append(
        f"volume {size.volume_mm3 / 1000:.0f} ml" if nodule.is_mass else f"volume {size.volume_mm3:.0f} mm3"
    )
    sentences = [
        f"{lesions.name(nodule)}: {_lesion(nodule)}{_image_reference(nodule, scan)}, {', '.join(sizes)}."
    ]
    if size.texture is Texture.PART_SOLID:
        sentences.append(
            f"Solid component {size.solid_long_axis_mm:.1f} x {size.solid_short_axis_mm:.1f} mm."
        )
    features = [lesions.FORMS[form] for form in nodule.character.form]
    if nodule.location.touches_pleura:
        features.append("abutting the pleura")
    if features:
        sentences.append(f"{', '.join(features).capitalize()}.")
    if nodule.history and findings.comparison:
        sentences.append(changes.sentence(nodule, findings.comparison))
    return " ".join(sentences)


def _lesion(nodule: Nodule) -> str:
    texture = "calcified" if nodule.character.calcified else _TEXTURES[nodule.character.texture]
    return f"{texture} {lesions.noun(nodule)} in the {lesions.location(nodule)}"


def _small_nodule(nodule: Nodule, scan: Scan | None) -> str:
    place = f"{lesions.name(nodule).lower()}, {lesions.location(nodule)}{_image_reference(nodule, scan)}"
    return f"{place}, {lesions.change(nodule)}" if nodule.change else place


def _opacity(opacity: Opacity) -> str:
    volume = lesions.opacity_volume(opacity)
    return f"{lesions.opacity_kind(opacity)} in the {lesions.location(opacity)}, {volume}"


def _image_reference(lesion: Nodule | Opacity, scan: Scan | None) -> str:
    if scan is None:
        return ""
    is_named = scan.stack.series_number is not None and not scan.stack.other_series_uids
    series = f"series {scan.stack.series_number}, " if is_named else ""
    return f" ({series}image {lesions.image(lesion, scan)})"


def _impression(findings: Findings) -> Iterator[str]:
    if findings.has_clear_lungs and not findings.lost_nodules:
        yield "No pulmonary nodule or mass."
    for lost in findings.lost_nodules:
        what = f"{lost.size.mean_diameter_mm:.1f} mm {_lesion(lost)}"
        yield f"The {what} that a reader confirmed in the prior was not found again: check its place."
    named = _leading_nodules(findings)
    yield from (_conclusion(each) for each in named)
    if opacities := [_opacity(each) for each in findings.opacities]:
        text = "; ".join(opacities)
        yield f"{text[0].upper()}{text[1:]}. A tumour there is not excluded."
    if rest := [each for each in findings.nodules if each not in named]:
        yield _remainder(rest, are_others=bool(named))
    if findings.other_finding:
        yield _other_finding(findings)
    if findings.reasons:
        yield "Part of the lungs was not analysed, and a nodule there is not excluded."
    if advice := findings.advice:
        otherwise = [advice.if_rejected.action] if advice.if_rejected else []
        yield " ".join([f"{wording.advice_title(advice)}.", advice.action, *otherwise])
        if caveats := [each for each in advice.caveats if each != PARTLY_ANALYSED]:  # which is said above
            yield " ".join(caveats)


def _leading_nodules(findings: Findings) -> list[Nodule]:
    """Choose the nodule that sets the advice, the first, masses, and what is new or growing."""
    listed = findings.listed_nodules
    leading = [
        each
        for each in listed
        if each in (findings.driver, listed[0]) or each.is_mass or each.change in (Change.GROWING, Change.NEW)
    ]
    return sorted(leading, key=lambda each: each is not findings.driver)[:_NAMED_IN_IMPRESSION]


def _conclusion(nodule: Nodule) -> str:
    size = nodule.size
    words = ["possible"] if lesions.is_possible(nodule) else []
    if nodule.is_mass:
        words.append(f"{size.long_axis_mm:.0f} x {size.short_axis_mm:.0f} mm")
    elif size.texture is Texture.PART_SOLID:  # by its axes, as its solid component is
        words.append(f"{size.long_axis_mm:.1f} x {size.short_axis_mm:.1f} mm")
    else:
        words.append(f"{size.mean_diameter_mm:.1f} mm")
    text = " ".join([*words, _lesion(nodule), f"({lesions.identifier(nodule).lower()})"])
    details = [lesions.FORMS[form] for form in nodule.character.form]
    if nodule.is_mass and nodule.measurements.longest_axis:
        details.append(f"{nodule.measurements.longest_diameter_mm:.1f} mm in its longest plane")
    if size.texture is Texture.PART_SOLID:
        digits = 0 if nodule.is_mass else 1
        solid = f"{size.solid_long_axis_mm:.{digits}f} x {size.solid_short_axis_mm:.{digits}f} mm"
        details.append(f"with a solid component of {solid}")
    if nodule.change:
        details.append(lesions.change(nodule))
    return ", ".join([text[0].upper() + text[1:], *details]) + "."


def _remainder(nodules: list[Nodule], are_others: bool) -> str:
    parts = []
    for certainty in Certainty:
        if group := [each for each in nodules if each.certainty is certainty]:
            words = ["other"] if are_others else []
            if not all(each.confirmation for each in group):
                words.append(certainty)
            kind = " ".join([*words, "lesion" if any(each.is_mass for each in group) else "nodule"])
            largest_mm = max(each.size.mean_diameter_mm for each in group)
            extent = f"{'up to' if group[1:] else 'of'} {largest_mm:.1f} mm"
            parts.append(f"{wording.counted(len(group), kind, f'{kind}s')} {extent}")
    counts = Counter(each.change for each in nodules)
    changed = [f"{counts[word]} {word}" for word in changes.URGENT if counts[word]]
    return f"{', and '.join(parts)}{f' ({wording.listed(changed)})' if changed else ''}."
