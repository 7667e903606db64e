"""A file that someone hands in: one DICOM object, or a ZIP archive of them."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator

from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.receive.reception import Offer, Reception
from dicom_node.receive.upload import MAX_PARTS
from dicom_node.schedule.arrivals import Sender
from dicom_node.spool.files import MB, Incoming

_ZIP_START = b"PK\x03\x04"
_BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile inflates the others without a limit


def take_file(
    reception: Reception, file: Incoming, sender: Sender, limit_bytes: int
) -> Iterator[tuple[str, Offer]]:
    """What became of each object, by its name in the archive. Raises `Refusal` for an archive as a whole."""
    file.file.seek(0)
    is_archive = not file.error and not file.too_large and file.file.read(4) == _ZIP_START
    for name, incoming in _members(reception, file, limit_bytes) if is_archive else [("", file)]:
        offer = reception.admit(incoming, sender)
        reception.commit([offer])
        yield name, offer


def _members(reception: Reception, file: Incoming, limit_bytes: int) -> Iterator[tuple[str, Incoming]]:
    try:
        with zipfile.ZipFile(file.file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            # zipfile never reads more of a member than its stated size.
            if len(members) > MAX_PARTS or sum(member.file_size for member in members) > limit_bytes:
                limits = f"{MAX_PARTS:,} files or {limit_bytes // MB} MB"
                raise Refusal(
                    StoreStatus.CANNOT_UNDERSTAND, f"the archive holds more than the limit of {limits}"
                )
            if any(member.compress_type not in _BOUNDED for member in members):
                raise zipfile.BadZipFile
            for member in members:
                incoming = reception.incoming()
                try:
                    with archive.open(member) as content:
                        shutil.copyfileobj(content, incoming, MB)
                    yield member.filename, incoming
                finally:
                    incoming.close()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        reason = "the archive is damaged, encrypted, or packed in a way that cannot be read; unpack it first"
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, reason) from error
