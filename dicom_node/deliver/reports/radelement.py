"""A nodule of `findings.json` in the common data elements of RadElement's set RDES195, Pulmonary Nodule.

An element that the analysis does not judge is left out. So is a code where the set has none for our word.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from dicom_node.deliver.reports.report import Json
from worker.protocol.findings import PriorStatus


@dataclass(frozen=True)
class Concept:
    """A code of RadElement with its name or, with an empty code, a word alone."""

    code: str
    name: str


@dataclass(frozen=True)
class Quantity:
    """A number with its UCUM unit."""

    value: float
    unit: str


PULMONARY_NODULE = Concept("RDES195", "Pulmonary Nodule")

_PRESENT, _INDETERMINATE = Concept("RDE1717.1", "present"), Concept("RDE1717.3", "indeterminate")
_CALCIFIED = Concept("RDE1301.4", "calcification")
_COMPOSITIONS = {
    "solid": Concept("RDE1301.0", "solid"),
    "non-solid": Concept("RDE1301.1", "ground glass"),
    "part-solid": Concept("RDE1301.2", "part-solid"),
}
_LOCATIONS = {
    "left": Concept("RDE1304.1", "left lung"),
    "LUL": Concept("RDE1304.2", "left upper lobe"),
    "LLL": Concept("RDE1304.4", "left lower lobe"),
    "right": Concept("RDE1304.5", "right lung"),
    "RUL": Concept("RDE1304.6", "right upper lobe"),
    "RML": Concept("RDE1304.7", "right middle lobe"),
    "RLL": Concept("RDE1304.8", "right lower lobe"),
}
_MORPHOLOGIES = {  # the set allows one, so the more worrying comes first
    "spiculation": Concept("RDE1305.3", "spiculated"),
    "perifissural-lymph-node": Concept("RDE1305.4", "perifissural"),
}
_NO_PRIORS = Concept("RDE1706.0", "no priors")
_CHANGES = {
    "growing": Concept("RDE1706.5", "larger since prior"),
    "shrinking": Concept("RDE1706.6", "smaller since prior"),
}
_UNCHANGED_FROM_DAYS = {
    731: Concept("RDE1706.4", "unchanged for more than 24 months"),
    365: Concept("RDE1706.3", "unchanged for 12-24 months"),
    183: Concept("RDE1706.2", "unchanged for 6-12 months"),
    0: Concept("RDE1706.1", "unchanged for less than 6 months"),
}


def elements(nodule: Json, findings: Json) -> Iterator[tuple[Concept, Concept | Quantity]]:
    """Yield each element that is known of a nodule, with its value. `findings` may be of any release."""
    is_present = findings.get("verified") or nodule.get("certainty") == "likely"
    yield Concept("RDE1717", "Presence"), _PRESENT if is_present else _INDETERMINATE
    texture = nodule["texture"]
    yield Concept("RDE1301", "Composition"), _CALCIFIED if nodule["calcified"] else _COMPOSITIONS[texture]
    yield Concept("RDE1302", "Size"), Quantity(nodule["mean_diameter_mm"], "mm")
    if texture == "part-solid" and (solid_mm := nodule.get("solid_part_mean_diameter_mm")):
        yield Concept("RDE1303", "Solid component size"), Quantity(solid_mm, "mm")
    yield Concept("RDE1705", "Volume"), Quantity(nodule["volume_mm3"], "mm3")
    yield Concept("RDE1304", "Location"), _LOCATIONS[nodule.get("lobe") or nodule["side"]]
    if forms := [concept for form, concept in _MORPHOLOGIES.items() if form in nodule.get("form", ())]:
        yield Concept("RDE1305", "Morphology"), forms[0]
    if change := _change(nodule, findings):
        yield Concept("RDE1706", "Change from priors"), change


def _change(nodule: Json, findings: Json) -> Concept | None:
    if not (change := nodule.get("change")):
        return _NO_PRIORS if (findings.get("comparison") or {}).get("status") == PriorStatus.NONE else None
    if change != "stable" or (days := _unchanged_days(nodule)) is None:
        return _CHANGES.get(change, Concept("", change))
    return next(concept for least, concept in _UNCHANGED_FROM_DAYS.items() if days >= least)


def _unchanged_days(nodule: Json) -> int | None:
    """Count back over the scans that show the nodule unchanged, as far as the first that does not."""
    history = reversed(nodule.get("history", ()))
    unchanged = takewhile(lambda each: each["change_since"] == "stable" and each["same_models"], history)
    return max((each["interval_days"] for each in unchanged if each["interval_days"]), default=None)
