"""The summary: a page for the study, then one for each lesion. It lays out pictures and reads no pixels."""

from itertools import accumulate

from PIL import Image

from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import PRODUCT
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.findings import Findings
from worker.results.pictures.canvas import AMBER, BOLD, INK, MUTED, PANEL, PAPER, RULE, Canvas, Colour, Style
from worker.results.pictures.lesion_pages import comparison_pages, lesion_pages
from worker.results.pictures.page import (
    ASIDE,
    BLUE,
    BODY,
    BOTTOM,
    GAP,
    HEIGHT,
    LEFT,
    RIGHT,
    SMALL,
    TOP,
    Illustrations,
    flow,
    new_page,
)
from worker.results.subject import patient
from worker.results.text import changes, lesions, table, wording
from worker.results.text.statements import study_statements, text_only_statements

BANNER_HEIGHT = 124
TIGHT_ROW, LOOSE_ROW = 32, 44
GREEN, RED = (88, 214, 141), (200, 38, 45)

_BELOW_BANNER = TOP + BANNER_HEIGHT + GAP
_BADGE_X, _TABLE_LEFT, _TABLE_RIGHT = LEFT + 28, LEFT + 62, RIGHT - 12
_COLUMN_GAP = 18
_AREA_PER_CHARACTER = 440  # square pixels, with headings and ragged lines
_TICK = ((0.24, 0.52, 0.43, 0.7, 0.76, 0.32),)
_CROSS = ((0.3, 0.3, 0.7, 0.7), (0.7, 0.3, 0.3, 0.7))
_EXCLAMATION = ((0.5, 0.24, 0.5, 0.56), (0.5, 0.76, 0.5, 0.76))


def summary(
    common: CommonAttributes,
    findings: Findings,
    scan: Scan | None = None,
    pictures: Illustrations | None = None,
) -> list[Image.Image]:
    """Lay out the pages of the summary. Without `pictures` they say it all in text."""
    first = new_page()
    _banner(first, findings)
    if scan and pictures:
        pages = _study_pages(first, common, findings, scan, pictures.overview)
        pages += comparison_pages(findings, pictures.pairs) + lesion_pages(findings, scan, pictures)
    else:
        paragraphs = text_only_statements(findings, scan, common.predecessor)
        pages, _ = flow(first, paragraphs, LEFT, _BELOW_BANNER + GAP, BOTTOM, larger=0 if scan else 7)
    for number, page in enumerate(pages, 1):
        _header(page, patient(common.source), scan)
        _footer(page, common, findings, f"Page {number} of {len(pages)}")
    return [page.image for page in pages]


def overview_size(findings: Findings) -> int:
    """Choose the overview's size: as large as the table below it and the words beside it allow."""
    if not findings.has_marks:
        return 700
    characters = sum(len(text) for _, text in study_statements(findings, None))
    height = BOTTOM - _BELOW_BANNER - 8 - TIGHT_ROW * _table_lines(findings)
    text_width = characters * _AREA_PER_CHARACTER // height
    return min(height, max(400, min(660, RIGHT - LEFT - 28 - text_width)))


def _header(page: Canvas, patient_lines: tuple[str, str], scan: Scan | None) -> None:
    name, details = patient_lines
    title = Style(26, INK, BOLD)
    page.text(LEFT, 48, title.shorten(name, 1000), title)
    page.text(RIGHT, 48, PRODUCT, Style(26, BLUE, BOLD), align=1)
    end = page.text(LEFT, 78, ASIDE.shorten(details, 860), ASIDE)
    if scan:
        page.text(RIGHT, 78, ASIDE.shorten(wording.series(scan), int(RIGHT - end - 30)), ASIDE, align=1)
    page.draw.line((LEFT, 94, RIGHT, 94), RULE)


def _footer(page: Canvas, common: CommonAttributes, findings: Findings, page_number: str) -> None:
    page.draw.line((LEFT, HEIGHT - 66, RIGHT, HEIGHT - 66), RULE)
    style = Style(14, MUTED)
    issued = f"Issued {common.issued:%Y-%m-%d %H:%M:%S %z}  ·  {wording.version(findings)}  ·  {page_number}"
    page.text(LEFT, HEIGHT - 18, wording.disclaimer(findings), style)
    page.text(RIGHT, HEIGHT - 18, issued, style, align=1)
    if findings.signature:
        page.text(LEFT, HEIGHT - 42, style.shorten(wording.signed(findings), 680), style)
    elif findings.nodules:
        page.text(LEFT, HEIGHT - 42, wording.SUSPICION_MEANS, style)
    if earlier := common.predecessor:
        replaces = f"Replaces the result of {earlier.issued:%Y-%m-%d %H:%M:%S}. Older pages may follow."
        page.text(RIGHT, HEIGHT - 42, replaces, Style(SMALL.size, AMBER), align=1)
    else:
        page.text(RIGHT, HEIGHT - 42, "Any update joins this series.", style, align=1)


def _study_pages(
    page: Canvas, common: CommonAttributes, findings: Findings, scan: Scan, overview: Image.Image
) -> list[Canvas]:
    page.image.paste(overview, (LEFT, _BELOW_BANNER))
    left, bottom = LEFT + overview.width + 28, _BELOW_BANNER + overview.height
    room = BOTTOM - TIGHT_ROW * _table_lines(findings)
    pages, end = flow(page, study_statements(findings, common.predecessor), left, _BELOW_BANNER - 6, room)
    if findings.has_marks:
        _table(page, findings, scan, max(bottom, end) + 8)
    return pages


