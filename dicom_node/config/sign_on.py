"""Whom the node believes about its callers: an OpenID provider for who they are, and proxies for where."""

import ipaddress
from typing import Annotated, Self

from pydantic import AfterValidator, HttpUrl, SecretStr, field_validator, model_validator
from pydantic.networks import IPvAnyNetwork

from dicom_node.config.fields import Phrase, Section, TlsFiles


def is_confidential(url: str) -> bool:
    """Tell whether what is sent to this URL is encrypted, or stays on this machine."""
    parsed = HttpUrl(url)
    host = (parsed.host or "").strip("[]")
    try:
        return parsed.scheme == "https" or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _not_everyone(network: IPvAnyNetwork) -> IPvAnyNetwork:
    if network.prefixlen == 0:
        raise ValueError("expected the proxy's own address, or any caller could claim any address")
    return network


Proxy = Annotated[IPvAnyNetwork, AfterValidator(_not_everyone)]


class GroupSettings(Section):
    """`[sign_on.groups]`: the provider's groups whose members get each role."""

    administrator: tuple[Phrase, ...] = ()
    reader: tuple[Phrase, ...] = ()
    read_only: tuple[Phrase, ...] = ()
    monitor: tuple[Phrase, ...] = ()

    @model_validator(mode="after")
    def _admits_someone(self) -> Self:
        if not any(vars(self).values()):
            raise ValueError("expected a group for at least one role, since nobody else is let in")
        return self


class SignOnSettings(Section):
    """`[sign_on]`: the OpenID Connect provider through which people log in."""

    issuer: str  # not parsed, since it must equal the provider's own spelling
    client_id: Phrase
    client_secret: SecretStr
    groups: GroupSettings
    groups_claim: Phrase = "groups"
    scopes: tuple[Phrase, ...] = ("profile",)
    label: Phrase = "your hospital account"
    tls: TlsFiles | None = None

    @field_validator("issuer")
    @classmethod
    def _encrypts(cls, issuer: str) -> str:
        if not issuer.startswith(("https://", "http://")) or not is_confidential(issuer):
            raise ValueError("expected an address that starts with https://")
        if "/.well-known/" in issuer:
            raise ValueError("expected the issuer, which is the part before /.well-known/")
        return issuer
