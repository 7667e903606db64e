"""The Brock (PanCan) full model with spiculation: McWilliams et al., N Engl J Med 2013; 369:910."""

import math
from typing import NamedTuple

from worker.cad.nodule import Texture
from worker.guidelines.advice import RiskRange

_MEAN_AGE, _STUDIED_AGES = 62, (50, 75)  # the PanCan cohort's
_TEXTURE = {Texture.SOLID: 0.0, Texture.PART_SOLID: 0.3770, Texture.NON_SOLID: -0.1276}


class _Input(NamedTuple):
    """What one input may add to the log odds, the assumed value first; and the words for that assumption."""

    name: str
    terms: list[float]
    assumption: str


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
    assume_upper_lobe: bool = False,
) -> RiskRange:
    """Give the probability that a nodule is cancer: one figure, and its range over the inputs that are None.

    `counts` are the fewest and the most nodules that the scan may hold. The figure assumes the fewest.
    """
    ages = (_MEAN_AGE, *_STUDIED_AGES) if age_years is None else (age_years,)
    nodules = "one nodule" if counts[0] == 1 else f"{counts[0]} nodules"
    lobe = "upper lobe" if assume_upper_lobe else "not an upper lobe"
    inputs = [
        _Input("age", [0.0287 * (age - _MEAN_AGE) for age in ages], f"age {_MEAN_AGE}"),
        _Input("nodule count", [-0.0824 * (count - 4) for count in counts], nodules),
        _Input("sex", _factor(0.6011, female), "male"),
        _Input("family history", _factor(0.2961, family_history), "no family history"),
        _Input("emphysema", _factor(0.2953, emphysema), "no emphysema"),
        _Input("lobe", _factor(0.6581, upper_lobe, assume_upper_lobe), lobe),
        _Input("spiculation", _factor(0.7729, spiculated), "no spiculation"),
    ]
    known = -6.7892 - 5.3854 * ((max(long_mm, 0.1) / 10) ** -0.5 - 1.58113883) + _TEXTURE[texture]
    unknown = [each for each in inputs if min(each.terms) < max(each.terms)]
    return RiskRange(
        low=_probability(known + sum(min(each.terms) for each in inputs)),
        high=_probability(known + sum(max(each.terms) for each in inputs)),
        unknown=tuple(each.name for each in unknown),
        estimate=_probability(known + sum(each.terms[0] for each in inputs)),
        assumptions=tuple(each.assumption for each in unknown),
    )


def _factor(weight: float, is_present: bool | None, assumed: bool = False) -> list[float]:
    values = (assumed, not assumed) if is_present is None else (is_present,)
    return [weight if value else 0.0 for value in values]


def _probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
