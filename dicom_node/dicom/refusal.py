"""Why an object is not taken, in the status codes that C-STORE and STOW-RS share."""

from enum import IntEnum

from worker.intake.header import ImageHeader


class StoreStatus(IntEnum):
    """The statuses with which this node answers a C-STORE, or a part of a STOW-RS request."""

    SUCCESS = 0x0000
    PROCESSING_FAILURE = 0x0110
    CONFLICTING_DUPLICATE = 0x0111
    OUT_OF_RESOURCES = 0xA700
    DOES_NOT_MATCH = 0xA900
    CANNOT_UNDERSTAND = 0xC000
    SYNTAX_NOT_SUPPORTED = 0xC122


class Refusal(Exception):
    """An object is not stored. `reason` is a clause that quotes no header value, so it may be logged."""

    def __init__(self, status: StoreStatus, reason: str, header: ImageHeader | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.header = header
