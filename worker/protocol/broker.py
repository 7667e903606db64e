"""The Celery set-up that the node and its workers share."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from celery import Celery

from worker.protocol.tls import Tls

QUEUE = "pulmonode"
WAKE_TASK = "pulmonode.wake"
FILESYSTEM = "filesystem://localhost"
NETWORK_SECONDS = 5


@dataclass(frozen=True)
class BrokerConfig:
    """Where tasks are queued: Redis at `url`, or Celery's filesystem transport in `folder`."""

    url: str = field(default=FILESYSTEM, repr=False)
    tls: Tls | None = None
    folder: Path | None = None

    def celery(self) -> Celery:
        """Build a Celery application that uses this broker."""
        app = Celery("pulmonode", set_as_current=False)
        app.conf.update(
            # Unlike broker_url, these are not overridden by another program's CELERY_BROKER_URL.
            broker_read_url=self.url,
            broker_write_url=self.url,
            broker_transport_options=self._transport_options(),
            broker_use_ssl=self._ssl_options(),
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            accept_content=["json"],
            task_serializer="json",
            task_default_queue=QUEUE,
            task_ignore_result=True,
            # A task is acknowledged before it runs: leases, not the broker, see to lost work.
            task_acks_late=False,
            worker_cancel_long_running_tasks_on_connection_loss=True,  # only those not yet acknowledged
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )
        return app

    def _transport_options(self) -> dict[str, Any]:
        if self.folder:
            return {
                "data_folder_in": str(self.folder / "queue"),
                "data_folder_out": str(self.folder / "drafts"),
                "control_folder": str(self.folder / "control"),
                "polling_interval": 0.1,
            }
        # With emulated acknowledgements, one that fails while Redis is down stops the worker for good.
        return {"ack_emulation": False, "socket_timeout": NETWORK_SECONDS, "health_check_interval": 10} | (
            {} if self.url.startswith("redis+socket") else {"socket_connect_timeout": NETWORK_SECONDS}
        )

    def _ssl_options(self) -> dict[str, Any] | bool:
        if not self.url.startswith("rediss://"):
            return False
        tls = self.tls or Tls()
        files = {"ssl_ca_certs": tls.authority, "ssl_certfile": tls.certificate, "ssl_keyfile": tls.key}
        checks = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
        return checks | {option: str(path) for option, path in files.items() if path}
