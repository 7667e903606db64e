"""Every state that the ledger knows, and the legal moves between them. `transitions` carries them out."""

from enum import Enum, StrEnum, auto


class StudyState(StrEnum):
    """Where a study stands."""

    # In the workflow. Its jobs, results and deliveries decide which of these holds.
    RECEIVING = "receiving"
    QUEUED = "queued"
    ANALYSING = "analysing"
    HOLDING = "holding"
    DELIVERING = "delivering"
    UNSIGNED = "unsigned"  # all that remains is a destination that takes verified results only
    DONE = "done"
    UNDELIVERED = "undelivered"
    WITHDRAWN = "withdrawn"
    # Out of the workflow. Only an event leads into one of these, or out again.
    IGNORED = "ignored"
    CONFLICT = "conflict"
    CANCELLED = "cancelled"


class StudyEvent(Enum):
    """What can happen to a study."""

    PROGRESS = auto()  # one of its jobs, results or deliveries has changed state
    EXCLUDE = auto()  # it is not a study for this node, or is only another study's prior
    INCLUDE = auto()  # it is one for this node after all
    DOUBT = auto()  # its images disagree on who the patient is
    SETTLE = auto()  # they agree again
    # An administrator's actions. ANALYSE and RESEND also need an identity that is not in doubt.
    ANALYSE = auto()
    RESEND = auto()
    WITHDRAW = auto()
    CANCEL = auto()
    SIGN = auto()  # a reader's action, which also needs an identity that is not in doubt


WORKFLOW = None  # as a destination: the state that `transitions.workflow_state` reads from the study's work


def _study_moves() -> dict[StudyState, dict[StudyEvent, StudyState | None]]:
    progress, exclude, include, doubt, settle, analyse, resend, withdraw, cancel, sign = StudyEvent
    ignored, conflict, cancelled = StudyState.IGNORED, StudyState.CONFLICT, StudyState.CANCELLED
    in_workflow = {progress: WORKFLOW, analyse: WORKFLOW, doubt: conflict, cancel: cancelled}
    on_result = {resend: WORKFLOW, withdraw: WORKFLOW}  # these also need a current result
    answered = in_workflow | on_result | {sign: WORKFLOW}  # no other result is on its way
    return {
        StudyState.RECEIVING: in_workflow | on_result | {exclude: ignored},
        StudyState.QUEUED: in_workflow | on_result,
        StudyState.ANALYSING: in_workflow | on_result,
        StudyState.HOLDING: in_workflow | on_result | {exclude: ignored},
        StudyState.DELIVERING: answered,
        StudyState.UNSIGNED: answered,
        StudyState.DONE: answered,
        StudyState.UNDELIVERED: answered,
        StudyState.WITHDRAWN: in_workflow,
        ignored: {include: WORKFLOW, analyse: WORKFLOW, exclude: ignored, doubt: conflict, cancel: cancelled},
        conflict: {settle: WORKFLOW, doubt: conflict, withdraw: conflict, cancel: cancelled},
        cancelled: {analyse: WORKFLOW, resend: WORKFLOW, withdraw: cancelled, cancel: cancelled},
    }


STUDY_MOVES = _study_moves()
"""For each state, the events that can happen in it and where each leads."""

# The node has nothing more to do for these, so retention may remove their files. A reader can fetch them.
SETTLED = (
    StudyState.DONE,
    StudyState.UNSIGNED,
    StudyState.IGNORED,
    StudyState.CANCELLED,
    StudyState.WITHDRAWN,
)


class JobState(StrEnum):
    """Where one analysis of a study stands, or the writing of one signed result."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    CANCELLED = "cancelled"


RETIRED = frozenset({JobState.SUPERSEDED, JobState.CANCELLED})  # the job no longer answers for its study

JOB_MOVES = {
    JobState.QUEUED: RETIRED | {JobState.RUNNING},
    JobState.RUNNING: RETIRED | {JobState.DONE, JobState.QUEUED, JobState.FAILED},
    JobState.DONE: RETIRED,
    JobState.FAILED: RETIRED,
}


class ResultState(StrEnum):
    """Where one result stands. A study has at most one held, one proposed and one current result."""

    HELD = "held"
    PROPOSED = "proposed"  # it is never sent: a reader signs it, or lets the current result stand
    CURRENT = "current"
    DISCARDED = "discarded"
    REPLACED = "replaced"
    MISIDENTIFIED = "misidentified"  # it carries patient details that have since been corrected
    WITHDRAWN = "withdrawn"


RESULT_MOVES = {
    ResultState.HELD: {ResultState.CURRENT, ResultState.PROPOSED, ResultState.DISCARDED},
    ResultState.PROPOSED: {ResultState.REPLACED, ResultState.DISCARDED},
    ResultState.CURRENT: {ResultState.REPLACED, ResultState.WITHDRAWN, ResultState.MISIDENTIFIED},
}


class ReviewState(StrEnum):
    """Where a reader's work on one result stands."""

    UNREAD = "unread"
    OPEN = "open"  # it has changes that no result shows yet
    SIGNING = "signing"  # a job is writing its result
    SIGNED = "signed"
    CLOSED = "closed"  # a newer analysis has taken its place, or its result no longer stands


REVIEW_MOVES = {
    ReviewState.UNREAD: {ReviewState.OPEN, ReviewState.SIGNING, ReviewState.CLOSED},
    # To SIGNED if an amendment is discarded.
    ReviewState.OPEN: {ReviewState.SIGNING, ReviewState.SIGNED, ReviewState.CLOSED},
    ReviewState.SIGNING: {ReviewState.SIGNED, ReviewState.OPEN},
    ReviewState.SIGNED: {ReviewState.OPEN, ReviewState.SIGNING, ReviewState.CLOSED},
    # If a reader discards the newer analysis.
    ReviewState.CLOSED: {ReviewState.SIGNED},
}


class DeliveryState(StrEnum):
    """Where one object stands with one destination."""

    PENDING = "pending"
    SENT = "sent"
    REFUSED = "refused"
    DROPPED = "dropped"


DELIVERY_MOVES = {
    DeliveryState.PENDING: {DeliveryState.SENT, DeliveryState.REFUSED, DeliveryState.DROPPED},
    DeliveryState.REFUSED: {DeliveryState.PENDING, DeliveryState.DROPPED},
    DeliveryState.SENT: {DeliveryState.PENDING},
    # It may have been on the wire when it was dropped.
    DeliveryState.DROPPED: {DeliveryState.PENDING, DeliveryState.SENT},
}


class RequestState(StrEnum):
    """Where an administrator's request for an analysis stands. A new request opens it again."""

    OPEN = "open"  # a result is awaited, even one that says the same as the last
    FOR_READER = "for-reader"  # the current result has no record, so one is awaited that is only proposed
    CLOSED = "closed"  # that result has been released, or the study cancelled


class AttemptOutcome(StrEnum):
    """How one worker's attempt at a job ended."""

    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"  # by the node, and not counted against the job
