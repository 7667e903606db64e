"""What can be configured, with its default. `loading` reads it from a file and the environment."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator
from pydantic.networks import HttpUrl

from dicom_node.config.fields import (
    AeTitle,
    ConfigPath,
    Count,
    Name,
    NonNegative,
    Phrase,
    Port,
    Section,
    TlsFiles,
    Token,
)
from dicom_node.config.listeners import DicomSettings, WebSettings
from dicom_node.config.processing import (
    AnalysisSettings,
    BrokerSettings,
    JobSettings,
    PriorSettings,
    RuleSettings,
    TimingSettings,
    WorkerSettings,
)
from dicom_node.config.sign_on import SignOnSettings, is_confidential
from worker.protocol.identity import DEFAULT_RESULT_TYPES, ResultType
from worker.protocol.logs import Format as LogFormat

MESSAGE_TYPES = ("hl7", "fhir")
"""The protocols that carry the report as a message. Each is also the kind of such an object."""

# The objects that exist for every outcome.
OUTCOME_OBJECT_TYPES = frozenset({ResultType.SR, ResultType.SC, ResultType.PDF, *MESSAGE_TYPES})

_LOGIN_KEYS = ("url", "username", "password", "token", "oauth")
_KEYS_BY_PROTOCOL = {
    "dicom": {"ae_title", "host", "port", *_LOGIN_KEYS, "objects", "wait_for_study", "rejection_notes"},
    "hl7": {"host", "port", "issuer"}
    | {f"{end}_{part}" for end in ("sending", "receiving") for part in ("application", "facility")},
    "fhir": {*_LOGIN_KEYS, "issuer", "patient_id_system"},
}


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
    """`[[destinations]]`: an archive that gets DICOM objects, or a system that gets the report."""

    name: Name
    protocol: Literal["dicom", "hl7", "fhir"] = "dicom"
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
    verified_only: bool = False
    sending_application: Phrase = "PULMONODE"
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""
    issuer: Phrase | None = None
    patient_id_system: str | None = None

    @property
    def takes_messages(self) -> bool:
        """Whether it gets the report as HL7 or FHIR, in place of DICOM objects."""
        return self.protocol in MESSAGE_TYPES

    @property
    def address(self) -> str:
        """Where it is, for people."""
        return str(self.url or f"{self.ae_title or 'HL7'} at {self.host}:{self.port}")

    @field_validator("patient_id_system")
    @classmethod
    def _is_a_uri(cls, system: str | None) -> str | None:
        if system is not None and not re.fullmatch(r"(https?://|urn:)[!-~]+", system):
            raise ValueError("expected a URI, such as urn:oid:1.2.3 or https://hospital.example.org/mrn")
        return system

    @field_validator("objects")
    @classmethod
    def _never_silent(cls, kinds: frozenset[ResultType]) -> frozenset[ResultType]:
        if not kinds & OUTCOME_OBJECT_TYPES:
            raise ValueError("expected at least one of sr, sc and pdf: only they can say 'not analysed'")
        return kinds

    @model_validator(mode="after")
    def _one_protocol(self) -> Self:
        others = set().union(*_KEYS_BY_PROTOCOL.values()) - _KEYS_BY_PROTOCOL[self.protocol]
        if misplaced := others & self.model_fields_set:
            raise ValueError(f'{min(misplaced)} does not go with protocol = "{self.protocol}"')
        if self.protocol == "hl7" and not (self.host and self.port):
            raise ValueError("expected the host and port of its MLLP listener")
        if self.protocol == "fhir" and not (self.url and self.patient_id_system):
            raise ValueError("expected url, and patient_id_system: the system of the IDs in the images")
        dimse = (self.ae_title, self.host, self.port)
        if self.protocol == "dicom" and (any(dimse) if self.url else not all(dimse)):
            raise ValueError("expected either ae_title, host and port (C-STORE), or url (STOW-RS)")
        return self

    @model_validator(mode="after")
    def _logs_in_safely(self) -> Self:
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
    sign_on: SignOnSettings | None = None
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

    @field_validator("sign_on")
    @classmethod
    def _returns_safely(cls, sign_on: SignOnSettings | None, info: ValidationInfo) -> SignOnSettings | None:
        if sign_on and (web := info.data.get("web")) and not is_confidential(web.link("/")):
            raise ValueError("expected a web.public_url that starts with https://, for people to return to")
        return sign_on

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
        names = {each.name for each in info.data.get("destinations", ()) if not each.takes_messages}
        if "destinations" in info.data and (unknown := set(priors.ask or ()) - names):
            raise ValueError(f"expected names of DICOM destinations in ask, not {min(unknown)}")
        return priors

    @property
    def dicom_destinations(self) -> tuple[DestinationSettings, ...]:
        """The destinations that get DICOM objects."""
        return tuple(each for each in self.destinations if not each.takes_messages)

    @property
    def archives(self) -> tuple[DestinationSettings, ...]:
        """The destinations that are asked for priors."""
        return self.image_archives if self.priors.compare else ()

    @property
    def image_archives(self) -> tuple[DestinationSettings, ...]:
        """The destinations that may be asked for images, whether or not priors are compared."""
        if self.priors.ask is None:
            return self.dicom_destinations[:1]
        return tuple(each for each in self.destinations if each.name in self.priors.ask)

    @property
    def kinds(self) -> frozenset[ResultType]:
        """The object types that any destination wants."""
        wanted = frozenset(kind for each in self.dicom_destinations for kind in each.objects)
        return wanted or DEFAULT_RESULT_TYPES
