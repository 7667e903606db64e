"""British Thoracic Society 2015: Callister et al., doi 10.1136/thoraxjnl-2015-207168.

Where diameter and volume fall in different rows, the more careful row holds.
"""

import math

from worker.cad.nodule import Texture
from worker.guidelines.advice import RiskRange
from worker.guidelines.lesion import Lesion, Ruling, rounded

SCOPE = "For adults, read as a baseline scan."
MIN_AGE_YEARS = 18
GROWTH = 1.25  # in volume
FOLLOWED_UP = 3  # the least urgency that calls for another scan
_PET_RISK = 0.10

NO_NODULE = Ruling(0, "No nodule", "no nodule was found", "no follow-up for nodules")
_SURVEILLANCE = "CT at 3 and 12 months"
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


def doubling_days(before_mm3: float, after_mm3: float, days: float) -> float | None:
    """The volume doubling time; None for a nodule that is unchanged or smaller."""
    if min(before_mm3, days) <= 0:
        raise ValueError("a doubling time needs an earlier volume and an interval above zero")
    return days * math.log(2) / math.log(after_mm3 / before_mm3) if after_mm3 > before_mm3 else None
