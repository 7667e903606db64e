"""The hospital's OpenID provider: the code flow with PKCE, and the role that a person's groups give."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from authlib.common.errors import AuthlibBaseError
from authlib.common.security import generate_token
from authlib.integrations.base_client import OpenIDMixin
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from pydantic import HttpUrl

from dicom_node.admin import names
from dicom_node.config.errors import UserError
from dicom_node.config.listeners import WebSettings
from dicom_node.config.sign_on import GroupSettings, SignOnSettings, is_confidential
from dicom_node.dicom.http_peer import HttpPeer
from dicom_node.ledger.accounts import Role

RETURN_PATH = "/sign-on/return"
TIMEOUT_SECONDS = 10
_FORM = "application/x-www-form-urlencoded"
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class ProviderError(UserError):
    """The provider cannot be used, or its answer cannot be believed. The message names the cause."""


@dataclass(frozen=True)
class Attempt:
    """A login that has begun. The browser keeps it, and only the provider's answer to it matches."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Person:
    """Someone for whom the provider has vouched. Only `subject` is sure to stay theirs."""

    subject: str
    name: str
    full_name: str
    groups: frozenset[str]


class _IdTokens(OpenIDMixin):
    """Authlib's check of an ID token's signature, issuer, audience, times and nonce."""

    def __init__(self, client_id: str, metadata: dict[str, Any], keys: Any) -> None:
        self.client_id, self.server_metadata, self._keys = client_id, metadata, keys

    def load_server_metadata(self) -> dict[str, Any]:
        """Return the provider's description of itself."""
        return self.server_metadata

    def fetch_jwk_set(self, force: bool = False) -> Any:
        """Return the provider's keys, which have only just been fetched."""
        return self._keys


