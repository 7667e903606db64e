"""A destination reached by STOW-RS, QIDO-RS and WADO-RS."""

import json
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
from dicom_node.dicom.batch import Batch, MultipartBody
from dicom_node.dicom.reachability import Cause, ConnectionFailure
from dicom_node.dicom.receiver import Receiver, Sender
from dicom_node.dicom.remote import MAX_MATCHES, NO_STUDY, Answer, Receipt, Unreachable
from dicom_node.dicom.web_destination import NoAnswer, WebDestination
from worker.protocol import multipart

UNESCAPED = ",/:*"
PAGE_SIZE = 100  # the most that every archive allows, and the commonest default
MIN_LITERAL_CHARACTERS = 4  # in a pattern, so that it matches few patients
FAILED_SOP_SEQUENCE, OTHER_FAILURES_SEQUENCE, FAILURE_REASON = "00081198", "0008119A", "00081197"

# What the status of a STOW-RS response means if it gives no Failure Reason (PS3.18 table 10.5.3-1).
_STOW_STATUSES = {
    400: Answer.FAILED,
    408: Answer.BUSY,
    409: Answer.FAILED,
    413: Answer.REFUSED,
    415: Answer.REFUSED,
    422: Answer.FAILED,
    429: Answer.BUSY,
    500: Answer.FAILED,  # archives answer so when one object trips them up
    502: Answer.UNANSWERED,  # a proxy may have passed it on
    504: Answer.UNANSWERED,
}
_NO_SUCH_SERVICE = (404, 405, 501)


