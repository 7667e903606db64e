"""What passes between the node and a worker."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from worker import __version__
from worker.protocol.identity import ResultType
from worker.protocol.review import Signing


class JobInterrupted(BaseException):
    """The job cannot go on, through no fault of the images.

    Not an `Exception`, so that no handler of bad input can mistake it for a reason to say "not analysed".
    """


class Message(BaseModel):
    """A frozen value that travels as JSON."""

    model_config = ConfigDict(frozen=True)


class Presence(Message):
    """A worker says who it is, when it claims a job and every few seconds besides."""

    name: str = Field(pattern=r"^[\w.@:-]{1,128}$")
    slots: int = Field(ge=1, le=1024)
    version: str = Field(default=__version__, max_length=32)
    model_digest: str = Field(default="", pattern=r"^[0-9a-f]{0,64}$")  # empty if its weights are unreadable


class Assignment(Message):
    """One attempt at a job. `lease` is the credential for everything in it, and for no other study."""

    job: int
    lease: str = Field(repr=False)
    study_uid: str
    stacks: list[str]  # each as JSON, best first
    priors: str | None  # as JSON
    analysis: dict[str, Any]  # the fields of `Options` that the node sets for all its workers
    kinds: frozenset[ResultType]
    predecessor: str | None  # as JSON
    lease_seconds: float
    time_limit_seconds: float
    memory_limit_mb: int
    prior_records: dict[str, str] = Field(default={}, repr=False)  # by study UID, of the priors that have one
    signing: Signing | None = None  # makes this a signing job, which analyses nothing


class Progress(Message):
    """The stage that an analysis has reached, sent with each renewal of its lease."""

    stage: str = Field(max_length=100)


class Failure(Message):
    """Why an attempt has failed."""

    error: str = Field(max_length=2000)


class JobResult(Message):
    """The first part of a result; the DICOM objects follow it."""

    findings: dict[str, Any]  # findings.json
    stack: int | None  # which of the assignment's stacks was analysed
    covers_lungs: bool
    record: str | None = Field(default=None, repr=False)  # none if not analysed, nor from a signing job
