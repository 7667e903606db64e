"""Each nodule in the prior and in the current scan, side by side at one scale."""

from PIL import Image

from worker.cad.nodule import Nodule
from worker.cad.volume import Point
from worker.intake.scan import Scan
from worker.results.findings import Findings
from worker.results.pictures.canvas import INK, Colour
from worker.results.pictures.growth_curve import growth_curve
from worker.results.pictures.page import PAIR_SIZE, PriorPair
from worker.results.pictures.sections import Plane
from worker.results.pictures.views import close_up, corresponding_view, field_for
from worker.results.text import changes, lesions

MOST_ABSENT = 3


def then_and_now(findings: Findings, scan: Scan) -> list[PriorPair]:
    """Draw each pictured nodule, and the first few that are gone, in both scans."""
    comparison = findings.comparison
    if not (comparison and comparison.has_pixels and (prior := comparison.scan)):
        return []
    pairs = []
    for nodule in findings.pictured_nodules:
        if not nodule.history:
            continue
        views = _views(
            prior, nodule.before, scan, nodule, nodule.history.place_mm, lesions.colour(nodule.number)
        )
        if curve := growth_curve(nodule, PAIR_SIZE):
            views["growth curve"] = curve
        location = f"{lesions.name(nodule)}, {lesions.location(nodule)}"
        pairs.append(
            PriorPair(
                nodule,
                changes.heading(nodule, comparison),
                location,
                views,
                changes.facts(nodule, comparison),
            )
        )
    for absent in [each for each in comparison.absent if each.gone][:MOST_ABSENT]:
        before = absent.before
        facts = {
            "Then": f"{before.size.mean_diameter_mm:.1f} mm, {before.size.volume_mm3:.0f} mm³",
            "Now": "not seen",
        }
        if not (findings.signature or before.earlier_verdict):
            facts["Confidence then"] = lesions.confidence(before)
        views = _views(prior, before, scan, None, absent.place_mm, INK)
        pairs.append(PriorPair(None, "Gone", lesions.location(before).capitalize(), views, facts))
    return pairs


def _views(
    prior: Scan, before: Nodule | None, scan: Scan, nodule: Nodule | None, place_mm: Point, ink: Colour
) -> dict[str, Image.Image]:
    sides = (prior, before, "Then"), (scan, nodule, "Now")
    field_mm = max(field_for(each.volume, shown) for each, shown, _ in sides if shown)
    radius_mm = max(shown.size.mean_diameter_mm for _, shown, _ in sides if shown) / 2
    views = {}
    for each, shown, when in sides:
        if shown:
            caption = f"{when}, im {lesions.image(shown, each)}"
            views[when.lower()] = close_up(each.volume, shown, Plane.AXIAL, PAIR_SIZE, field_mm, ink, caption)
        else:
            views[when.lower()] = corresponding_view(
                each.volume, place_mm, radius_mm, PAIR_SIZE, field_mm, when
            )
    return views
