"""The data folder: what lies where, and who may use it."""

import fcntl
import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dicom_node.config.errors import UserError

MAX_SOCKET_FOLDER_BYTES = 90  # a unix socket's whole path may have 104 bytes on macOS, 108 on Linux


@dataclass(frozen=True)
class DataDirectory:
    """The paths within a node's data folder, and the lock on it."""

    root: Path

    @property
    def ledger(self) -> Path:
        """The ledger's SQLite file."""
        return self.root / "ledger.sqlite"

    @property
    def spool(self) -> Path:
        """The folder of images and result objects."""
        return self.root / "spool"

    @property
    def run(self) -> Path:
        """The folder of sockets and the like, made on first use. Nothing in it needs a backup."""
        folder = self.root / "run"
        if len(os.fsencode(folder)) > MAX_SOCKET_FOLDER_BYTES:
            name = hashlib.sha256(os.fsencode(self.root.resolve())).hexdigest()[:16]
            folder = Path(tempfile.gettempdir(), f"pulmonode-{name}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise UserError(f"{folder} must belong to this user and be closed to all others.")
        return folder

    @property
    def node_socket(self) -> Path:
        """The unix socket on which local workers and commands reach the node."""
        return self.run / "node.sock"

    @property
    def command_token(self) -> Path:
        """The file in which the running node leaves a token for `pulmonode status` and its like."""
        return self.run / "command.token"

    @property
    def redis_socket(self) -> Path:
        """The unix socket of the node's private Redis."""
        return self.run / "redis.sock"

    def create(self) -> None:
        """Make the folder if it is missing, and check that it can be written."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            raise UserError(f"data_dir: cannot write in {self.root}: {error.strerror}") from None

    def worker_token(self) -> str:
        """Return the secret of this machine's workers, which is made on first use."""
        path = self.root / "worker.token"
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(32))
        return path.read_text()

    def is_occupied(self) -> bool:
        """Tell whether a node is running in this folder."""
        try:
            with (self.root / "node.lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Hold the lock that lets only one node run in this folder."""
        with (self.root / "node.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"data_dir: another Pulmonode is already serving from {self.root}") from None
            yield
