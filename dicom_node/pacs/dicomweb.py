"""A destination reached by STOW-RS and QIDO-RS."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from dicom_node.pacs.remote import NO_STUDY, Answer, Receipt, Unreachable
from dicom_node.settings import Destination
from worker import multipart
from worker.tls import Tls

TIMEOUT = httpx.Timeout(60, connect=10)
OBJECT_AT_FAULT = (400, 409, 413, 415, 422)
FAILED_SOP_SEQUENCE, FAILURE_REASON = "00081198", "00081197"


class WebRemote:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._studies = f"{str(destination.url).rstrip('/')}/studies"

    def echo(self) -> str:
        self.has_study(NO_STUDY)
        return f"{self._studies} answers QIDO-RS"

    def has_study(self, study_uid: str) -> bool:
        with self._client() as client:
            response = self._request(client, "GET", params={"StudyInstanceUID": study_uid})
        if response.status_code == 204:
            return False
        if response.is_success:
            with suppress(ValueError):
                return bool(response.json())
        raise Unreachable(f"{self._studies} does not answer QIDO-RS (HTTP {response.status_code})")

    def store(self, files: Sequence[Path]) -> Iterator[Receipt]:
        """A request for each object, so that one refusal cannot take the others with it."""
        with self._client() as client:
            for file in files:
                content_type, body = multipart.join([(multipart.DICOM, [file.read_bytes()])])
                headers = {"Content-Type": content_type}
                yield self._receipt(self._request(client, "POST", content=b"".join(body), headers=headers))

    def _receipt(self, response: httpx.Response) -> Receipt:
        with suppress(ValueError, LookupError, TypeError):
            failure = response.json()[FAILED_SOP_SEQUENCE]["Value"][0]
            return Receipt.for_status(int(failure[FAILURE_REASON]["Value"][0]))
        if response.status_code in OBJECT_AT_FAULT or _names_a_failure(response):
            return Receipt(Answer.FAILED, f"HTTP {response.status_code}")
        if response.is_server_error:
            return Receipt(Answer.BUSY, f"HTTP {response.status_code}")
        # A proxy's login page also comes with 200.
        if not response.is_success or "html" in response.headers.get("Content-Type", ""):
            raise Unreachable(f"{self._studies} does not answer STOW-RS (HTTP {response.status_code})")
        return Receipt(Answer.STORED)

    def _request(self, client: httpx.Client, method: str, **arguments: Any) -> httpx.Response:
        try:
            response = client.request(method, self._studies, **arguments)
        except httpx.HTTPError as error:
            raise Unreachable(f"cannot reach {self._studies}: {error}") from error
        if response.status_code in (401, 403):
            raise Unreachable(f"{self._studies} refuses our credentials (HTTP {response.status_code})")
        return response

    def _client(self) -> httpx.Client:
        to = self._destination
        headers = {"Accept": "application/dicom+json"}
        if to.token:
            headers["Authorization"] = f"Bearer {to.token.get_secret_value()}"
        return httpx.Client(
            headers=headers,
            auth=(to.username, to.password.get_secret_value()) if to.username and to.password else None,
            verify=(to.tls.files if to.tls else Tls()).client(),
            timeout=TIMEOUT,
            trust_env=False,  # a proxy set for other programs must not see patient data
        )


def _names_a_failure(response: httpx.Response) -> bool:
    """202 is the answer both to a warning and to a failure."""
    if response.status_code != 202:
        return False
    try:
        return bool(response.json().get(FAILED_SOP_SEQUENCE, {}).get("Value"))
    except (ValueError, AttributeError):
        return FAILED_SOP_SEQUENCE in response.text
