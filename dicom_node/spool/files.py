"""The files: images as they came, and result objects. One folder for each hour, in UTC."""

import io
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

MB = 1 << 20
IN_MEMORY_BYTES = 2 * MB  # holds a 1024-pixel slice
SYNCS_AT_ONCE = 16


class Incoming:
    """The bytes of one object on their way in: in memory while they are few, then in a file.

    Writing never raises. A sender can be answered only after its last byte, so trouble is kept until then.
    """

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.size = 0
        self.error: OSError | None = None
        self.path: Path | None = None
        self.file: BinaryIO = io.BytesIO()
        self._folder = folder
        self._limit_bytes = limit_bytes

    @property
    def too_large(self) -> bool:
        """Whether more bytes have come than one object may have."""
        return self.size > self._limit_bytes

    def write(self, data: bytes | memoryview) -> None:
        """Append bytes. A failure is kept in `error`."""
        self.size += len(data)
        if self.error or self.too_large:
            return
        try:
            if self.size > IN_MEMORY_BYTES and isinstance(self.file, io.BytesIO):
                self.path = self._folder / secrets.token_hex(8)
                so_far, self.file = self.file.getvalue(), _create(self.path)
                self.file.write(so_far)
            self.file.write(data)
        except OSError as error:
            self.error = error

    def close(self) -> None:
        """Release the memory or the temporary file."""
        with suppress(OSError):
            self.file.close()
        if self.path:
            self.path.unlink(missing_ok=True)


class Spool:
    """The folder of DICOM files. No part of a file's name comes from a sender."""

    def __init__(self, root: Path, limit_bytes: int, clock: Callable[[], float] = time.time) -> None:
        self.root = root
        self._limit_bytes = limit_bytes
        self._clock = clock
        self._incoming = root / "incoming"
        self._hour = ""
        self._syncers = ThreadPoolExecutor(SYNCS_AT_ONCE, "sync")
        self._syncing: dict[str, Future[None]] = {}
        root.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(self._incoming, ignore_errors=True)  # none of it was acknowledged
        self._incoming.mkdir(mode=0o700)

    def incoming(self, data: bytes = b"") -> Incoming:
        """Return a new buffer for one object, which starts with `data`."""
        incoming = Incoming(self._incoming, self._limit_bytes)
        incoming.write(data)
        return incoming

    def keep(self, incoming: Incoming) -> str:
        """Give an object a name, and start writing it to the disk. Then `sync` or `remove` it."""
        if incoming.error:
            raise incoming.error
        name = f"{self._folder()}/{secrets.token_hex(8)}.dcm"
        if isinstance(incoming.file, io.BytesIO):
            self._start(name, partial(_write, self.path(name), incoming.file.getvalue()))
        elif incoming.path:
            incoming.file.flush()
            self._start(name, partial(_move, incoming.path, self.path(name)))
            self._syncing[name].exception()  # the file must have left before `incoming` is closed
        return name

    def sync(self, names: Sequence[str]) -> None:
        """Wait until these files, and their names, would survive a power cut."""
        for name in names:
            self._syncing.pop(name).result()
        for folder in {name.partition("/")[0] for name in names}:
            _sync(self.root / folder)

    def folders_before(self, moment: float) -> list[Path]:
        """Return the hourly folders that were complete at this time, oldest first."""
        return sorted(each for each in self.root.glob("[0-9]*T??") if each.name < _hour_of(moment))

    def path(self, name: str) -> Path:
        """Return the path of a file that the ledger names."""
        return self.root / name

    def remove(self, names: Iterable[str]) -> None:
        """Delete these files, if they exist."""
        for name in names:
            if writing := self._syncing.pop(name, None):
                writing.exception()
            self.path(name).unlink(missing_ok=True)

    def free_bytes(self) -> int:
        """Return the free space on the spool's file system."""
        return shutil.disk_usage(self.root).free

    def close(self) -> None:
        """Finish the writes that are under way."""
        self._syncers.shutdown()

    def _folder(self) -> str:
        hour = _hour_of(self._clock())
        if hour != self._hour:
            (self.root / hour).mkdir(mode=0o700, exist_ok=True)
            _sync(self.root)
            self._hour = hour
        return hour

    def _start(self, name: str, store: Callable[[], None]) -> None:
        """Begin writing a file in another thread.

        The disk takes about as long as reading the header does, so the two go on side by side.
        """
        started = threading.Event()

        def run() -> None:
            started.set()
            try:
                store()
            except OSError:
                self._hour = ""  # in case someone has removed the folder
                raise

        self._syncing[name] = self._syncers.submit(run)
        started.wait()  # or the other thread would get the interpreter only once we were done


def _hour_of(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H", time.gmtime(moment))


def _create(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "w+b")


def _write(path: Path, data: bytes) -> None:
    with _create(path) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _move(source: Path, path: Path) -> None:
    source.rename(path)
    _sync(path)


def _sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
