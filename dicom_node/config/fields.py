"""The types of value that settings have, each with its checks, and the `tls` section that many share."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)
from pydantic.networks import AnyUrl, UrlConstraints

from worker.protocol.tls import Tls

MIN_TOKEN_LENGTH = 16


def _beside_the_configuration(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path.cwd()) / path.expanduser()).absolute()


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


def _ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise ValueError("expected 1 to 16 ASCII characters without a backslash")
    return title


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("expected some text")
    return text


def _long_enough(token: SecretStr) -> SecretStr:
    if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token.get_secret_value()):
        raise ValueError(f"expected at least {MIN_TOKEN_LENGTH} ASCII characters without spaces")
    return token


def _listen_address(host: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host))
    except ValueError:
        raise ValueError("expected an IP address of this machine, or 0.0.0.0 for all of them") from None


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


ConfigPath = Annotated[Path, AfterValidator(_beside_the_configuration)]
ExistingPath = Annotated[ConfigPath, AfterValidator(_existing)]
AeTitle = Annotated[str, AfterValidator(str.strip), AfterValidator(_ae_title)]
Phrase = Annotated[str, AfterValidator(_not_blank)]
Name = Annotated[str, Field(pattern=r"^\w[\w. -]{0,63}$")]
Token = Annotated[SecretStr, AfterValidator(_long_enough)]
ListenAddress = Annotated[str, AfterValidator(_listen_address)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_not_a_boolean)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_boolean)]
NonNegativeInt = Annotated[int, Field(ge=0), BeforeValidator(_not_a_boolean)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_a_boolean)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_boolean)]
RedisUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["redis", "rediss"], host_required=True)]


class Section(BaseModel):
    """The base of every section: frozen, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class TlsFiles(Section):
    """A `tls` section for a connection that we open."""

    certificate: ExistingPath | None = None
    key: ExistingPath | None = None
    authority: ExistingPath | None = None

    @property
    def files(self) -> Tls:
        """The files, as the type that makes SSL contexts."""
        return Tls(self.certificate, self.key, self.authority)

    @model_validator(mode="after")
    def _loads(self) -> Self:
        try:
            self.files.client()
        except OSError as error:
            raise ValueError(f"expected readable PEM files and the certificate's own key ({error})") from None
        return self


class ServerTlsFiles(TlsFiles):
    """A `tls` section for a port that we listen on, which needs a certificate."""

    certificate: ExistingPath
