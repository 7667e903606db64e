"""Records, for the study's page, which series is used and why each other one is not."""

from dicom_node.ledger import analysis_requests, jobs, series
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import JobState
from dicom_node.schedule.job_inputs import JobInputs
from worker.intake.selection import SeriesSelection


def record_series_choice(db: Transaction, study_id: int, selection: SeriesSelection) -> None:
    """Store the verdict on each series. An administrator, or the pixels, may overrule the headers."""
    request, job = analysis_requests.of_study(db, study_id), jobs.latest(db, study_id)
    requested = request.series_uid if request else None
    used = JobInputs.from_json(job.inputs).used if job and job.state is JobState.DONE else None
    analysed = next((stack.series_uid for stack in selection.stacks if stack.fingerprint == used), None)
    in_use = requested or analysed
    candidates = {stack.series_uid for stack in selection.stacks}
    for each in selection.series:
        chosen = each.series_uid == in_use if in_use else each.chosen
        reason = each.reason if chosen == each.chosen else _why_overruled(chosen, bool(requested))
        series.record_choice(
            db,
            study_id,
            each.series_uid,
            candidate=each.series_uid in candidates,
            chosen=chosen,
            reason=reason,
        )


def _why_overruled(chosen: bool, by_administrator: bool) -> str:
    if by_administrator:
        return "Chosen by an administrator." if chosen else "Not used: an administrator chose another series."
    if chosen:
        return "Chosen: no other series proved better."
    return "Not used: its headers look best, but the analysed series is as good or shows more of the lungs."
