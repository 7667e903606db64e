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


WORKFLOW = None  # as a destination: the state that `transitions.workflow_state` reads from the study's work


def _study_moves() -> dict[StudyState, dict[StudyEvent, StudyState | None]]:
    progress, exclude, include, doubt, settle, analyse, resend, withdraw, cancel = StudyEvent
    ignored, conflict, cancelled = StudyState.IGNORED, StudyState.CONFLICT, StudyState.CANCELLED
    in_workflow = {progress: WORKFLOW, analyse: WORKFLOW, doubt: conflict, cancel: cancelled}
    on_result = {resend: WORKFLOW, withdraw: WORKFLOW}  # these also need a current result
    return {
        StudyState.RECEIVING: in_workflow | on_result | {exclude: ignored},
        StudyState.QUEUED: in_workflow | on_result,
        StudyState.ANALYSING: in_workflow | on_result,
        StudyState.HOLDING: in_workflow | on_result | {exclude: ignored},
        StudyState.DELIVERING: in_workflow | on_result,
        StudyState.DONE: in_workflow | on_result,
        StudyState.UNDELIVERED: in_workflow | on_result,
        StudyState.WITHDRAWN: in_workflow,
        ignored: {include: WORKFLOW, analyse: WORKFLOW, exclude: ignored, doubt: conflict, cancel: cancelled},
        conflict: {settle: WORKFLOW, doubt: conflict, withdraw: conflict, cancel: cancelled},
        cancelled: {analyse: WORKFLOW, resend: WORKFLOW, withdraw: cancelled, cancel: cancelled},
    }


STUDY_MOVES = _study_moves()
"""For each state, the events that can happen in it and where each leads."""

# Nothing more is owed for these, so retention may remove their files.
SETTLED = (StudyState.DONE, StudyState.IGNORED, StudyState.CANCELLED, StudyState.WITHDRAWN)


class JobState(StrEnum):
    """Where one analysis of a study stands."""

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
    """Where one result stands. A study has at most one held result and one current one."""

    HELD = "held"
    CURRENT = "current"
    DISCARDED = "discarded"
    REPLACED = "replaced"
    MISIDENTIFIED = "misidentified"  # it carries patient details that have since been corrected
    WITHDRAWN = "withdrawn"


RESULT_MOVES = {
    ResultState.HELD: {ResultState.CURRENT, ResultState.DISCARDED},
    ResultState.CURRENT: {ResultState.REPLACED, ResultState.WITHDRAWN, ResultState.MISIDENTIFIED},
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
    CLOSED = "closed"  # that result has been released, or the study cancelled


class AttemptOutcome(StrEnum):
    """How one worker's attempt at a job ended."""

    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"  # by the node, and not counted against the job
