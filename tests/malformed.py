"""Files that are over a limit, built from bytes: pydicom could not write them in reasonable time."""

import io
import struct
import zipfile

from pydicom import uid

from tests.cheap import series
from tests.peers import encoded

ITEM, ITEM_END, SEQUENCE_END = 0xFFFE_E000, 0xFFFE_E00D, 0xFFFE_E0DD
CONTENT_SEQUENCE = 0x0040_A730
UNDEFINED = 0xFFFF_FFFF


def element(tag, value=b"", length=None):
    """In Implicit VR Little Endian."""
    return struct.pack("<HHI", tag >> 16, tag & 0xFFFF, len(value) if length is None else length) + value


def sequence(content, defined=True, item_tag=ITEM):
    """Of one item."""
    if defined:
        return element(CONTENT_SEQUENCE, element(item_tag, content))
    item = element(item_tag, content + element(ITEM_END), UNDEFINED)
    return element(CONTENT_SEQUENCE, item + element(SEQUENCE_END), UNDEFINED)


def nested(depth, lengths=(True,), item_tag=ITEM):
    """The levels have defined or undefined lengths in the pattern of `lengths`."""
    content = b""
    for level in range(depth):
        content = sequence(content, lengths[level % len(lengths)], item_tag)
    return content


def slice_with(elements):
    """A CT slice with these bytes before its pixel data."""
    (image,) = series(to_mm=0)
    image.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    before, tag, after = encoded(image).rpartition(b"\xe0\x7f\x10\x00")
    return before + elements + tag + after


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def claiming_size(archive, size):
    """An archive of one member, whose directory says that it unpacks to `size`."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]
