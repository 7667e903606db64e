"""The Brock (PanCan) full model with spiculation: McWilliams et al., N Engl J Med 2013; 369:910."""

import math

from worker.cad.nodule import Texture
from worker.guidelines.advice import RiskRange

_STUDIED_AGES = (50, 75)  # the PanCan cohort's
_TEXTURE = {Texture.SOLID: 0.0, Texture.PART_SOLID: 0.3770, Texture.NON_SOLID: -0.1276}
_FACTORS = {
    "sex": 0.6011,
    "family history": 0.2961,
    "emphysema": 0.2953,
    "lobe": 0.6581,
    "spiculation": 0.7729,
}
_MEAN_AGE_TERM = 0.0
_ASSUMED = {
    "age": "age 62",
    "nodule count": "no possible mark is a nodule",
    "sex": "male",
    "family history": "no family history of lung cancer",
    "emphysema": "no emphysema",
    "lobe": "not in an upper lobe",
    "spiculation": "not spiculated",
}


def risk(
    long_mm: float,
    texture: Texture,
    *,
    counts: tuple[int, int],
    age_years: float | None = None,
    female: bool | None = None,
    family_history: bool | None = None,
    emphysema: bool | None = None,
    upper_lobe: bool | None = None,
    spiculated: bool | None = None,
) -> RiskRange:
    """`counts` are the fewest and the most nodules that the scan may hold. None means unknown."""
    known = -6.7892 - 5.3854 * ((max(long_mm, 0.1) / 10) ** -0.5 - 1.58113883) + _TEXTURE[texture]
    terms = {
        "age": [0.0287 * (age - 62) for age in (_STUDIED_AGES if age_years is None else (age_years,))],
        "nodule count": [-0.0824 * (count - 4) for count in counts],
    }
    present = female, family_history, emphysema, upper_lobe, spiculated
    for (name, weight), value in zip(_FACTORS.items(), present, strict=True):
        terms[name] = [0.0, weight] if value is None else [weight * value]
    low, high = (1 / (1 + math.exp(-known - sum(map(end, terms.values())))) for end in (min, max))
    unknown = tuple(name for name, values in terms.items() if min(values) < max(values))
    assumed = {"age": _MEAN_AGE_TERM} if age_years is None else {}
    estimate = 1 / (1 + math.exp(-known - sum(assumed.get(name, each[0]) for name, each in terms.items())))
    return RiskRange(low, high, unknown, estimate, tuple(_ASSUMED[name] for name in unknown))
