"""The American College of Radiology's Lung-RADS v2022, for screening."""

from enum import StrEnum
from math import inf

from worker.cad.nodule import Texture
from worker.guidelines.lesion import Lesion, Ruling, rounded

SCOPE = "For lung cancer screening. 4X and S are the radiologist's to add."
MIN_AGE_YEARS = 18
FOLLOWED_UP = 2  # the least urgency that calls for an earlier scan
GROWTH_MM = 1.5  # more than this, within 12 months

# From least to most urgent. An incomplete exam outranks all but a suspicious nodule.
_ACTIONS = {
    "1": "screening CT at 12 months",
    "2": "screening CT at 12 months",
    "3": "low-dose CT at 6 months",
    "0": "review the lung that was not analysed before giving a category",
    "4A": "low-dose CT at 3 months; PET/CT is an option for a solid part of 8 mm or more",
    "4B": "diagnostic work-up: chest CT, PET/CT or tissue sampling",
}
_STEP_DOWN = {"3": ("2", 6), "4A": ("3", 3)}  # to which category, after how many months unchanged


class State(StrEnum):
    BASELINE = "at baseline"
    NEW = "new"
    GROWING = "growing"


# Each category holds up to, and without, its bound in mm.
_SOLID = {
    State.BASELINE: ((6, "2"), (8, "3"), (15, "4A"), (inf, "4B")),
    State.NEW: ((4, "2"), (6, "3"), (8, "4A"), (inf, "4B")),
    State.GROWING: ((8, "4A"), (inf, "4B")),
}
_SOLID_PART_AT_BASELINE = ((6, "3"), (8, "4A"), (inf, "4B"))
_SOLID_PART_LATER = ((4, "4A"), (inf, "4B"))
_NON_SOLID = ((30, "2"), (inf, "3"))


def _ruling(category: str, rule: str) -> Ruling:
    return Ruling(list(_ACTIONS).index(category), category, rule, _ACTIONS[category])


NO_NODULE = _ruling("1", "no nodule was found")
INCOMPLETE = _ruling("0", "part of the lung could not be assessed")


def ruling(lesion: Lesion, state: State = State.BASELINE) -> Ruling:
    size, solid_part = rounded(lesion.mean_mm, 1), rounded(lesion.solid_part_mm, 1)
    rule = f"{lesion.texture} nodule, {state}, mean diameter {size:.1f} mm"
    if lesion.benign_calcification:
        return _ruling("1", f"{rule}, benign pattern of calcification")
    if lesion.texture is Texture.NON_SOLID:
        return _banded(_NON_SOLID, size, rule)
    if lesion.texture is Texture.SOLID:
        if lesion.typical_lymph_node and size < 10 and state is not State.GROWING:
            return _ruling("2", f"{rule}, juxtapleural with benign features")
        return _banded(_SOLID[state], size, rule)
    rule += f", solid part {solid_part:.1f} mm"
    if size < 6 and state is not State.GROWING:
        return _ruling("2" if state is State.BASELINE else "3", rule)
    return _banded(
        _SOLID_PART_AT_BASELINE if state is State.BASELINE else _SOLID_PART_LATER, solid_part, rule
    )


def grew(before_mm: float, after_mm: float, months: float) -> bool:
    """Over more than 12 months, growth counts pro rata."""
    return rounded(rounded(after_mm, 1) - rounded(before_mm, 1), 1) > GROWTH_MM * max(months / 12, 1)


def compared_sizes(before: Lesion, after: Lesion) -> tuple[float, float]:
    """The whole nodule's, or the solid part's if that has grown more."""
    pairs = [(before.mean_mm, after.mean_mm)]
    if after.texture is Texture.PART_SOLID:
        pairs.append((before.solid_part_mm, after.solid_part_mm))
    return max(pairs, key=lambda pair: pair[1] - pair[0])


def follow_up(before: Lesion, after: Lesion, months: float, previous: str | None) -> Ruling:
    """For a nodule seen twice; `previous` is the category that it had, if that is known."""
    sizes = compared_sizes(before, after)
    turned_solid = before.texture is Texture.NON_SOLID and after.texture is not Texture.NON_SOLID
    if turned_solid or grew(*sizes, months):
        return ruling(after, State.GROWING)
    by_size = ruling(after)
    if after.texture is not Texture.NON_SOLID and grew(*sizes, months=0):
        return _ruling("4B", f"{after.texture} nodule, growing slowly")
    if by_size.urgency > ruling(before).urgency:
        return by_size._replace(rule=f"{after.texture} nodule that has crossed a size threshold")
    rule = f"{after.texture} nodule, no growth at {months:g} months"
    if previous is None and by_size.category in ("1", "2"):
        return by_size._replace(rule=rule)
    if previous is None:
        unknown = "the previous category is not known, so it is graded by size and not stepped down"
        return by_size._replace(rule=f"{rule}; {unknown}")
    lower, after_months = _STEP_DOWN.get(previous, (previous, 0))
    return _ruling(lower if months >= after_months else previous, f"{rule}, previously {previous}")


def _banded(bands: tuple[tuple[float, str], ...], size_mm: float, rule: str) -> Ruling:
    return _ruling(next(category for bound, category in bands if size_mm < bound), rule)
