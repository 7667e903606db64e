"""OAuth 2.0 client credentials (RFC 6749 4.4) for a DICOMweb destination."""

import re
import threading
import time
from collections.abc import Callable, Generator

import httpx
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from pydantic import BaseModel, Field, ValidationError

from dicom_node.config.fields import TlsFiles
from dicom_node.config.settings import OAuthSettings
from dicom_node.dicom.http_peer import HttpPeer
from dicom_node.dicom.reachability import Cause, ConnectionFailure
from dicom_node.dicom.remote import Unreachable

RENEW_EARLY_SECONDS = 60  # but no earlier than halfway through a token's life
ASSUMED_LIFE_SECONDS = 3600  # if the server does not say


class _TokenResponse(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float | None = None


class ClientCredentials(httpx.Auth):
    """Adds a bearer token to each request, and renews it before it expires or once it is refused.

    Threads may share one. The token stays in memory. A failure to get one raises `Unreachable`.
    """

    def __init__(
        self, settings: OAuthSettings, tls: TlsFiles | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._settings = settings
        self._server = HttpPeer(
            f"the token server {settings.token_url.host}", settings.token_url, settings.tls or tls
        )
        self._clock = clock
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        """Send a request with the token, and after a 401 once more with a new one."""
        token = self._current_token()
        request.headers["Authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401:
            request.headers["Authorization"] = f"Bearer {self._current_token(refused=token)}"
            yield request

    def _current_token(self, refused: str = "") -> str:
        with self._lock:
            if self._token == refused or not self._token or self._clock() >= self._renew_at:
                asked_at, granted = self._clock(), self._fetch()
                life_seconds = granted.expires_in or ASSUMED_LIFE_SECONDS
                self._token = granted.access_token
                self._renew_at = asked_at + max(life_seconds - RENEW_EARLY_SECONDS, life_seconds / 2)
            return self._token

    def _fetch(self) -> _TokenResponse:
        settings, name = self._settings, self._server.name
        client = ClientAuth(
            settings.client_id, settings.client_secret.get_secret_value(), settings.auth_method
        )
        url, headers, body = client.prepare(
            "POST",
            str(settings.token_url),
            {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"},
            prepare_token_request("client_credentials", scope=settings.scope, audience=settings.audience),
        )
        with self._server.explaining_errors(), self._server.client() as http:
            response = http.post(url, headers=headers, content=body)
        if response.status_code in (400, 401, 403):
            code = re.search(r'"error"\s*:\s*"([a-z_]{1,40})"', response.text)  # the rest may quote a secret
            raise ConnectionFailure(name, Cause.CREDENTIALS_REFUSED, code[1] if code else "")
        if response.is_server_error or response.status_code == 429:
            raise ConnectionFailure(name, Cause.SERVER_ERROR, f"HTTP {response.status_code}")
        try:
            return _TokenResponse.model_validate_json(response.content)
        except ValidationError:
            text = f"{name} gives no token (HTTP {response.status_code}); check oauth.token_url"
            raise Unreachable(text) from None
