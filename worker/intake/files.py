"""The studies in a folder of files."""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_file_meta_info
from pydicom.misc import is_dicom

from worker.intake.header import HeaderError, ImageHeader
from worker.intake.limits import MAX_FILE_BYTES
from worker.intake.pixels import PixelError, hounsfield_frames
from worker.intake.scan import without_pixels
from worker.intake.stack import Stack

_META_START = 144  # the preamble, "DICM" and the element that gives the length of the file meta
_DEFLATE_RATIO = 1032  # the most that deflate can pack
_BARE_STARTS = (b"\x02\x00", b"\x08\x00")  # a file without preamble begins with one of these groups


class FileError(ValueError):
    """A file cannot be used. The message is a clause that says why."""


@dataclass
class LocalStudy:
    """One study's files on disk, by series and instance UID. `source` is one header, without pixels."""

    uid: str
    source: Dataset
    files: dict[tuple[str, str], list[tuple[Path, ImageHeader]]] = field(default_factory=dict)

    @property
    def headers(self) -> list[ImageHeader]:
        """The header of every file, copies included."""
        return [header for copies in self.files.values() for _, header in copies]

    def fetch(self, stack: Stack) -> Iterator[Dataset]:
        """Read the stack's images one at a time. Of several copies, take the first that can be decoded."""
        for sop_uid in stack.instances:
            *copies, last = self._copies(stack, sop_uid)
            try:
                yield read_file(next(filter(_digest, copies), last))
            except FileError:
                continue  # `load` counts what is missing

    def count_conflicting_copies(self, stack: Stack) -> int:
        """Count the images that have a copy which shows something else, lossy compression aside."""
        count = 0
        for sop_uid in stack.instances:
            (_, first), *others = copies = self.files[stack.series_uid, sop_uid]
            exact = [path for path, header in copies if not header.lossy]
            moved = not all(first.same_place(header) for _, header in others)
            count += moved or (len(exact) > 1 and len(set(map(_digest, exact)) - {None}) > 1)
        return count

    def _copies(self, stack: Stack, sop_uid: str) -> list[Path]:
        """Those that lie where the stack has the image, lossless first."""
        copies = sorted(self.files[stack.series_uid, sop_uid], key=lambda copy: copy[1].lossy)
        if len(copies) > 1:
            place = next(each.position_mm for each in stack.slices if each.sop_uid == sop_uid)
            chosen = next(h for _, h in copies if any(frame.position_mm == place for frame in h.frames))
            copies = [(path, header) for path, header in copies if header.same_place(chosen)]
        return [path for path, _ in copies]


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
    for count, path in enumerate((path for root in roots for path in _walk(root, skipped)), 1):
        progress(count)
        try:
            dataset = read_file(path, pixels=False)
            if "DirectoryRecordSequence" in dataset or ignore(dataset):
                continue
            header = ImageHeader.from_dataset(dataset)
        except (FileError, HeaderError) as error:
            skipped[path] = str(error)
            continue
        if header.study_uid not in studies:
            studies[header.study_uid] = LocalStudy(header.study_uid, without_pixels(dataset))
        files = studies[header.study_uid].files
        files.setdefault((header.series_uid, header.sop_uid), []).append((path, header))
    return FolderContents(tuple(studies.values()), skipped)


def read_file(path: Path, pixels: bool = True) -> Dataset:
    """Read a DICOM file, or a bare data set with no preamble or file meta. Raises `FileError`."""
    try:
        if not path.is_file():
            raise FileError("it is not a regular file")
        if is_dicom(path):
            _check_size(path)
        else:
            with path.open("rb") as file:
                if file.read(2) not in _BARE_STARTS or path.stat().st_size > MAX_FILE_BYTES:
                    raise FileError("it is not DICOM")
        dataset = dcmread(path, stop_before_pixels=not pixels, force=True)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"it cannot be read ({error.strerror or 'truncated or damaged'})") from error
    except Exception as error:  # a damaged file makes pydicom raise many kinds of error
        raise FileError("it is truncated or damaged") from error
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return dataset


def _check_size(path: Path) -> None:
    """pydicom inflates a deflated file whole, so it is measured first, a little at a time."""
    size = path.stat().st_size
    if size * _DEFLATE_RATIO <= MAX_FILE_BYTES:
        return
    with path.open("rb") as file:
        if uid.DeflatedExplicitVRLittleEndian.encode() in file.read(1024):
            file.seek(_META_START + read_file_meta_info(path).get("FileMetaInformationGroupLength", 0))
            inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
            for block in iter(partial(file.read, 1 << 14), b""):
                size += len(inflater.decompress(block))
                if size > MAX_FILE_BYTES or inflater.eof:
                    break
    if size > MAX_FILE_BYTES:
        raise FileError(f"it is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GiB")


def _walk(root: Path, skipped: dict[Path, str]) -> Iterator[Path]:
    """Files in a fixed order. Links are followed, to each folder once."""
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
        yield from (Path(folder, name) for name in sorted(names))


def _digest(path: Path) -> bytes | None:
    """Of the decoded image, so equal across lossless syntaxes; None if it cannot be decoded."""
    digest = hashlib.sha256()
    try:
        dataset = read_file(path)
        frames = (frame.number for frame in ImageHeader.from_dataset(dataset).frames)
        for _, pixels in hounsfield_frames(dataset, frames):
            digest.update(pixels.tobytes())
    except (FileError, HeaderError, PixelError):
        return None
    return digest.digest()
