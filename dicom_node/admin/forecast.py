"""What will come of an administrator's action, in words, before it is taken."""

from dicom_node.admin.record import Record
from dicom_node.config.settings import Settings
from dicom_node.ledger import analysis_requests, deliveries, images, jobs, results
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import ResultState, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.schedule import actions
from dicom_node.schedule.actions import NotPossible
from worker.intake.selection import Verdict, select_series
from worker.protocol.findings import AnalysisStatus

_AFTER_UPLOAD = {
    StudyState.CANCELLED: "It was cancelled, so it is not analysed.",
    StudyState.WITHDRAWN: "Its result was withdrawn, and images that the node had already bring no new one.",
}


class Forecast(Record):
    """What an action would do."""

    detail: str


def of_analysis(db: Transaction, study: Study, settings: Settings, series_uid: str | None) -> Forecast:
    """Say what analysing a study again would do. Raises `NotPossible` if that is nothing.

    It chooses the series as the scheduler will, so call it outside any transaction that writes.
    """
    actions.require_analysable(db, study, series_uid)
    selection = select_series(images.headers(db, study.id))
    if selection.verdict in (Verdict.NOT_OURS, Verdict.PATIENT_CONFLICT):
        raise NotPossible(" ".join(["There is nothing to analyse.", *selection.reasons]))
    request, standing = analysis_requests.of_study(db, study.id), results.standing_answer(db, study.id)
    stacks = selection.candidates(series_uid or (request.series_uid if request else None))
    reasons = selection.reasons
    if stacks and not images.uids_without_file(db, study.id).isdisjoint(stacks[0].instances):
        stacks, reasons = (), ("Some images of the series have been removed. Send the whole study again.",)
    if not stacks and standing and standing.status is not AnalysisStatus.NOT_ANALYSED:
        raise NotPossible(" ".join(["No series can be analysed, so nothing would change.", *reasons]))
    if stacks:
        name = "The best series" if stacks[0].series_number is None else f"Series {stacks[0].series_number}"
        work = f"{name} will be analysed{' once the queue is resumed' if jobs.is_paused(db) else ''}."
    else:
        work = " ".join(
            ["No series can be analysed, so the result will be a “not analysed” notice.", *reasons]
        )
    parts = _overruled(study, standing), work, _destinations(settings, standing)
    return Forecast(detail=" ".join(filter(None, parts)))


def of_withdrawal(db: Transaction, study: Study, settings: Settings) -> Forecast:
    """Say what withdrawing the current result would do. Raises `NotPossible` if there is none."""
    current = actions.current_result(db, study)
    holders = dict.fromkeys(
        each.destination
        for each in deliveries.of_study(db, study.id)
        if each.may_have_arrived and not each.takes_back
    )
    configured = {each.name: each for each in settings.destinations}
    parts = []
    for name in holders:
        if study.identity_in_doubt or name not in configured:
            parts.append(f"{name} cannot be told: remove the result there by hand.")
        elif configured[name].takes_messages:
            parts.append(f"{name} gets a message that marks the report as entered in error.")
        elif configured[name].rejection_notes:
            parts.append(f"{name} gets a rejection note, which asks it to hide the result.")
        else:
            parts.append(
                f"It stays visible in {name}, behind a notice of withdrawal: remove both there by hand."
            )
    detail = " ".join(parts) or "It has reached no destination, and will not be sent."
    return Forecast(detail=f"A reader has signed this result. {detail}" if current.verified else detail)


def of_upload(db: Transaction, study: Study) -> str:
    """Say why a study that was just uploaded may get no new result. Empty if nothing is in the way."""
    if study.identity_in_doubt:
        return "Its images disagree on the patient, so nothing is sent until they all agree."
    if not (note := _AFTER_UPLOAD.get(study.state, "")):
        standing = results.standing_answer(db, study.id)
        if standing and standing.status is not AnalysisStatus.NOT_ANALYSED:
            note = "It has a result, which images that the node had already do not change."
    return note and f"{note} For a new result, open it and choose Analyse again."


def _overruled(study: Study, standing: results.Result | None) -> str:
    if study.state is StudyState.IGNORED:
        return f"This overrules why the study was ignored. {study.reason}"
    if standing and standing.state is ResultState.WITHDRAWN:
        return "The last result was withdrawn, and the new one may say the same."
    return "This takes up a study that was cancelled." if study.state is StudyState.CANCELLED else ""


def _destinations(settings: Settings, standing: results.Result | None) -> str:
    current = standing if standing and standing.state is ResultState.CURRENT else None
    if current and current.verified:
        return "The signed result stands. The new one is not sent, and waits for a reader."
    names = ", ".join(each.name for each in settings.destinations if not each.verified_only)
    where = "stays here until a reader signs it" if settings.destinations else "stays here"
    replaces = " replaces the present one, and" if current else ""
    return f"The result{replaces} {f'goes to {names}' if names else where}."
