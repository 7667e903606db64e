"""The summary: a page for the study, then one for each nodule. It lays out pictures and reads no pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from worker import __version__
from worker.cad.nodule import Change, Nodule
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import PRODUCT
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.findings import Findings
from worker.results.pictures.canvas import (
    AMBER,
    BOLD,
    INK,
    MUTED,
    PANEL,
    PAPER,
    REGULAR,
    RULE,
    Canvas,
    Colour,
    Style,
)
from worker.results.subject import patient
from worker.results.text import changes, wording
from worker.results.text.statements import TextRole, nodule_statements, study_statements

WIDTH, HEIGHT = 1280, 1280
LEFT, RIGHT = 32, WIDTH - 32
TOP, BOTTOM = 112, HEIGHT - 76
GAP = 20
VIEW_SIZE = (RIGHT - LEFT - 2 * GAP) // 3
BANNER_HEIGHT = 124
TIGHT_ROW = 34

GREEN, BLUE, RED = (88, 214, 141), (125, 190, 255), (200, 38, 45)
BODY, ASIDE, SMALL, WARNING = Style(20), Style(18, MUTED), Style(16, MUTED), Style(22, AMBER, BOLD)
_STYLES = {
    TextRole.WARNING: WARNING,
    TextRole.HEADING: Style(22, BLUE, BOLD),
    TextRole.LEAD: Style(23),
    TextRole.BODY: BODY,
    TextRole.ASIDE: ASIDE,
}

# Where each column of the table stands, and whether by its left or its right edge.
_COLUMNS = ((62, 0.5), (100, 0), (296, 0), (662, 1), (768, 1), (900, 1), (988, 1), (1116, 1), (1234, 1))
# Beside a prior the last column is the change, and the mean diameter, which the axes give, makes room.
_COMPARED_COLUMNS = (
    (62, 0.5),
    (100, 0),
    (296, 0),
    (624, 1),
    None,
    (752, 1),
    (826, 1),
    (946, 1),
    (1056, 1),
    (1084, 0),
)
_PAIRS_PER_PAGE = 3
_TICK = ((0.24, 0.52, 0.43, 0.7, 0.76, 0.32),)
_CROSS = ((0.3, 0.3, 0.7, 0.7), (0.7, 0.3, 0.3, 0.7))
_EXCLAMATION = ((0.5, 0.24, 0.5, 0.56), (0.5, 0.76, 0.5, 0.76))

Paragraph = tuple[str, Style]


class Views(NamedTuple):
    """The pictures on one nodule's page."""

    axial: Image.Image
    coronal: Image.Image
    sagittal: Image.Image
    whole_slice: Image.Image
    surface: Image.Image


class PriorPair(NamedTuple):
    """One nodule in the prior and in this scan. `number` is None for a nodule that only the prior has."""

    number: int | None
    change: str
    place: str
    then: Image.Image
    now: Image.Image
    facts: Mapping[str, str]


@dataclass(frozen=True)
class Illustrations:
    """All the pictures of one result. `views` are by nodule number."""

    scan: Scan
    overview: Image.Image
    views: Mapping[int, Views]
    pairs: Sequence[PriorPair] = ()


def summary(
    common: CommonAttributes, findings: Findings, pictures: Illustrations | None = None
) -> list[Image.Image]:
    """Lay out the pages of the summary. Without `pictures` they hold only text."""
    pages = _study_pages(common, findings, pictures)
    if pictures:
        for first in range(0, len(pictures.pairs), _PAIRS_PER_PAGE):
            pages.append(_pairs_page(findings, pictures.pairs[first : first + _PAIRS_PER_PAGE]))
        for nodule in findings.nodules[: wording.PICTURED]:
            pages += _nodule_pages(findings, nodule, pictures)
    for number, page in enumerate(pages, 1):
        _header(page, common, pictures)
        _footer(page, common, findings, f"Page {number} of {len(pages)}")
    return [page.image for page in pages]


def overview_size(findings: Findings) -> int:
    """Choose the overview's size: as large as the table below it and the words beside it allow."""
    crowded = len(findings.nodules) > 7 or (findings.comparison and findings.comparison.scan)
    return 740 if not findings.nodules else 560 if crowded else 660


def _page() -> Canvas:
    return Canvas(Image.new("RGB", (WIDTH, HEIGHT), PAPER))


def _header(page: Canvas, common: CommonAttributes, pictures: Illustrations | None) -> None:
    name, details = patient(common.subject)
    title = Style(26, INK, BOLD)
    page.text(LEFT, 48, title.shorten(name, 1000), title)
    page.text(RIGHT, 48, PRODUCT, Style(26, BLUE, BOLD), align=1)
    end = page.text(LEFT, 78, ASIDE.shorten(details, 860), ASIDE)
    if pictures:
        page.text(
            RIGHT, 78, ASIDE.shorten(wording.series(pictures.scan), int(RIGHT - end - 30)), ASIDE, align=1
        )
    page.draw.line((LEFT, 94, RIGHT, 94), RULE)


