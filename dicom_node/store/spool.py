"""The files: images as they came, and result objects. One folder for each study."""

import hashlib
import io
import os
import secrets
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

MB = 1 << 20
IN_MEMORY_BYTES = 2 * MB  # holds a 1024-pixel slice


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
        return self.size > self._limit_bytes

    def write(self, data: bytes | memoryview) -> None:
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
        with suppress(OSError):
            self.file.close()
        if self.path:
            self.path.unlink(missing_ok=True)


class Spool:
    """No part of a file's name comes from a sender."""

    def __init__(self, root: Path, limit_bytes: int) -> None:
        self.root = root
        self._limit_bytes = limit_bytes
        self._incoming = root / "incoming"
        self._new_folder = threading.Lock()
        root.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(self._incoming, ignore_errors=True)  # none of it was acknowledged
        self._incoming.mkdir(mode=0o700)

    def incoming(self, data: bytes = b"") -> Incoming:
        incoming = Incoming(self._incoming, self._limit_bytes)
        incoming.write(data)
        return incoming

    def keep(self, study_uid: str, incoming: Incoming) -> str:
        """Give the bytes a lasting name. They survive a power cut once `sync` has returned."""
        if incoming.error:
            raise incoming.error
        folder = self.folder(study_uid)
        with self._new_folder:
            if not folder.exists():
                folder.mkdir(mode=0o700)
                _sync(self.root)
        path = folder / f"{secrets.token_hex(8)}.dcm"
        try:
            if isinstance(incoming.file, io.BytesIO):
                with _create(path) as file:
                    file.write(incoming.file.getvalue())
            elif incoming.path:
                incoming.file.flush()
                incoming.path.rename(path)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return f"{folder.name}/{path.name}"

    def sync(self, names: Iterable[str]) -> None:
        paths = [self.path(name) for name in names]
        for path in [*paths, *{path.parent for path in paths}]:
            _sync(path)

    def folder(self, study_uid: str) -> Path:
        return self.root / hashlib.sha256(study_uid.encode()).hexdigest()[:32]

    def study_folders(self) -> list[Path]:
        return list(self.root.glob("[0-9a-f]" * 32))

    def path(self, name: str) -> Path:
        return self.root / name

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free


def _create(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "w+b")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
