"""Fleischner Society 2017, for incidental nodules: MacMahon et al., doi 10.1148/radiol.2017161659.

The headers do not give the patient's risk, so both rows are stated.
"""

from worker.cad.nodule import Change, Size, Texture
from worker.guidelines.lesion import (
    SIX_MONTHS,
    THREE_MONTHS,
    Benign,
    Lesion,
    Ruling,
    interval,
    most_urgent,
    rounded,
)

SCOPE = "For incidental nodules from age 35; not for screening, known cancer or immunosuppression."
MIN_AGE_YEARS = 35
MAX_THICKNESS_MM = 1.5
GROWTH_MM = 2
MIN_URGENCY_BY_RISK = 3  # the least urgency whose advice depends on the patient's risk
FOLLOWED_UP = 4  # the least urgency that calls for another scan
WORKED_UP = 8  # the least urgency that outranks an opacity
_SMALL_MM, _LARGE_MM = 6, 8  # the bounds of the middle band, for a nodule or a solid part

NO_NODULE = Ruling(0, "No nodule", "no nodule was found", "no follow-up for nodules")
RESECTION = "PET/CT, biopsy or resection"
_NONE = "no routine follow-up"
_OPTIONAL = "no routine follow-up if low risk; optional CT at 12 months if high risk"
_AGAIN = "at 18-24 months if high risk (consider it if low risk)"
_WORK_UP = "consider CT at 3 months, PET/CT or tissue sampling"
_YEARLY = "yearly for 5 years while the solid part stays under 6 mm; work up if it grows"
_FROM_FIRST = "counted from the first scan that showed it"


def ruling(lesion: Lesion, multiple: bool = False) -> Ruling:
    """Give a nodule's row, or what follows from its course. `multiple` says that it has companions."""
    size = lesion.size
    grows = lesion.has_measured_growth or has_grown(lesion)
    if lesion.benign and size.texture is Texture.SOLID and not (grows and lesion.benign is Benign.LYMPH_NODE):
        return Ruling(1, lesion.benign.category, f"{_described(size)}, {lesion.benign.words}", _NONE)
    first_scan = _at_first_scan(size, multiple)
    if not lesion.visits:
        new = "; new, so this scan is its baseline" if lesion.is_new else ""
        return first_scan._replace(rule=first_scan.rule + new)
    if grows:
        return most_urgent(_growing(lesion), first_scan)
    unchanged = _unchanged(lesion, first_scan, multiple)
    if lesion.change is Change.INDETERMINATE:
        action = "compare the scans by eye; if doubt remains, CT at 3-6 months"
        doubt = Ruling(7, "Indeterminate change", f"{_described(size)}; its change is indeterminate", action)
        return most_urgent(doubt, first_scan, unchanged)
    return unchanged


def has_grown(lesion: Lesion) -> bool:
    """Tell whether the nodule, or its solid part, has gained 2 mm since any visit."""
    now_mm = rounded(lesion.size.mean_diameter_mm)
    whole = any(now_mm - rounded(visit.size.mean_diameter_mm) >= GROWTH_MM for visit in lesion.visits)
    return whole or _solid_part_has_grown(lesion)


def _solid_part_has_grown(lesion: Lesion) -> bool:
    return lesion.size.texture is Texture.PART_SOLID and any(
        visit.size.texture is Texture.NON_SOLID
        or _solid_part_mm(lesion.size) - rounded(visit.size.solid_long_axis_mm) >= GROWTH_MM
        for visit in lesion.visits
    )


def _growing(lesion: Lesion) -> Ruling:
    """Rule on a nodule that grows. The tables are for a first scan, so none of their reassurance holds."""
    size, smallest = lesion.size, min(lesion.visits, key=lambda visit: visit.size.mean_diameter_mm)
    if _solid_part_has_grown(lesion) or _solid_part_mm(size) >= _SMALL_MM:
        return Ruling(12, "Growing", f"{_described(size)}, growing", RESECTION)
    sizes = f"from {smallest.size.mean_diameter_mm:.1f} to {size.mean_diameter_mm:.1f} mm"
    return Ruling(
        10, "Growing", f"{size.texture} nodule, mean diameter {sizes} {interval(smallest.days)}", _WORK_UP
    )


