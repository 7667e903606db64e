"""Tells another system of each alarm, and of its end. No message holds patient data."""

import logging
from collections.abc import Callable
from typing import Any

import httpx

from dicom_node.config.settings import Settings
from dicom_node.deliver.alarm_messages import ENDINGS, RaisedAlarm
from dicom_node.deliver.outbox import back_off_seconds
from dicom_node.dicom.http_peer import HttpPeer
from dicom_node.dicom.reachability import Cause, ConnectionFailure
from dicom_node.dicom.remote import Unreachable
from dicom_node.ledger import alarms
from dicom_node.ledger.database import Ledger

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
STALE_SECONDS = 3600  # an alarm that was never told, and ended longer ago than this, is not news


class Webhook:
    """Posts alarms to the configured URL. `error` says why the last post failed, if it did."""

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.error = ""
        self.reached_at: float | None = None
        self._settings = settings
        self._ledger = ledger
        self._failures = 0
        self._next_at = 0.0  # on the monotonic clock

    def step(self) -> bool:
        """Send the oldest news. False if there is none, or if it must wait."""
        if self._ledger.clock.monotonic() < self._next_at:
            return False
        with self._ledger.read() as db:
            entry = alarms.next_to_notify(db, db.now - STALE_SECONDS)
        if not entry:
            if self.error:  # only a message that arrives can show that the fault is over
                self._try(self.test)
            return False
        alarm, over = RaisedAlarm.without_patient(entry), entry.notified_at is not None
        text = f"{alarm.title}. {alarm.text} {alarm.advice}"
        if over and alarm.ending:
            text = f"{ENDINGS[alarm.ending]}: {alarm.title}. ({alarm.text.removesuffix('.')})"
        path = f"/studies/{alarm.study_id}" if alarm.study_id else "/"
        event, details = "cleared" if over else "raised", alarm.model_dump(mode="json")
        if not self._try(lambda: self._post(event, text, path, details)):
            return False
        with self._ledger.write() as db:
            alarms.record_notified(db, entry)
        return True

    def test(self) -> None:
        """Post a test message. If that fails, `step` repeats it until one arrives.

        Raises `Unreachable`, whose message leaves out the URL: that is often the secret.
        """
        self._post("test", "This is a test of the webhook.", "/", None)

    def _try(self, post: Callable[[], None]) -> bool:
        try:
            post()
        except Unreachable as error:
            self._failures += 1
            self._next_at = self._ledger.clock.monotonic() + back_off_seconds(self._failures)
            if self._failures == 1:
                log.warning("%s; will keep trying", error, extra={"event": "webhook-failed"})
            return False
        return True

    def _post(self, event: str, text: str, path: str, alarm: dict[str, Any] | None) -> None:
        try:
            self._request(event, text, path, alarm)
        except Unreachable as error:
            self.error = str(error)
            raise
        self.error, self._failures, self._next_at = "", 0, 0
        self.reached_at = self._ledger.clock()

    def _request(self, event: str, text: str, path: str, alarm: dict[str, Any] | None) -> None:
        webhook, link = self._settings.webhook, self._settings.web.link(path)
        assert webhook
        title = self._settings.dicom.ae_title
        message = {"event": event, "text": f"{title}: {text} {link}", "node": title, "link": link}
        headers = {"Authorization": f"Bearer {webhook.token.get_secret_value()}"} if webhook.token else {}
        peer = HttpPeer("the webhook", webhook.url, webhook.tls)
        with (
            peer.explaining_errors(),
            peer.client(TIMEOUT_SECONDS, headers=headers) as client,
            client.stream("POST", str(webhook.url), json=message | {"alarm": alarm}) as response,
        ):
            if not response.is_success:
                raise ConnectionFailure(peer.name, _cause_of(response), f"HTTP {response.status_code}")


def _cause_of(response: httpx.Response) -> Cause:
    if response.status_code in (401, 403):
        return Cause.CREDENTIALS_REFUSED
    return Cause.SERVER_ERROR if response.is_server_error else Cause.MESSAGE_REFUSED
