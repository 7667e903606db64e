"""A study beside its earlier scans: which may be compared, and what to bear in mind if they are."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date

from pydicom import Dataset

from worker import __version__
from worker.cad.anatomy.lungs import Lungs
from worker.cad.measurement.growth import MIN_INTERVAL_DAYS
from worker.cad.methods import METHODS
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import Change, Nodule, Observation
from worker.cad.registration.match import AnalysedScan, find_histories, match_nodules
from worker.cad.registration.register import Registration, RegistrationError, register
from worker.cad.volume import point
from worker.guidelines.lesion import is_counted
from worker.intake.coverage import NoUsableSeries, load_covering_series
from worker.intake.header import date_of, text_of
from worker.intake.scan import Scan
from worker.intake.stack import ROUNDING_MM, Stack
from worker.priors import earlier_review, timeline
from worker.priors.outcome import Comparison, PriorDetail
from worker.priors.reported import ReportedNodule
from worker.priors.selection import SAME_VISIT_DAYS, PriorCandidates, interval_days, patient_mismatch
from worker.protocol.findings import PriorStatus

log = logging.getLogger(__name__)

MIN_LUNG_SHARE = 0.6  # of the current lungs, for a scan that cuts them off to be the prior before a whole one


class _Unusable(Exception):
    """An earlier study cannot be compared. The message is a sentence for the reader of the result."""

    def __init__(self, reason: str, status: PriorStatus = PriorStatus.NOT_COMPARED) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class _Earlier:
    """An earlier scan that is this patient's, loaded and registered."""

    scan: Scan
    lungs: Lungs
    registration: Registration
    day: date | None
    days: int | None


def compare_with_prior(
    scan: Scan,
    current: AnalysedScan,
    priors: PriorCandidates,
    fetch: Callable[[Stack], Iterable[Dataset]],
    examine: Callable[[Scan, Lungs], AnalysedScan],
    models: Models,
    method: Method,
) -> tuple[tuple[Nodule, ...], Comparison]:
    """Give the current nodules with their histories, and the outcome of the comparison.

    Whatever goes wrong with an earlier scan, the next is tried, and the current study keeps its findings.
    """
    return _Comparer(scan, current, priors, fetch, examine, models, method).run()


