"""Tells another system of each alarm, and of its end. No message holds patient data."""

import logging
from typing import Any

import httpx

from dicom_node.admin.alarm_list import RaisedAlarm
from dicom_node.config.settings import Settings
from dicom_node.deliver.outbox import back_off_seconds
from dicom_node.dicom.remote import Unreachable
from dicom_node.ledger.database import Ledger
from worker.protocol.tls import Tls

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
STALE_SECONDS = 3600  # an alarm that was never told, and ended longer ago than this, is not news

# `notified_at` is the time of the last thing told: the alarm's `raised_at`, then its `cleared_at`.
_UNTOLD = """SELECT * FROM alarms INDEXED BY alarms_untold
             WHERE (notified_at IS NULL OR notified_at < cleared_at)
               AND (notified_at NOT NULL OR coalesce(cleared_at, ?1) >= ?1) ORDER BY id LIMIT 1"""


class Webhook:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.error = ""
        self._settings = settings
        self._ledger = ledger
        self._failures = 0
        self._next_at = 0.0

    def step(self) -> bool:
        """Send the oldest news. False if there is none, or if it must wait."""
        with self._ledger.read() as db:
            row = db.one(_UNTOLD, db.now - STALE_SECONDS) if db.now >= self._next_at else None
        if not row:
            return False
        alarm, over = RaisedAlarm.public(row), row["notified_at"] is not None
        text = f"Over: {alarm.title}." if over else f"{alarm.title}. {alarm.text} {alarm.advice}"
        if over and alarm.study_id:
            text += f" {alarm.text}"
        path = f"/studies/{alarm.study_id}" if alarm.study_id else "/"
        try:
            self.post("cleared" if over else "raised", text, path, alarm.model_dump(mode="json"))
        except Unreachable as error:
            self._failures += 1
            self._next_at = self._ledger.clock() + back_off_seconds(self._failures)
            self.error = str(error)
            if self._failures == 1:
                log.warning("%s; will keep trying", error, extra={"event": "webhook-failed"})
            return False
        with self._ledger.write() as db:
            db.update("alarms", alarm.id, notified_at=row["cleared_at" if over else "raised_at"])
        return True

    def post(self, event: str, text: str, path: str = "/", alarm: dict[str, Any] | None = None) -> None:
        """Raises `Unreachable`, whose message leaves out the URL: that is often the secret."""
        hook, link = self._settings.webhook, self._settings.web.link(path)
        assert hook
        title = self._settings.dicom.ae_title
        message = {"event": event, "text": f"{title}: {text} {link}", "node": title, "link": link}
        headers = {"Authorization": f"Bearer {hook.token.get_secret_value()}"} if hook.token else {}
        tls = (hook.tls.files if hook.tls else Tls()).client()
        try:
            with (
                httpx.Client(headers=headers, verify=tls, timeout=TIMEOUT_SECONDS, trust_env=False) as client,
                client.stream("POST", str(hook.url), json=message | {"alarm": alarm}) as response,
            ):
                if not response.is_success:
                    raise Unreachable(f"the webhook answers HTTP {response.status_code}")
        except httpx.HTTPError as error:
            raise Unreachable(f"cannot reach the webhook: {error or type(error).__name__}") from error
        self.error, self._failures, self._next_at = "", 0, 0
