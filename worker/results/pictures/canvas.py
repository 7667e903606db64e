"""Type and simple shapes on a dark page, in whatever script a patient's name is written."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files

from noto_cjk_sans_jp_regular import FONT_PATH as _CJK
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

PAPER: Colour = (11, 14, 19)
PANEL: Colour = (22, 27, 35)
RULE: Colour = (48, 56, 69)
INK: Colour = (228, 233, 240)
MUTED: Colour = (152, 163, 179)
AMBER: Colour = (255, 193, 59)

REGULAR, BOLD = 400, 700

_FONTS = files(__package__) / "fonts"
_LATIN = _FONTS / "NotoSans-Regular.ttf"  # Greek and Cyrillic too
_LATIN_BOLD = _FONTS / "NotoSans-Bold.ttf"
_FIRST_SYMBOL = "\u2100"  # from here up Noto Sans has little, and the CJK face has the signs too
_OVERSAMPLING = 4
_CACHED_GLYPHS = 4096


@dataclass(frozen=True)
class Style:
    """The size in pixels, colour and weight of type. Only Latin, Greek and Cyrillic have a bold face."""

    size: int
    colour: Colour = INK
    weight: int = REGULAR

    @property
    def leading(self) -> int:
        """The distance from one line to the next."""
        return round(self.size * 1.4)

    def width(self, text: str) -> float:
        """Measure a line of text, in pixels."""
        return sum(_advance(piece, font) for piece, font in self.pieces(text))

    def pieces(self, text: str) -> Iterator[tuple[str, ImageFont.FreeTypeFont]]:
        """Split text into what can be drawn apart: single characters, or whole runs of a joined script."""
        for run, font in self.runs(text):
            is_joined = font.layout_engine != ImageFont.Layout.BASIC
            yield from ((piece, font) for piece in ([run] if is_joined else run))

    def runs(self, text: str) -> list[tuple[str, ImageFont.FreeTypeFont]]:
        """Split text into runs of one font. A space stays in its run, so right-to-left words keep order."""
        runs: list[list[str]] = []
        for character in text:
            if runs and (character == " " or _face(character) == runs[-1][1]):
                runs[-1][0] += character
            else:
                runs.append([character, _face(character)])
        return [(run, _font(face, self.size, self.weight)) for run, face in runs]

    def wrap(self, text: str, width: int) -> list[str]:
        """Break text into lines of at most `width` pixels."""
        lines, used = [""], 0.0
        for word in text.split():
            step = self.width(word + " ")
            if lines[-1] and used + step > width:
                lines.append("")
                used = 0
            lines[-1] += word + " "
            used += step
        return [self.shorten(line.rstrip(), width) if " " not in line.rstrip() else line for line in lines]

    def fitted(self, text: str, width: float) -> "Style":
        """Give this style, made as much smaller as one line of text needs to fit in `width` pixels."""
        style = self
        while style.size > 8 and (full := style.width(text)) > width:
            style = replace(style, size=max(8, min(style.size - 1, int(style.size * width / full))))
        return style

    def shorten(self, text: str, width: int) -> str:
        """Cut text to `width` pixels, with an ellipsis."""
        if (full := self.width(text)) <= width:
            return text
        text = text[: int(len(text) * width / full)]
        while text and self.width(text + "…") > width:
            text = text[:-1]
        return text + "…"


class Canvas:
    """Draws on `image`. Text is placed by its baseline."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.draw = ImageDraw.Draw(image)

    def text(self, x: float, y: float, text: str, style: Style, align: float = 0, halo: int = 0) -> float:
        """Draw one line and return where it ends. `align` is 0 for left, 0.5 for centred, 1 for right."""
        if align:
            x -= align * style.width(text)
        layers = [(halo, (0, 0, 0)), (0, style.colour)] if halo else [(0, style.colour)]
        for stroke, colour in layers:
            pen = x
            for piece, font in style.pieces(text):
                mask, left, top = _glyph(piece, font, stroke)
                self.draw.bitmap((round(pen) + left, round(y) + top), mask, colour)
                pen += _advance(piece, font)
        return pen

    def disc(
        self,
        x: float,
        y: float,
        radius: float,
        colour: Colour,
        line: float | None = None,
        dashed: bool = False,
    ) -> None:
        """Draw a smooth disc, or a ring if `line` gives its width."""
        half = int(radius) + 2
        left, top = round(x) - half, round(y) - half
        mask = Image.new("L", (2 * half * _OVERSAMPLING,) * 2)
        ImageDraw.Draw(mask).circle(
            ((x - left) * _OVERSAMPLING, (y - top) * _OVERSAMPLING),
            radius * _OVERSAMPLING,
            fill=None if line else 255,
            outline=255,
            width=round((line or 1) * _OVERSAMPLING),
        )
        if dashed:
            step = 360 / max(6, round(radius / 2.2))
            for dash in range(round(360 / step)):
                ImageDraw.Draw(mask).pieslice((0, 0, *mask.size), dash * step, (dash + 0.4) * step, 0)
        self.image.paste(colour, (left, top), mask.reduce(_OVERSAMPLING))

    def strokes(
        self, x: int, y: int, size: int, paths: tuple[tuple[float, ...], ...], colour: Colour
    ) -> None:
        """Draw a sign made of thick lines, whose points are given as shares of a square of `size`."""
        scale = size * _OVERSAMPLING
        mask = Image.new("L", (scale, scale))
        draw = ImageDraw.Draw(mask)
        for path in paths:
            points = [(a * scale, b * scale) for a, b in zip(path[::2], path[1::2], strict=True)]
            draw.line(points, 255, round(scale * 0.1))
            for point in points:
                draw.circle(point, scale * 0.05, 255)
        self.image.paste(colour, (x, y), mask.reduce(_OVERSAMPLING))

    def badge(
        self, x: float, y: float, radius: int, number: int, colour: Colour, hollow: bool = False
    ) -> None:
        """Draw a nodule's number on a disc of its colour. A possible nodule's is `hollow` and dashed."""
        self.disc(x, y, radius, colour, line=max(1.5, radius / 10) if hollow else None, dashed=hollow)
        style = Style(round(radius * (1.35 if number < 10 else 1.1)), colour if hollow else PAPER, BOLD)
        self.text(x, y + style.size * 0.36, str(number), style, align=0.5)

    def square_badge(self, x: float, y: float, half: int, letter: str, colour: Colour) -> None:
        """Draw an opacity's letter on a square."""
        self.draw.rounded_rectangle((x - half, y - half, x + half, y + half), half // 4, colour)
        style = Style(round(half * 1.5), PAPER, BOLD)
        self.text(x, y + style.size * 0.36, letter, style, align=0.5)


@lru_cache(_CACHED_GLYPHS)
def _advance(piece: str, font: ImageFont.FreeTypeFont) -> float:
    return font.getlength(piece)


@lru_cache(_CACHED_GLYPHS)
def _glyph(piece: str, font: ImageFont.FreeTypeFont, stroke: int) -> tuple[Image.Image, int, int]:
    """Render a mask, and give its corner from the pen. FreeType would draw it anew every time."""
    left, top, right, bottom = map(int, font.getbbox(piece, anchor="ls", stroke_width=stroke))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), piece, 255, font, "ls", stroke_width=stroke)
    return mask, left, top


@cache
def _face(character: str) -> str:
    script = unicodedata.name(character, "?").split()[0].title()
    own = _FONTS / f"NotoSans{script}-Regular.ttf"
    return str(own if own.is_file() else _LATIN if character < _FIRST_SYMBOL else _CJK)


@cache
def _font(face: str, size: int, weight: int) -> ImageFont.FreeTypeFont:
    # Only joined and right-to-left scripts need the slower layout engine.
    basic = face in (str(_LATIN), str(_CJK))
    if face == str(_LATIN) and weight == BOLD:
        face = str(_LATIN_BOLD)
    return ImageFont.truetype(face, size, layout_engine=ImageFont.Layout.BASIC if basic else None)
