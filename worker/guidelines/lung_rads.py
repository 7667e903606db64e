"""The American College of Radiology's Lung-RADS v2022, for screening.

A category depends on the one before it, so a nodule's whole course is graded again from its first scan.
"""

from collections.abc import Sequence
from enum import StrEnum
from itertools import combinations
from math import inf

from worker.cad.nodule import Change, Size, Texture
from worker.guidelines.lesion import (
    SIX_MONTHS,
    THREE_MONTHS,
    Benign,
    Lesion,
    Ruling,
    Visit,
    interval,
    most_urgent,
    rounded,
)

SCOPE = "For lung cancer screening. 4X and S are the radiologist's call."
MIN_AGE_YEARS = 18
FOLLOWED_UP = 2  # the least urgency that calls for an earlier scan
WORKED_UP = 4  # the least urgency that outranks an opacity
GROWTH_MM = 1.5  # more than this, within 12 months
MANY_NEW = 6  # more new nodules than this suggest infection
MAX_NODE_MM = 10
_TWELVE_MONTHS = 380  # in days, with the slack with which scans are booked
# Our reading of "slowly, over several exams": three scans, over this long, with each step beyond rounding.
_SLOW_GROWTH_DAYS, _SLOW_STEP_MM = 540, 0.5

# From least to most urgent. An incomplete exam outranks all but a suspicious nodule.
ACTIONS = {
    "1": "screening CT at 12 months",
    "2": "screening CT at 12 months",
    "3": "low-dose CT at 6 months",
    "0": "review the lung that was not analysed before giving a category",
    "4A": "low-dose CT at 3 months; PET/CT is an option for a solid part of 8 mm or more",
    "4B": "diagnostic work-up: chest CT, PET/CT or tissue sampling",
    "4X": "diagnostic work-up: chest CT, PET/CT or tissue sampling",
}
_STEP_DOWN = {"3": ("2", SIX_MONTHS), "4A": ("3", THREE_MONTHS)}  # to which category, after how many days


class State(StrEnum):
    """Which rows of the table hold for a nodule."""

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


def in_category(category: str, rule: str) -> Ruling:
    """Give the ruling of a category, with the rule that led to it."""
    return Ruling(list(ACTIONS).index(category), category, rule, ACTIONS[category])


NO_NODULE = in_category("1", "no nodule was found")
INCOMPLETE = in_category("0", "part of the lung could not be assessed")
INFECTION_ACTION = "if infection is likely, low-dose CT at 1-3 months"


def ruling(lesion: Lesion) -> Ruling:
    """Give a nodule's category after all its visits."""
    size = lesion.size
    if lesion.benign in (Benign.CALCIFIED, Benign.FAT):
        # Only a reader can tell that a large nodule's calcium lies in a benign pattern.
        is_sure = lesion.benign is Benign.FAT or not lesion.is_large
        return in_category("1" if is_sure else "2", f"{_described(size)}, {lesion.benign.words}")
    is_node = size.texture is Texture.SOLID and rounded(size.mean_diameter_mm, 1) < MAX_NODE_MM
    if lesion.benign is Benign.LYMPH_NODE and is_node and not has_grown(lesion):
        return in_category("2", f"{_described(size)}, juxtapleural with benign features")
    return _graded_course(lesion)


def by_size(size: Size, state: State = State.BASELINE) -> Ruling:
    """Read a nodule's category from the table."""
    mean_mm, solid_mm = rounded(size.mean_diameter_mm, 1), rounded(size.solid_mean_diameter_mm, 1)
    rule = f"{_described(size)}, {state}"
    if size.texture is Texture.NON_SOLID:
        return _banded(_NON_SOLID, mean_mm, rule)
    if size.texture is Texture.SOLID:
        return _banded(_SOLID[state], mean_mm, rule)
    if mean_mm < 6 and state is not State.GROWING:
        return in_category("2" if state is State.BASELINE else "3", rule)
    return _banded(_SOLID_PART_AT_BASELINE if state is State.BASELINE else _SOLID_PART_LATER, solid_mm, rule)


def has_grown(lesion: Lesion) -> bool:
    """Tell whether the nodule, or its solid part, has gained more than 1.5 mm since any visit."""
    return any(max(_gains_mm(visit.size, lesion.size)) > GROWTH_MM for visit in lesion.visits)


