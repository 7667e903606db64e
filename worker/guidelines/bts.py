"""British Thoracic Society 2015: Callister et al., doi 10.1136/thoraxjnl-2015-207168.

Where diameter and volume fall in different rows, the more careful row holds.
"""

from worker.cad.measurement.growth import doubling_days
from worker.cad.nodule import Texture
from worker.guidelines.advice import RiskRange
from worker.guidelines.lesion import Lesion, Ruling, rounded

SCOPE = "For adults."
MIN_AGE_YEARS = 18
GROWTH = 1.25  # in volume
FOLLOWED_UP = 3  # the least urgency that calls for another scan
_PET_RISK = 0.10
_FAST_DAYS, _SLOW_DAYS = 400, 600  # of volume doubling time
_THREE_MONTHS, _ONE_YEAR = 75, 335  # in days, less the slack with which scans are booked

NO_NODULE = Ruling(0, "No nodule", "no nodule was found", "no follow-up for nodules")
_SURVEILLANCE = "CT at 3 and 12 months"
_ONE_YEAR_SCAN = "CT at 12 months from the baseline"
_WORK_UP = "further work-up, and consider definitive management"
_PET = "PET-CT, then the Herder model"


def ruling(lesion: Lesion, brock: RiskRange) -> Ruling:
    size, volume = rounded(lesion.long_mm, 1), rounded(lesion.volume_mm3)
    solid = lesion.texture is Texture.SOLID
    rule = f"{lesion.texture} nodule, {size:.1f} mm" + (f", {volume:.0f} mm3" if solid and volume else "")
    if lesion.benign_calcification:
        return Ruling(1, "Calcified", f"{rule}, benign pattern of calcification", "discharge")
    if lesion.typical_lymph_node and solid and size < 10:
        return Ruling(1, "Perifissural", f"{rule}, typical of a lymph node", "discharge")
    if solid and (size >= 8 or volume >= 300):
        category, rule = "Solid, from 8 mm or 300 mm3", f"{rule}, Brock risk {brock}"
        if brock.low >= _PET_RISK:
            return Ruling(8, category, rule, _PET)
        if brock.high < _PET_RISK:
            return Ruling(5, category, rule, _SURVEILLANCE)
        either = f"complete the Brock model: under 10 %, {_SURVEILLANCE}; otherwise {_PET}"
        return Ruling(7, category, rule, either)
    if solid and (size >= 6 or volume >= 80):
        return Ruling(4, "Solid, from 6 mm or 80 mm3", rule, _SURVEILLANCE)
    if size < 5:
        return Ruling(2, "Under 5 mm", rule, "discharge")
    if solid:
        return Ruling(3, "Solid, 5 to <6 mm", rule, "CT at 12 months")
    action = "CT at 3 months; if it persists, the Brock model, then CT at 1, 2 and 4 years or intervention"
    return Ruling(6, "Subsolid, from 5 mm", rule, action)


def grew(before_mm3: float, after_mm3: float) -> bool:
    return after_mm3 >= GROWTH * before_mm3


def follow_up(before: Lesion, after: Lesion, days: int | None, brock: RiskRange, growing: bool) -> Ruling:
    """For a nodule seen twice. `growing` says that its change is more than measurement error."""
    baseline = ruling(after, brock)
    if baseline.urgency < FOLLOWED_UP and not growing:  # too small for its volume to tell
        return baseline
    change = f"volume {after.volume_mm3 / before.volume_mm3 - 1:+.0%}".replace("%", " %")
    rule = f"{after.texture} nodule, {change}" + (f" in {days} days" if days else "")
    if after.texture is not Texture.SOLID and growing:
        return Ruling(9, "Subsolid, growing", rule, "consider resection or other treatment")
    if after.texture is Texture.SOLID and grew(before.volume_mm3, after.volume_mm3):
        doubling = doubling_days(before.volume_mm3, after.volume_mm3, days) if days else None
        return _by_doubling_time(doubling and rounded(doubling), days or 0, rule)
    if (days or 0) < _THREE_MONTHS:
        return baseline._replace(rule=f"{baseline.rule}; the prior is too recent to count")
    if after.texture is not Texture.SOLID:
        watch = (
            "CT at 1, 2 and 4 years if the Brock risk is under 10 %; otherwise consider biopsy or treatment"
        )
        return Ruling(6, "Subsolid, persistent", f"{rule}, Brock risk {brock}", watch)
    if (days or 0) >= _ONE_YEAR:
        return Ruling(2, "Solid, stable at 1 year", rule, "discharge")
    if _PET in baseline.action:
        return baseline._replace(rule=f"{baseline.rule}; no growth in {days} days")
    return Ruling(3, "Solid, stable so far", rule, _ONE_YEAR_SCAN)


def _by_doubling_time(doubling: float | None, days: int, rule: str) -> Ruling:
    if doubling is None:
        return Ruling(9, "Solid, growing", f"{rule}, doubling time not known", _WORK_UP)
    rule += f", doubling time {doubling:.0f} days"
    if doubling <= _FAST_DAYS:
        return Ruling(9, "Doubling in 400 days or less", rule, _WORK_UP)
    if days < _ONE_YEAR:
        return Ruling(5, "Doubling in over 400 days", rule, _ONE_YEAR_SCAN)
    if doubling <= _SLOW_DAYS:
        return Ruling(7, "Doubling in 400 to 600 days", rule, "biopsy or further CT surveillance")
    return Ruling(3, "Doubling in over 600 days", rule, "consider discharge, or further CT surveillance")
