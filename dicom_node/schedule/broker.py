"""Which broker to use, and waking workers through it."""

import shutil
from contextlib import suppress
from urllib.parse import urlsplit

from kombu import Connection
from kombu.exceptions import ChannelError

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.settings import Settings
from worker.protocol.broker import QUEUE, WAKE_TASK, BrokerConfig

# After the worker's own watchdog, for a job that holds the interpreter so that the watchdog cannot run.
KILL_GRACE_SECONDS = 30


def choose_broker(settings: Settings) -> tuple[BrokerConfig, list[str] | None]:
    """Return the broker to use, and the command that starts it if it is our own."""
    if settings.broker.url:
        return BrokerConfig(
            str(settings.broker.url), settings.broker.tls.files if settings.broker.tls else None
        ), None
    directory = DataDirectory(settings.data_dir)
    if server := _installed_server():
        options = ["--port", "0", "--unixsocket", str(directory.redis_socket), "--unixsocketperm", "600"]
        options += [
            "--save",
            "",
            "--dir",
            str(directory.run),
            "--logfile",
            "redis.log",
            "--loglevel",
            "warning",
        ]
        return BrokerConfig(f"redis+socket://{directory.redis_socket}"), [server, *options]
    for name in ("queue", "drafts", "control"):
        (directory.run / name).mkdir(exist_ok=True)
    return BrokerConfig(folder=directory.run), None


def _installed_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def describe_broker(broker: BrokerConfig | None) -> str:
    """Describe a broker without its password. None stands for the one that `choose_broker` would start."""
    if broker and broker.url.startswith(("redis://", "rediss://")):
        return f"Redis at {urlsplit(broker.url).netloc.rpartition('@')[2]}"
    if not broker.folder if broker else _installed_server():
        return "a private Redis on a unix socket"
    return "files in the data folder (no redis-server or valkey-server is installed)"


class TaskPublisher:
    """Sends the tasks that wake workers. They carry no data, so losing one loses nothing."""

    def __init__(self, broker: BrokerConfig, time_limit_seconds: float) -> None:
        self._broker = broker
        self._app = broker.celery()
        self._time_limit_seconds = time_limit_seconds + KILL_GRACE_SECONDS
        self._connection: Connection | None = None

    def publish(self, wanted: int) -> None:
        """Top the broker's queue up to `wanted` tasks. Raises whatever the broker's library does."""
        try:
            if not self._connection:
                self._connection = self._app.connection_for_write()
                self._connection.ensure_connection(max_retries=0)
            for _ in range(wanted - self._queue_length(self._connection)):
                self._app.send_task(
                    WAKE_TASK, connection=self._connection, retry=False, time_limit=self._time_limit_seconds
                )
        except Exception:
            self.close()
            raise
        if self._broker.folder:
            # The filesystem transport would let a worker read a message that is half written.
            for draft in (self._broker.folder / "drafts").iterdir():
                draft.rename(self._broker.folder / "queue" / draft.name)

    def close(self) -> None:
        """Drop the connection. The next `publish` opens another."""
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):
                connection.release()

    @staticmethod
    def _queue_length(connection: Connection) -> int:
        try:
            return connection.default_channel.queue_declare(QUEUE, passive=True).message_count
        except ChannelError:  # in Redis an empty queue does not exist
            return 0
