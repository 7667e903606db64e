"""The settings of the two ports that the node listens on, and of who may use them."""

import ipaddress
from typing import Self

from pydantic import field_validator, model_validator
from pydantic.networks import HttpUrl, IPvAnyNetwork

from dicom_node.config.fields import AeTitle, ListenAddress, Name, Port, Section, ServerTlsFiles, Token
from dicom_node.config.sign_on import Proxy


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
    proxies: tuple[Proxy, ...] = ()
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
