"""TLS from PEM files, for either end of any of our connections."""

import ssl
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Tls:
    """The PEM files of one end of a TLS connection.

    `certificate` and `key` prove who we are; `authority` is whom we trust to vouch for the other end.
    """

    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None

    def client(self) -> ssl.SSLContext:
        """Make a client's context, which checks the server's certificate and name.

        Without `authority` it trusts the system's authorities.
        """
        return self._with_identity(ssl.create_default_context(cafile=self.authority))

    def server(self) -> ssl.SSLContext:
        """Make a server's context, which demands a client certificate if `authority` is given."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.verify_mode = ssl.CERT_REQUIRED if self.authority else ssl.CERT_NONE
        return self._with_identity(context)

    def _with_identity(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key, password="")  # never prompt
        return context
