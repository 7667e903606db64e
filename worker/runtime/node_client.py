"""A worker's side of the node's HTTP interface."""

import io
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import httpx
from pydantic import BaseModel
from pydicom import Dataset

from worker.protocol import multipart
from worker.protocol.dicom_file import UnreadableFile, read_object
from worker.protocol.job import Assignment, Failure, JobInterrupted, JobResult, Presence, Progress
from worker.protocol.review import ClickAnswer, ClickTask
from worker.protocol.tls import Tls
from worker.protocol.worker_config import NodeAddress

RETRY_WINDOW_SECONDS = 60  # long enough for the node to restart
CLICK_WAIT_SECONDS = 60  # the node answers sooner, with a click or without
TIMEOUT = httpx.Timeout(30, connect=5)


class NodeUnavailable(JobInterrupted):
    """The node cannot be reached, or answers with an error."""


class RequestRefused(NodeUnavailable):
    """The node answers with a client error, so asking again would not help."""


class LeaseLost(JobInterrupted):
    """The job was superseded, cancelled or given to another worker."""


class NodeClient:
    """The HTTP client through which a worker claims jobs, fetches images and hands in results."""

    def __init__(self, address: NodeAddress) -> None:
        transport = httpx.HTTPTransport(
            uds=str(address.socket) if address.socket else None,
            verify=address.url.startswith("https") and (address.tls or Tls()).client(),
        )
        self._http = httpx.Client(base_url=address.url, transport=transport, timeout=TIMEOUT, trust_env=False)
        self._token = address.token

    def announce(self, presence: Presence) -> None:
        """Tell the node that this worker is alive."""
        self._post("/work/presence", self._token, presence, timeout_seconds=2)

    def claim(self, presence: Presence) -> Assignment | None:
        """Take a lease on the next job. Returns None if none waits."""
        response = self._post("/work/claim", self._token, presence)
        return Assignment.model_validate_json(response.content) if response.content else None

    def renew(self, job: Assignment, stage: str) -> None:
        """Extend a job's lease, and report the stage that the analysis has reached."""
        self._post("/work/lease", job.lease, Progress(stage=stage), timeout_seconds=job.lease_seconds / 6)

    def fail(self, job: Assignment, error: str) -> None:
        """Report that this attempt at a job has failed."""
        self._post("/work/failure", job.lease, Failure(error=error[:2000]), timeout_seconds=5)

    def series(self, job: Assignment, study_uid: str, series_uid: str) -> Iterator[Dataset]:
        """Retrieve a series by WADO-RS, one instance at a time. After a break, all of them come again."""
        path = f"/dicom-web/studies/{study_uid}/series/{series_uid}"
        headers = _bearer(job.lease) | multipart.AS_KEPT
        retries = _RetryWindow()
        while True:
            with retries, self._http.stream("GET", path, headers=headers) as response:
                splitter = multipart.Splitter(_checked(response).headers["Content-Type"], io.BytesIO)
                for chunk in response.iter_bytes():
                    yield from _parse(splitter.feed(chunk))
                return splitter.finish()

    def finish(self, job: Assignment, report: JobResult, objects: Iterable[Dataset]) -> None:
        """Hand in a job's report and DICOM objects, trying again while the node is briefly away."""
        parts = [("application/json", [report.model_dump_json().encode()])]
        for dataset in objects:
            file = io.BytesIO()
            dataset.save_as(file, enforce_file_format=True)
            parts.append((multipart.DICOM, [file.getvalue()]))

        retries = _RetryWindow()
        while True:
            with retries:
                content_type, body = multipart.join(parts, "application/json")
                headers = _bearer(job.lease) | {"Content-Type": content_type}
                _checked(self._http.post("/work/result", content=body, headers=headers))
                return

    def next_click(self, presence: Presence) -> tuple[ClickTask, list[bytes]] | None:
        """Wait for a reader's click, and give it with the voxels of its regions. None if none has come."""
        response = self._post("/work/clicks", self._token, presence, timeout_seconds=CLICK_WAIT_SECONDS)
        if not response.content:
            return None
        splitter = multipart.Splitter(response.headers["Content-Type"], io.BytesIO)
        task, *parts = (each.getvalue() for each in splitter.feed(response.content))
        return ClickTask.model_validate_json(task), parts

    def answer_click(self, task: ClickTask, answer: ClickAnswer) -> None:
        """Hand in what a click has found. Raises `LeaseLost` if nobody waits for it any longer."""
        self._post("/work/clicks/answer", self._token, answer, headers={"X-Click-Ticket": task.ticket})

    def close(self) -> None:
        """Close the connections to the node."""
        self._http.close()

    def _post(
        self,
        path: str,
        secret: str,
        message: BaseModel,
        timeout_seconds: float = 30,
        headers: Mapping[str, str] = {},
    ) -> httpx.Response:
        body, headers = message.model_dump(mode="json"), {**headers, **_bearer(secret)}
        try:
            return _checked(self._http.post(path, json=body, headers=headers, timeout=timeout_seconds))
        except httpx.HTTPError as error:
            raise NodeUnavailable(f"cannot reach the node: {error}") from error


def _parse(parts: Iterable[io.BytesIO]) -> Iterator[Dataset]:
    """Read the parts as DICOM. One that was damaged in the spool is skipped, and counts as missing."""
    for part in parts:
        with part, suppress(UnreadableFile):
            yield read_object(part)


def _bearer(secret: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {secret}"}


def _checked(response: httpx.Response) -> httpx.Response:
    if response.status_code == 410:
        raise LeaseLost("the node has taken the job back")
    if not response.is_success:
        response.read()
        kind = RequestRefused if response.is_client_error else NodeUnavailable
        raise kind(f"the node answers HTTP {response.status_code}: {response.text[:200]}")
    return response


class _RetryWindow:
    """Swallows a failure to reach the node, and rests, until the node has been away too long."""

    def __init__(self) -> None:
        self._deadline: float | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        passing = isinstance(error, httpx.HTTPError | multipart.BadMultipart | NodeUnavailable)
        if not passing or isinstance(error, RequestRefused):
            return False
        self._deadline = self._deadline or time.monotonic() + RETRY_WINDOW_SECONDS
        if time.monotonic() > self._deadline:
            raise NodeUnavailable(f"cannot reach the node: {error}") from error
        time.sleep(1)
        return True
