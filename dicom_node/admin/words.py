"""Amounts and states in words, for the console and for `pulmonode status`."""

from dicom_node.admin.status import DestinationState, Health
from dicom_node.ledger.states import StudyState

HEALTH = {Health.HEALTHY: "Healthy", Health.ATTENTION: "Needs attention", Health.FAILING: "Not working"}

DESTINATION_STATES = {
    DestinationState.UNTRIED: "not tried yet",
    DestinationState.UP: "up",
    DestinationState.SILENT: "not heard from lately",
    DestinationState.NOT_STORING: "answers, but fails to store",
    DestinationState.DOWN: "down",
    DestinationState.REMOVED: "removed",
}

UNDER_WAY = (
    StudyState.RECEIVING,
    StudyState.QUEUED,
    StudyState.ANALYSING,
    StudyState.HOLDING,
    StudyState.DELIVERING,
)

STATES = {
    StudyState.RECEIVING: "Images are arriving, or the node waits to see whether more will.",
    StudyState.QUEUED: "It waits for a worker.",
    StudyState.ANALYSING: "A worker has it.",
    StudyState.HOLDING: "The result waits until the sender has been quiet long enough.",
    StudyState.DELIVERING: "The result is on its way to a destination.",
    StudyState.DONE: "It has its result, and nothing more is owed.",
    StudyState.UNSIGNED: "Its result waits for a reader, since a destination takes verified results only.",
    StudyState.UNDELIVERED: "A destination lacks all or part of its result, and the node has stopped trying.",
    StudyState.IGNORED: "It is not a study for this node, so nothing is sent.",
    StudyState.CONFLICT: "The patient is in doubt, so nothing is sent.",
    StudyState.CANCELLED: "An administrator stopped it.",
    StudyState.WITHDRAWN: "An administrator withdrew its result.",
}


def duration(seconds: float | None) -> str:
    """Write a span of time in the largest unit that suits it."""
    if seconds is None:
        return "–"
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"


def size(count_bytes: int) -> str:
    """Write an amount of bytes in MB, GB or TB."""
    for unit, power in ("TB", 40), ("GB", 30):
        if count_bytes >> power:
            return f"{count_bytes / 2**power:,.1f} {unit}"
    return f"{count_bytes >> 20} MB"


def counted(count: int, one: str, many: str = "") -> str:
    """Write a count with its noun, in the singular or the plural."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def sentence(clause: str) -> str:
    """Turn a clause into a sentence, with a capital and a full stop."""
    return clause[:1].upper() + clause[1:].rstrip(".") + "." if clause else ""
