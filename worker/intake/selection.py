"""Pick, from headers alone, the series of a study that is worth analysing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from worker.intake import descriptions
from worker.intake.descriptions import Spectral
from worker.intake.header import ImageHeader
from worker.intake.rules import MAX_THICKNESS_MM, Rules
from worker.intake.series import CT_CLASSES, SeriesStacks, is_ct, stacks_across_series, stacks_of_series
from worker.intake.stack import MIN_SLICES, ROUNDING_MM, Stack
from worker.protocol.serialisation import JsonRecord

# Adult lungs need at least this much; cardiac and neck protocols stay under one or the other.
_CHEST_LENGTH_MM = 200.0
_CHEST_FIELD_OF_VIEW_MM = 260.0
# Head protocols stay under both.
_HEAD_LENGTH_MM = 260.0
_HEAD_FIELD_OF_VIEW_MM = 300.0
_THIN_ENOUGH_MM = 1.25  # thinner slices add noise and no nodules
_NAMED_SERIES = 6

JOINED = "Chosen: it is joined with other series that hold the rest of the scan."


class Verdict(StrEnum):
    """What the headers say should become of a study."""

    ANALYSE = "analyse"
    CANNOT_ANALYSE = "cannot-analyse"  # it may hold lung, so a notice is due
    NOT_OURS = "not-ours"  # nothing goes to the PACS
    PATIENT_CONFLICT = "patient-conflict"  # nothing goes to the PACS, and an alarm is due


@dataclass(frozen=True)
class SeriesOutcome:
    """Whether one series was chosen, with a sentence that says why or why not."""

    series_uid: str
    number: int | None
    description: str
    modality: str
    images: int
    chosen: bool
    reason: str


@dataclass(frozen=True)
class SeriesSelection(JsonRecord):
    """The decision on one study's series.

    `stacks` are the candidates, best first, if the verdict is to analyse; if not, `reasons` say why.
    """

    verdict: Verdict
    stacks: tuple[Stack, ...] = ()
    reasons: tuple[str, ...] = ()
    series: tuple[SeriesOutcome, ...] = ()

    def candidates(self, series_uid: str | None = None) -> tuple[Stack, ...]:
        """List every stack that an analysis may try, in order; only those of `series_uid` if one is named."""
        return tuple(stack for stack in self.stacks if not series_uid or stack.series_uids == (series_uid,))


class StackRank(NamedTuple):
    """How well a stack suits nodule detection. Lower is better; earlier fields outweigh later ones.

    `shortfall` is the share of an adult chest that its length and field of view cannot hold.
    """

    projection: bool
    shortfall: float
    later_phase: bool
    spectral: Spectral
    thickness_mm: float
    gaps: bool
    very_sharp: bool


_WHY_BETTER = (  # by field of StackRank
    "is not a projection",
    "covers more of the chest",
    "is not expiratory or a later phase",
    "is closer to a conventional reconstruction",
    "has thinner or closer slices",
    "lacks no slices",
    "has a less noisy kernel",
)


def rank_stack(stack: Stack) -> StackRank:
    """Rank a stack by its headers. One stack is clearly better than another only if it ranks lower."""
    steps = stack.steps_mm
    seen_mm = float(np.minimum(steps, MAX_THICKNESS_MM + ROUNDING_MM).sum())
    covered = min(seen_mm / max(stack.length_mm, _CHEST_LENGTH_MM), 1)
    covered *= min(stack.field_of_view_mm / _CHEST_FIELD_OF_VIEW_MM, 1)
    return StackRank(
        projection=stack.projection,
        shortfall=round(1 - covered, 1) if covered > 0.95 else max(round(1 - covered, 1), 0.1),
        later_phase=descriptions.names_later_phase(stack.description),
        spectral=stack.spectral,
        thickness_mm=round(max(stack.thickness_mm, float(steps.max()) - ROUNDING_MM, _THIN_ENOUGH_MM), 1),
        gaps=bool(stack.reasons),
        very_sharp=descriptions.is_very_sharp(stack.kernel),
    )


def worth_trying(stacks: Sequence[Stack], tried: Collection[str], analysed: Stack, fell_short: bool) -> bool:
    """Tell whether an analysis would have loaded one of the stacks that have arrived since it began.

    `stacks` are in order of preference, and `tried` are the fingerprints of those that it was offered. If it
    `fell_short` of the whole lungs it would have loaded them all, and otherwise those before `analysed`.
    """
    loaded = stacks if fell_short else stacks[: stacks.index(analysed)]
    return any(stack.fingerprint not in tried for stack in loaded)


def select_series(
    headers: Iterable[ImageHeader],
    rules: Rules | None = None,
    *,
    callers: Collection[str] = (),
    today: date | None = None,
) -> SeriesSelection:
    """Choose the series of one study to analyse: the one rule for both the node and `analyze`.

    `headers` has one for each instance UID, in any order. `callers` are the AE titles or users that sent the
    study, and `today` is the day it arrived.
    """
    rules = rules or Rules()
    given = sorted({header.sop_uid: header for header in headers}.values(), key=lambda h: h.sop_uid)
    series: defaultdict[str, list[ImageHeader]] = defaultdict(list)
    for header in reversed(given):
        series[header.series_uid].append(header)
    groups = sorted(series.values(), key=lambda group: (group[0].series_number or 0, group[0].series_uid))

    def refuse(verdict: Verdict, reason: str) -> SeriesSelection:
        return SeriesSelection(verdict, (), (reason,), tuple(_outcome(group, reason) for group in groups))

    if len(patients := {header.patient_id for header in given} - {""}) > 1:
        return refuse(
            Verdict.PATIENT_CONFLICT, f"The images of this study carry {len(patients)} patient IDs."
        )
    ct = [header for header in given if is_ct(header)]
    if not ct:
        modalities = ", ".join(sorted({header.modality or "not given" for header in given}))
        return refuse(Verdict.NOT_OURS, f"The study is not CT (modality {modalities or 'not given'}).")
    if _is_head_or_limb(ct):
        return refuse(Verdict.NOT_OURS, "The study is a CT of the head or a limb, and holds no lung.")
    if why := rules.study_exclusion(ct, callers, today or date.today()):
        return refuse(Verdict.NOT_OURS, why)

    unwanted = [rules.series_exclusion(group[0]) for group in groups]
    offers = [stacks_of_series(group, rules) for group in groups]
    had_stacks = any(o.stacks for o in offers)
    offers = [SeriesStacks(exclusion=why) if why else o for why, o in zip(unwanted, offers, strict=True)]
    whole = [stack for o in offers for stack in o.stacks]
    stacks = sorted(whole + stacks_across_series(offers, rules), key=_sort_key)
    wanted_slices = any(
        not why and is_ct(group[0]) and (not had_stacks or sum(len(h.frames) for h in group) > 2)
        for why, group in zip(unwanted, groups, strict=True)
    )
    if wanted_slices and (why := rules.patient_exclusion(ct)):
        return refuse(Verdict.CANNOT_ANALYSE, why)
    outcomes = tuple(_explain_choice(group, o, stacks) for group, o in zip(groups, offers, strict=True))
    clashes = _disputed_uid_notes(given)
    if stacks:
        return SeriesSelection(
            Verdict.ANALYSE, tuple(replace(s, notes=s.notes + clashes) for s in stacks), (), outcomes
        )
    reasons = _exclusion_reasons(groups, offers, rules) + clashes
    return SeriesSelection(
        Verdict.CANNOT_ANALYSE if wanted_slices else Verdict.NOT_OURS, (), reasons, outcomes
    )


def _exclusion_reasons(
    groups: Sequence[Sequence[ImageHeader]], offers: Sequence[SeriesStacks], rules: Rules
) -> tuple[str, ...]:
    """Give each cause once, with the series that it applies to, the largest first."""
    singles = [group[0] for group in groups if len(group) == 1 and group[0].frame_count == 1]
    if len(singles) >= MIN_SLICES and stacks_of_series(singles, rules).stacks:
        return (
            f"Each of {len(singles)} slices has a SeriesInstanceUID of its own, so they form no series. "
            "An anonymiser may have replaced the UID in each file separately.",
        )
    by_cause = defaultdict(list)
    for group, offer in sorted(zip(groups, offers, strict=True), key=lambda pair: -len(pair[0])):
        by_cause[offer.exclusion].append(group[0])
    return tuple(
        f"{_name(first)} was not analysed: {cause}."
        + (f" The same holds for {len(others)} more series." if others else "")
        for cause, (first, *others) in by_cause.items()
    )[:_NAMED_SERIES]


def _sort_key(stack: Stack) -> tuple[object, ...]:
    misnamed = descriptions.names_projection(stack.description)
    earliest = stack.series_number or 0, stack.acquisition or 0  # as a rule, also the first to arrive
    return (
        rank_stack(stack),
        misnamed,
        stack.joined,  # one breath-hold is better, if it proves to hold the whole lungs
        *earliest,
        stack.series_uid,
        stack.slices[0].sop_uid,
        stack.other_series_uids,
    )


def _is_head_or_limb(ct: Sequence[ImageHeader]) -> bool:
    """Tell whether labels and geometry both say head or limb. Trauma scans are often labelled HEAD."""
    named = {(h.body_part, h.study_description, h.series_description, h.protocol): h for h in ct}.values()
    if any(map(descriptions.names_lung_region, named)):
        return False
    if not any(map(descriptions.names_head_or_limb, named)):
        return False
    slices = [h for h in ct if h.sop_class_uid in (*CT_CLASSES, "") and "LOCALIZER" not in h.image_type]
    heights = [frame.position_mm[2] for header in slices for frame in header.frames] or [0.0]
    widths = [header.columns * frame.spacing_mm[1] for header in slices for frame in header.frames] or [0.0]
    return max(heights) - min(heights) <= _HEAD_LENGTH_MM and max(widths) <= _HEAD_FIELD_OF_VIEW_MM


def _disputed_uid_notes(headers: Sequence[ImageHeader]) -> tuple[str, ...]:
    if not (count := sum(header.disputed for header in headers)):
        return ()
    return (f"Images with different content share an instance UID ({count} in this study).",)


def _name(header: ImageHeader) -> str:
    return "The series" if header.series_number is None else f"Series {header.series_number}"


def _explain_choice(
    group: Sequence[ImageHeader], offered: SeriesStacks, ranked: Sequence[Stack]
) -> SeriesOutcome:
    if ranked and ranked[0].other_series_uids and group[0].series_uid in ranked[0].series_uids:
        return _outcome(group, JOINED, True)
    if not offered.stacks:
        return _outcome(group, f"Not used: {offered.exclusion}.")
    best = ranked[0]
    if best.series_uid == group[0].series_uid:
        return _outcome(
            group, f"Chosen: {len(best.slices)} axial slices of {best.thickness_mm:.3g} mm.", True
        )
    pairs = zip(_WHY_BETTER, rank_stack(best), min(map(rank_stack, offered.stacks)), strict=True)
    why = next((why for why, theirs, ours in pairs if theirs != ours), "is at least as good")
    return _outcome(group, f"Not preferred: the chosen series {why}.")


def _outcome(group: Sequence[ImageHeader], reason: str, chosen: bool = False) -> SeriesOutcome:
    first = group[0]
    return SeriesOutcome(
        first.series_uid,
        first.series_number,
        first.series_description,
        first.modality,
        len(group),
        chosen,
        reason,
    )
