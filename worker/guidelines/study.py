"""From each nodule's ruling to the advice for the study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from worker.cad.nodule import MASS_MM, Certainty, Change, Form, Nodule, Opacity, OpacityKind, Texture, Zone
from worker.guidelines import brock, bts, caveats, fleischner, lung_rads, oncology
from worker.guidelines.advice import Advice, Alternative, NoduleAdvice, Priority, RiskRange
from worker.guidelines.lesion import Lesion, Ruling, is_counted
from worker.guidelines.reader_options import alternative, reader_options
from worker.protocol.options import Guideline

_RULES = {
    Guideline.FLEISCHNER: fleischner,
    Guideline.LUNG_RADS: lung_rads,
    Guideline.BTS: bts,
    Guideline.ONCOLOGY: oncology,
}
_ADULT_YEARS = 18
_SMOOTH = 1.5  # on LIDC's scale of 1 to 5; above it, spiculation that is not flagged counts as unknown
_MASS = Ruling(99, "Mass", "lesion over 30 mm, beyond the rules for nodules", "prompt diagnostic work-up")
_SUSPICIOUS = Ruling(98, "Suspicious", "", "diagnostic work-up: PET/CT or tissue sampling")
_OPACITIES = {  # the most pressing first
    OpacityKind.INDETERMINATE: "the opacity, which may be tumour, collapse or infection",
    OpacityKind.CONSOLIDATION: "the consolidation, which can hide or mimic a tumour",
    OpacityKind.EFFUSION: "the effusion and the lung beneath it",
}


def advise(
    guideline: str,
    nodules: Sequence[Nodule],
    *,
    opacities: Sequence[Opacity] = (),
    reason: str = "",
    partial: bool = False,
    age_years: float | None = None,
    sex: str = "",
    thickness_mm: float | None = None,
    family_history: bool | None = None,
    emphysema: bool | None = None,
    has_other_finding: bool = False,
) -> Advice:
    """Apply a guideline to a study's nodules and opacities.

    `reason` says why this guideline applies, and `partial` that some lung was not analysed. `sex` is F, M or
    empty. The last three are known only from a reader.
    """
    patient = age_years, sex, family_history, emphysema
    study = _Study(Guideline(guideline), tuple(nodules), tuple(opacities), partial, *patient)
    rules, verdict = _RULES[study.guideline], study.verdict()
    return Advice(
        guideline=study.guideline,
        applies=not study.is_too_young and verdict.ruling is not _MASS,
        category=verdict.category,
        rule=_sentence(verdict.ruling.rule),
        action=verdict.sentence,
        driver=verdict.driver.number if verdict.driver else None,
        scope=rules.SCOPE,
        caveats=(
            *study.outranked(verdict),
            *caveats.on_the_scan(study.guideline, nodules, age_years, thickness_mm),
            *caveats.on_change(study.guideline, nodules, rules.has_grown),
            *study.uncounted_but_urgent(verdict),
        ),
        nodules=tuple(map(study.nodule_advice, nodules)),
        reason=reason,
        if_rejected=study.if_rejected(verdict),
        urgency=verdict.ruling.urgency,
        priority=study.priority(verdict),
        modifier="S" if has_other_finding and study.guideline is Guideline.LUNG_RADS else None,
    )


class _Verdict(NamedTuple):
    """The ruling that sets the study's advice, and the nodule or the opacity that it is of."""

    ruling: Ruling
    category: str | None
    driver: Nodule | None = None
    opacity: Opacity | None = None
    condition: str = ""

    @property
    def sentence(self) -> str:
        return (
            f"If {self.condition}: {self.ruling.action}." if self.condition else _sentence(self.ruling.action)
        )