class WebRemote:
    """The `Remote` for a destination with a `url`."""

    def __init__(self, destination: DestinationSettings) -> None:
        assert destination.url
        self._destination = destination
        self._studies = f"{str(destination.url).rstrip('/')}/studies"
        self._server = WebDestination(self._studies, destination, accept="application/dicom+json")

    def echo(self, strict: bool = False) -> str:
        """Try a search that finds nothing or, where we may only store, a request with no object in it."""
        with self._server.client() as client:
            response = self._query(client, "", {"StudyInstanceUID": NO_STUDY})
            if _matches_in(response) is not None:
                return f"{self._studies} answers QIDO-RS"
            if response.status_code in (400, 401, 403, *_NO_SUCH_SERVICE):
                response = self._post(client, [])
                if self._receipt(response).answer not in (Answer.BUSY, Answer.UNANSWERED):
                    return f"{self._studies} answers STOW-RS, but not QIDO-RS"
        raise self._failure(response)

    def has_study(self, study_uid: str) -> bool:
        """Ask by QIDO-RS whether the destination holds this study."""
        with self._server.client() as client:
            return bool(self._page(self._query(client, "", {"StudyInstanceUID": study_uid})))

    def find(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        """Search by QIDO-RS, through all the pages of the answer."""
        found = self._search(level, dict(keys))
        # Orthanc 1.10 does not undo percent-encoding, and would answer that the patient has no study.
        loose = re.sub(rf"[^\w.~{UNESCAPED}-]+", "*", keys.get("PatientID", ""), flags=re.ASCII)
        if not found and "*" in loose and len(loose.replace("*", "")) >= MIN_LITERAL_CHARACTERS:
            return self._search(level, keys | {"PatientID": loose})
        return found

    def _search(self, level: str, keys: dict[str, str]) -> list[Dataset]:
        path = f"/{keys.pop('StudyInstanceUID')}/series" if level == "SERIES" else ""
        with self._server.client() as client:
            response = self._query(client, path, keys)
            if response.status_code == 400 and keys.get("ModalitiesInStudy"):  # not every archive matches it
                keys["ModalitiesInStudy"] = ""
                response = self._query(client, path, keys)
            matches = self._all_pages(client, path, keys, response)
        try:
            return [Dataset.from_json(each) for each in matches]
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Unreachable(f"{self._studies} answers QIDO-RS with malformed DICOM JSON") from error

    def _all_pages(
        self, client: httpx.Client, path: str, keys: dict[str, str], response: httpx.Response
    ) -> list[dict[str, Any]]:
        """Gather the matches of all pages, until one brings nothing new: archives cut pages unannounced."""
        matches: dict[str, dict[str, Any]] = {}
        page, offset, seems_cut = self._page(response), 0, False
        while page:
            known = len(matches)
            matches |= {json.dumps(each, sort_keys=True): each for each in page}
            if len(matches) == known:  # it ignores the offset, or does not understand it
                if seems_cut:
                    raise Unreachable(f"{self._studies} gives only the first {offset} matches")
                break
            offset += len(page)
            if offset > MAX_MATCHES:
                raise Unreachable(f"{self._studies} has more than {MAX_MATCHES:,} matches")
            seems_cut = len(page) == PAGE_SIZE or response.headers.get("Warning", "").startswith("299")
            response = self._query(client, path, keys | {"offset": str(offset), "limit": str(PAGE_SIZE)})
            if response.status_code != 400:
                page = self._page(response)
        return list(matches.values())

    def _query(self, client: httpx.Client, path: str, keys: dict[str, str]) -> httpx.Response:
        query = {keyword: value for keyword, value in keys.items() if value}
        if wanted := [keyword for keyword, value in keys.items() if not value]:
            query["includefield"] = ",".join(wanted)
        return client.get(f"{self._studies}{path}?{urlencode(query, safe=UNESCAPED, quote_via=quote)}")

    def _page(self, response: httpx.Response) -> list[dict[str, Any]]:
        if (matches := _matches_in(response)) is not None:
            return matches
        if response.status_code in (400, *_NO_SUCH_SERVICE):
            raise Unreachable(f"{self._studies} does not answer QIDO-RS (HTTP {response.status_code})")
        raise self._failure(response)

    def retrieve(self, study_uid: str, series_uid: str, into: Receiver, deadline: float) -> None:
        """Fetch a series by WADO-RS, in the transfer syntax in which the destination keeps it."""
        url = f"{self._studies}/{study_uid}/series/{series_uid}"
        batch = Batch(into, Sender(self._destination.name, prior=True), study_uid)
        try:
            with (
                self._server.client() as client,
                client.stream("GET", url, headers=multipart.AS_KEPT) as response,
            ):
                if response.status_code != 200:
                    raise Unreachable(
                        f"{self._studies} does not answer WADO-RS (HTTP {response.status_code})"
                    )
                content_type = response.headers.get("Content-Type", "")
                with closing(MultipartBody(content_type, batch, batch.admit)) as body:
                    for block in response.iter_bytes():
                        if time.monotonic() > deadline:
                            raise Unreachable(f"{self._studies} is too slow")
                        body.feed(block)
                    body.finish()
        except multipart.BadMultipart as error:
            raise Unreachable(f"WADO-RS from {self._studies} broke off: {error}") from error
        if any(each.status for each in batch.outcomes):
            raise Unreachable(f"some images from {self._studies} could not be stored")

    def store(self, files: Sequence[Path]) -> Iterator[Receipt]:
        """Send each file by a STOW-RS request of its own, so that a refusal cannot take others along."""
        with self._server.client() as client:
            for file in files:
                try:
                    response = self._post(client, [file.read_bytes()])
                except NoAnswer as error:
                    yield Receipt(Answer.UNANSWERED, str(error))
                    return
                yield self._receipt(response)

    def _post(self, client: httpx.Client, objects: Sequence[bytes]) -> httpx.Response:
        content_type, body = multipart.join((multipart.DICOM, [each]) for each in objects)
        headers = {"Content-Type": content_type}
        return self._server.post_once(client, self._studies, content=b"".join(body), headers=headers)

    def _receipt(self, response: httpx.Response) -> Receipt:
        status = response.status_code
        failures = _failures_in(response)
        with suppress(ValueError, LookupError, TypeError):
            return Receipt.for_failure_reason(int(failures[0][FAILURE_REASON]["Value"][0]))
        if status in _STOW_STATUSES or failures:
            return Receipt(_STOW_STATUSES.get(status, Answer.FAILED), f"HTTP {status}")
        if response.is_server_error and status not in _NO_SUCH_SERVICE:
            return Receipt(Answer.BUSY, f"HTTP {status}")
        # A proxy's login page also comes with 200.
        if not response.is_success or "html" in response.headers.get("Content-Type", ""):
            raise self._failure(response)
        return Receipt(Answer.STORED)

    def _failure(self, response: httpx.Response) -> ConnectionFailure:
        status, cause = response.status_code, Cause.NOT_DICOMWEB
        if status in (401, 403):
            cause = Cause.CREDENTIALS_REFUSED
        elif status == 429 or (response.is_server_error and status not in _NO_SUCH_SERVICE):
            cause = Cause.SERVER_ERROR
        return ConnectionFailure(self._studies, cause, f"HTTP {status}")


def _matches_in(response: httpx.Response) -> list[dict[str, Any]] | None:
    """Return the matches in a QIDO-RS response, or None if it is not one."""
    if response.status_code == 204:
        return []
    with suppress(ValueError):
        if response.is_success and isinstance(matches := response.json(), list):
            return matches
    return None


def _failures_in(response: httpx.Response) -> list[Any]:
    """Return the failures that a STOW-RS response lists. 202 comes with a warning and a failure alike."""
    try:
        body = response.json()
        body = body[0] if isinstance(body, list) else body
        sequences = (
            body.get(tag, {}).get("Value") or [] for tag in (FAILED_SOP_SEQUENCE, OTHER_FAILURES_SEQUENCE)
        )
        return [item for sequence in sequences for item in sequence]
    except (ValueError, LookupError, TypeError, AttributeError):
        # Some archives answer in XML whatever is asked for, and with 200 send the sequence empty.
        return [{}] if response.status_code == 202 and FAILED_SOP_SEQUENCE in response.text else []
