"""The studies in folders, files and ZIP archives on disk."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import combinations
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile, ZipInfo

from pydicom import Dataset

from worker.intake.copies import Copy, compare_copies
from worker.intake.decoding import without_pixels
from worker.intake.header import HeaderError, ImageHeader
from worker.intake.patient import Identity, identity_of
from worker.intake.stack import Stack
from worker.protocol import zip_archive
from worker.protocol.dicom_file import MB, FileHeader, UnreadableFile, read_header, read_object, read_pixels
from worker.protocol.part10 import is_side_file

_KEPT_HEADER_BYTES = 4 * MB  # of some 1,500 slices, which take 15 times as much once parsed

FileError = UnreadableFile  # what `read_file` raises


@dataclass(frozen=True)
class LocalFile:
    """A file on disk or, with `member`, one inside the ZIP archive at `path`. Nothing is unpacked to disk."""

    path: Path
    member: ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)


@dataclass
class LocalStudy:
    """One study's files on disk, and of those the `files` that are used, by instance UID.

    `source` is one header, without pixels. `parsed` are headers that need not be read a second time.
    """

    uid: str
    source: Dataset
    every_file: list[LocalFile] = field(default_factory=list)
    files: dict[str, tuple[LocalFile, ImageHeader]] = field(default_factory=dict)
    parsed: dict[LocalFile, FileHeader] = field(default_factory=dict)
    identities: set[Identity] = field(default_factory=set)

    @property
    def has_identity_conflict(self) -> bool:
        """Whether its images carry patient details that cannot be one patient's."""
        return any(one.contradicts(other) for one, other in combinations(self.identities, 2))

    @property
    def headers(self) -> list[ImageHeader]:
        """The header of every image."""
        return [header for _, header in self.files.values()]

    def add(self, file: LocalFile, header: ImageHeader) -> None:
        """Enter a file. Of several copies of an image the first is kept, unless a later one is better."""
        self.every_file.append(file)
        if header.sop_uid in self.files:
            kept_file, kept = self.files[header.sop_uid]
            copy = compare_copies(kept, header, partial(read_file, kept_file), partial(read_file, file))
            if copy is not Copy.BETTER:
                file, header = kept_file, kept
            header = replace(header, disputed=kept.disputed or copy in (Copy.MOVED, Copy.DIFFERENT))
        self.files[header.sop_uid] = file, header

    def fetch(self, stack: Stack) -> Iterator[Dataset]:
        """Read the stack's images one at a time."""
        for sop_uid in stack.instances:
            file, _ = self.files[sop_uid]
            try:
                yield read_file(file, self.parsed.pop(file, None))
            except UnreadableFile:
                continue  # decoding counts what is missing


@dataclass(frozen=True)
class FolderContents:
    """The studies under a path, and the reason for each file or folder that was skipped."""

    studies: tuple[LocalStudy, ...]
    skipped: dict[Path, str]


def find_studies(
    *roots: Path,
    ignore: Callable[[Dataset], bool] = lambda _: False,
    progress: Callable[[int], None] = lambda _: None,
) -> FolderContents:
    """Read the header of every file at or under `roots`. `progress` is told how many have been read."""
    studies: dict[str, LocalStudy] = {}
    skipped: dict[Path, str] = {}
    found = (file for root in roots for path in _walk(root, skipped) for file in _files_at(path, skipped))
    room_bytes = _KEPT_HEADER_BYTES
    for count, file in enumerate(found, 1):
        progress(count)
        try:
            with _opened(file) as stream:
                parsed = read_header(stream)
            dataset = without_pixels(parsed.dataset)  # results copy text as bytes, which reading decodes
            if "DirectoryRecordSequence" in dataset or ignore(dataset):
                continue
            header = ImageHeader.from_dataset(dataset)
        except (UnreadableFile, HeaderError) as error:
            skipped[Path(str(file))] = str(error)
            continue
        if header.study_uid not in studies:
            studies[header.study_uid] = LocalStudy(header.study_uid, without_pixels(parsed.dataset))
        study = studies[header.study_uid]
        study.identities.add(replace(identity_of(dataset), accession=""))
        study.add(file, header)
        if parsed.stream is stream and parsed.end <= room_bytes:  # a deflated file must be inflated anew
            study.parsed[file], room_bytes = parsed, room_bytes - parsed.end
    return FolderContents(tuple(studies.values()), skipped)


def read_file(file: LocalFile, parsed: FileHeader | None = None) -> Dataset:
    """Read a file with the reader that the node uses for what it receives. Raises `UnreadableFile`.

    If its header has been `parsed` before, only the pixels are read.
    """
    with _opened(file) as stream:
        return read_pixels(replace(parsed, stream=stream)) if parsed else read_object(stream)


@contextmanager
def _opened(file: LocalFile) -> Iterator[BinaryIO]:
    with (
        _reading(),
        zip_archive.open_member(_archive(file.path), file.member)
        if file.member
        else file.path.open("rb") as stream,
    ):
        yield stream


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableFile(f"it cannot be read ({error.strerror})") from error


def _files_at(path: Path, skipped: dict[Path, str]) -> list[LocalFile]:
    """List the file itself, or its members if it is a ZIP archive."""
    try:
        with _reading():
            if not path.is_file():
                raise UnreadableFile("it is not a regular file")
            with path.open("rb") as stream:
                if not zip_archive.is_zip(stream):
                    return [LocalFile(path)]
            return [LocalFile(path, member) for member in zip_archive.members(_archive(path))]
    except UnreadableFile as error:
        skipped[path] = str(error)
        return []


def _archive(path: Path) -> ZipFile:
    status = path.stat()
    return _open_archive(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(4)
def _open_archive(path: Path, version: tuple[int, ...]) -> ZipFile:
    """Open an archive and keep it open, as reading its directory for each member takes quadratic time."""
    stream: BinaryIO = path.open("rb")
    try:
        archive = zip_archive.open_archive(stream)
    except BaseException:
        stream.close()
        raise
    weakref.finalize(archive, stream.close)
    return archive


def _walk(root: Path, skipped: dict[Path, str]) -> Iterator[Path]:
    """Yield the files under `root` in a fixed order. Links are followed, to each folder once."""
    if not root.is_dir():
        yield root
        return

    def skip(error: OSError) -> None:
        skipped[Path(error.filename)] = f"it cannot be read ({error.strerror})"

    seen = set()
    for folder, children, names in os.walk(root, onerror=skip, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            children.clear()
            continue
        seen.add(real)
        children.sort()
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if not is_side_file(str(path.relative_to(root))))
