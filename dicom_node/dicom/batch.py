"""The objects of one HTTP request or response, stored as they stream by."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from pydicom.uid import UID

from dicom_node.dicom.receiver import Offer, Receiver, Sender
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.spool.files import Incoming
from worker.protocol.multipart import BadMultipart, Splitter

MAX_OBJECTS = 50_000
# Nothing is acknowledged before the end, so objects can share their syncs. Kept well under
# timing.pause_seconds, so that a study never looks paused in the middle of a request.
COMMIT_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one object. `name` is its path in a ZIP archive, if it came in one."""

    name: str
    status: StoreStatus = StoreStatus.SUCCESS
    reason: str = ""
    is_own_result: bool = False  # acknowledged, and dropped
    study_uid: str = ""
    series_uid: str = ""
    sop_class: str = ""
    sop_uid: str = ""


class Batch:
    """Objects from one sender, committed several at a time. Given `study_uid`, all must be of that study."""

    def __init__(self, receiver: Receiver, sender: Sender, study_uid: str = "") -> None:
        self.receiver = receiver
        self.outcomes: list[Outcome] = []
        self.sender = sender
        self._study_uid = study_uid
        self._uncommitted: list[tuple[str, Offer]] = []
        self._committed_at = time.monotonic()

    def __len__(self) -> int:
        return len(self.outcomes) + len(self._uncommitted)

    def admit(self, file: Incoming, name: str = "", syntax: UID | None = None, offset: int = 0) -> None:
        """Add a PS3.10 file, and close it. Given `syntax`, its data set is known to start at `offset`."""
        self._add(name, self.receiver.admit(file, self.sender, syntax, offset, self._study_uid))

    def refuse(self, refusal: Refusal, name: str = "") -> None:
        """Add a file that has been found unfit already."""
        self._add(name, Offer(self.sender, refusal=refusal))

    def commit_if_due(self) -> None:
        """Commit, unless that was done a moment ago."""
        if time.monotonic() - self._committed_at >= COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Make what has been admitted durable, and add its `outcomes`."""
        named, self._uncommitted = self._uncommitted, []
        self.receiver.commit([offer for _, offer in named])
        self.outcomes += [_outcome(name, offer) for name, offer in named]
        self._committed_at = time.monotonic()

    def _add(self, name: str, offer: Offer) -> None:
        self._uncommitted.append((name, offer))
        self.commit_if_due()


class MultipartBody:
    """Splits a multipart/related body, and gives each part to `add`, which puts it in `batch`."""

    def __init__(self, content_type: str, batch: Batch, add: Callable[[Incoming], None]) -> None:
        self._splitter = Splitter(content_type, batch.receiver.incoming)
        self._batch = batch
        self._add = add
        self._part_count = 0

    def feed(self, block: bytes) -> None:
        """Take the next bytes of the body. Raises `BadMultipart`."""
        for part in self._splitter.feed(block):
            self._part_count += 1
            if max(self._part_count, len(self._batch) + 1) > MAX_OBJECTS:
                part.close()
                raise BadMultipart(f"the request has more than the limit of {MAX_OBJECTS:,} parts")
            self._add(part)
        self._batch.commit_if_due()

    def finish(self) -> None:
        """Check that the body has ended as it should. Raises `BadMultipart`."""
        self._splitter.finish()

    def close(self) -> None:
        """Commit the whole objects, even if the body broke off, and drop the rest."""
        for part in self._splitter.unclaimed:
            part.close()
        self._batch.commit()


def _outcome(name: str, offer: Offer) -> Outcome:
    refusal = offer.refusal
    header = offer.read.header if offer.read else refusal and refusal.header
    uids = (header.study_uid, header.series_uid, header.sop_class_uid, header.sop_uid) if header else ()
    if refusal:
        return Outcome(name, refusal.status, refusal.reason, False, *uids)
    return Outcome(name, StoreStatus.SUCCESS, "", not offer.file, *uids)