class Provider:
    """The provider, as one client sees it. Nothing is cached, so a new key or address counts at once."""

    def __init__(self, settings: SignOnSettings, web: WebSettings) -> None:
        self._settings = settings
        self._redirect_uri = web.link(RETURN_PATH)
        self._peer = HttpPeer("The login provider", HttpUrl(settings.issuer), settings.tls)

    def check(self) -> str:
        """Try the provider as far as can be done without a person, and say what only a login will show."""
        with self._connected():
            return f"it answers; a login will show whether it knows our secret and {self._redirect_uri}"

    def begin(self, ask_again: bool = False) -> tuple[str, Attempt]:
        """Return the URL to send a browser to. With `ask_again`, a login that is remembered there is void."""
        attempt = Attempt(generate_token(), generate_token(), generate_token(64))
        with self._connected() as (_, metadata):
            return prepare_grant_uri(
                metadata["authorization_endpoint"],
                self._settings.client_id,
                "code",
                self._redirect_uri,
                scope=list(dict.fromkeys(("openid", *self._settings.scopes))),
                state=attempt.state,
                nonce=attempt.nonce,
                code_challenge=create_s256_code_challenge(attempt.code_verifier),
                code_challenge_method="S256",
                prompt="login" if ask_again else None,
            ), attempt

    def finish(self, attempt: Attempt, code: str) -> Person:
        """Exchange the code that the browser has brought back, and check the ID token."""
        with self._connected() as (http, metadata):
            tokens = self._exchange(http, metadata["token_endpoint"], attempt, code)
            keys = http.get(metadata["jwks_uri"]).raise_for_status().json()
            claims = _IdTokens(self._settings.client_id, metadata, keys).parse_id_token(tokens, attempt.nonce)
            if not claims:
                raise ProviderError("The login provider has sent no ID token.")
            person = self._person(claims)
            if (person.groups and person.full_name) or "userinfo_endpoint" not in metadata:
                return person
            # Some providers put little more than the subject into the ID token.
            bearer = {"Authorization": f"Bearer {tokens['access_token']}"}
            more = http.get(metadata["userinfo_endpoint"], headers=bearer).raise_for_status().json()
            if more["sub"] != person.subject:
                raise ProviderError("The login provider has described another person than it logged in.")
            return self._person({**more, **claims})

    def _exchange(self, http: httpx.Client, url: str, attempt: Attempt, code: str) -> dict[str, Any]:
        body = prepare_token_request(
            "authorization_code",
            redirect_uri=self._redirect_uri,
            code=code,
            code_verifier=attempt.code_verifier,
        )
        client = ClientAuth(self._settings.client_id, self._settings.client_secret.get_secret_value())
        url, headers, body = client.prepare("POST", url, {"Content-Type": _FORM}, body)
        answer = http.post(url, headers=headers, content=body)
        if not answer.is_client_error:
            return answer.raise_for_status().json()
        if answer.status_code == 401 or (error := error_code(answer.json().get("error"))) == "invalid_client":
            raise ProviderError(
                "The login provider does not know this node. Check sign_on.client_id and client_secret."
            )
        raise ProviderError(f"The login provider has not confirmed the login ({error}). Try again.")

    def _discover(self, http: httpx.Client) -> dict[str, Any]:
        issuer = self._settings.issuer
        metadata = (
            http.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration").raise_for_status().json()
        )
        if metadata["issuer"] != issuer:
            raise ProviderError(
                f"The login provider calls itself {metadata['issuer']}. Set sign_on.issuer so."
            )
        for name in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
            if not metadata.get(name) or not is_confidential(metadata[name]):
                raise ProviderError(f"The login provider names no {name} that starts with https://.")
        return metadata

    def _person(self, claims: Mapping[str, Any]) -> Person:
        def text(name: str) -> str:
            return names.cleaned(value) if isinstance(value := claims.get(name), str) else ""

        family, given = text("family_name"), text("given_name")
        return Person(
            subject=claims["sub"],
            name=text("preferred_username") or text("email") or text("name") or text("sub"),
            full_name=names.cleaned(f"{family}, {given}") if family and given else text("name"),
            groups=groups_in(claims, self._settings.groups_claim),
        )

    @contextmanager
    def _connected(self) -> Iterator[tuple[httpx.Client, dict[str, Any]]]:
        """Give a client and the provider's metadata, and turn whatever goes wrong into a `ProviderError`."""
        try:
            with self._peer.client(TIMEOUT_SECONDS) as http:
                yield http, self._discover(http)
        except httpx.HTTPStatusError as error:
            answer = f"HTTP {error.response.status_code} at {error.request.url.path}"
            raise ProviderError(
                f"The login provider answers {answer}. Check it, and sign_on.issuer."
            ) from error
        except httpx.HTTPError as error:
            raise ProviderError(str(self._peer.explain(error))) from error
        except AuthlibBaseError as error:
            raise ProviderError(f"The login provider's ID token is not valid ({error}).") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:  # not JSON, or not of that shape
            raise ProviderError("What answers at sign_on.issuer is not an OpenID provider.") from error


def error_code(error: object) -> str:
    """Return an OAuth error code if it is one, so that nobody can put words of their own on our page."""
    return error if isinstance(error, str) and re.fullmatch(r"[a-z_]{1,40}", error) else "no reason given"


def groups_in(claims: Mapping[str, Any], claim: str) -> frozenset[str]:
    """Read the groups from the claim of that very name or, failing that, from a path with dots."""
    value: Any = claims
    for key in [claim] if claim in claims else claim.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return frozenset(
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    )


def role_of(groups: frozenset[str], settings: GroupSettings) -> Role | None:
    """Return the role that has the rights of all these groups, or None if none of them is let in."""
    administers, reads = groups.intersection(settings.administrator), groups.intersection(settings.reader)
    for is_member, role in (
        (administers and reads, Role.READER_AND_ADMINISTRATOR),
        (administers, Role.ADMINISTRATOR),
        (reads, Role.READER),
        (groups.intersection(settings.read_only), Role.READ_ONLY),
        (groups.intersection(settings.monitor), Role.MONITOR),
    ):
        if is_member:
            return role
    return None