def _banner(page: Canvas, findings: Findings) -> None:
    """Draw the outcome. Words, sign and brightness differ as well as colour, for a grey monitor's sake."""
    fill: Colour
    ink: Colour
    sign: tuple[tuple[float, ...], ...] | None
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        fill, ink, sign = RED, (255, 255, 255), _CROSS
    elif findings.status is AnalysisStatus.PARTLY_ANALYSED:
        fill, ink, sign = AMBER, PAPER, _EXCLAMATION
    elif findings.is_clear:
        fill, ink, sign = (14, 44, 32), GREEN, _TICK
    else:
        fill, ink, sign = (20, 42, 72), INK, None
    page.draw.rounded_rectangle((LEFT, TOP, RIGHT, TOP + BANNER_HEIGHT), 10, fill)
    x, y = LEFT + 66, TOP + BANNER_HEIGHT // 2
    if sign:
        page.disc(x, y, 38, ink)
        page.strokes(x - 38, y - 38, 76, sign, fill)
    else:
        page.disc(x, y, 38, BLUE, line=7)
        page.disc(x, y, 14, BLUE)
    headline, meaning, width = wording.headline(findings), wording.meaning(findings), RIGHT - x - 84
    page.text(x + 64, TOP + 64, headline, Style(54, ink, BOLD).fitted(headline, width))
    page.text(x + 66, TOP + 102, meaning, Style(23, ink).fitted(meaning, width))


def _table_lines(findings: Findings) -> int:
    nodules = len(findings.pictured_nodules)
    notes = [note for note in (nodules, findings.small_nodules, wording.not_pictured(findings)) if note]
    return len(findings.pictured_opacities) + nodules + len(notes)  # the first of these is the headings' line


def _table(page: Canvas, findings: Findings, scan: Scan, y: int) -> None:
    step = min(LOOSE_ROW, (BOTTOM + 8 - y) // _table_lines(findings))
    width = _TABLE_RIGHT - _TABLE_LEFT
    for letter, opacity in findings.pictured_opacities.items():
        page.draw.rounded_rectangle((LEFT, y + 1, RIGHT, y + step - 1), 4, PANEL)
        page.square_badge(_BADGE_X, y + step / 2, 12, letter, lesions.OPACITY_COLOUR)
        page.text(_TABLE_LEFT, y + step / 2 + 7, table.opacity_line(opacity, scan), BODY)
        y += step
    if findings.pictured_nodules:
        _nodule_rows(page, findings, scan, y, step)
        y += step * (len(findings.pictured_nodules) + 1)
    for text, style in (
        (table.small_marks_line(findings, scan), ASIDE),
        (wording.not_pictured(findings), Style(19, AMBER, BOLD)),
    ):
        if text:
            page.text(_TABLE_LEFT, y + step / 2 + 7, style.shorten(text, width), style)
            y += step


def _nodule_rows(page: Canvas, findings: Findings, scan: Scan, y: int, step: int) -> None:
    nodules = findings.pictured_nodules
    rows = [table.row(findings, nodule, scan) for nodule in nodules]
    headings = list(table.columns(findings)[1:])
    if "Change" in headings:
        headings.remove("Mean, mm")  # which the axes give
    size, places = _fit_columns(headings, rows)
    page.text(_BADGE_X, y + step - 9, "No.", Style(size - 3, MUTED), 0.5)
    for heading, (x, align) in places.items():
        page.text(x, y + step - 9, heading, Style(size - 3, MUTED), align)
    for index, (nodule, cells) in enumerate(zip(nodules, rows, strict=True)):
        y += step
        if index % 2 == 0:
            page.draw.rounded_rectangle((LEFT, y, RIGHT, y + step), 4, PANEL)
        is_possible = lesions.is_possible(nodule)
        page.badge(_BADGE_X, y + step / 2, 14, nodule.number, lesions.colour(nodule.number), is_possible)
        for heading, (x, align) in places.items():
            style = Style(size, MUTED if table.is_dimmed(nodule) else INK)
            if heading == "Change" and nodule.change in changes.URGENT:
                style = Style(size, AMBER, BOLD)
            page.text(x, y + step / 2 + 7, cells[heading], style, align)


def _fit_columns(headings: list[str], rows: list[dict[str, str]]) -> tuple[int, dict[str, tuple[float, int]]]:
    """Find the largest type in which the table fits, and each column's left (0) or right (1) edge."""
    for size in range(BODY.size, 10, -1):
        widths = [
            max(Style(size - 3).width(heading), *map(Style(size).width, {row[heading] for row in rows}))
            for heading in headings
        ]
        if (gap := (_TABLE_RIGHT - _TABLE_LEFT - 10 - sum(widths)) / (len(widths) - 1)) >= _COLUMN_GAP:
            break
    lefts = accumulate((width + gap for width in widths), initial=float(_TABLE_LEFT))
    return size, {
        heading: (left, 0) if heading in table.TEXT_COLUMNS else (left + width, 1)
        for heading, left, width in zip(headings, lefts, widths, strict=False)
    }
