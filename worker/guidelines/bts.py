"""British Thoracic Society 2015: Callister et al., doi 10.1136/thoraxjnl-2015-207168.

Where diameter and volume fall in different rows, the more careful row holds.
"""

from worker.cad.measurement.growth import MIN_INTERVAL_DAYS, doubling_days
from worker.cad.nodule import Change, Size, Texture
from worker.guidelines.advice import RiskRange
from worker.guidelines.lesion import (
    ONE_YEAR,
    THREE_MONTHS,
    Benign,
    Lesion,
    Ruling,
    Visit,
    interval,
    most_urgent,
    rounded,
)

SCOPE = "For adults."
MIN_AGE_YEARS = 18
GROWTH = 1.25  # in volume
SUBSOLID_GROWTH_MM = 2
FOLLOWED_UP = 3  # the least urgency that calls for another scan
WORKED_UP = 7  # the least urgency that outranks an opacity
_MAX_NODE_MM = 10
_PET_RISK = 0.10
_FAST_DAYS, _SLOW_DAYS = 400, 600  # of volume doubling time
_FOUR_YEARS = 1430  # in days, less the slack with which scans are booked

NO_NODULE = Ruling(0, "No nodule", "no nodule was found", "no follow-up for nodules")
_SURVEILLANCE = "CT at 3 and 12 months"
_ONE_YEAR_SCAN = "CT at 12 months from the baseline"
_WORK_UP = "further work-up, and consider definitive management"
_PET = "PET-CT, then the Herder model"


def ruling(lesion: Lesion, brock: RiskRange) -> Ruling:
    """Give a nodule's row, or what follows from its course since the baseline."""
    size, is_solid = lesion.size, lesion.size.texture is Texture.SOLID
    if lesion.benign and is_solid:
        is_typical = rounded(size.long_axis_mm, 1) < _MAX_NODE_MM and not lesion.has_measured_growth
        if lesion.benign is not Benign.LYMPH_NODE or is_typical:
            return Ruling(
                1, lesion.benign.category, f"{_described(size)}, {lesion.benign.words}", "discharge"
            )
    first_scan = _at_first_scan(size, brock)
    if not lesion.visits:
        new = "; new, so this scan is its baseline" if lesion.is_new else ""
        return first_scan._replace(rule=first_scan.rule + new)
    rulings = _solid_growth(lesion, first_scan) if is_solid else _subsolid_growth(lesion)
    if lesion.change is Change.INDETERMINATE:
        action = "compare the scans by eye; if doubt remains, CT at 3 months"
        doubt = Ruling(6, "Indeterminate change", f"{_described(size)}; its change is indeterminate", action)
        return most_urgent(*rulings, doubt, first_scan)
    return most_urgent(*rulings, _unchanged(lesion, first_scan, brock))


def has_grown(lesion: Lesion) -> bool:
    """Tell whether a solid nodule has gained 25 % in volume since any visit, or a subsolid one 2 mm."""
    return any(_grew(visit.size, lesion.size) for visit in lesion.visits)


def _grew(before: Size, after: Size) -> bool:
    if after.texture is Texture.SOLID:
        return after.volume_mm3 >= GROWTH * before.volume_mm3
    gains_mm = after.long_axis_mm - before.long_axis_mm, after.solid_long_axis_mm - before.solid_long_axis_mm
    return rounded(max(gains_mm), 1) >= SUBSOLID_GROWTH_MM


def _at_first_scan(size: Size, brock: RiskRange) -> Ruling:
    long_mm, volume, rule = rounded(size.long_axis_mm, 1), rounded(size.volume_mm3), _described(size)
    is_solid = size.texture is Texture.SOLID
    if is_solid and (long_mm >= 8 or volume >= 300):
        category, rule = "Solid, from 8 mm or 300 mm3", f"{rule}, Brock risk {brock}"
        if brock.low >= _PET_RISK:
            return Ruling(8, category, rule, _PET)
        if brock.high < _PET_RISK:
            return Ruling(5, category, rule, _SURVEILLANCE)
        either = f"complete the Brock model: under 10 %, {_SURVEILLANCE}; otherwise {_PET}"
        return Ruling(7, category, rule, either)
    if is_solid and (long_mm >= 6 or volume >= 80):
        return Ruling(4, "Solid, from 6 mm or 80 mm3", rule, _SURVEILLANCE)
    if long_mm < 5:
        return Ruling(2, "Under 5 mm", rule, "discharge")
    if is_solid:
        return Ruling(3, "Solid, 5 to <6 mm", rule, "CT at 12 months")
    action = "CT at 3 months; if it persists, the Brock model, then CT at 1, 2 and 4 years or intervention"
    return Ruling(6, "Subsolid, from 5 mm", rule, action)


