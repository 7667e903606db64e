"""The findings that a review makes of a record. The page shows them, and signing sends the very same."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from worker.cad.nodule import LIKELY, AbsentNodule, Nodule
from worker.cad.verdicts import Confirmation
from worker.guidelines import advise, choose_guideline
from worker.guidelines.advice import Advice
from worker.priors.outcome import Comparison
from worker.protocol.review import Review, Signature, Verdict
from worker.results.findings import Findings, letters
from worker.results.verdicts import JudgedMark, JudgedOpacity, Origin, Signer, Verdicts
from worker.review.corrections import corrected_names, corrected_nodule, corrected_opacity
from worker.review.marks import added_marks, prior_id, prior_marks, recorded_marks
from worker.review.problems import problems
from worker.review.record import Record

_OF_OPACITIES = {"verdict", "lobe", "kind"}


class InvalidReview(ValueError):
    """A review does not fit its record, or cannot be signed. The message is a sentence for the reader."""


def draft(
    record: Record, review: Review, measured: Mapping[str, str], signature: Signature | None = None
) -> Findings:
    """Apply a review to a record. A mark without a verdict counts as the CAD had it.

    `measured` has the added nodules by their ids. The status and its reasons never change: no verdict on a
    mark shows what was not analysed. Raises `InvalidReview`, also for a signature on an unfinished review.
    """
    _check_fit(record, review, measured)
    marks = tuple(_judged_marks(record, review, added_marks({mark: measured[mark] for mark in review.added})))
    opacities = tuple(_judged_opacities(record, review))
    signer = Signer(**dict(signature)) if signature else None
    findings = replace(
        record.findings,
        nodules=tuple(each.corrected for each in marks if each.verdict is not Verdict.REJECTED),
        opacities=tuple(each.corrected for each in opacities if each.verdict is not Verdict.REJECTED),
        comparison=_comparison(record, review, marks),
        verdicts=Verdicts(marks, opacities, review.other_finding, dict(review.brock), signer),
    )
    findings = replace(findings, advice=_advice(record, review, findings))
    if signature and (unfinished := problems(findings, review)):
        raise InvalidReview(unfinished[0].message)
    return findings


def _check_fit(record: Record, review: Review, measured: Mapping[str, str]) -> None:
    marks, opacities, priors = recorded_marks(record), record.analysed.lettered_opacities, prior_marks(record)
    for mark, said in (review.marks | review.added).items():
        if not any(mark in each for each in (marks, opacities, measured)):
            raise InvalidReview(f"This result has no mark {mark}.")
        stated = set(said.model_dump(exclude_defaults=True))
        if unfit := stated - _OF_OPACITIES if mark in opacities else stated & {"kind"}:
            raise InvalidReview(f"Mark {mark} has no {min(unfit).replace('_', ' ')} to correct.")
        if not record.prior and stated & {"match", "prior_size", "change"}:
            raise InvalidReview("This study was not compared with a prior.")
    named = [said.match for said in (review.marks | review.added).values()] + list(review.rejected_priors)
    if unknown := set(named) - {None, "new", "not-compared", *priors}:
        raise InvalidReview(f"The prior has no nodule {min(map(str, unknown))}.")


def _judged_marks(record: Record, review: Review, added: Mapping[str, Nodule]) -> Iterator[JudgedMark]:
    number, tracked = 0, set()
    for mark, nodule in (recorded_marks(record) | dict(added)).items():
        origin, said = Origin.of(mark), review.said_of(mark)
        usual = {Origin.READER: Verdict.ACCEPTED, Origin.REJECTED_EARLIER: Verdict.REJECTED}.get(origin)
        verdict, names = said.verdict or usual, corrected_names(said)
        corrected = corrected_nodule(record, nodule, said, verdict is Verdict.ACCEPTED)
        if verdict is Verdict.ACCEPTED:
            calls = said.lymph_node, said.fat, said.suspicious, said.spiculated
            confirmation = Confirmation(mark, origin is Origin.READER, names, *calls)
            corrected = replace(corrected, confidence=1.0, confirmation=confirmation)
        if verdict is not Verdict.REJECTED:
            corrected = replace(corrected, number=(number := number + 1))
            if (history := corrected.history) and history.tracking_uid:
                if history.tracking_uid in tracked:  # one lesion then can be two now
                    corrected = replace(corrected, history=replace(history, tracking_uid=None))
                tracked.add(history.tracking_uid)
        yield JudgedMark(mark, verdict, nodule, corrected, names)


def _judged_opacities(record: Record, review: Review) -> Iterator[JudgedOpacity]:
    unused = letters()
    for mark, opacity in record.analysed.lettered_opacities.items():
        said = review.said_of(mark)
        corrected = replace(corrected_opacity(opacity, said), is_confirmed=said.verdict is Verdict.ACCEPTED)
        letter = None if said.verdict is Verdict.REJECTED else next(unused)
        yield JudgedOpacity(mark, said.verdict, letter, opacity, corrected)


def _comparison(record: Record, review: Review, marks: Sequence[JudgedMark]) -> Comparison | None:
    """Leave out of the comparison what the review has settled, and the doubtful marks of the prior."""
    if not (comparison := record.findings.comparison):
        return None
    kept = [each for each in marks if each.verdict is not Verdict.REJECTED]
    settled = {*review.rejected_priors, *(prior_id(record, each.corrected.before) for each in kept)}

    def is_reported(absent: AbsentNodule) -> bool:
        return absent.before.confidence >= LIKELY and prior_id(record, absent.before) not in settled

    still_rejected = (
        each.measured
        for each in marks
        if each.origin is Origin.REJECTED_EARLIER and each.verdict is Verdict.REJECTED
    )
    absent = tuple(filter(is_reported, comparison.absent))
    return replace(comparison, absent=absent, still_rejected=tuple(still_rejected))


def _advice(record: Record, review: Review, findings: Findings) -> Advice:
    guideline, why = choose_guideline(record.options, record.order, findings.nodules)
    stack, brock = record.stack, review.brock
    return advise(
        review.guideline or guideline,
        findings.nodules,
        opacities=findings.opacities,
        reason="The reader chose the guideline." if review.guideline else why,
        partial=bool(findings.reasons),
        age_years=stack.patient_age_years if brock.age_years is None else brock.age_years,
        sex=brock.sex or stack.patient_sex,
        thickness_mm=stack.thickness_mm,
        family_history=brock.family_history,
        emphysema=brock.emphysema,
        has_other_finding=bool(review.other_finding),
    )
