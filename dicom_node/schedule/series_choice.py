"""Records, for the study's page, which series is used and why each other one is not."""

from dicom_node.ledger import analysis_requests, jobs, results, series
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.results import Result
from dicom_node.schedule.job_inputs import JobInputs
from worker.intake.selection import JOINED, SeriesSelection


def record_series_choice(db: Transaction, study_id: int, selection: SeriesSelection) -> None:
    """Store the verdict on each series. An administrator, or the pixels, may overrule the headers."""
    request = analysis_requests.of_study(db, study_id)
    requested = request.series_uid if request else None
    shown = results.held(db, study_id) or results.current(db, study_id)
    analysed = _series_of(db, shown, selection) if shown else ()
    asked = (requested,) if requested else ()
    in_use = (asked or analysed) if analysis_requests.is_open(db, study_id) else (analysed or asked)
    candidates = {stack.series_uid for stack in selection.stacks if not stack.other_series_uids}
    for each in selection.series:
        chosen = each.series_uid in in_use if in_use else each.chosen
        reason = each.reason if chosen == each.chosen else _why_overruled(chosen, in_use == asked)
        if chosen and in_use and (len(in_use) > 1) != (reason == JOINED):
            reason = JOINED if len(in_use) > 1 else _why_overruled(chosen, in_use == asked)
        if each.series_uid == requested and not chosen:
            reason = (
                "Chosen by an administrator for the next analysis. The result shown is of another series."
            )
        series.record_choice(
            db,
            study_id,
            each.series_uid,
            candidate=each.series_uid in candidates,
            chosen=chosen,
            reason=reason,
        )


def _series_of(db: Transaction, result: Result, selection: SeriesSelection) -> tuple[str, ...]:
    """List the series that a result was made from."""
    used = JobInputs.from_json(jobs.get(db, result.job_id).inputs).used if result.job_id else None
    joined = (stack for stack in selection.stacks if stack.other_series_uids and stack.fingerprint == used)
    named = result.findings.get("series_uid")
    return next((stack.series_uids for stack in joined), (named,) if named else ())


def _why_overruled(chosen: bool, by_administrator: bool) -> str:
    if by_administrator:
        return "Chosen by an administrator." if chosen else "Not used: an administrator chose another series."
    if chosen:
        return "Chosen: no other series proved better."
    return "Not used: its headers look best, but the analysed series is as good or shows more of the lungs."
