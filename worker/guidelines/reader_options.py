"""The downgrades and upgrades that a nodule's form lets the reader make. None of them is applied for them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from worker.cad.nodule import Form, Nodule, Texture
from worker.guidelines import fleischner, lung_rads
from worker.guidelines.advice import Alternative
from worker.guidelines.lesion import Benign, Lesion, Ruling
from worker.protocol.options import Guideline

_DOWNGRADES = {
    Form.PERIFISSURAL_NODE: (Benign.LYMPH_NODE, "it is a typical perifissural lymph node"),
    Form.JUXTAPLEURAL_NODE: (Benign.LYMPH_NODE, "it is a typical juxtapleural lymph node"),
    Form.FAT: (Benign.FAT, "the fat is confirmed, as in a hamartoma"),
}


def alternative(guideline: Guideline, condition: str, category: str | None, action: str) -> Alternative:
    """Word what follows from a condition as one sentence."""
    named = f"category {category}, " if guideline is Guideline.LUNG_RADS and category else ""
    return Alternative(category, f"If {condition}: {named}{action}.")


def reader_options(
    guideline: Guideline, nodule: Nodule, lesion: Lesion, rule: Callable[[Lesion], Ruling]
) -> tuple[Alternative, ...]:
    """List what the guideline would say if the reader confirms a feature. `rule` applies it to a lesion."""
    own = rule(lesion)
    found = *_downgrades(nodule, lesion, own, rule), *_upgrades(guideline, nodule, lesion, own, rule)
    if guideline is Guideline.LUNG_RADS and lesion.benign is Benign.CALCIFIED and lesion.is_large:
        pattern = "the calcium is complete, central, popcorn or concentric"
        found = (pattern, "1", lung_rads.ACTIONS["1"]), *found
    return tuple(alternative(guideline, *each) for each in found)


def _downgrades(
    nodule: Nodule, lesion: Lesion, own: Ruling, rule: Callable[[Lesion], Ruling]
) -> Iterator[tuple[str, str, str]]:
    for form in nodule.character.form:
        if form in _DOWNGRADES:
            benign, condition = _DOWNGRADES[form]
            if (other := rule(replace(lesion, benign=benign))).urgency < own.urgency:
                yield condition, other.category, other.action


def _upgrades(
    guideline: Guideline, nodule: Nodule, lesion: Lesion, own: Ruling, rule: Callable[[Lesion], Ruling]
) -> Iterator[tuple[str, str, str]]:
    form, size = nodule.character.form, lesion.size
    if (
        lesion.benign
        and lesion.is_large
        and (other := rule(replace(lesion, benign=None))).urgency > own.urgency
    ):
        yield "the calcium is eccentric or stippled", other.category, other.action
    if guideline is Guideline.LUNG_RADS:
        if Form.SPICULATION in form and own.category in ("3", "4A", "4B"):
            yield "the spiculation is confirmed", "4X", lung_rads.ACTIONS["4B"]
        category = "4B" if lung_rads.has_grown(lesion) else "4A"
        if Form.CAVITY in form and lung_rads.in_category(category, "").urgency > own.urgency:
            yield "the cavity is a thick-walled or multilocular cyst", category, lung_rads.ACTIONS[category]
    if guideline is Guideline.FLEISCHNER and {Form.SPICULATION, Form.CAVITY} & set(form):
        feature = "spiculation" if Form.SPICULATION in form else "cavity"
        if size.texture is Texture.PART_SOLID and fleischner.RESECTION not in own.action:
            yield f"the {feature} is confirmed", own.category, fleischner.RESECTION
        elif (
            size.texture is Texture.SOLID
            and fleischner.MIN_URGENCY_BY_RISK <= own.urgency < fleischner.WORKED_UP
        ):
            yield f"the {feature} is confirmed", own.category, "take the advice for high risk"
    # Earlier sizes are axial, so another plane would pass for growth.
    if nodule.measurements.longest_axis and not lesion.visits:
        longest_mm = nodule.measurements.longest_diameter_mm
        taller = replace(size, long_axis_mm=longest_mm)
        if size.texture is Texture.SOLID:
            taller = replace(taller, solid_long_axis_mm=longest_mm)
        if (other := rule(replace(lesion, size=taller))).urgency > own.urgency:
            yield f"it is sized by its longest diameter, {longest_mm:.1f} mm", other.category, other.action
