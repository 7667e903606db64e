"""The summary's pages after the first: the comparison with earlier scans, and a page for each lesion."""

from collections.abc import Iterable, Mapping, Sequence

from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.results.findings import Findings
from worker.results.pictures.canvas import AMBER, BOLD, INK, MUTED, Canvas, Colour, Style
from worker.results.pictures.page import (
    ASIDE,
    BLUE,
    BOTTOM,
    GAP,
    LEFT,
    PAIR_SIZE,
    RIGHT,
    TOP,
    VIEW_SIZE,
    WARNING,
    Illustrations,
    PriorPair,
    Views,
    facts_panel,
    flow,
    new_page,
)
from worker.results.text import changes, lesions, wording
from worker.results.text.statements import TextRole, nodule_statements, opacity_statements

_PAIRS_PER_PAGE = 3


def comparison_pages(findings: Findings, pairs: Sequence[PriorPair]) -> list[Canvas]:
    """Lay out each nodule then and now, with its growth curve, three to a page."""
    starts = range(0, len(pairs), _PAIRS_PER_PAGE)
    return [_comparison_page(findings, pairs[start : start + _PAIRS_PER_PAGE]) for start in starts]


def lesion_pages(findings: Findings, scan: Scan, pictures: Illustrations) -> list[Canvas]:
    """Lay out a page for each pictured nodule, then for each pictured opacity."""
    pages = []
    for nodule in findings.pictured_nodules:
        page, colour = new_page(), lesions.colour(nodule.number)
        page.badge(LEFT + 28, TOP + 30, 28, nodule.number, colour, lesions.is_possible(nodule))
        _title(page, findings, lesions.name(nodule), lesions.subtitle(nodule), colour)
        views, facts = pictures.views[nodule.number], lesions.facts(nodule, scan)
        pages += _body(page, views, facts, nodule_statements(findings, nodule))
    for letter, opacity in findings.pictured_opacities.items():
        page, colour = new_page(), lesions.OPACITY_COLOUR
        page.square_badge(LEFT + 28, TOP + 30, 26, letter, colour)
        _title(page, findings, lesions.opacity_name(letter), lesions.opacity_subtitle(opacity), colour)
        facts = lesions.opacity_facts(opacity, scan)
        pages += _body(page, pictures.views[letter], facts, opacity_statements(opacity))
    return pages


def _title(page: Canvas, findings: Findings, name: str, subtitle: str, colour: Colour) -> None:
    left, right = page.text(LEFT + 72, TOP + 44, name, Style(38, colour, BOLD)) + 24, float(RIGHT)
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        page.text(RIGHT, TOP + 42, "Partly analysed", WARNING, align=1)
        right -= WARNING.width("Partly analysed") + 24
    page.text(left, TOP + 44, subtitle, Style(28).fitted(subtitle, right - left))


def _body(
    page: Canvas, views: Views, facts: Mapping[str, str], paragraphs: Iterable[tuple[TextRole, str]]
) -> list[Canvas]:
    top, step = TOP + 78, VIEW_SIZE + GAP
    for index, view in enumerate(views.values()):
        page.image.paste(view, (LEFT + index % 3 * step, top + index // 3 * step))
    facts_panel(
        page, facts, (LEFT + 2 * step, top + step, LEFT + 2 * step + VIEW_SIZE, top + step + VIEW_SIZE)
    )
    return flow(page, paragraphs, LEFT, top + 2 * step - 14, BOTTOM + ASIDE.leading + 8)[0]


def _comparison_page(findings: Findings, pairs: Sequence[PriorPair]) -> Canvas:
    assert findings.comparison and findings.comparison.scan
    page, top = new_page(), TOP + 44
    end = page.text(LEFT, TOP + 22, changes.title(findings.comparison), Style(28, BLUE, BOLD))
    prior = ASIDE.shorten(f"Then: {wording.series(findings.comparison.scan)}", int(RIGHT - end - 30))
    page.text(RIGHT, TOP + 22, prior, ASIDE, align=1)
    for pair in pairs:
        left, ink = LEFT, INK
        if nodule := pair.nodule:
            colour = lesions.colour(nodule.number)
            page.badge(LEFT + 20, top + 26, 20, nodule.number, colour, lesions.is_possible(nodule))
            left, ink = LEFT + 52, AMBER if nodule.change in changes.URGENT else INK
        end = page.text(left, top + 36, pair.heading, Style(28, ink, BOLD))
        page.text(end + 24, top + 36, pair.location, Style(21, MUTED))
        top, left = top + 54, LEFT
        for view in pair.views.values():
            page.image.paste(view, (left, top))
            left += PAIR_SIZE + 8
        facts_panel(page, pair.facts, (left, top, RIGHT, top + PAIR_SIZE), size=18)
        top += PAIR_SIZE + 14
    return page
