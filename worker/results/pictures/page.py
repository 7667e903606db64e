"""What all pages of the summary share: their size, their type, and the pictures that they lay out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from worker.cad.nodule import Nodule
from worker.results.pictures.canvas import AMBER, BOLD, INK, MUTED, PANEL, PAPER, REGULAR, Canvas, Style
from worker.results.text.statements import TextRole

WIDTH, HEIGHT = 1280, 1280
LEFT, RIGHT = 32, WIDTH - 32
TOP, BOTTOM = 112, HEIGHT - 76
GAP = 20
VIEW_SIZE = (RIGHT - LEFT - 2 * GAP) // 3
PAIR_SIZE = 280

BLUE = (125, 190, 255)
BODY, ASIDE, SMALL, WARNING = Style(20), Style(17, MUTED), Style(16, MUTED), Style(22, AMBER, BOLD)
_STYLES = {
    TextRole.WARNING: WARNING,
    TextRole.HEADING: Style(22, BLUE, BOLD),
    TextRole.LEAD: Style(22),
    TextRole.BODY: Style(19),
    TextRole.ASIDE: ASIDE,
}

Views = Mapping[str, Image.Image]
"""The pictures on one lesion's page, in order, by what each shows."""


@dataclass(frozen=True)
class PriorPair:
    """One nodule in the prior and in this scan. `nodule` is None for one that only the prior has."""

    nodule: Nodule | None
    heading: str
    location: str
    views: Views
    facts: Mapping[str, str]


@dataclass(frozen=True)
class Illustrations:
    """All the pictures of one result. `views` are by a nodule's number or an opacity's letter."""

    overview: Image.Image
    views: Mapping[int | str, Views]
    pairs: Sequence[PriorPair] = ()


def new_page() -> Canvas:
    """Start an empty page."""
    return Canvas(Image.new("RGB", (WIDTH, HEIGHT), PAPER))


def flow(
    page: Canvas, paragraphs: Iterable[tuple[TextRole, str]], left: int, y: int, bottom: int, larger: int = 0
) -> tuple[list[Canvas], int]:
    """Set text down a column, and say where it ends there. What does not fit gets pages of its own."""
    pages, top, end = [page], y, bottom
    for role, text in paragraphs:
        style = replace(_STYLES[role], size=_STYLES[role].size + larger)
        is_heading = style.weight == BOLD
        y += 12 if is_heading and y > top else 0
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
            pages.append(new_page())
            left, y, top, bottom = LEFT, TOP, TOP, BOTTOM
        y += 2 if is_heading else 7
    return pages, end if pages[1:] else y


def facts_panel(
    page: Canvas, facts: Mapping[str, str], box: tuple[int, int, int, int], size: int = 20
) -> None:
    """Draw names and their values on a panel, with the first two values in bold."""
    left, top, right, bottom = box
    page.draw.rectangle((left, top, right - 1, bottom - 1), PANEL)
    step = min((bottom - top - 24) / len(facts), 50)
    for index, (name, value) in enumerate(facts.items()):
        baseline = top + 19 + (index + 0.5) * step
        end = page.text(left + 14, baseline, name, Style(size - 2, MUTED))
        style = Style(size, INK, BOLD if index < 2 else REGULAR).fitted(value, right - end - 24)
        page.text(right - 14, baseline, value, style, align=1)
