"""Fleischner Society 2017, for incidental nodules: MacMahon et al., doi 10.1148/radiol.2017161659.

The headers do not give the patient's risk, so both rows are stated.
"""

from worker.cad.nodule import Texture
from worker.guidelines.lesion import Lesion, Ruling, rounded

SCOPE = "For incidental nodules from age 35; not for screening, known cancer or immunosuppression."
MIN_AGE_YEARS = 35
MAX_THICKNESS_MM = 1.5
GROWTH_MM = 2
FOLLOWED_UP = 4  # the least urgency that calls for another scan

NO_NODULE = Ruling(0, "No nodule", "no nodule was found", "no follow-up for nodules")
_NONE = "no routine follow-up"
_OPTIONAL = "no routine follow-up if low risk; optional CT at 12 months if high risk"
_AGAIN = "then at 18-24 months if high risk (consider it if low risk)"
_WORK_UP = "consider CT at 3 months, PET/CT or tissue sampling"
_SOLID_PART = "CT at 3-6 months; a solid part of 6 mm or more that persists needs work-up"


def ruling(lesion: Lesion, multiple: bool = False) -> Ruling:
    size = rounded(lesion.mean_mm)
    rule = f"{lesion.texture} nodule, mean diameter {size:.0f} mm"
    if lesion.benign_calcification:
        return Ruling(1, "Calcified", f"{rule}, benign pattern of calcification", _NONE)
    if lesion.typical_lymph_node and lesion.texture is Texture.SOLID:
        return Ruling(1, "Perifissural", f"{rule}, typical of a lymph node", _NONE)
    if lesion.texture is Texture.SOLID:
        urgency, category, action = _solid(size, multiple)
    else:
        solid_part = rounded(lesion.solid_part_mm) if lesion.texture is Texture.PART_SOLID else 0
        rule += f", solid part {solid_part:.0f} mm" if solid_part else ""
        urgency, category, action = _subsolid(size, lesion.texture, solid_part, multiple)
    return Ruling(urgency, category, f"{'one of several; ' * multiple}{rule}", action)


def grew(before: Lesion, after: Lesion) -> bool:
    return rounded(after.mean_mm) - rounded(before.mean_mm) >= GROWTH_MM


def follow_up(before: Lesion, after: Lesion, baseline: Ruling, growing: bool) -> Ruling:
    """The tables are for a first scan, and none of their reassurance holds for a nodule that grows."""
    if not (growing or grew(before, after)):
        return baseline._replace(rule=f"{baseline.rule}; no growth since the prior")
    rule = f"{after.texture} nodule, mean diameter from {before.mean_mm:.1f} to {after.mean_mm:.1f} mm"
    return Ruling(10, "Growing", f"{rule}, beyond the rules for a first scan", _WORK_UP)


def _solid(size: float, multiple: bool) -> tuple[int, str, str]:
    kind = "Multiple solid" if multiple else "Single solid"
    repeat = f"CT at {'3-6' if multiple else '6-12'} months, {_AGAIN}"
    if size < 6:
        return 3, f"{kind}, <6 mm", _OPTIONAL
    if size <= 8:
        return 7 if multiple else 5, f"{kind}, 6-8 mm", repeat
    # A small companion must not talk down the advice for a large nodule.
    guided = f"{repeat}; given its size, also {_WORK_UP}"
    return 9, f"{kind}, >8 mm", guided if multiple else _WORK_UP


def _subsolid(size: float, texture: Texture, solid_part: float, multiple: bool) -> tuple[int, str, str]:
    single = "Single part-solid" if texture is Texture.PART_SOLID else "Single ground-glass"
    kind = "Multiple subsolid" if multiple else single
    if size < 6:
        watch = "CT at 3-6 months; if stable, consider CT at 2 and 4 years"
        return (6, f"{kind}, <6 mm", watch) if multiple else (2, f"{kind}, <6 mm", _NONE)
    category = f"{kind}, 6 mm or more"
    if solid_part >= 6:
        return 9 if solid_part > 8 else 8, category, _SOLID_PART
    if multiple:
        return 7, category, "CT at 3-6 months, then follow the most suspicious nodule"
    if texture is Texture.PART_SOLID:
        yearly = "then yearly for 5 years while the solid part stays under 6 mm; work up if it grows"
        return 7, category, f"CT at 3-6 months, {yearly}"
    return 4, category, "CT at 6-12 months, then every 2 years until 5 years"
