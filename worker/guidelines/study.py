"""From each nodule's ruling to the advice for the study."""

from collections.abc import Sequence

from worker.cad.nodule import LIKELY, Change, Nodule, Texture
from worker.guidelines import brock, bts, fleischner, follow_up, lung_rads
from worker.guidelines.advice import Advice, NoduleAdvice, RiskRange
from worker.guidelines.lesion import Lesion, Ruling
from worker.protocol.options import Guideline

_MODULES = {Guideline.FLEISCHNER: fleischner, Guideline.LUNG_RADS: lung_rads, Guideline.BTS: bts}
_ADULT_YEARS = 18
_SMOOTH, _SPICULATED = 1.5, 3.5  # on LIDC's scale of 1 to 5; between them it counts as unknown
_MASS = Ruling(99, "Mass", "lesion over 30 mm, beyond the rules for nodules", "prompt diagnostic work-up")


def advise(
    guideline: str,
    nodules: Sequence[Nodule],
    *,
    partial: bool = False,
    age_years: float | None = None,
    sex: str = "",
    thickness_mm: float | None = None,
    days: int | None = None,
) -> Advice:
    """`partial` says that some lung was not analysed; `sex` is F, M or empty; `days` are since the prior."""
    chosen = Guideline(guideline)
    rules = _MODULES[chosen]
    too_young = age_years is not None and age_years < rules.MIN_AGE_YEARS
    outside = Ruling(
        0,
        "Not applicable",
        f"{chosen.label} does not apply under age {rules.MIN_AGE_YEARS}",
        "manage case by case",
    )
    rulings, each = {}, []
    for nodule in nodules:
        others = [other for other in nodules if other is not nodule and not _is_benign(other)]
        likely = [other for other in others if other.confidence >= LIKELY]
        risk = _risk(nodule, (1 + len(likely), 1 + len(others)), age_years, sex)
        if nodule.is_mass and (too_young or chosen is not Guideline.LUNG_RADS):
            ruling = _MASS
        elif too_young:
            ruling = outside
        else:
            ruling = follow_up.ruling(chosen, nodule, _baseline(chosen, nodule, likely, risk), risk, days)
        rulings[nodule.number] = ruling
        modelled = not (nodule.is_mass or _is_benign(nodule) or (age_years or _ADULT_YEARS) < _ADULT_YEARS)
        each.append(
            NoduleAdvice(
                number=nodule.number,
                category=ruling.category,
                rule=_sentence(ruling.rule),
                action=f"If confirmed: {ruling.action}.",
                counted=nodule.confidence >= LIKELY,
                brock=risk if modelled else None,
            )
        )

    counted = [nodule for nodule in nodules if nodule.confidence >= LIKELY]
    driver = max(
        counted,
        key=lambda n: (
            rulings[n.number].urgency,
            n.change is Change.GROWING,
            n.measurements.mean_diameter_mm,
        ),
        default=None,
    )
    ruling = rulings[driver.number] if driver else rules.NO_NODULE
    category: str | None = ruling.category
    action = f"If {_name(driver)} is confirmed: {ruling.action}." if driver else _sentence(ruling.action)
    if too_young and ruling is not _MASS:
        ruling, driver, category = outside, None, None
        action = f"{outside.rule}: manage any nodule case by case."
    elif partial and chosen is Guideline.LUNG_RADS and ruling.urgency < lung_rads.INCOMPLETE.urgency:
        ruling, driver = lung_rads.INCOMPLETE, None
        category, action = ruling.category, _sentence(ruling.action)
    elif partial and chosen is not Guideline.LUNG_RADS and ruling.urgency < rules.FOLLOWED_UP:
        ruling, driver = ruling._replace(rule="part of the lung was not analysed"), None
        category, action = None, "No advice can be given until the rest of the lung has been reviewed."
    elif nodules and not driver:
        ruling = ruling._replace(rule="only low-confidence marks were found")
        category = category if chosen is Guideline.LUNG_RADS else "No likely nodule"
        action = f"If no mark is confirmed: {ruling.action}."

    # A reader who takes the category alone must not overlook a large, doubtful mark.
    doubtful = max(
        (n for n in nodules if n.confidence < LIKELY), key=lambda n: rulings[n.number].urgency, default=None
    )
    caveats = _caveats(chosen, nodules, partial, age_years, thickness_mm)
    if doubtful and (own := rulings[doubtful.number]).urgency > max(ruling.urgency, rules.FOLLOWED_UP - 1):
        caveats = (*caveats, f"If {_name(doubtful)} is confirmed despite its low confidence: {own.action}.")

    return Advice(
        guideline=chosen,
        applies=not too_young and ruling is not _MASS,
        category=category,
        rule=_sentence(ruling.rule),
        action=action,
        driver=driver.number if driver else None,
        scope=rules.SCOPE,
        caveats=caveats,
        nodules=tuple(each),
    )


def _is_benign(nodule: Nodule) -> bool:
    return Lesion.of(nodule).benign_calcification


def _baseline(guideline: Guideline, nodule: Nodule, companions: Sequence[Nodule], risk: RiskRange) -> Ruling:
    lesion = Lesion.of(nodule)
    if guideline is Guideline.LUNG_RADS:
        return lung_rads.ruling(lesion)
    if guideline is Guideline.BTS:
        return bts.ruling(lesion, risk)
    if lesion.texture is not Texture.SOLID:
        companions = [other for other in companions if other.character.texture is not Texture.SOLID]
    return fleischner.ruling(lesion, multiple=bool(companions))


def _risk(nodule: Nodule, counts: tuple[int, int], age_years: float | None, sex: str) -> RiskRange:
    rating = nodule.character.ratings.get("spiculation")
    return brock.risk(
        nodule.measurements.long_axis.length_mm,
        nodule.character.texture,
        counts=counts,
        age_years=age_years,
        female={"F": True, "M": False}.get(sex),
        spiculated=None if rating is None or _SMOOTH < rating < _SPICULATED else rating >= _SPICULATED,
    )


def _caveats(
    guideline: Guideline,
    nodules: Sequence[Nodule],
    partial: bool,
    age_years: float | None,
    thickness_mm: float | None,
) -> tuple[str, ...]:
    caveats = []
    if partial:
        caveats.append("The study was only partly analysed; the rest of the lung may change this advice.")
    if uncertain := [str(nodule.number) for nodule in nodules if nodule.confidence < LIKELY]:
        caveats.append(f"Low-confidence marks ({', '.join(uncertain)}) do not count towards the category.")
    if any(nodule.is_mass for nodule in nodules):
        caveats.append("A mass, if confirmed, needs diagnostic work-up whatever the category.")
    if guideline is Guideline.FLEISCHNER and nodules:
        if age_years is None:
            caveats.append(f"The age is unknown; the guideline applies from {fleischner.MIN_AGE_YEARS}.")
        if (thickness_mm or 0) > fleischner.MAX_THICKNESS_MM:
            caveats.append(f"The guideline asks for slices of {fleischner.MAX_THICKNESS_MM} mm or thinner.")
    return (*caveats, *follow_up.caveats(guideline, nodules))


def _name(nodule: Nodule) -> str:
    return f"{'mass' if nodule.is_mass else 'nodule'} {nodule.number}"


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
