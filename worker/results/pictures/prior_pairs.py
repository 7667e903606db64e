"""Each nodule in the prior and in the current scan, side by side at one scale."""

from PIL import Image

from worker.cad.nodule import Nodule
from worker.cad.volume import Point
from worker.intake.scan import Scan
from worker.results.findings import Findings
from worker.results.pictures.canvas import INK, Colour
from worker.results.pictures.sections import Plane, close_up, corresponding_view, field_for
from worker.results.pictures.summary import PriorPair
from worker.results.text import changes, wording

SIZE = 332
MOST_ABSENT = 3


def then_and_now(findings: Findings, scan: Scan) -> list[PriorPair]:
    """Draw each pictured nodule, and the first few that are gone, in both scans."""
    comparison = findings.comparison
    if not (comparison and (prior := comparison.scan)):
        return []

    def views(
        before: Nodule | None, nodule: Nodule | None, place_mm: Point, ink: Colour
    ) -> list[Image.Image]:
        sides = (prior, before, "Then"), (scan, nodule, "Now")
        field_mm = max(field_for(each.volume, shown) for each, shown, _ in sides if shown)
        radius_mm = max(shown.measurements.mean_diameter_mm for _, shown, _ in sides if shown) / 2
        return [
            close_up(
                each.volume,
                shown,
                Plane.AXIAL,
                SIZE,
                field_mm,
                ink,
                f"{when}, im {wording.image(shown, each)}",
            )
            if shown
            else corresponding_view(each.volume, place_mm, radius_mm, SIZE, field_mm, when)
            for each, shown, when in sides
        ]

    pairs = []
    for nodule in findings.nodules[: wording.PICTURED]:
        assert nodule.history
        then, now = views(nodule.before, nodule, nodule.history.place_mm, wording.colour(nodule.number))
        change, facts = wording.change(nodule).capitalize(), changes.facts(nodule, comparison.days)
        pairs.append(PriorPair(nodule.number, change, wording.location(nodule), then, now, facts))
    for absent in [each for each in comparison.absent if each.gone][:MOST_ABSENT]:
        before, was = absent.before, absent.before.measurements
        then, now = views(before, None, absent.place_mm, INK)
        facts = {
            "Then": f"{was.mean_diameter_mm:.1f} mm, {was.volume_mm3:.0f} mm³",
            "Confidence then": wording.confidence(before),
            "Now": "not there",
        }
        pairs.append(PriorPair(None, "Gone", wording.location(before), then, now, facts))
    return pairs