def _unchanged(lesion: Lesion, first_scan: Ruling, multiple: bool) -> Ruling:
    """Give the next step of an unchanged nodule's row."""
    size, days = lesion.size, lesion.days_known
    found = first_scan._replace(rule=f"{first_scan.rule}; no growth {interval(days)}")
    is_solid, mean_mm = size.texture is Texture.SOLID, rounded(size.mean_diameter_mm)
    if days < (SIX_MONTHS if size.texture is not Texture.PART_SOLID and not multiple else THREE_MONTHS):
        return found
    if _solid_part_mm(size) >= _SMALL_MM:
        return found._replace(urgency=11, action=f"the solid part persists, so {RESECTION}")
    if is_solid and mean_mm > _LARGE_MM:
        return found
    if lesion.is_settled:
        return Ruling(2, "Stable", found.rule, "no further follow-up")
    if mean_mm < _SMALL_MM:
        later = f"consider CT at 2 and 4 years, {_FROM_FIRST}"
        return found._replace(action=later) if multiple and not is_solid else found
    action = {
        Texture.SOLID: f"CT {_AGAIN}, {_FROM_FIRST}",
        Texture.PART_SOLID: f"CT {_YEARLY}",
        Texture.NON_SOLID: f"CT every 2 years until 5 years, {_FROM_FIRST}",
    }
    return found._replace(action=action[size.texture])


def _at_first_scan(size: Size, multiple: bool) -> Ruling:
    row = _solid if size.texture is Texture.SOLID else _subsolid
    urgency, category, action = row(size, multiple)
    return Ruling(
        urgency, category, f"one of several; {_described(size)}" if multiple else _described(size), action
    )


def _solid(size: Size, multiple: bool) -> tuple[int, str, str]:
    kind, mean_mm = "Multiple solid" if multiple else "Single solid", rounded(size.mean_diameter_mm)
    repeat = f"CT at {'3-6' if multiple else '6-12'} months, then {_AGAIN}"
    if mean_mm < _SMALL_MM:
        return 3, f"{kind}, <6 mm", _OPTIONAL
    if mean_mm <= _LARGE_MM:
        return 7 if multiple else 5, f"{kind}, 6-8 mm", repeat
    # The most suspicious nodule guides management, so small companions must not talk its advice down.
    return 9, f"{kind}, >8 mm", f"{_WORK_UP}; for the other nodules, {repeat}" if multiple else _WORK_UP


def _subsolid(size: Size, multiple: bool) -> tuple[int, str, str]:
    single = "Single part-solid" if size.texture is Texture.PART_SOLID else "Single ground-glass"
    kind = "Multiple subsolid" if multiple else single
    category, solid_mm = f"{kind}, 6 mm or more", _solid_part_mm(size)
    if solid_mm > _LARGE_MM:
        return 11, category, RESECTION
    if solid_mm >= _SMALL_MM:
        return 8, category, "CT at 3-6 months; a solid part of 6 mm or more that persists needs work-up"
    if rounded(size.mean_diameter_mm) < _SMALL_MM:
        watch = "CT at 3-6 months; if stable, consider CT at 2 and 4 years"
        return (6, f"{kind}, <6 mm", watch) if multiple else (2, f"{kind}, <6 mm", _NONE)
    if multiple:
        return 7, category, "CT at 3-6 months, then follow the most suspicious nodule"
    if size.texture is Texture.PART_SOLID:
        return 7, category, f"CT at 3-6 months, then {_YEARLY}"
    return 4, category, "CT at 6-12 months, then every 2 years until 5 years"


def _solid_part_mm(size: Size) -> float:
    return rounded(size.solid_long_axis_mm) if size.texture is Texture.PART_SOLID else 0


def _described(size: Size) -> str:
    words = f"{size.texture} nodule, mean diameter {rounded(size.mean_diameter_mm):.0f} mm"
    return (
        f"{words}, solid part {_solid_part_mm(size):.0f} mm" if size.texture is Texture.PART_SOLID else words
    )
