"""Studies: finding them, and what an administrator can do with one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request

from dicom_node.admin import forecast, studies, study_detail
from dicom_node.admin.studies import Id
from dicom_node.ledger import refusals
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.studies import Study
from dicom_node.ledger.studies import find as find_study
from dicom_node.schedule import actions
from dicom_node.web import audit
from dicom_node.web.api.body import Body, Text
from dicom_node.web.auth.access import Administrator, Principal, TheNode, Viewer

router = APIRouter(tags=["studies"])

STUDY = "/studies/{study_id}"


class AnalysisOptions(Body):
    """The series to analyse, if the node is not to choose."""

    series_uid: Text | None = None


class ResendOptions(Body):
    """The one destination to send to, if not all."""

    destination: Text | None = None


class RightDetails(Body):
    """Which of a study's `identities` is right."""

    identity_id: Id | None = None


_NO_DETAILS = RightDetails()
_BEST_SERIES, _TO_ALL = AnalysisOptions(), ResendOptions()


@router.get("/studies")
def list_studies(
    request: Request, node: TheNode, who: Viewer, filters: Annotated[studies.Filters, Query()]
) -> studies.Studies:
    """List the studies that match, newest first."""
    asked = filters.model_dump(mode="json", exclude_defaults=True, exclude={"limit", "zone"})
    detail = ", ".join(f"{name} {value}" for name, value in asked.items())
    audit.record_look(node.ledger, request, who, "list-studies", detail=detail)
    with node.ledger.read() as db:
        return studies.find(db, filters, node.settings.timing)


@router.get("/queue")
def read_queue(request: Request, node: TheNode, who: Viewer) -> studies.Queue:
    """List the studies for which something is still owed: the first 50 in each state."""
    audit.record_look(node.ledger, request, who, "view-queue")
    with node.ledger.read() as db:
        return studies.queue(db, node.settings.timing)


@router.get("/refusals")
def list_refusals(request: Request, node: TheNode, who: Viewer) -> list[study_detail.Refusal]:
    """List what was sent and not taken: the latest 100 reasons."""
    audit.record_look(node.ledger, request, who, "view-refusals")
    with node.ledger.read() as db:
        return study_detail.Refusal.each(refusals.latest(db, limit=100))


@router.get(STUDY)
def read_study(request: Request, node: TheNode, who: Viewer, study_id: Id) -> study_detail.StudyDetail:
    """Return a study with its series, attempts, results and timeline."""
    with node.ledger.read() as db:
        found = study_detail.study_detail(db, study_or_404(db, study_id), node.settings)
    audit.record_look(node.ledger, request, who, "view-study", found.uid)
    return found


@router.get(STUDY + "/analyse")
def forecast_analysis(
    node: TheNode, who: Administrator, study_id: Id, series_uid: Text | None = None
) -> forecast.Forecast:
    """Say what analysing a study again would do, or refuse with the reason why it would do nothing."""
    with node.ledger.read() as db:
        return forecast.of_analysis(db, study_or_404(db, study_id), node.settings, series_uid or None)


@router.post(STUDY + "/analyse", status_code=204)
def analyse(
    request: Request, node: TheNode, who: Administrator, study_id: Id, body: AnalysisOptions = _BEST_SERIES
) -> None:
    """Analyse a study again, whatever the site's rules say; a choice of `series_uid` holds until the next."""
    forecast_analysis(node, who, study_id, body.series_uid)
    with _acting(request, who, study_id, "analyse", body.series_uid) as (db, study):
        actions.analyse_again(db, study, who.name, body.series_uid or None)


@router.post(STUDY + "/resend", status_code=204)
def resend(
    request: Request, node: TheNode, who: Administrator, study_id: Id, body: ResendOptions = _TO_ALL
) -> None:
    """Send the current result again, at once, to one destination or to all."""
    if not node.outboxes or body.destination not in (None, *node.outboxes):
        raise HTTPException(409, "There is no such destination in the configuration.")
    with _acting(request, who, study_id, "resend", body.destination) as (db, study):
        asked = [each for each in node.settings.destinations if body.destination in (None, each.name)]
        if all(each.verified_only for each in asked) and not actions.current_result(db, study).verified:
            raise HTTPException(
                409, "Only a verified result may go there, and no reader has signed this one."
            )
        actions.resend(db, node.releases, study, who.name, body.destination)


@router.get(STUDY + "/withdraw")
def forecast_withdrawal(node: TheNode, who: Administrator, study_id: Id) -> forecast.Forecast:
    """Say what withdrawing the current result would do at each destination."""
    with node.ledger.read() as db:
        return forecast.of_withdrawal(db, study_or_404(db, study_id), node.settings)


@router.post(STUDY + "/withdraw", status_code=204)
def withdraw(request: Request, node: TheNode, who: Administrator, study_id: Id) -> None:
    """Take the current result back: by a rejection note where that is understood, else by a notice."""
    with _acting(request, who, study_id, "withdraw") as (db, study):
        actions.withdraw(db, node.releases, study, who.name)


@router.post(STUDY + "/confirm-patient", status_code=204)
def confirm_patient(
    request: Request, who: Administrator, study_id: Id, body: RightDetails = _NO_DETAILS
) -> None:
    """Let a study go on whose images have all come again with details that were once corrected."""
    with _acting(request, who, study_id, "confirm-patient") as (db, study):
        actions.confirm_patient(db, study, who.name, body.identity_id)


@router.post(STUDY + "/front", status_code=204)
def move_to_front(request: Request, who: Administrator, study_id: Id) -> None:
    """Put a study ahead of all that wait for a worker."""
    with _acting(request, who, study_id, "move-to-front") as (db, study):
        actions.move_to_front(db, study, who.name)


@router.post(STUDY + "/complete", status_code=204)
def complete(node: TheNode, who: Administrator, study_id: Id) -> None:
    """Say that every file of a study has been uploaded, so that its result waits for no more."""
    with node.ledger.read() as db:
        study = study_or_404(db, study_id)
    node.reception.end_transfer([study.uid])


@router.post(STUDY + "/cancel", status_code=204)
def cancel(request: Request, who: Administrator, study_id: Id) -> None:
    """Stop the analysis, and give up on what has not been delivered."""
    with _acting(request, who, study_id, "cancel") as (db, study):
        actions.cancel(db, study, who.name)


@router.delete(STUDY, status_code=204)
def delete(request: Request, node: TheNode, who: Administrator, study_id: Id) -> None:
    """Delete a study's files and its record. What a destination has stays there."""
    with _acting(request, who, study_id, "delete") as (db, study):
        files = actions.delete(db, study, node.settings.timing)
    node.spool.remove(files)
    node.ledger.erase_deleted()


def study_or_404(db: Transaction, study_id: int) -> Study:
    """Return the study that a URL names."""
    if study := find_study(db, study_id):
        return study
    raise HTTPException(404, f"There is no number {study_id} among the studies.")


@contextmanager
def _acting(
    request: Request, who: Principal, study_id: int, action: str, detail: str | None = None
) -> Iterator[tuple[Transaction, Study]]:
    with request.app.state.node.ledger.write() as db:
        study = study_or_404(db, study_id)
        yield db, study
        audit.record(db, request, who.name, action, study.uid, detail or "")
