"""A destination reached by STOW-RS, QIDO-RS and WADO-RS."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from pydicom import Dataset

from dicom_node.config.settings import DestinationSettings
from dicom_node.dicom.remote import MOST_ANSWERS, NO_STUDY, Answer, Receipt, Unreachable
from dicom_node.receive.reception import Reception
from dicom_node.receive.upload import Upload
from dicom_node.schedule.arrivals import Sender
from worker.protocol import multipart
from worker.protocol.tls import Tls

TIMEOUT = httpx.Timeout(60, connect=10)
UNESCAPED = ",/:*"
OBJECT_AT_FAULT = (400, 409, 413, 415, 422)
LEAST_LITERAL = 4  # characters in a pattern, so that it matches few patients
FAILED_SOP_SEQUENCE, FAILURE_REASON = "00081198", "00081197"


class WebRemote:
    def __init__(self, destination: DestinationSettings) -> None:
        self._destination = destination
        self._studies = f"{str(destination.url).rstrip('/')}/studies"

    def echo(self) -> str:
        self.has_study(NO_STUDY)
        return f"{self._studies} answers QIDO-RS"

    def has_study(self, study_uid: str) -> bool:
        return bool(self.find("STUDY", {"StudyInstanceUID": study_uid}))

    def find(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        found = self._search(level, dict(keys))
        # Orthanc 1.10 does not undo percent-encoding, and would answer that the patient has no study.
        loose = re.sub(rf"[^\w.~{UNESCAPED}-]+", "*", keys.get("PatientID", ""), flags=re.ASCII)
        if not found and "*" in loose and len(loose.replace("*", "")) >= LEAST_LITERAL:
            return self._search(level, keys | {"PatientID": loose})
        return found

    def _search(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        path = f"/{keys.pop('StudyInstanceUID')}/series" if level == "SERIES" else ""
        query = {keyword: value for keyword, value in keys.items() if value}
        if wanted := [keyword for keyword, value in keys.items() if not value]:
            query["includefield"] = ",".join(wanted)
        with self._client() as client:
            response = self._request(
                client, "GET", f"{path}?{urlencode(query, safe=UNESCAPED, quote_via=quote)}"
            )
        if response.status_code == 204:
            return []
        if response.is_success:
            with suppress(ValueError, TypeError, LookupError, AttributeError):
                return [Dataset.from_json(each) for each in response.json()[:MOST_ANSWERS]]
        raise Unreachable(f"{self._studies} does not answer QIDO-RS (HTTP {response.status_code})")

    def retrieve(self, study_uid: str, series_uid: str, into: Reception, deadline: float) -> None:
        url = f"{self._studies}/{study_uid}/series/{series_uid}"
        sender = Sender(self._destination.name, prior=True)
        try:
            with self._client() as client, client.stream("GET", url, headers=multipart.AS_KEPT) as response:
                if response.status_code != 200:
                    raise Unreachable(
                        f"{self._studies} does not answer WADO-RS (HTTP {response.status_code})"
                    )
                content_type = response.headers.get("Content-Type", "")
                with closing(Upload(into, content_type, sender, study_uid)) as upload:
                    for block in response.iter_bytes():
                        if time.monotonic() > deadline:
                            raise Unreachable(f"{self._studies} is too slow")
                        upload.feed(block)
                    upload.finish()
        except (httpx.HTTPError, multipart.BadMultipart) as error:
            raise Unreachable(f"WADO-RS from {self._studies} broke off: {error}") from error
        if any(each.status for each in upload.outcomes):
            raise Unreachable(f"some images from {self._studies} could not be stored")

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
            return Receipt.for_failure_reason(int(failure[FAILURE_REASON]["Value"][0]))
        if response.status_code in OBJECT_AT_FAULT or _names_a_failure(response):
            return Receipt(Answer.FAILED, f"HTTP {response.status_code}")
        if response.is_server_error:
            return Receipt(Answer.BUSY, f"HTTP {response.status_code}")
        # A proxy's login page also comes with 200.
        if not response.is_success or "html" in response.headers.get("Content-Type", ""):
            raise Unreachable(f"{self._studies} does not answer STOW-RS (HTTP {response.status_code})")
        return Receipt(Answer.STORED)

    def _request(self, client: httpx.Client, method: str, path: str = "", **arguments: Any) -> httpx.Response:
        try:
            response = client.request(method, self._studies + path, **arguments)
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
