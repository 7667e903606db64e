"""Who may change a review, and when it may be signed. Each function runs in the caller's transaction."""

from dicom_node.ledger import alarms, events, jobs, results, reviews
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.reviews import StoredReview
from dicom_node.ledger.states import ResultState, ReviewState, StudyEvent, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import allows, move_review
from dicom_node.review.patients import doubt_about, doubt_about_prior
from dicom_node.schedule import stopping
from dicom_node.schedule.actions import NotPossible
from worker.protocol.findings import AnalysisStatus
from worker.protocol.review import Review

HOLD_SECONDS = 300  # an open page renews its hold every minute

RESULT_CHANGED = "The study has a newer result, or this one no longer stands. Open the study again."


def work_of(review: StoredReview) -> Review:
    """Return a review's work as it was last saved."""
    return Review.model_validate_json(review.work) if review.work else Review()


def take(db: Transaction, review: StoredReview, reader: str, take_over: bool = False) -> bool:
    """Give a review to a reader, and return whether it is theirs. One who takes over finds the saved work."""
    if (holder := review.holder_at(db.now)) not in (None, reader):
        if not take_over:
            return False
        events.add(db, review.study_id, "review-taken-over", f"{reader} took the review over from {holder}.")
    reviews.hold(db, review.id, reader, db.now + HOLD_SECONDS)
    return True


def of_result(db: Transaction, study: Study, result_id: int) -> StoredReview:
    """Return the study's review, if it is still of the result that a page shows. Raises `NotPossible`."""
    review = reviews.live(db, study.id)
    if not review or review.result_id != result_id:
        raise NotPossible(RESULT_CHANGED)
    return review


def to_change(
    db: Transaction, study: Study, reader: str, result_id: int, revision: int | None
) -> StoredReview:
    """Return a review that this reader may change from this revision. Raises `NotPossible`."""
    review = of_result(db, study, result_id)
    if (holder := review.holder_at(db.now)) not in (None, reader):
        raise NotPossible(f"{holder} has this study open, so nothing was changed.")
    if review.state is ReviewState.SIGNING:
        raise NotPossible("The review has just been signed. It can be amended once its result is written.")
    if revision not in (None, review.revision):
        raise NotPossible("The review has been changed on another page, so nothing was changed here.")
    return review


def save(db: Transaction, review: StoredReview, reader: str, work: Review) -> None:
    """Store a reader's work. On a signed review, that begins an amendment."""
    take(db, review, reader)
    reviews.save(db, review.id, work.model_dump_json(exclude_defaults=True))
    if review.state is not ReviewState.OPEN:
        begun = "an amendment" if review.state is ReviewState.SIGNED else "the review"
        move_review(db, review.id, ReviewState.OPEN, f"{reader} began {begun}.")


def can_discard(db: Transaction, study: Study, review: StoredReview) -> bool:
    """Tell whether a review is an unsigned amendment, or of a newer analysis than the one that was signed."""
    is_unsigned = review.state in (ReviewState.UNREAD, ReviewState.OPEN)
    return is_unsigned and reviews.standing_signature(db, study.uid) is not None


def discard(db: Transaction, study: Study, review: StoredReview, reader: str) -> None:
    """Let the signed result stand, and bring its review back as it was signed. Raises `NotPossible`."""
    signed = reviews.standing_signature(db, study.uid)
    if not signed or not can_discard(db, study, review):
        raise NotPossible("There is no change since a signature to discard.")
    text = f"{reader} let the signed result stand."
    if review.id != signed.review_id:
        stopping.close_review(db, study.id, text)
    reviews.save(db, signed.review_id, signed.work)
    reviews.set_failure(db, signed.review_id, "")
    move_review(db, signed.review_id, ReviewState.SIGNED, text)
    alarms.clear_alarm(db, Alarm.SIGNING_FAILED, study.id)


def obstacle(db: Transaction, study: Study) -> str:
    """Say why a study cannot be signed as things stand, apart from its marks and its images' files."""
    if doubt := doubt_about(db, study):
        return doubt
    if study.state in (StudyState.IGNORED, StudyState.CANCELLED, StudyState.WITHDRAWN):
        return f"The study is {study.state}, so nothing can be signed. {study.reason}".strip()
    if jobs.signing(db, study.id):
        return ""
    if not (shown := results.proposed(db, study.id) or results.current(db, study.id)):
        return "The study has no result yet."
    if study.review_at is not None or not allows(study.state, StudyEvent.SIGN):
        return "More images have come, or a new analysis is under way. Signing must wait for its outcome."
    if shown.status is AnalysisStatus.NOT_ANALYSED:
        return " ".join(("The study was not analysed, so there is nothing to review.", *shown.reasons))
    if alarms.is_open(db, Alarm.STUDY_FAILED, str(study.id)):
        return "The latest analysis of this study has failed. An administrator must see to its alarm first."
    prior_uid = (shown.findings.get("comparison") or {}).get("study_uid")
    return doubt_about_prior(db, study, prior_uid) if prior_uid and reviews.live(db, study.id) else ""


def notice(db: Transaction, study: Study, review: StoredReview) -> str:
    """Say how what a review shows differs from what the destinations hold."""
    signed = can_discard(db, study, review)
    if results.get(db, review.result_id).state is not ResultState.PROPOSED:
        return "These changes are not signed. The signed result stands until they are." if signed else ""
    if signed:
        return "This is a newer analysis of a signed study. Sign it, or let the signed result stand."
    return "This study was analysed anew for review. Its marks may differ from those in the PACS."
