"""A destination with a `url`: its credentials, and whether a request that failed may have been read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from dicom_node.config.settings import DestinationSettings
from dicom_node.dicom.http_peer import HttpPeer
from dicom_node.dicom.oauth import ClientCredentials
from dicom_node.dicom.reachability import Cause
from dicom_node.dicom.remote import Unreachable

# These show only once a request has been sent, yet mean that no one has read it.
_CAUSES_BELOW_HTTP = (Cause.OUR_CERTIFICATE_REFUSED, Cause.PLAIN_TO_TLS_PORT)


class NoAnswer(Unreachable):
    """A request left and no answer came, so it may have taken effect. The message names the cause."""


class WebDestination:
    """The web server of a destination. Messages call it `name`."""

    def __init__(self, name: str, destination: DestinationSettings, accept: str) -> None:
        assert destination.url
        self._destination = destination
        self._accept = accept
        self._peer = HttpPeer(name, destination.url, destination.tls)
        self._oauth = destination.oauth and ClientCredentials(destination.oauth, destination.tls)

    @contextmanager
    def client(self) -> Iterator[httpx.Client]:
        """Open a client that gives our credentials, and whose errors become `ConnectionFailure`."""
        to = self._destination
        headers = {"Accept": self._accept}
        if to.token:
            headers["Authorization"] = f"Bearer {to.token.get_secret_value()}"
        basic = (to.username, to.password.get_secret_value()) if to.username and to.password else None
        with (
            self._peer.explaining_errors(),
            self._peer.client(headers=headers, auth=self._oauth or basic) as client,
        ):
            yield client

    def post_once(self, client: httpx.Client, url: str, **request: Any) -> httpx.Response:
        """Post something to be stored. Raises `NoAnswer`; any other error means that it was not read."""
        try:
            return client.post(url, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise
        except httpx.HTTPError as error:
            failure = self._peer.explain(error)
            if failure.cause in _CAUSES_BELOW_HTTP:
                raise failure from error
            raise NoAnswer(str(failure)) from error
