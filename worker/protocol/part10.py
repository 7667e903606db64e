"""Find the data set in a DICOM file, whether or not the file has the header that PS3.10 asks for."""

import io
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO

from pydicom import uid
from pydicom.filereader import data_element_generator
from pydicom.valuerep import STANDARD_VR

_PREAMBLE_BYTES = 128
_PREFIX = b"DICM"
_MAX_FILE_META_BYTES = 1 << 16
_FILE_META_GROUP = b"\x02\x00"
_TRANSFER_SYNTAX_UID = 0x0002_0010
_FIRST_GROUP = b"\x08\x00"  # every composite object has a SOP Class UID, and no lower group
_SIDE_FILES = {"DICOMDIR", ".DS_STORE", "THUMBS.DB", "DESKTOP.INI", "AUTORUN.INF"}


class UnreadableFile(ValueError):
    """A file cannot be used. The message is a clause that says why, and quotes nothing from the file."""


class NotDicom(UnreadableFile):
    """The bytes do not begin as any DICOM file does."""


@dataclass(frozen=True)
class DatasetStart:
    """Where a file's data set begins and how it is encoded. `is_part10` if the file's header says both."""

    syntax: uid.UID
    offset: int
    is_part10: bool


def locate_dataset(file: BinaryIO) -> DatasetStart:
    """Find the data set and its transfer syntax, and leave `file` at its first byte.

    Older archives export bare data sets, or file meta information with no preamble. The syntax of a bare
    data set is read off its first element. Raises `UnreadableFile`.
    """
    file.seek(0)
    start = file.read(_MAX_FILE_META_BYTES)
    has_preamble = start.startswith(_PREFIX, _PREAMBLE_BYTES)
    stream = io.BytesIO(start)
    stream.seek(_PREAMBLE_BYTES + len(_PREFIX) if has_preamble else len(_PREFIX) * start.startswith(_PREFIX))
    stated = _read_stated_syntax(stream) if start.startswith(_FILE_META_GROUP, stream.tell()) else None
    offset = file.seek(stream.tell())
    syntax = stated or _infer_syntax(start[offset : offset + 6])
    return DatasetStart(syntax, offset, is_part10=has_preamble and stated is not None)


def is_side_file(name: str) -> bool:
    """Tell whether a path names a disc's index or an operating system's clutter, which hold no image."""
    path = PurePosixPath(name.replace("\\", "/"))
    return path.name.upper() in _SIDE_FILES or path.name.startswith("._") or "__MACOSX" in path.parts


def _read_stated_syntax(stream: BinaryIO) -> uid.UID | None:
    try:
        meta = data_element_generator(stream, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
        stated = {int(element.tag): element.value for element in meta}.get(_TRANSFER_SYNTAX_UID) or b""
        return uid.UID(stated.decode("latin-1").strip("\0 ")) or None
    except Exception as error:  # a damaged file makes pydicom raise many kinds of error
        raise UnreadableFile("it is truncated or damaged") from error


def _infer_syntax(first_element: bytes) -> uid.UID:
    group, is_explicit = first_element[:2], first_element[4:].decode("latin-1") in STANDARD_VR
    if group == _FIRST_GROUP:
        return uid.ExplicitVRLittleEndian if is_explicit else uid.ImplicitVRLittleEndian
    if group == _FIRST_GROUP[::-1] and is_explicit:
        return uid.ExplicitVRBigEndian
    raise NotDicom("it is not DICOM")
