"""A web server that the node calls: how to connect to it, and how to explain a failure."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from pydantic import HttpUrl

from dicom_node.config.fields import TlsFiles
from dicom_node.dicom.reachability import ConnectionFailure, Endpoint, cause_of_error, diagnose
from worker.protocol.tls import Tls

TIMEOUT = httpx.Timeout(60, connect=10)
LIMITS = httpx.Limits(keepalive_expiry=0.5)  # Orthanc closes an idle connection after 1 s, unannounced


class HttpPeer:
    """The server of `url`. Messages call it `name`, since a URL may hold a secret."""

    def __init__(self, name: str, url: HttpUrl, tls: TlsFiles | None) -> None:
        self.name = name
        self._url = url
        self._tls = tls.files if tls else Tls()

    def client(self, timeout: httpx.Timeout | float = TIMEOUT, **options: Any) -> httpx.Client:
        """Make a client for this server. A proxy set for other programs must not see patient data."""
        # Loading the system's authorities takes longer than a request, so plain HTTP goes without.
        context = self._context() or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.Client(timeout=timeout, limits=LIMITS, verify=context, trust_env=False, **options)

    def explain(self, error: httpx.HTTPError) -> ConnectionFailure:
        """Name the cause of a failed request, connecting again if the error leaves it open."""
        cause = cause_of_error(error)
        in_handshake = isinstance(error, httpx.ConnectTimeout) and self._url.scheme == "https"
        if cause is None or in_handshake:
            endpoint = Endpoint(
                (self._url.host or "").strip("[]"), self._url.port or 0, self._context(), True
            )
            cause = diagnose(endpoint)
        return ConnectionFailure(self.name, cause)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn any error of httpx into a `ConnectionFailure`."""
        try:
            yield
        except httpx.HTTPError as error:
            raise self.explain(error) from error

    def _context(self) -> ssl.SSLContext | None:
        return self._tls.client() if self._url.scheme == "https" else None
