"""The job that turns a signature into a verified result: queued, assigned, then finished or failed."""

import json
from collections.abc import Sequence
from typing import Any

from dicom_node.ledger import attempts, identities, jobs, priors, results, reviews, studies
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.jobs import Job
from dicom_node.ledger.reviews import StoredReview
from dicom_node.ledger.states import AttemptOutcome, JobState, ResultState, ReviewState, StudyEvent
from dicom_node.ledger.transitions import move_job, move_result, move_review, move_study
from dicom_node.schedule import releases, stopping
from dicom_node.schedule.job_inputs import JobInputs
from dicom_node.spool.result_files import StoredObject
from worker.intake.stack import Stack
from worker.protocol.findings import AnalysisStatus
from worker.protocol.review import Review, Signature, Signing


def start(
    db: Transaction,
    review: StoredReview,
    work: Review,
    signature: Signature,
    stack: Stack,
    prior_uid: str | None,
) -> None:
    """Enter a signature, and queue its job ahead of every analysis. The job may read the prior too."""
    signed = work.model_dump_json(exclude_defaults=True)
    signature_id = reviews.add_signature(
        db, review.id, signature.account, signature.model_dump_json(), signed
    )
    reviews.save(db, review.id, signed)  # a new revision, so that a second click signs nothing
    reviews.set_failure(db, review.id, "")
    inputs = JobInputs((stack.fingerprint,)).to_json()
    job_id = jobs.add(db, review.study_id, inputs, [stack.to_json()], signature_id)
    if prior_uid:
        priors.allow_reading(db, job_id, prior_uid)
    move_review(db, review.id, ReviewState.SIGNING, f"{signature.account} signed the review.")
    move_study(db, review.study_id, StudyEvent.SIGN)


def assignment(db: Transaction, job: Job) -> Signing | None:
    """Gather what a worker needs to write a job's verified result. None if the job is an analysis."""
    if not job.signature_id:
        return None
    signed = reviews.signature(db, job.signature_id)
    work = Review.model_validate_json(signed.work)
    return Signing(
        record=reviews.record_of(db, reviews.get(db, signed.review_id).result_id) or "",
        review=work,
        measured=reviews.measured(db, signed.review_id, only=work.added),
        signature=Signature.model_validate_json(signed.signature),
    )


def finish(
    db: Transaction,
    outboxes: releases.Releases,
    job_id: int,
    findings: dict[str, Any],
    objects: Sequence[StoredObject],
) -> None:
    """Send a job's verified result in place of the current one. Raises ValueError if it is not verified."""
    if not findings.get("verified") or findings["status"] == AnalysisStatus.NOT_ANALYSED:
        raise ValueError("a signing job has answered with something other than a verified result")
    job = jobs.get(db, job_id)
    study, review = studies.get(db, job.study_id), reviews.live(db, job.study_id)
    assert review
    source = Stack.from_json(json.loads(job.stacks)[0]).instances[0]
    identity_id = identities.of_image(db, study.id, source)
    attempts.end(db, job.id, AttemptOutcome.DONE)
    result_id = releases.enter(
        db, study.id, job.id, findings, objects, identity_id=identity_id, complete=True
    )
    move_job(db, job.id, JobState.DONE, "The signed result is written.")
    if proposed := results.proposed(db, study.id):
        move_result(db, proposed.id, ResultState.REPLACED, "The newer analysis has been signed.")
    outboxes.make_current(db, study, results.get(db, result_id))
    move_review(db, review.id, ReviewState.SIGNED, "The result is verified.")
    reviews.let_go(db, review.id)
    for kind in Alarm.SIGNING_FAILED, Alarm.SIGNATURE_VOID, Alarm.READER_NEEDED:
        clear_alarm(db, kind, study.id)
    _resume_analysis(db, study.id)


def fail(db: Transaction, job: Job, why: str) -> None:
    """Give up on a signing job. The reader's work stays as it was signed, and the alarm is raised."""
    move_job(db, job.id, JobState.FAILED, why)
    stopping.reopen_review(db, job.study_id, why)
    _resume_analysis(db, job.study_id)


def report_overdue(ledger: Ledger, deadline_seconds: float) -> None:
    """Raise the alarm for each signature that no worker has taken in time: its reader believes it sent."""
    with ledger.read() as db:
        if not jobs.overdue_signings(db, db.now - deadline_seconds):
            return
    text = "No worker has taken the signed review yet. It goes out by itself once one does."
    with ledger.write() as db:
        for job in jobs.overdue_signings(db, db.now - deadline_seconds):
            raise_alarm(db, Alarm.SIGNING_FAILED, text, study_id=job.study_id)


def _resume_analysis(db: Transaction, study_id: int) -> None:
    """End the wait of images, or of an administrator's request, that came during the signing."""
    if studies.get(db, study_id).review_at is not None:
        studies.review_at(db, study_id, db.now)
