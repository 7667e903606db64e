"""The settings of which studies are analysed, when, how, and by which workers."""

from typing import Self

from pydantic import Field, model_validator
from pydantic.networks import HttpUrl

from dicom_node.config.fields import (
    Count,
    ExistingPath,
    Name,
    NonNegative,
    NonNegativeInt,
    Phrase,
    Positive,
    RedisUrl,
    Section,
    TlsFiles,
    Token,
)
from worker.intake.rules import Rules as SeriesRules
from worker.protocol.options import Options


class RuleSettings(Section):
    """`[rules]`: which studies and series this site wants analysed, and which first."""

    callers: tuple[Phrase, ...] = ()
    urgent_callers: tuple[Phrase, ...] = ()
    description_includes: tuple[str, ...] = ()
    description_excludes: tuple[str, ...] = ()
    max_thickness_mm: Positive = SeriesRules.max_thickness_mm
    min_patient_age_years: NonNegative | None = None
    max_study_age_days: NonNegativeInt | None = None

    @property
    def for_choice(self) -> SeriesRules:
        """The rules that series selection applies."""
        return SeriesRules(**self.model_dump(exclude={"urgent_callers"}))

    def is_urgent(self, caller: str) -> bool:
        """Tell whether `urgent_callers` names this caller, in any case and however padded."""
        return any(each.strip().casefold() == caller.strip().casefold() for each in self.urgent_callers)

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        assert self.for_choice
        return self


class TimingSettings(Section):
    """`[timing]`: how long to wait for more images, and for a worker."""

    pause_seconds: NonNegative = 0.5
    quiet_seconds: NonNegative = 5
    long_wait_seconds: NonNegative = 120
    deadline_seconds: Positive = 1800


class JobSettings(Section):
    """`[jobs]`: the limits on one study's analysis."""

    attempts: Count = 3
    lease_seconds: Positive = 30
    time_limit_seconds: Positive = 600
    memory_limit_mb: Count = 8192


class AnalysisSettings(Section):
    """`[analysis]`: the method, its operating point and the guideline."""

    method: str = Options.method
    min_confidence: float | None = Options.min_confidence
    guideline: str = Options.guideline
    default_guideline: str = Options.default_guideline
    screening_words: tuple[Phrase, ...] = ()
    cancer_words: tuple[Phrase, ...] = ()

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        Options(**self.model_dump())
        return self


class PriorSettings(Section):
    """`[priors]`: whether and where to look for a patient's earlier studies."""

    compare: bool = True
    ask: tuple[Name, ...] | None = None
    wait_seconds: Positive = 60


class WorkerSettings(Section):
    """`[worker]`: this machine's workers, and how those elsewhere reach the node."""

    processes: NonNegativeInt = 1
    threads: NonNegativeInt = 0
    models: ExistingPath | None = None
    token: Token | None = None
    node_url: HttpUrl | None = None
    tls: TlsFiles | None = None

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if self.node_url and not self.token:
            raise ValueError("node_url needs token, the same as worker.token on the node")
        if self.node_url and self.tls and self.node_url.scheme != "https":
            raise ValueError("with tls, node_url must start with https://")
        return self


class BrokerSettings(Section):
    """`[broker]`: the Redis through which workers are woken."""

    url: RedisUrl | None = Field(default=None, repr=False)
    tls: TlsFiles | None = None

    @model_validator(mode="after")
    def _encrypts(self) -> Self:
        if self.tls and not (self.url and self.url.scheme == "rediss"):
            raise ValueError("with tls, url must start with rediss://")
        return self
