"""A nodule's ruling when a prior scan shows its place, and where a guideline and the measurement disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from worker.cad.nodule import LIKELY, Change, Nodule
from worker.guidelines import bts, fleischner, lung_rads
from worker.guidelines.advice import RiskRange
from worker.guidelines.lesion import Lesion, Ruling
from worker.protocol.options import Guideline

DAYS_PER_MONTH = 365.25 / 12
MANY_NEW = 6  # Lung-RADS: more new nodules than this suggest infection


def ruling(
    guideline: Guideline, nodule: Nodule, baseline: Ruling, risk: RiskRange, days: int | None
) -> Ruling:
    """`baseline` is what the guideline would say without the prior."""
    after = Lesion.of(nodule)
    if nodule.change is Change.NEW and guideline is Guideline.LUNG_RADS:
        return lung_rads.ruling(after, lung_rads.State.NEW)
    if nodule.change is Change.NEW:
        return baseline._replace(rule=f"{baseline.rule}; new, so this scan is its baseline")
    if not nodule.history or not (before := _before(nodule)) or after.benign_calcification:
        return baseline
    growing = nodule.change is Change.GROWING
    if guideline is Guideline.LUNG_RADS:
        return lung_rads.follow_up(before, after, _months(days), nodule.history.category)
    if guideline is Guideline.BTS:
        return bts.follow_up(before, after, days, risk, growing)
    return fleischner.follow_up(before, after, baseline, growing)


def caveats(guideline: Guideline, nodules: Sequence[Nodule]) -> Iterator[str]:
    likely = [nodule for nodule in nodules if nodule.confidence >= LIKELY]
    within, beyond = [], []
    for nodule in likely:
        if before := _before(nodule):
            grew, growing = _grew(guideline, before, Lesion.of(nodule)), nodule.change is Change.GROWING
            within += [str(nodule.number)] * (grew and not growing)
            beyond += [str(nodule.number)] * (growing and not grew)
    if within:
        yield f"What the guideline calls growth lies within measurement error (no. {', '.join(within)})."
    if beyond and guideline is Guideline.LUNG_RADS:
        yield f"Growth was measured that the guideline does not count as growth (no. {', '.join(beyond)})."
    if guideline is Guideline.LUNG_RADS and sum(each.change is Change.NEW for each in likely) > MANY_NEW:
        yield "More than six new nodules suggest infection: consider category 0, with CT at 1-3 months."
    if guideline is Guideline.FLEISCHNER and any(
        n.change in (Change.STABLE, Change.SHRINKING) for n in likely
    ):
        yield "For a nodule that has not grown, the intervals count from the scan that first showed it."


def _before(nodule: Nodule) -> Lesion | None:
    """A predicted texture can flip between scans, so another one counts only for a nodule that grew."""
    if not nodule.before:
        return None
    before, after = Lesion.of(nodule.before), Lesion.of(nodule)
    if nodule.change is Change.GROWING or before.texture is after.texture:
        return before
    return replace(before, texture=after.texture, solid_part_mm=after.solid_part_mm)


def _grew(guideline: Guideline, before: Lesion, after: Lesion) -> bool:
    if guideline is Guideline.LUNG_RADS:
        return lung_rads.grew(*lung_rads.compared_sizes(before, after), months=0)
    if guideline is Guideline.BTS:
        return bts.grew(before.volume_mm3, after.volume_mm3)
    return fleischner.grew(before, after)


def _months(days: int | None) -> int:
    """An unknown interval is too short to step down, and short enough for any growth to count."""
    return round((days or 0) / DAYS_PER_MONTH)
