"""Read attributes as devices write them, which is not always as PS3.5 allows.

A malformed value is read if it can mean only one thing. Otherwise it can be told from an absent one.
"""

import math
import re
from collections.abc import Iterable
from datetime import date
from functools import cache, lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import ConstrainedList
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import format_number_as_ds

# By keyword: the functional group that holds it in an enhanced image, and how many values it has.
GEOMETRY = {
    "ImagePositionPatient": ("PlanePositionSequence", 3),
    "ImageOrientationPatient": ("PlaneOrientationSequence", 6),
    "PixelSpacing": ("PixelMeasuresSequence", 2),
}
_DECIMAL_STRINGS = GEOMETRY | {
    "SliceThickness": ("PixelMeasuresSequence", 1),
    "SpacingBetweenSlices": ("PixelMeasuresSequence", 1),
    "RescaleSlope": ("PixelValueTransformationSequence", 1),
    "RescaleIntercept": ("PixelValueTransformationSequence", 1),
}
_STANDARD_DECIMALS = re.compile(r"(?:(?:^|\\) *[+-]?[0-9]+\.?[0-9]*(?:[Ee][+-]?[0-9]+)? *)*")
# A comma may stand for the point, and a unit may follow.
_NUMBER = re.compile(r"([+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:E[+-]?[0-9]+)?)(?: ?(?:MM|HU|KEV))?")
_PADDING = " \t\r\n\0"
_LONGEST_NUMBERS = 512  # the standard allows 16 for a value
_LONGEST_TEXT = 256
_TEXT_VRS = frozenset({"AS", "CS", "DA", "LO", "SH", "UI"})
# What reads the same in every character set. A backslash may follow no padding, which pydicom would strip.
_PLAIN_TEXT = re.compile(rb"((?:[ -\[\]-}]|(?<! )\\(?! )){1,256})\0?")


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...]:
    """Read an attribute as exactly `count` finite numbers. Returns none if it is absent or unreadable."""
    text = _number_text(dataset, keyword)
    return _parse_decimals(text, count) if 0 < len(text) <= _LONGEST_NUMBERS else ()


def is_unreadable(dataset: Dataset, keyword: str, count: int) -> bool:
    """Tell whether an attribute has a value, but not one that `numbers` can read."""
    return bool(_number_text(dataset, keyword).strip(" \0\\")) and not numbers(dataset, keyword, count)


def standardise_numbers(dataset: Dataset, frames: Iterable[int]) -> None:
    """Rewrite malformed geometry and rescale values in the standard's form, for libraries that read them.

    A value that cannot be read is left empty.
    """
    for frame in frames:
        for keyword, (sequence, count) in _DECIMAL_STRINGS.items():
            group = functional_group(dataset, frame, sequence)
            text = _number_text(group, keyword)
            if text and (
                text.count("\\") != count - 1 or not _STANDARD_DECIMALS.fullmatch(text[:_LONGEST_NUMBERS])
            ):
                group.add_new(keyword, "DS", list(map(format_number_as_ds, numbers(group, keyword, count))))


def text_of(dataset: Dataset, keyword: str) -> str:
    """Read an attribute as one line of printable text, which is empty if the attribute is absent."""
    tag, vr = _entry(keyword)
    if (element := dataset.get_item(tag, keep_deferred=True)) is None:
        return ""
    # Converting a value costs more than all else in reading a header, and ASCII needs no converting.
    is_raw_text = isinstance(element, RawDataElement) and vr in _TEXT_VRS and element.VR in (vr, None)
    if is_raw_text and (plain := _PLAIN_TEXT.fullmatch(element.value or b" ")):
        return plain[1].decode().strip()
    text = "\\".join(map(str, values_of(dataset, keyword)))[:_LONGEST_TEXT]
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    return text.strip()


def date_of(dataset: Dataset, keyword: str) -> date | None:
    """Read a DA attribute. Returns None if it is absent or no date."""
    try:
        return date.fromisoformat(re.sub(r"^(\d{4})[./](\d\d)[./]", r"\1\2", text_of(dataset, keyword)))
    except ValueError:
        return None


def functional_group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Find the item with a frame's attributes: per-frame, shared, or a single-frame image itself."""
    for groups, index in (
        ("PerFrameFunctionalGroupsSequence", frame - 1),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        group = item_of(dataset, groups, index)
        if group is not None and (item := item_of(group, keyword)) is not None:
            return item
    return dataset


def item_of(dataset: Dataset, keyword: str, index: int = 0) -> Dataset | None:
    """Return one item of a sequence, or None if there is no such item."""
    items = values_of(dataset, keyword)
    item = items[index] if index < len(items) else None
    return item if isinstance(item, Dataset) else None


def values_of(dataset: Dataset, keyword: str) -> Any:
    """List an attribute's values, which are none if it is absent or cannot be parsed."""
    if _entry(keyword)[0] not in dataset.keys():  # noqa: SIM118, as this is several times faster
        return ()
    try:
        return _listed(dataset.get(keyword))
    except Exception:  # pydicom parses a value on first use, and raises many kinds of error on a bad one
        return ()


def _number_text(dataset: Dataset, keyword: str) -> str:
    """Return a numeric attribute as text, from the file's own bytes where it can, which is faster."""
    tag, vr = _entry(keyword)
    if (element := dataset.get_item(tag, keep_deferred=True)) is None:
        return ""
    if isinstance(element, RawDataElement):
        value, vr = element.value or b"", element.VR or vr
        if vr in ("DS", "IS"):
            return value.decode("latin-1")
        if vr == "US" and len(value) == 2:
            return str(int.from_bytes(value, "little" if element.is_little_endian else "big"))
    try:
        return "\\".join(map(str, _listed(dataset.get(keyword))))
    except Exception:  # see `values_of`
        return "?"


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    """Look up an attribute's tag and VR."""
    return Tag(keyword), dictionary_VR(keyword)


def _listed(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, ConstrainedList | list) else (value,)


@lru_cache(256)  # most values are those of the slice before
def _parse_decimals(text: str, count: int) -> tuple[float, ...]:
    """Read `count` finite numbers from a backslash-separated text. Returns none if it is ambiguous."""
    text = text.upper().strip(_PADDING + "\\")
    parts = text.split("\\")
    if len(parts) == 1 and count > 1:  # another separator; a comma is one only beside decimal points
        parts = re.split(r"[,;/ ]+" if "." in text else r"[;/ ]+", text)
    matches = [_NUMBER.fullmatch(part.strip(_PADDING)) for part in parts]
    values = tuple(float(match[1].replace(",", ".")) if match else math.nan for match in matches)
    if count == 1 and len(set(values)) == 1:  # one value, written several times
        values = values[:1]
    return values if len(values) == count and all(map(math.isfinite, values)) else ()
