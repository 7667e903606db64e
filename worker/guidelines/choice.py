"""Which guideline a study falls under: the site's setting, or for `auto` what the order says."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from worker.cad.nodule import Certainty, Nodule, Side, Texture
from worker.guidelines.lesion import ALWAYS_COUNTED_MM
from worker.protocol.options import AUTO_GUIDELINE, Guideline, Options

# Our own bounds: incidental nodules are rarely so many, in both lungs, with one of them large.
MIN_METASTASES, MIN_METASTASIS_MM = 8, 4.0

# These read text in lower case, without accents, with one space between words. A clause ends at "|".
_SCREENING = re.compile(
    r"\b(screen(ing)?|scrn|lcs|lung ?rads|nlst|lung health check|tlhc"
    r"|\w*fr(u|ue)herkennung|lungen\w*screening|depistage|cribado)\b"
)
_OTHER_SCREENING = re.compile(
    r"\b(tb|tuberculosis|covid( 19)?|calcium|coronary|cardiac|aortic|aorta|aneurysm|transplant|pe|ild"
    r"|pre ?op\w*|metasta\w+|mets|staging) screen\w*"
    r"|\bscreen\w* (for (?!lung|cancer|malig)\w+|save|capture|shot)"
)
_ORGANS = (
    "lung|breast|colon|colorectal|rectal|renal|kidney|bladder|prostate|thyroid|ovarian|cervical|uterine"
    "|endometrial|gastric|pancreatic|o?esophageal|testicular|liver|neck|cell|mamma|bronchial"
)
_CANCER = re.compile(
    r"\b(cancer|\w*(carcinom|karzinom|sarcom|sarkom|krebs)\w*|malignan(t|cy|cies)|metasta\w+|mets"
    r"|(re ?)?staging|on[ck]olog\w*|lymphom\w*|linfom\w*|melanom\w*|myeloma|leuka?emia|mesothelioma"
    rf"|n?sclc|rcc|hcc|crc|recist|chemo(therap\w*)?|radiotherap\w*|immunotherap\w*|({_ORGANS}) ca)\b"
)
# A cancer that is only asked about, denied or a relative's is not a known one.
_DOUBTED = re.compile(
    r"\w+( ca)? (\?(?! \w)|(is )?(suspected|excluded|risk)(?= \||$))"
    r"|(\b(rule out|r o|exclu\w+|suspect\w*|suspici\w+|possibl\w+|probabl\w+|concern\w*|query|question\w*"
    r"|risk|(eval\w*|assess\w*|check|look\w*|screen\w*) for|family|fhx?|mother|father"
    r"|verdacht|v a|ausschluss|sospech\w+|(no|not|without|denies)(?! (iv |oral )?(contrast|con)\b))\b|\?)"
    r"[^|]*"
)


class GuidelineChoice(NamedTuple):
    """The guideline for one study, and a sentence that says why."""

    guideline: Guideline
    reason: str


def choose_guideline(
    options: Options, order: Mapping[str, str], nodules: Sequence[Nodule]
) -> GuidelineChoice:
    """Choose a study's guideline. `order` holds the order's texts, each by the name that a reader knows.

    Screening comes before cancer, since an order for screening may name the disease or an old one.
    """
    if options.guideline != AUTO_GUIDELINE:
        return GuidelineChoice(Guideline(options.guideline), "It is set for every study.")
    texts = {name: _plain(text) for name, text in order.items()}
    for guideline, meaning, built_in, own_words, ignored in (
        (Guideline.LUNG_RADS, "screening", _SCREENING, options.screening_words, _OTHER_SCREENING),
        (Guideline.ONCOLOGY, "known cancer", _CANCER, options.cancer_words, _DOUBTED),
    ):
        patterns = [*filter(None, map(_own_pattern, own_words)), built_in]
        for name, text in texts.items():
            asserted = ignored.sub("|", text)
            if found := next(filter(None, (each.search(asserted) for each in patterns)), None):
                return GuidelineChoice(guideline, f'The {name} says "{found[0]}", which means {meaning}.')
    if count := _count_metastases(nodules):
        pattern = f"{count} solid nodules in both lungs suggest metastases"
        return GuidelineChoice(Guideline.ONCOLOGY, f"The order names no cancer, but {pattern}.")
    default = "The order names neither screening nor a known cancer, so the site's choice applies."
    return GuidelineChoice(Guideline(options.default_guideline), default)


def _count_metastases(nodules: Sequence[Nodule]) -> int:
    """Count the solid nodules if they have the pattern of metastases, and else give zero."""
    solid = [
        each
        for each in nodules
        if each.certainty is Certainty.LIKELY
        and each.character.texture is Texture.SOLID
        and not each.character.calcified
        and each.measurements.long_axis.length_mm >= MIN_METASTASIS_MM
    ]
    in_both_lungs = {each.location.side for each in solid} == set(Side)
    has_large = any(each.measurements.long_axis.length_mm >= ALWAYS_COUNTED_MM for each in solid)
    return len(solid) if len(solid) >= MIN_METASTASES and in_both_lungs and has_large else 0


def _plain(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    clauses = re.sub(r"[,;|\n\\]|(?<=\w{3})\.", " | ", unicodedata.normalize("NFC", "".join(letters)))
    return " ".join(re.findall(r"[^\W_]+|[|?]", clauses))


def _own_pattern(word: str) -> re.Pattern[str] | None:
    """Match a whole word, but for a * at either end, or a script that puts no space between words."""
    if not (plain := _plain(word)):
        return None
    ends = [
        r"\w*" if star == "*" else "" if unicodedata.east_asian_width(letter) == "W" else r"\b"
        for star, letter in ((word.strip()[0], plain[0]), (word.strip()[-1], plain[-1]))
    ]
    return re.compile(f"{ends[0]}{re.escape(plain)}{ends[1]}")