def _graded_course(lesion: Lesion) -> Ruling:
    course = [*lesion.old_visits, *lesion.visits, Visit(0, lesion.size)]
    current = _as_reported(by_size(course[0].size, State.NEW if lesion.is_new else State.BASELINE), course[0])
    graded_at = last_growth = course[0]
    for index, visit in enumerate(course[1:], 1):
        earlier = course[:index]
        # Growth that has been acted on counts for twelve months; growth that has not, however late the visit.
        references = [
            each
            for each in earlier
            if each.days - visit.days <= _TWELVE_MONTHS or each.days <= last_growth.days
        ]
        previous, by_own_size = current, by_size(visit.size)
        if grown := _growth(visit, references, earlier):
            graded_at = last_growth = visit
            current = most_urgent(grown, _kept(previous, visit.size, "growing"))
        elif by_own_size.urgency > max(by_size(each.size).urgency for each in earlier):
            graded_at = visit
            crossed = by_own_size._replace(rule=f"{_described(visit.size)}, past a size threshold")
            current = most_urgent(crossed, _kept(previous, visit.size, "larger"))
        elif visit is course[-1] and lesion.change is Change.INDETERMINATE:
            current = _kept(previous, visit.size, "change indeterminate, so not stepped down")
        elif visit is course[-1] and lesion.is_settled and previous.category in _STEP_DOWN:
            current = in_category("2", f"{_described(visit.size)}, no growth {interval(lesion.days_known)}")
        else:
            current = _without_growth(previous, visit.size, graded_at.days - visit.days)
        current = _as_reported(current, visit)
        if current.category != previous.category:
            graded_at = visit
    return current


def _growth(visit: Visit, references: Sequence[Visit], earlier: Sequence[Visit]) -> Ruling | None:
    size = visit.size
    if size.texture is not Texture.NON_SOLID and (first := _slow_growth_since(visit, earlier)):
        return in_category("4B", f"{_described(size)}, growing slowly over {first.days - visit.days} days")
    rulings = []
    for then in references:
        days, (whole_mm, solid_mm) = then.days - visit.days, _gains_mm(then.size, size)
        has_new_solid_part = then.size.texture is Texture.NON_SOLID and size.texture is not Texture.NON_SOLID
        if size.texture is Texture.NON_SOLID:
            if whole_mm > GROWTH_MM * max(days / _TWELVE_MONTHS, 1):
                rulings.append(by_size(size, State.GROWING))
        elif solid_mm > GROWTH_MM or has_new_solid_part:
            found = by_size(size, State.GROWING)
            rulings.append(found._replace(rule=f"{found.rule}: {solid_mm:+.1f} mm {interval(days)}"))
        elif whole_mm > GROWTH_MM:
            rulings.append(
                by_size(size)._replace(rule=f"{_described(size)}; only its ground glass has grown")
            )
    return most_urgent(*rulings) if rulings else None


def _slow_growth_since(visit: Visit, earlier: Sequence[Visit]) -> Visit | None:
    for first, second in combinations(earlier, 2):
        steps = zip(_gains_mm(first.size, second.size), _gains_mm(second.size, visit.size), strict=True)
        is_long = first.days - visit.days >= _SLOW_GROWTH_DAYS
        if is_long and any(
            min(step) >= _SLOW_STEP_MM and rounded(sum(step), 1) > GROWTH_MM for step in steps
        ):
            return first
    return None


def _without_growth(previous: Ruling, size: Size, days_in_category: int) -> Ruling:
    lower, after_days = _STEP_DOWN.get(previous.category, (previous.category, 0))
    if size.texture is Texture.NON_SOLID:  # the table gives 2 for a stable one, and names no interval
        after_days = min(after_days, THREE_MONTHS)
    kept = _kept(previous, size, "not grown by more than 1.5 mm")
    return in_category(lower, kept.rule) if days_in_category >= after_days else kept


def _kept(previous: Ruling, size: Size, why: str) -> Ruling:
    return previous._replace(rule=f"{_described(size)}, {why}, previously {previous.category}")


def _as_reported(graded: Ruling, visit: Visit) -> Ruling:
    """Raise a category to the one in that visit's own result, which may have known that it was new."""
    return (
        most_urgent(graded, in_category(visit.category, graded.rule)) if visit.category in ACTIONS else graded
    )


def _gains_mm(before: Size, after: Size) -> tuple[float, float]:
    """Give the gain in mean diameter of the whole nodule, and of what is solid."""
    return (
        rounded(rounded(after.mean_diameter_mm, 1) - rounded(before.mean_diameter_mm, 1), 1),
        rounded(rounded(after.solid_mean_diameter_mm, 1) - rounded(before.solid_mean_diameter_mm, 1), 1),
    )


def _described(size: Size) -> str:
    words = f"{size.texture} nodule, mean diameter {rounded(size.mean_diameter_mm, 1):.1f} mm"
    if size.texture is Texture.PART_SOLID:
        words += f", solid part {rounded(size.solid_mean_diameter_mm, 1):.1f} mm"
    return words


def _banded(bands: tuple[tuple[float, str], ...], size_mm: float, rule: str) -> Ruling:
    return in_category(next(category for bound, category in bands if size_mm < bound), rule)