def _footer(page: Canvas, common: CommonAttributes, findings: Findings, place: str) -> None:
    page.draw.line((LEFT, HEIGHT - 66, RIGHT, HEIGHT - 66), RULE)
    issued = f"Issued {common.issued:%Y-%m-%d %H:%M:%S}  ·  Version {__version__}  ·  {place}"
    page.text(LEFT, HEIGHT - 18, wording.DISCLAIMER, SMALL)
    page.text(RIGHT, HEIGHT - 18, issued, SMALL, align=1)
    if findings.nodules:
        page.text(LEFT, HEIGHT - 42, wording.SUSPICION_MEANS, SMALL)
    if earlier := common.predecessor:
        replaces = f"Replaces the result of {earlier.issued:%Y-%m-%d %H:%M:%S}"
        page.text(RIGHT, HEIGHT - 42, replaces, Style(SMALL.size, AMBER), align=1)
    else:
        page.text(RIGHT, HEIGHT - 42, "Any update goes in front of these pages.", SMALL, align=1)


def _study_pages(
    common: CommonAttributes, findings: Findings, pictures: Illustrations | None
) -> list[Canvas]:
    page = _page()
    _banner(page, findings)
    top = TOP + BANNER_HEIGHT + GAP
    paragraphs = [(text, _STYLES[role]) for role, text in study_statements(findings, common.predecessor)]
    if pictures is None:
        larger = [(text, Style(style.size + 6, style.colour, style.weight)) for text, style in paragraphs]
        return _flow(page, larger, LEFT, top + GAP, BOTTOM)[0]
    page.image.paste(pictures.overview, (LEFT, top))
    left, bottom = LEFT + pictures.overview.width + 28, top + pictures.overview.height
    if not findings.nodules:
        return _flow(page, paragraphs, left, top, BOTTOM)[0]
    rows = min(len(findings.nodules), wording.PICTURED) + 1
    pages, end = _flow(page, paragraphs, left, top, max(bottom, BOTTOM - 32 - TIGHT_ROW * rows))
    _table(page, findings, pictures.scan, max(bottom, end) + 8)
    return pages


def _banner(page: Canvas, findings: Findings) -> None:
    """The outcomes differ in words, sign and brightness as well as colour, for a grey monitor's sake."""
    fill: Colour
    ink: Colour
    sign: tuple[tuple[float, ...], ...] | None
    if findings.status is AnalysisStatus.NOT_ANALYSED:
        fill, ink, sign = RED, (255, 255, 255), _CROSS
    elif findings.status is AnalysisStatus.PARTLY_ANALYSED:
        fill, ink, sign = AMBER, PAPER, _EXCLAMATION
    elif findings.nodules:
        fill, ink, sign = (20, 42, 72), INK, None
    else:
        fill, ink, sign = (14, 44, 32), GREEN, _TICK
    page.draw.rounded_rectangle((LEFT, TOP, RIGHT, TOP + BANNER_HEIGHT), 10, fill)
    x, y = LEFT + 66, TOP + BANNER_HEIGHT // 2
    if sign:
        page.disc(x, y, 38, ink)
        page.strokes(x - 38, y - 38, 76, sign, fill)
    else:
        page.disc(x, y, 38, BLUE, line=7)
        page.disc(x, y, 14, BLUE)
    text = wording.headline(findings)
    style = next(s for size in range(54, 0, -2) if (s := Style(size, ink, BOLD)).width(text) < RIGHT - x - 84)
    page.text(x + 64, TOP + 64, text, style)
    page.text(x + 66, TOP + 102, wording.meaning(findings), Style(23, ink))


