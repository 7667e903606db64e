"""What can be configured, with its default. `loading` reads it from a file and the environment."""

import ipaddress
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.networks import HttpUrl, IPvAnyNetwork

from dicom_node.config.fields import (
    AeTitle,
    ConfigPath,
    Count,
    ExistingPath,
    ListenAddress,
    Name,
    NonNegative,
    NonNegativeInt,
    Phrase,
    Port,
    Positive,
    RedisUrl,
    Section,
    ServerTlsFiles,
    TlsFiles,
    Token,
)
from worker.intake.rules import Rules as SeriesRules
from worker.protocol.identity import DEFAULT_RESULT_TYPES, ResultType
from worker.protocol.logs import Format as LogFormat
from worker.protocol.options import Options

# The objects that exist for every outcome.
OUTCOME_OBJECT_TYPES = frozenset({ResultType.SR, ResultType.SC, ResultType.PDF})


class Caller(Section):
    """An AE title that may call from an address or network."""

    ae_title: AeTitle
    address: IPvAnyNetwork


class DicomSettings(Section):
    """`[dicom]`: our AE title and DICOM port, and who may call it."""

    ae_title: AeTitle = "PULMONODE"
    host: ListenAddress = "127.0.0.1"
    port: Port = 11112
    callers: tuple[Caller, ...] = ()
    tls: ServerTlsFiles | None = None

    @model_validator(mode="after")
    def _knows_its_callers(self) -> Self:
        if not self.callers and not ipaddress.ip_address(self.host).is_loopback:
            raise ValueError(
                f"to listen on {self.host}, list who may call: [[dicom.callers]] with ae_title and address"
            )
        return self


class Client(Section):
    """A system that uses our DICOMweb services."""

    name: Name
    token: Token
    read: bool = False


class WebSettings(Section):
    """`[web]`: the port of the console, the API and DICOMweb."""

    host: ListenAddress = "127.0.0.1"
    port: Port = 8104
    public_url: HttpUrl | None = None
    clients: tuple[Client, ...] = ()
    tls: ServerTlsFiles | None = None

    @field_validator("public_url")
    @classmethod
    def _at_the_root(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.path != "/" or url.query or url.fragment):
            raise ValueError("expected an address without a path, such as https://pulmonode.example.org")
        return url

    def link(self, path: str) -> str:
        """Return the URL by which a browser reaches this path."""
        return str(self.public_url or self.url).rstrip("/") + path

    @property
    def url(self) -> str:
        """The web port's URL, as seen from this machine."""
        address = ipaddress.ip_address(self.host)
        host = "127.0.0.1" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"


class OAuthSettings(Section):
    """A destination's `oauth`: the client credentials with which we ask for its access tokens."""

    token_url: HttpUrl
    client_id: str
    client_secret: SecretStr
    scope: str | None = None
    audience: str | None = None
    auth_method: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"
    tls: TlsFiles | None = None


class DestinationSettings(Section):
    """`[[destinations]]`: an archive that gets results, by C-STORE or STOW-RS."""

    name: Name
    ae_title: AeTitle | None = None
    host: str | None = None
    port: Port | None = None
    url: HttpUrl | None = None
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    oauth: OAuthSettings | None = None
    tls: TlsFiles | None = None
    objects: frozenset[ResultType] = DEFAULT_RESULT_TYPES
    wait_for_study: bool = False
    rejection_notes: bool = False

    @field_validator("objects")
    @classmethod
    def _never_silent(cls, kinds: frozenset[ResultType]) -> frozenset[ResultType]:
        if not kinds & OUTCOME_OBJECT_TYPES:
            raise ValueError("expected at least one of sr, sc and pdf: only they can say 'not analysed'")
        return kinds

    @model_validator(mode="after")
    def _one_protocol(self) -> Self:
        dimse = (self.ae_title, self.host, self.port)
        if any(dimse) if self.url else not all(dimse):
            raise ValueError("expected either ae_title, host and port (C-STORE), or url (STOW-RS)")
        if not self.url and (self.username or self.password or self.token or self.oauth):
            raise ValueError("username, password, token and oauth go with url")
        logins = [each for each in (self.username, self.token, self.oauth) if each]
        if bool(self.username) != bool(self.password) or len(logins) > 1:
            raise ValueError("expected either username and password, or token, or oauth")
        if self.oauth and self.url and (self.url.scheme, self.oauth.token_url.scheme) == ("https", "http"):
            raise ValueError("oauth.token_url must start with https://, as url does")
        if self.url and (self.url.username or self.url.password):
            raise ValueError("expected credentials as username and password, not inside url")
        if self.url and self.tls and self.url.scheme != "https":
            raise ValueError("with tls, url must start with https://")
        return self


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


