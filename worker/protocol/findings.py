"""The outcomes that `findings.json` states, which the node reads too."""

from enum import StrEnum


class AnalysisStatus(StrEnum):
    """How much of the lungs was analysed."""

    ANALYSED = "analysed"
    PARTLY_ANALYSED = "partly-analysed"
    NOT_ANALYSED = "not-analysed"


class PriorStatus(StrEnum):
    """What became of the comparison with a prior.

    `NONE` is only said when every place that is to be asked has answered.
    """

    COMPARED = "compared"
    NONE = "none"
    NOT_AVAILABLE = "not-available"
    NOT_COMPARED = "not-compared"


class Verdict(StrEnum):
    """What a reader says of a mark."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"