def _flow(
    page: Canvas, paragraphs: list[Paragraph], left: int, y: int, bottom: int
) -> tuple[list[Canvas], int]:
    """Sets text down a column, and says where it ends there. What does not fit gets pages of its own."""
    pages, top, end = [page], y, bottom
    for text, style in paragraphs:
        is_heading = style.weight == BOLD
        y += 16 if is_heading and y > top else 0
        while lines := style.wrap(text, RIGHT - left) if text.strip() else []:
            room = max(0, (bottom - ASIDE.leading - y) // style.leading)
            if room < min(len(lines), 4) + (2 if is_heading else 0):
                room = 0
            for line in lines[:room]:
                y += style.leading
                pages[-1].text(left, y - style.size * 0.35, line, style)
            if not (text := " ".join(lines[room:])):
                break
            pages[-1].text(left, y + ASIDE.size, "Continued on the next page.", Style(ASIDE.size, AMBER))
            pages.append(_page())
            left, y, top, bottom = LEFT, TOP, TOP, BOTTOM
        y += 2 if is_heading else 8
    return pages, end if pages[1:] else y


def _table(page: Canvas, findings: Findings, scan: Scan, y: int) -> None:
    nodules, more = findings.nodules[: wording.PICTURED], wording.not_pictured(findings)
    step = min(46, (BOTTOM - y - (22 if more else 0)) // (len(nodules) + 1))
    y += step
    headings = wording.columns(findings)
    columns = _COLUMNS if headings == wording.COLUMNS else _COMPARED_COLUMNS
    for heading, column in zip(headings, columns, strict=True):
        if column:
            page.text(column[0], y - 10, heading, Style(17, MUTED), column[1])
    for index, nodule in enumerate(nodules):
        if index % 2 == 0:
            page.draw.rounded_rectangle((LEFT, y, RIGHT, y + step), 4, PANEL)
        page.badge(_COLUMNS[0][0], y + step / 2, 14, nodule.number, wording.colour(nodule.number))
        for text, column in zip(wording.row(nodule, scan)[1:], columns[1:], strict=True):
            if column:
                page.text(column[0], y + step / 2 + 7, text, _highlighted(text, BODY), column[1])
        y += step
    page.text(_COLUMNS[1][0], y + 22, more, Style(19, AMBER, BOLD))


def _highlighted(text: str, style: Style) -> Style:
    return Style(style.size, AMBER, BOLD) if text.lower() in (Change.GROWING, Change.NEW) else style


def _pairs_page(findings: Findings, pairs: Sequence[PriorPair]) -> Canvas:
    assert findings.comparison and findings.comparison.scan
    page, top = _page(), TOP + 44
    end = page.text(LEFT, TOP + 22, changes.title(findings.comparison), Style(28, BLUE, BOLD))
    prior = ASIDE.shorten(f"Then: {wording.series(findings.comparison.scan)}", int(RIGHT - end - 30))
    page.text(RIGHT, TOP + 22, prior, ASIDE, align=1)
    for pair in pairs:
        size = pair.then.width
        page.image.paste(pair.then, (LEFT, top))
        page.image.paste(pair.now, (LEFT + size + 8, top))
        left = LEFT + 2 * size + 8 + GAP
        _facts(page, pair.facts, (left, top + 64, RIGHT, top + size))
        if pair.number:
            page.badge(left + 24, top + 28, 24, pair.number, wording.colour(pair.number))
        start = left + 62 if pair.number else left
        page.text(start, top + 39, pair.change, _highlighted(pair.change, Style(32, INK, BOLD)))
        page.text(RIGHT, top + 39, pair.place, Style(21, MUTED), align=1)
        top += size + 16
    return page


def _nodule_pages(findings: Findings, nodule: Nodule, pictures: Illustrations) -> list[Canvas]:
    page, colour = _page(), wording.colour(nodule.number)
    page.badge(LEFT + 28, TOP + 30, 28, nodule.number, colour)
    end = page.text(LEFT + 72, TOP + 44, wording.name(nodule), Style(40, colour, BOLD))
    page.text(end + 24, TOP + 44, f"{wording.location(nodule)}  ·  {wording.appearance(nodule)}", Style(28))
    if findings.status is AnalysisStatus.PARTLY_ANALYSED:
        page.text(RIGHT, TOP + 42, "Partly analysed", WARNING, align=1)
    top, step = TOP + 78, VIEW_SIZE + GAP
    for index, view in enumerate(pictures.views[nodule.number]):
        page.image.paste(view, (LEFT + index % 3 * step, top + index // 3 * step))
    box = LEFT + 2 * step, top + step, LEFT + 2 * step + VIEW_SIZE, top + step + VIEW_SIZE
    _facts(page, wording.facts(nodule, pictures.scan), box)
    paragraphs = [(text, _STYLES[role]) for role, text in nodule_statements(findings, nodule)]
    return _flow(page, paragraphs, LEFT, top + 2 * step - 6, BOTTOM + ASIDE.leading)[0]


def _facts(page: Canvas, facts: Mapping[str, str], box: tuple[int, int, int, int]) -> None:
    left, top, right, bottom = box
    page.draw.rectangle((left, top, right - 1, bottom - 1), PANEL)
    step = min((bottom - top - 24) / len(facts), 50)
    for index, (name, value) in enumerate(facts.items()):
        baseline = top + 19 + (index + 0.5) * step
        page.text(left + 18, baseline, name, Style(19, MUTED))
        page.text(right - 18, baseline, value, Style(21, INK, BOLD if index < 2 else REGULAR), align=1)