class StorageSettings(Section):
    """`[storage]`: how long things are kept, and how much of the disk stays free."""

    keep_days: NonNegative = 7
    record_days: NonNegative = 2190
    audit_days: NonNegative = 2190
    min_free_mb: Count = 1024


class LimitSettings(Section):
    """`[limits]`: how much the node takes from senders."""

    object_mb: Count = 2048
    request_mb: Count = 16384
    images_per_study: Count = 20000
    associations: Count = 64
    associations_per_caller: Count | None = None

    @property
    def per_caller(self) -> int:
        """The most associations that one caller may hold. By default a quarter is left for the others."""
        return self.associations_per_caller or self.associations - self.associations // 4


class WebhookSettings(Section):
    """`[webhook]`: where alarms are posted."""

    url: HttpUrl = Field(repr=False)
    token: Token | None = None
    tls: TlsFiles | None = None

    @model_validator(mode="after")
    def _encrypts(self) -> Self:
        if self.tls and self.url.scheme != "https":
            raise ValueError("with tls, url must start with https://")
        return self


class Settings(Section):
    """The whole configuration of a node or a worker."""

    data_dir: ConfigPath = Field(Path("pulmonode-data"), validate_default=True)
    log_format: LogFormat = "text"
    dicom: DicomSettings = DicomSettings()
    web: WebSettings = WebSettings()
    destinations: tuple[DestinationSettings, ...] = ()
    rules: RuleSettings = RuleSettings()
    timing: TimingSettings = TimingSettings()
    jobs: JobSettings = JobSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    priors: PriorSettings = PriorSettings()
    worker: WorkerSettings = WorkerSettings()
    broker: BrokerSettings = BrokerSettings()
    storage: StorageSettings = StorageSettings()
    limits: LimitSettings = LimitSettings()
    webhook: WebhookSettings | None = None

    @field_validator("destinations")
    @classmethod
    def _distinct_names(
        cls, destinations: tuple[DestinationSettings, ...]
    ) -> tuple[DestinationSettings, ...]:
        if len({destination.name for destination in destinations}) < len(destinations):
            raise ValueError("expected a different name for each destination")
        return destinations

    @field_validator("priors")
    @classmethod
    def _asks_destinations(cls, priors: PriorSettings, info: ValidationInfo) -> PriorSettings:
        names = {destination.name for destination in info.data.get("destinations", ())}
        if "destinations" in info.data and (unknown := set(priors.ask or ()) - names):
            raise ValueError(f"expected names of destinations in ask, not {min(unknown)}")
        return priors

    @property
    def archives(self) -> tuple[DestinationSettings, ...]:
        """The destinations that are asked for priors."""
        if not self.priors.compare:
            return ()
        if self.priors.ask is None:
            return self.destinations[:1]
        return tuple(each for each in self.destinations if each.name in self.priors.ask)

    @property
    def kinds(self) -> frozenset[ResultType]:
        """The object types that any destination wants."""
        return frozenset(kind for each in self.destinations for kind in each.objects) or DEFAULT_RESULT_TYPES