def _unchanged(lesion: Lesion, first_scan: Ruling, brock: RiskRange) -> Ruling:
    days = lesion.days_known
    rule = _volume_change(lesion.visits[0], lesion.size)
    if first_scan.urgency < FOLLOWED_UP:
        return first_scan
    if days < THREE_MONTHS:
        return first_scan._replace(rule=f"{first_scan.rule}; the baseline is too recent to count")
    if lesion.size.texture is not Texture.SOLID:
        if days >= _FOUR_YEARS:
            return Ruling(2, "Subsolid, stable at 4 years", rule, "discharge")
        watch = "CT at 1, 2 and 4 years from the baseline if the Brock risk is under 10 %"
        action = f"{watch}; otherwise consider biopsy or treatment"
        return Ruling(6, "Subsolid, persistent", f"{rule}, Brock risk {brock}", action)
    if days >= ONE_YEAR:
        return Ruling(2, "Solid, stable at 1 year", rule, "discharge")
    if first_scan.urgency >= WORKED_UP:
        return first_scan._replace(rule=f"{first_scan.rule}; {rule}")
    return Ruling(3, "Solid, stable so far", rule, _ONE_YEAR_SCAN)


def _subsolid_growth(lesion: Lesion) -> list[Ruling]:
    action = "consider resection or other treatment"
    return [
        Ruling(10, "Subsolid, growing", _volume_change(visit, lesion.size), action)
        for visit in lesion.visits
        if visit.change is Change.GROWING or _grew(visit.size, lesion.size)
    ]


def _solid_growth(lesion: Lesion, first_scan: Ruling) -> list[Ruling]:
    """Rule on each visit since which it has grown, so that late growth is not averaged away."""
    rulings = []
    for visit in lesion.visits:
        rule, is_measured = _volume_change(visit, lesion.size), visit.change is Change.GROWING
        # In a very small nodule, or over a few weeks, 25 % is more often error than growth.
        can_tell = first_scan.urgency >= FOLLOWED_UP and visit.days >= MIN_INTERVAL_DAYS
        if _grew(visit.size, lesion.size) and (is_measured or can_tell):
            rulings.append(_by_doubling_time(visit, lesion, rule))
        elif is_measured:
            rulings.append(Ruling(10, "Solid, growing", f"{rule}, and denser", _WORK_UP))
    return rulings


def _by_doubling_time(visit: Visit, lesion: Lesion, rule: str) -> Ruling:
    if not visit.days:
        return Ruling(10, "Solid, growing", f"{rule}, doubling time not known", _WORK_UP)
    doubling = rounded(doubling_days(visit.size.volume_mm3, lesion.size.volume_mm3, visit.days) or 0)
    rule += f", doubling time {doubling:.0f} days"
    if doubling <= _FAST_DAYS and visit.change is Change.STABLE:
        action = "the gain lies within measurement error, so confirm it (by CT at 3 months) before work-up"
        return Ruling(9, "Doubling in 400 days or less", rule, action)
    if doubling <= _FAST_DAYS:
        return Ruling(10, "Doubling in 400 days or less", rule, _WORK_UP)
    if lesion.days_known < ONE_YEAR:
        return Ruling(5, "Doubling in over 400 days", rule, _ONE_YEAR_SCAN)
    if doubling <= _SLOW_DAYS:
        return Ruling(7, "Doubling in 400 to 600 days", rule, "biopsy or further CT surveillance")
    return Ruling(3, "Doubling in over 600 days", rule, "consider discharge, or further CT surveillance")


def _volume_change(visit: Visit, size: Size) -> str:
    percent = 100 * (size.volume_mm3 / visit.size.volume_mm3 - 1)
    return f"{size.texture} nodule, volume {percent:+.0f} % {interval(visit.days)}"


def _described(size: Size) -> str:
    words = f"{size.texture} nodule, {rounded(size.long_axis_mm, 1):.1f} mm"
    return f"{words}, {size.volume_mm3:.0f} mm3" if size.texture is Texture.SOLID else words