@dataclass
class _Comparer:
    scan: Scan
    current: AnalysedScan
    priors: PriorCandidates
    fetch: Callable[[Stack], Iterable[Dataset]]
    examine: Callable[[Scan, Lungs], AnalysedScan]
    models: Models
    method: Method
    failures: dict[str, _Unusable] = field(default_factory=dict)  # by study UID

    def run(self) -> tuple[tuple[Nodule, ...], Comparison]:
        studies = list(dict.fromkeys(stack.study_uid for stack in self.priors.stacks))
        for prior in self._possible_priors(studies):
            with self._trying(prior.scan.stack.study_uid):
                return self._compare(prior, studies)
        status, reason = self.priors.otherwise, self.priors.reason
        if self.failures:
            first = self.failures.pop(next(iter(self.failures)))
            status, reason = first.status, str(first)
        return self.current.nodules, Comparison(status, reason, cautions=self._passed_over())

    def _possible_priors(self, studies: Sequence[str]) -> Iterator[_Earlier]:
        """Yield the scans latest first; one of the same visit, or of little lung, is a last resort."""
        last_resort = []
        for study_uid in studies:
            if not (earlier := self._load(study_uid)):
                continue
            share = earlier.lungs.aerated.sum() / self.current.lungs.aerated.sum()
            is_fragment = bool(earlier.lungs.cut_off) and share < MIN_LUNG_SHARE
            if is_fragment or (earlier.days is not None and earlier.days < SAME_VISIT_DAYS):
                last_resort.append(earlier)
            else:
                yield earlier
        yield from sorted(last_resort, key=lambda each: bool(each.lungs.cut_off))

    def _compare(self, prior: _Earlier, studies: Sequence[str]) -> tuple[tuple[Nodule, ...], Comparison]:
        stack, analysed = prior.scan.stack, self.examine(prior.scan, prior.lungs)
        own_result = tuple(each for each in self.priors.reported if each.study_uid == stack.study_uid)
        analysed = earlier_review.with_verdicts(analysed, own_result, self.models, self.method)
        current = self._with_lost_nodules(own_result, [each for each in studies if each != stack.study_uid])
        found, absent = match_nodules(current, analysed, self.models, self.method, prior.registration)
        matched = [earlier_review.inherit(each, own_result, prior.scan.volume) for each in found]
        reported = [timeline.find_reported(nodule, own_result) for nodule in matched]
        tracked = timeline.with_tracking(matched, reported, stack.series_uid)
        seen = [
            self._recall(nodule, same, prior)
            + timeline.observe(
                nodule.history, stack.study_uid, prior.day, prior.days, same.category if same else None
            )
            for nodule, same in zip(tracked, reported, strict=True)
        ]
        for study_uid in studies:
            if study_uid != stack.study_uid and prior.day and _adds_sizes(study_uid, tracked, seen):
                self._measure(study_uid, tracked, seen)
        followed = [
            timeline.with_observations(*each, stack.study_uid) for each in zip(tracked, seen, strict=True)
        ]
        nodules, still_rejected = earlier_review.split_rejected(followed, self.current.nodules)
        others = {each.study_uid: each.day for n in nodules for each in n.observations}
        others.pop(stack.study_uid, None)
        cautions = (
            self.priors.reason,
            *_cautions(self.scan, prior, nodules),
            *earlier_review.cautions(nodules, own_result),
            *self._passed_over(),
        )
        return nodules, Comparison(
            PriorStatus.COMPARED,
            scan=prior.scan,
            day=prior.day,
            days=prior.days,
            cautions=tuple(filter(None, cautions)),
            absent=earlier_review.missed(absent, own_result, prior.scan.volume),
            other_days=tuple(sorted(filter(None, others.values()))),
            both_clear=_is_clear(self.scan, self.current) and _is_clear(prior.scan, analysed),
            still_rejected=still_rejected,
            detail=_detail(analysed, prior, own_result),
        )

    def _with_lost_nodules(self, own_result: Sequence[ReportedNodule], others: Sequence[str]) -> AnalysedScan:
        """Add the nodules that a reader confirmed in another study, and that the prior's result lacks.

        That study may have been signed after the prior was analysed, or the prior may not show the place.
        """
        current, followed = self.current, {each.tracking_uid for each in own_result if each.verdict}
        for study_uid in others:
            lost = [
                each
                for each in self.priors.reported
                if each.study_uid == study_uid and each.is_confirmed and each.tracking_uid not in followed
            ]
            if lost and (earlier := self._load(study_uid)):
                with self._trying(study_uid):
                    then = self.examine(earlier.scan, earlier.lungs)
                    arguments = self.models, self.method, earlier.registration
                    current = earlier_review.with_confirmed(current, then, lost, *arguments)
        return current

    def _recall(self, nodule: Nodule, reported: ReportedNodule | None, prior: _Earlier) -> list[Observation]:
        today = date_of(self.scan.sources[0].dataset, "StudyDate")
        if not (reported and today):
            return []
        same_models = (
            reported.software_version == __version__
            and METHODS.get(reported.method or "") is self.method
            and reported.model_digest == self.models.digest
        )
        thickness_mm = max(self.scan.stack.thickness_mm, prior.scan.stack.thickness_mm)
        return timeline.recall(nodule, reported, today, thickness_mm, same_models)

    def _measure(self, study_uid: str, nodules: Sequence[Nodule], seen: Sequence[list[Observation]]) -> None:
        """Add what one more earlier scan shows to each nodule's observations."""
        if not (earlier := self._load(study_uid)) or not earlier.day:
            return
        with self._trying(study_uid):
            current = replace(self.current, nodules=tuple(nodules))
            analysed = self.examine(earlier.scan, earlier.lungs)
            histories = find_histories(current, analysed, self.models, self.method, earlier.registration)
            for observations, history in zip(seen, histories, strict=True):
                observations.extend(timeline.observe(history, study_uid, earlier.day, earlier.days))

    def _load(self, study_uid: str) -> _Earlier | None:
        if study_uid in self.failures:
            return None
        with self._trying(study_uid):
            if study_uid == self.scan.stack.study_uid:
                raise _Unusable("A series of the same study is no prior.")
            stacks = [stack for stack in self.priors.stacks if stack.study_uid == study_uid]
            found = load_covering_series(stacks, self.fetch, lambda stage: None)
            if isinstance(found, NoUsableSeries):
                raise _Unusable(f"Its images cannot be used. {found.reasons[0]}", PriorStatus.NOT_AVAILABLE)
            scan, lungs, _ = found
            # The choice was made on a query's answer, perhaps; the images have the last word.
            source, header = self.scan.sources[0].dataset, scan.sources[0].dataset
            day, days = date_of(header, "StudyDate"), interval_days(source, header)
            if why := patient_mismatch(source, header):
                raise _Unusable(why)
            if days is not None and days < 0:
                raise _Unusable(f"The other study, of {day}, is the later one.")
            return _Earlier(scan, lungs, register(self.current.lungs, lungs), day, days)
        return None

    @contextmanager
    def _trying(self, study_uid: str) -> Iterator[None]:
        """Record why an earlier study could not be used, and go on."""
        try:
            yield
        except _Unusable as error:
            self.failures[study_uid] = error.with_traceback(None)
        except RegistrationError as error:
            self.failures[study_uid] = _Unusable(str(error))
        except Exception as error:
            log.exception("the comparison failed")
            self.failures[study_uid] = _Unusable(f"The comparison failed ({type(error).__name__}).")

    def _passed_over(self) -> tuple[str, ...]:
        names = {uid: f"study of {day}" for uid, day in self.priors.study_dates.items()}
        said = (
            f"Passed over: the {names.get(uid, 'other study')}. {why}" for uid, why in self.failures.items()
        )
        return (*said, *self.priors.passed_over)


