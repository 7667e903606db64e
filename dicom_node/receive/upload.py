"""The objects of one multipart request, taken in as they stream by."""

import time
from dataclasses import dataclass

from dicom_node.receive.reception import Offer, Reception
from dicom_node.schedule.arrivals import Sender
from worker.protocol.multipart import BadMultipart, Splitter

MAX_PARTS = 50_000
# Nothing is acknowledged before the end, so objects can share their syncs. Kept well under
# timing.pause_seconds, so that a study never looks paused in the middle of a request.
COMMIT_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Outcome:
    study_uid: str = ""
    series_uid: str = ""
    sop_class: str = ""
    sop_uid: str = ""
    status: int = 0


class Upload:
    def __init__(self, reception: Reception, content_type: str, sender: Sender, study_uid: str = "") -> None:
        self.outcomes: list[Outcome] = []
        self._reception = reception
        self._splitter = Splitter(content_type, reception.incoming)
        self._sender = sender
        self._study_uid = study_uid
        self._offers: list[Offer] = []
        self._committed_at = time.monotonic()

    def feed(self, block: bytes) -> None:
        for part in self._splitter.feed(block):
            self._offers.append(self._reception.admit(part, self._sender, study_uid=self._study_uid))
        if len(self.outcomes) + len(self._offers) > MAX_PARTS:
            raise BadMultipart(f"the request has more than the limit of {MAX_PARTS:,} parts")
        if time.monotonic() - self._committed_at >= COMMIT_SECONDS:
            self._commit()

    def finish(self) -> None:
        self._splitter.finish()

    def close(self) -> None:
        """Whole objects are kept even if the request broke off."""
        for part in self._splitter.unfinished:
            part.close()
        self._commit()

    def _commit(self) -> None:
        offers, self._offers = self._offers, []
        self._reception.commit(offers)
        self.outcomes += map(_outcome, offers)
        self._committed_at = time.monotonic()


def _outcome(offer: Offer) -> Outcome:
    header = offer.read.header if offer.read else offer.refusal and offer.refusal.header
    status = int(offer.refusal.status) if offer.refusal else 0
    if not header:
        return Outcome(status=status)
    return Outcome(header.study_uid, header.series_uid, header.sop_class_uid, header.sop_uid, status)