@dataclass(frozen=True)
class _Study:
    guideline: Guideline
    nodules: tuple[Nodule, ...]
    opacities: tuple[Opacity, ...]
    is_partial: bool
    age_years: float | None
    sex: str
    family_history: bool | None
    emphysema: bool | None

    @property
    def is_too_young(self) -> bool:
        return self.age_years is not None and self.age_years < _RULES[self.guideline].MIN_AGE_YEARS

    def verdict(self) -> _Verdict:
        rules, is_lung_rads = _RULES[self.guideline], self.guideline is Guideline.LUNG_RADS
        driver = self._most_urgent(filter(is_counted, self.nodules))
        ruling = self._rulings[driver.number] if driver else rules.NO_NODULE
        if self.opacities and ruling.urgency < rules.WORKED_UP:
            return self._by_opacity()
        if self.is_too_young and ruling.urgency < _SUSPICIOUS.urgency:
            outside = self._outside
            return _Verdict(outside._replace(action=f"{outside.rule}: manage any nodule case by case"), None)
        if is_lung_rads and ruling.urgency < lung_rads.INCOMPLETE.urgency:
            if self.is_partial:
                return _Verdict(lung_rads.INCOMPLETE, "0")
            if self._has_many_new:
                rule = "more than six new nodules, which suggest infection"
                return _Verdict(
                    lung_rads.INCOMPLETE._replace(rule=rule, action=lung_rads.INFECTION_ACTION), "0"
                )
        elif self.is_partial and ruling.urgency < rules.FOLLOWED_UP:
            action = "no advice can be given until the rest of the lung has been reviewed"
            return _Verdict(
                Ruling(rules.FOLLOWED_UP - 1, "", "part of the lung was not analysed", action), None
            )
        if driver:
            return _Verdict(ruling, ruling.category, driver, condition=_condition(driver))
        if self.nodules:
            category = ruling.category if is_lung_rads else "No likely nodule"
            ruling = ruling._replace(rule="only small, possible marks were found")
            return _Verdict(ruling, category, condition="no mark is confirmed")
        return _Verdict(ruling, ruling.category)

    def priority(self, verdict: _Verdict) -> Priority:
        rules, urgency = _RULES[self.guideline], verdict.ruling.urgency
        if any(each.is_mass for each in self.nodules):
            return Priority.MASS
        if urgency >= rules.WORKED_UP:
            return Priority.WORK_UP
        if self.opacities:
            return Priority.OPACITY
        is_followed = urgency >= rules.FOLLOWED_UP or self.is_partial or (self.is_too_young and self.nodules)
        return Priority.FOLLOW_UP if is_followed else Priority.ROUTINE

    def if_rejected(self, verdict: _Verdict) -> Alternative | None:
        if verdict.driver and not verdict.driver.confirmation:
            rest = replace(self, nodules=tuple(each for each in self.nodules if each is not verdict.driver))
        elif verdict.opacity and not verdict.opacity.is_confirmed:
            rest = replace(
                self, opacities=tuple(each for each in self.opacities if each is not verdict.opacity)
            )
        else:
            return None
        then = rest.verdict()
        condition = f"{_name(verdict.driver) if verdict.driver else 'the opacity'} is rejected"
        condition += f" and {then.condition}" if then.driver and then.condition else ""
        is_same = then.ruling.action == verdict.ruling.action and then.category == verdict.category
        return alternative(
            self.guideline, condition, then.category, "the same advice" if is_same else then.ruling.action
        )

    def nodule_advice(self, nodule: Nodule) -> NoduleAdvice:
        ruling, lesion = self._rulings[nodule.number], self._lesions[nodule.number]
        is_adult = self.age_years is None or self.age_years >= _ADULT_YEARS
        # The Brock model was fitted to people without cancer.
        is_modelled = is_adult and not (
            nodule.is_mass or lesion.benign or self.guideline is Guideline.ONCOLOGY
        )
        rule = partial(self._ruling, nodule)
        return NoduleAdvice(
            number=nodule.number,
            category=ruling.category,
            rule=_sentence(ruling.rule),
            action=_sentence(ruling.action) if nodule.confirmation else f"If confirmed: {ruling.action}.",
            counted=is_counted(nodule),
            brock=self._risk(nodule) if is_modelled else None,
            options=() if nodule.confirmation else reader_options(self.guideline, nodule, lesion, rule),
        )

    def outranked(self, verdict: _Verdict) -> Iterator[str]:
        """Name what calls for action besides the finding that sets the advice."""
        if self.is_partial:
            yield caveats.PARTLY_ANALYSED
        if self.opacities and not verdict.opacity:
            yield _sentence(f"also {self._by_opacity().ruling.action}")
        masses = [each for each in self.nodules if each.is_mass and self.guideline is not Guideline.ONCOLOGY]
        if masses and verdict.ruling is not _MASS and verdict.category not in ("4B", "4X"):
            mass = "A mass" if any(each.confirmation for each in masses) else "A mass, if confirmed,"
            yield f"{mass} needs diagnostic work-up whatever the category."
        if self._has_many_new and verdict.driver:
            yield "More than six new nodules suggest infection: consider category 0, with CT at 1-3 months."
        nodule = self._most_urgent(filter(is_counted, self.nodules))
        if nodule and not verdict.driver and self._needs_action(nodule):
            which = f"for {_name(nodule)}" if nodule.confirmation else f"if {_condition(nodule)}"
            yield f"Also, {which}: {self._rulings[nodule.number].action}."

    def uncounted_but_urgent(self, verdict: _Verdict) -> Iterator[str]:
        """Name the possible mark that would raise the advice, for a reader who takes the category alone."""
        nodule = self._most_urgent(each for each in self.nodules if not is_counted(each))
        own = self._rulings[nodule.number] if nodule else verdict.ruling
        if nodule and self._needs_action(nodule) and own.urgency > verdict.ruling.urgency:
            yield f"If {_name(nodule)} is confirmed despite its low confidence: {own.action}."

    @cached_property
    def _lesions(self) -> dict[int, Lesion]:
        return {nodule.number: Lesion.of(nodule) for nodule in self.nodules}

    @cached_property
    def _rulings(self) -> dict[int, Ruling]:
        by_rule = ((each, self._ruling(each, self._lesions[each.number])) for each in self.nodules)
        return {each.number: self._as_called(each, ruling) for each, ruling in by_rule}

    @cached_property
    def _suspects(self) -> list[Nodule]:
        return [each for each in self.nodules if not self._lesions[each.number].benign]

    @cached_property
    def _counted_suspects(self) -> list[Nodule]:
        return list(filter(is_counted, self._suspects))

    @property
    def _has_many_new(self) -> bool:
        new = sum(each.change is Change.NEW and each.certainty is Certainty.LIKELY for each in self.nodules)
        return self.guideline is Guideline.LUNG_RADS and new > lung_rads.MANY_NEW

    @property
    def _outside(self) -> Ruling:
        rule = f"{self.guideline.label} does not apply under age {_RULES[self.guideline].MIN_AGE_YEARS}"
        return Ruling(0, "Not applicable", rule, "manage case by case")

    def _needs_action(self, nodule: Nodule) -> bool:
        return self._rulings[nodule.number].urgency >= _RULES[self.guideline].FOLLOWED_UP

    def _most_urgent(self, nodules: Iterator[Nodule]) -> Nodule | None:
        def key(each: Nodule) -> tuple[int, bool, bool, float]:
            is_likely, is_growing = each.certainty is Certainty.LIKELY, each.change is Change.GROWING
            return self._rulings[each.number].urgency, is_likely, is_growing, each.size.mean_diameter_mm

        return max(nodules, key=key, default=None)

    def _by_opacity(self) -> _Verdict:
        opacity = min(self.opacities, key=lambda each: (list(_OPACITIES).index(each.kind), -each.volume_ml))
        what = "indeterminate opacity" if opacity.kind is OpacityKind.INDETERMINATE else opacity.kind
        rule = f"{what} of {opacity.volume_ml:.0f} ml on the {opacity.side}, beyond the rules for nodules"
        category = "Opacity"
        action = f"{'investigate' if opacity.is_confirmed else 'review'} {_OPACITIES[opacity.kind]}"
        if self.guideline is Guideline.LUNG_RADS and not self.is_too_young:
            category, action = "0", f"{action}; {lung_rads.INFECTION_ACTION}"
        ruling = Ruling(_RULES[self.guideline].WORKED_UP - 1, category, rule, action)
        return _Verdict(ruling, category, opacity=opacity)

    def _as_called(self, nodule: Nodule, ruling: Ruling) -> Ruling:
        """Raise the ruling on a nodule that the reader finds suspicious, whatever its size."""
        if not (nodule.confirmation and nodule.confirmation.suspicious) or ruling is _MASS:
            return ruling
        rule = f"{ruling.rule}; the reader finds it suspicious"
        if self.guideline is Guideline.LUNG_RADS and not self.is_too_young:
            return lung_rads.in_category("4X", rule)
        return _SUSPICIOUS._replace(rule=rule)

    def _ruling(self, nodule: Nodule, lesion: Lesion) -> Ruling:
        if self.guideline is Guideline.ONCOLOGY:
            return oncology.ruling(lesion)
        if self.is_too_young:
            return _MASS if nodule.is_mass else self._outside
        if self.guideline is Guideline.LUNG_RADS:
            return lung_rads.ruling(lesion)
        if nodule.is_mass or round(lesion.size.long_axis_mm, 1) > MASS_MM:  # the latter in a reader's option
            return _MASS
        if self.guideline is Guideline.BTS:
            return bts.ruling(lesion, self._risk(nodule))
        # A solid nodule is one of several beside any other; a subsolid one, only beside another subsolid one.
        is_solid = lesion.size.texture is Texture.SOLID
        multiple = any(
            other is not nodule and (is_solid or other.character.texture is not Texture.SOLID)
            for other in self._counted_suspects
        )
        return fleischner.ruling(lesion, multiple)

    def _risk(self, nodule: Nodule) -> RiskRange:
        others = [each for each in self._suspects if each is not nodule]
        likely = sum(each.certainty is Certainty.LIKELY for each in others)
        is_upper = {lobe.is_upper for lobe in nodule.location.lobes}
        is_spiculated = Form.SPICULATION in nodule.character.form
        is_smooth = nodule.character.ratings.get("spiculation", _SMOOTH + 1) <= _SMOOTH
        is_smooth |= nodule.confirmation is not None and nodule.confirmation.spiculated is False
        return brock.risk(
            nodule.measurements.long_axis.length_mm,
            nodule.character.texture,
            counts=(1 + likely, 1 + len(others)),
            age_years=self.age_years,
            female={"F": True, "M": False}.get(self.sex),
            family_history=self.family_history,
            emphysema=self.emphysema,
            upper_lobe=all(is_upper) if len(is_upper) == 1 else None,
            spiculated=is_spiculated if is_spiculated or is_smooth else None,
            assume_upper_lobe=any(is_upper) if is_upper else nodule.location.zone is Zone.UPPER,
        )


def _name(nodule: Nodule) -> str:
    return f"{'mass' if nodule.is_mass else 'nodule'} {nodule.number}"


def _condition(nodule: Nodule) -> str:
    return "" if nodule.confirmation else f"{_name(nodule)} is confirmed"


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
