"""What a reader's review of the prior means for this scan.

A nodule that was confirmed or added is followed. A rejected mark stays rejected until its evidence changes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from worker.cad.detection.detect import Mark
from worker.cad.measurement.describe import describe_nodules, number_by_priority
from worker.cad.measurement.growth import DENSER_MM
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import LIKELY, AbsentNodule, Change, Nodule, Texture
from worker.cad.registration.match import AnalysedScan, match_nodules
from worker.cad.registration.register import Registration
from worker.cad.verdicts import EarlierVerdict
from worker.cad.volume import Volume
from worker.guidelines.lung_rads import GROWTH_MM
from worker.priors.reported import ReportedNodule
from worker.priors.timeline import as_signed, find_reported, reported_at, with_signed_prior

SURER_BY = 0.4  # a likely mark whose confidence has risen by this much no longer looks as it did
_DENSITY = (Texture.NON_SOLID, Texture.PART_SOLID, Texture.SOLID)


def with_verdicts(
    prior: AnalysedScan, reported: Sequence[ReportedNodule], models: Models, method: Method
) -> AnalysedScan:
    """Give the prior's nodules their verdicts, and outline those with a verdict that the detector missed."""
    nodules, lobes = list(prior.nodules), prior.lobe_map(models)
    judged = {id(each): each for each in reported if each.verdict}
    for index, nodule in enumerate(nodules):
        if (same := reported_at(nodule, reported)) and judged.pop(id(same), None):
            nodules[index] = _judged(nodule, same)
    for each in judged.values():
        if not prior.scan.holds(each.center_mm):
            continue
        mark = Mark(each.center_mm, each.diameter_mm, 0.0)
        (found,) = describe_nodules(prior.scan, prior.lungs, [mark], models, method, lobes)
        # It stays where the reader saw it, even if the outline has slipped onto a neighbour.
        found = replace(found, number=0, measurements=replace(found.measurements, center_mm=each.center_mm))
        nodules.append(_judged(found, each))
    return replace(prior, nodules=tuple(nodules), lobes=lobes)


def inherit(nodule: Nodule, reported: Sequence[ReportedNodule], prior_grid: Volume) -> Nodule:
    """Hand the verdict on a nodule's counterpart on to it, with the size that the reader gave that."""
    if not (nodule.before and (verdict := nodule.before.earlier_verdict)):
        return nodule
    return with_signed_prior(_handed_on(nodule, verdict), reported, prior_grid)


def with_confirmed(
    current: AnalysedScan,
    earlier: AnalysedScan,
    confirmed: Sequence[ReportedNodule],
    models: Models,
    method: Method,
    registration: Registration,
) -> AnalysedScan:
    """Seek some confirmed nodules of an earlier scan in the current one, and add those that are there."""
    earlier = with_verdicts(earlier, confirmed, models, method)
    sought = replace(earlier, nodules=tuple(each for each in earlier.nodules if each.earlier_verdict))
    nodules = []
    for nodule in match_nodules(current, sought, models, method, registration)[0]:
        verdict = nodule.before.earlier_verdict if nodule.before else None
        nodules.append(replace(_handed_on(nodule, verdict) if verdict else nodule, history=None))
    return replace(current, nodules=tuple(nodules))


def split_rejected(
    nodules: Sequence[Nodule], marked: Sequence[Nodule]
) -> tuple[tuple[Nodule, ...], tuple[Nodule, ...]]:
    """Part the nodules to report from the marks that stay rejected, and number each group.

    `marked` are those that the detector reports by itself; the others were only sought because of the prior.
    """
    reported: list[Nodule] = []
    rejected: list[Nodule] = []
    for nodule in nodules:
        is_marked = any(nodule.outline is each.outline for each in marked)
        (rejected if _stays_rejected(nodule, is_marked) else reported).append(nodule)
    return number_by_priority(reported), number_by_priority(rejected)


def missed(
    absent: Sequence[AbsentNodule], reported: Sequence[ReportedNodule], prior_grid: Volume
) -> tuple[AbsentNodule, ...]:
    """Keep those of the prior's absent marks that no reader has rejected, at the size that was signed."""
    return tuple(
        replace(each, before=as_signed(each.before, reported, prior_grid))
        for each in absent
        if not (verdict := each.before.earlier_verdict) or verdict.is_confirmed
    )


def cautions(nodules: Sequence[Nodule], reported: Sequence[ReportedNodule]) -> Iterator[str]:
    """Say where a size that a reader has set stands beside one that was measured."""
    if any((same := find_reported(each, reported)) and same.corrected for each in nodules):
        yield "A reader corrected a size in the prior, so that nodule's sizes may not be measured alike."


def _handed_on(nodule: Nodule, verdict: EarlierVerdict) -> Nodule:
    confidence = max(nodule.confidence, LIKELY) if verdict.is_confirmed else nodule.confidence
    return replace(nodule, confidence=confidence, earlier_verdict=verdict)


def _judged(nodule: Nodule, reported: ReportedNodule) -> Nodule:
    confidence = 1.0 if reported.is_confirmed else nodule.confidence
    return replace(nodule, confidence=confidence, earlier_verdict=reported.verdict)


def _stays_rejected(nodule: Nodule, is_marked: bool) -> bool:
    """Tell whether a mark is as it was when a reader rejected it, however many scans ago that was."""
    then, size = nodule.earlier_verdict, nodule.size
    if not (then and nodule.history) or then.is_confirmed or nodule.change is Change.GROWING:
        return False
    if nodule.change is Change.INDETERMINATE:
        return not is_marked  # the outline of what is no nodule wanders
    is_larger = (
        size.volume_mm3 > nodule.history.error * then.volume_mm3
        or size.mean_diameter_mm - then.mean_diameter_mm > GROWTH_MM
    )
    is_denser = (
        _DENSITY.index(size.texture) > _DENSITY.index(Texture(then.texture))
        or size.solid_long_axis_mm - then.solid_part_mm >= DENSER_MM
    )
    is_surer = nodule.confidence >= max(LIKELY, then.confidence + SURER_BY)
    return not (is_larger or is_denser or is_surer)
