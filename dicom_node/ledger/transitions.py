"""The only way in which a study, a job, a result, a review or a delivery changes state."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import TypeVar

from dicom_node.config.settings import OUTCOME_OBJECT_TYPES
from dicom_node.ledger import (
    analysis_requests,
    deliveries,
    destinations,
    events,
    jobs,
    results,
    reviews,
    states,
    studies,
)
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import DeliveryState, JobState, ResultState, ReviewState, StudyEvent, StudyState

State = TypeVar("State", bound=StrEnum)


class IllegalMove(ValueError):
    """The tables in `states` do not allow this move."""


def allows(state: StudyState, event: StudyEvent) -> bool:
    """Tell whether this event can happen to a study in this state."""
    return event in states.STUDY_MOVES[state]


def move_study(db: Transaction, study_id: int, event: StudyEvent, reason: str | None = None) -> None:
    """Move a study as the table says for this event. `reason` replaces the one that people are shown."""
    study = studies.get(db, study_id)
    if not allows(study.state, event):
        raise IllegalMove(f"study {study_id} is {study.state}, which does not allow {event.name}")
    state = states.STUDY_MOVES[study.state][event] or workflow_state(db, study_id)
    reason = study.reason if reason is None else reason
    if (state, reason) != (study.state, study.reason):
        db.update("studies", study_id, state=state, reason=reason)


def follow_progress(db: Transaction, study_id: int) -> None:
    """Bring the state of a study that is in the workflow up to date."""
    if allows(studies.get(db, study_id).state, StudyEvent.PROGRESS):
        move_study(db, study_id, StudyEvent.PROGRESS)


def move_job(db: Transaction, job_id: int, state: JobState, text: str) -> None:
    """Change a job's state, and enter `text` in its study's timeline."""
    job = jobs.get(db, job_id)
    _move(db, "jobs", job_id, states.JOB_MOVES, job.state, state)
    _record(db, job.study_id, f"job-{state}", text)


def move_result(db: Transaction, result_id: int, state: ResultState, text: str) -> None:
    """Change a result's state, and enter `text` in its study's timeline."""
    result = results.get(db, result_id)
    _move(db, "results", result_id, states.RESULT_MOVES, result.state, state)
    _record(db, result.study_id, f"result-{state}", text)


def move_review(db: Transaction, review_id: int, state: ReviewState, text: str) -> None:
    """Change a review's state, and enter `text` in its study's timeline."""
    review = reviews.get(db, review_id)
    _move(db, "reviews", review_id, states.REVIEW_MOVES, review.state, state)
    events.add(db, review.study_id, f"review-{state}", text)


def move_delivery(db: Transaction, delivery_id: int, state: DeliveryState, text: str) -> None:
    """Change a delivery's state, and enter `text` in its study's timeline."""
    delivery = deliveries.get(db, delivery_id)
    _move(db, "deliveries", delivery_id, states.DELIVERY_MOVES, delivery.state, state)
    _record(db, delivery.study_id, f"delivery-{state}", text)


def workflow_state(db: Transaction, study_id: int) -> StudyState:
    """Read how far a study has come from its latest job, its results and their deliveries."""
    job = jobs.signing(db, study_id) or jobs.latest(db, study_id)
    job_state = job.state if job else None
    if job_state is JobState.QUEUED:
        return StudyState.QUEUED
    if job_state is JobState.RUNNING:
        return StudyState.ANALYSING
    if results.held(db, study_id):
        return StudyState.HOLDING
    if analysis_requests.is_open(db, study_id) and studies.get(db, study_id).review_at is not None:
        return StudyState.RECEIVING  # its job is about to be queued
    if answer := results.standing_answer(db, study_id):
        if answer.state is ResultState.WITHDRAWN:
            return StudyState.WITHDRAWN
        return _delivery_state(db, answer)
    return StudyState.HOLDING if job_state is JobState.FAILED else StudyState.RECEIVING


def _delivery_state(db: Transaction, result: results.Result) -> StudyState:
    of_study = deliveries.of_study(db, result.study_id)
    if any(each.state is DeliveryState.PENDING for each in of_study):
        return StudyState.DELIVERING
    known = {each.name for each in destinations.every_destination(db)}
    own = [each for each in of_study if each.result_id == result.id and each.destination in known]
    lacking = any(each.is_owed for each in of_study) or any(
        not (each.sent_at or each.unsupported) for each in own
    )
    # A destination that takes only some types has the result all the same, if one of them states the outcome.
    told = {each.destination for each in own if each.sent_at and each.kind in OUTCOME_OBJECT_TYPES}
    untold = any(each.destination not in told for each in own)
    if lacking or untold:
        return StudyState.UNDELIVERED
    return StudyState.UNSIGNED if result.awaits_signature else StudyState.DONE


def _move(
    db: Transaction,
    table: str,
    row_id: int,
    moves: Mapping[State, Collection[State]],
    before: State,
    after: State,
) -> None:
    if after not in moves.get(before, ()):
        raise IllegalMove(f"number {row_id} of {table} cannot go from {before} to {after}")
    db.update(table, row_id, state=after)


def _record(db: Transaction, study_id: int, kind: str, text: str) -> None:
    events.add(db, study_id, kind, text)
    follow_progress(db, study_id)
