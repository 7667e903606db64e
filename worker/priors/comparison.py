"""A study beside its prior: whether the two may be compared, and what to bear in mind if they are."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from pydicom import Dataset

from worker.cad.anatomy.lungs import Lungs
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import Nodule
from worker.cad.registration.match import AnalysedScan, match_nodules
from worker.cad.registration.register import RegistrationError
from worker.intake.coverage import NoUsableSeries, load_covering_series
from worker.intake.header import date_of, text_of
from worker.intake.scan import Scan
from worker.intake.stack import ROUNDING_MM, Stack
from worker.priors.outcome import Comparison
from worker.priors.selection import PriorCandidates, ReportedNodule, patient_mismatch
from worker.priors.tracking import tracking_uid
from worker.protocol.findings import PriorStatus

log = logging.getLogger(__name__)

SHORTEST_DAYS = 42  # in less, even a fast cancer grows by no more than the error of measuring it


def compare_with_prior(
    scan: Scan,
    now: AnalysedScan,
    priors: PriorCandidates,
    fetch: Callable[[Stack], Iterable[Dataset]],
    examine: Callable[[Scan, Lungs], AnalysedScan],
    models: Models,
    method: Method,
) -> tuple[tuple[Nodule, ...], Comparison]:
    """Whatever goes wrong with the prior, the current study keeps its findings."""

    def without_prior(status: PriorStatus, reason: str) -> tuple[tuple[Nodule, ...], Comparison]:
        return now.nodules, Comparison(status, reason)

    stacks = [stack for stack in priors.stacks if stack.study_uid != scan.stack.study_uid]
    if not priors.stacks:
        return without_prior(priors.otherwise, priors.reason)
    if not stacks:
        return without_prior(PriorStatus.NOT_COMPARED, "A series of the same study is no prior.")
    try:
        found = load_covering_series(stacks, fetch, lambda stage: None)
        if isinstance(found, NoUsableSeries):
            return without_prior(PriorStatus.NOT_AVAILABLE, f"Its images cannot be used. {found.reasons[0]}")
        prior, lungs, _ = found
        source, earlier = scan.sources[0].dataset, prior.sources[0].dataset
        today, day = date_of(source, "StudyDate"), date_of(earlier, "StudyDate")
        days = (today - day).days if today and day else None
        if why := patient_mismatch(source, earlier):
            return without_prior(PriorStatus.NOT_COMPARED, why)
        if days is not None and days < 0:
            return without_prior(PriorStatus.NOT_COMPARED, f"The other study, of {day}, is the later one.")
        nodules, absent = match_nodules(now, examine(prior, lungs), models, method)
    except RegistrationError as error:
        return without_prior(PriorStatus.NOT_COMPARED, str(error))
    except Exception as error:
        log.exception("the comparison failed")
        return without_prior(PriorStatus.NOT_COMPARED, f"The comparison failed ({type(error).__name__}).")
    cautions = tuple(filter(None, (priors.reason, *_cautions(scan, prior, lungs, days))))
    comparison = Comparison(PriorStatus.COMPARED, "", prior, day, days, cautions, absent)
    return _tracked(nodules, prior, priors.reported), comparison


def _tracked(
    nodules: Sequence[Nodule], prior: Scan, reported: Sequence[ReportedNodule]
) -> tuple[Nodule, ...]:
    """With the UID and the category that each had in the prior's result, or would get in one."""
    theirs = [each for each in reported if each.study_uid == prior.stack.study_uid]
    tracked, taken = [], set()
    for nodule in nodules:
        if nodule.history and (before := nodule.before):
            center, reach_mm = before.measurements.center_mm, before.measurements.mean_diameter_mm / 2 + 1
            same = min(theirs, key=lambda each: math.dist(each.center_mm, center), default=None)
            if same and math.dist(same.center_mm, center) < reach_mm:
                history = replace(nodule.history, tracking_uid=same.tracking_uid, category=same.category)
            else:
                history = replace(nodule.history, tracking_uid=tracking_uid(prior.stack.series_uid, before))
            if history.tracking_uid not in taken:  # one lesion then can be two marks now
                nodule = replace(nodule, history=history)
            taken.add(history.tracking_uid)
        tracked.append(nodule)
    return tuple(tracked)


def _cautions(scan: Scan, prior: Scan, lungs: Lungs, days: int | None) -> Iterator[str]:
    now, then = scan.stack, prior.stack
    differences = []
    if abs(now.thickness_mm - then.thickness_mm) > ROUNDING_MM:
        differences.append(
            f"slice thickness ({then.thickness_mm:.3g} mm then, {now.thickness_mm:.3g} mm now)"
        )
    if now.kernel and then.kernel and now.kernel != then.kernel:
        differences.append(f"kernel ({then.kernel} then, {now.kernel} now)")
    if len({bool(text_of(each.sources[0].dataset, "ContrastBolusAgent")) for each in (scan, prior)}) > 1:
        differences.append("contrast agent")
    if differences:
        yield f"The scans differ in {' and '.join(differences)}, so small changes are less certain."
    if lungs.cut_off or then.reasons:
        yield "The prior shows only a part of the lungs."
    if days is None:
        yield "A study has no date, so there are no doubling times."
    elif days < SHORTEST_DAYS:
        yield "The interval is too short to rule out growth."
