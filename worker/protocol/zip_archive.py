"""Opens a ZIP archive of DICOM files, such as a patient's CD, and checks it before anything is unpacked."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from worker.protocol.dicom_file import ANY_RATIO_BYTES, MB, OverLimit, UnreadableFile
from worker.protocol.part10 import is_side_file

MAX_MEMBERS = 50_000
MAX_UNPACKED_BYTES = 16384 * MB
MAX_DIRECTORY_BYTES = 16 * MB  # room for each of the members to have a path of 250 characters
# CT packs about 2 to 1, a drawn phantom 200 to 1, and zeros 1,000 to 1. A small archive may pack as it likes.
MAX_RATIO = 500

_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")  # of a member, and of an empty archive
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile inflates the others without a limit
_ENCRYPTED = 0x1
_UNREADABLE = "the archive is damaged, encrypted, or packed in a way that cannot be read; unpack it first"


def is_zip(file: BinaryIO) -> bool:
    """Tell whether a file is a ZIP archive. A DICOM file's preamble may hold anything, so that goes first."""
    file.seek(0)
    start = file.read(132)
    return start.startswith(_SIGNATURES) and not start.startswith(b"DICM", 128)


def open_archive(file: BinaryIO, max_bytes: int = MAX_UNPACKED_BYTES) -> zipfile.ZipFile:
    """Open an archive whose members unpack to at most `max_bytes`. Raises `UnreadableFile`."""
    packed_bytes = file.seek(0, 2)
    source = _DirectoryLimit(file)
    try:
        archive = zipfile.ZipFile(cast(BinaryIO, source))
    except (OverLimit, MemoryError):
        raise
    except Exception as error:  # zipfile has many ways to say this
        raise UnreadableFile(_UNREADABLE) from error
    source.is_directory_read = True
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    unpacked_bytes = sum(entry.file_size for entry in entries)  # zipfile never reads more than is stated
    if len(entries) > MAX_MEMBERS or unpacked_bytes > max_bytes:
        raise OverLimit(
            f"the archive holds more than the limit of {MAX_MEMBERS:,} files or {max_bytes // MB} MB"
        )
    if unpacked_bytes > max(ANY_RATIO_BYTES, MAX_RATIO * packed_bytes):
        raise OverLimit(f"the archive unpacks to more than the limit of {MAX_RATIO} times its size")
    if any(entry.compress_type not in _BOUNDED_METHODS or entry.flag_bits & _ENCRYPTED for entry in entries):
        raise UnreadableFile(_UNREADABLE)
    return archive


def members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List an archive's files by name, without a disc's index and an operating system's clutter."""
    files = (each for each in archive.infolist() if not each.filename.endswith("/"))
    return sorted((each for each in files if not is_side_file(each.filename)), key=lambda each: each.filename)


@contextmanager
def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[BinaryIO]:
    """Open a member as a stream. Damage found on opening or reading it raises `UnreadableFile`."""
    try:
        with archive.open(member) as content:
            yield cast(BinaryIO, content)
    except (UnreadableFile, MemoryError):
        raise
    except Exception as error:  # zipfile and zlib have many ways to say this
        raise UnreadableFile("it is damaged in the archive") from error


class _DirectoryLimit:
    """A file that refuses an oversized central directory, which zipfile would read and parse at one go."""

    def __init__(self, file: BinaryIO) -> None:
        self.is_directory_read = False
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self._file = file

    def read(self, size: int = -1) -> bytes:
        if size > MAX_DIRECTORY_BYTES and not self.is_directory_read:
            raise OverLimit(f"the archive's directory is over the limit of {MAX_DIRECTORY_BYTES // MB} MB")
        return self._file.read(size)