def _adds_sizes(study_uid: str, nodules: Sequence[Nodule], seen: Sequence[Sequence[Observation]]) -> bool:
    """Tell whether a study must be measured: the prior's result lacks its size of a nodule that counts."""
    known = [any(each.study_uid == study_uid and each.same_models for each in of_one) for of_one in seen]
    if not any(known):
        return bool(nodules)
    return any(
        is_counted(nodule) and nodule.change is not Change.NEW and not is_known
        for nodule, is_known in zip(nodules, known, strict=True)
    )


def _detail(analysed: AnalysedScan, prior: _Earlier, own_result: tuple[ReportedNodule, ...]) -> PriorDetail:
    back = prior.registration.inverse()
    places_mm = tuple(point(back.transform(each.measurements.center_mm)[0]) for each in analysed.nodules)
    return PriorDetail(analysed.examination(), places_mm, prior.registration.anchors_mm, own_result)


def _is_clear(scan: Scan, analysed: AnalysedScan) -> bool:
    unseen = analysed.airless, analysed.lungs.cut_off, scan.stack.reasons
    return not any((analysed.nodules, analysed.opacities, *unseen))


def _cautions(scan: Scan, prior: _Earlier, nodules: Sequence[Nodule]) -> Iterator[str]:
    now, then = scan.stack, prior.scan.stack
    differences = []
    if abs(now.thickness_mm - then.thickness_mm) > ROUNDING_MM:
        differences.append(
            f"slice thickness ({then.thickness_mm:.3g} mm then, {now.thickness_mm:.3g} mm now)"
        )
    if now.kernel and then.kernel and now.kernel != then.kernel:
        differences.append(f"kernel ({then.kernel} then, {now.kernel} now)")
    if len({bool(text_of(each.sources[0].dataset, "ContrastBolusAgent")) for each in (scan, prior.scan)}) > 1:
        differences.append("contrast agent")
    if differences:
        yield f"The scans differ in {' and '.join(differences)}, so small changes are less certain."
    if prior.lungs.cut_off or then.reasons:
        yield "The prior shows only a part of the lungs."
    if prior.days is None:
        yield "A study has no date, so there are no doubling times."
    elif prior.days < MIN_INTERVAL_DAYS:
        yield "The interval is too short to rule out growth."
    if any(not each.same_models for nodule in nodules for each in nodule.observations):
        yield "Some older sizes were measured by other models, and growth is not judged against them."
