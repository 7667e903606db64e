"""Files that are handed in by STOW-RS or the console: DICOM with or without its header, or ZIP archives."""

import shutil
import zipfile
from contextlib import closing

from dicom_node.config.settings import LimitSettings
from dicom_node.dicom.association import file_header
from dicom_node.dicom.batch import Batch
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.spool.files import IN_MEMORY_BYTES, MB, Incoming
from worker.intake.header import is_uid, text_of
from worker.protocol import zip_archive
from worker.protocol.dicom_file import NotDicom, OverLimit, UnreadableFile, read_header
from worker.protocol.part10 import DatasetStart, locate_dataset

UNKNOWN_UID = "0"


class Upload:
    """Puts the files of one request into `batch`, each as the PS3.10 file that the spool must hold.

    `skipped` names the members of archives that are not DICOM, such as a CD's viewer. They are no failure.
    """

    def __init__(self, batch: Batch, limits: LimitSettings) -> None:
        self.skipped: list[str] = []
        self._batch = batch
        self._object_mb = limits.object_mb
        self._unpack_bytes_left = limits.request_mb * MB
        self._members_left = zip_archive.MAX_MEMBERS

    def add(self, file: Incoming) -> None:
        """Add one DICOM file, or every one in a ZIP archive, and close the file."""
        with closing(file):
            try:
                if _is_whole(file) and zip_archive.is_zip(file.file):
                    self._add_archive(file)
                else:
                    self._add_object(file)
            except UnreadableFile as error:
                self._refuse(error)

    def _add_archive(self, file: Incoming) -> None:
        with zip_archive.open_archive(file.file, self._unpack_bytes_left) as archive:
            members = zip_archive.members(archive)
            self._unpack_bytes_left -= sum(member.file_size for member in members)
            self._members_left -= len(members)
            if self._members_left < 0:
                raise OverLimit(f"the archives hold more than the limit of {zip_archive.MAX_MEMBERS:,} files")
            for member in members:
                try:
                    self._add_member(archive, member)
                except NotDicom:
                    self.skipped.append(member.filename)
                except UnreadableFile as error:
                    self._refuse(error, member.filename)

    def _add_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        with closing(self._batch.receiver.incoming()) as file:
            with zip_archive.open_member(archive, member) as content:
                if member.file_size > IN_MEMORY_BYTES:  # worth a look before it is unpacked
                    read_header(content)
                    content.seek(0)
                if member.file_size > self._object_mb * MB:
                    raise OverLimit(f"it is larger than the limit of {self._object_mb} MB")
                if not file.error:
                    shutil.copyfileobj(content, file, MB)
            self._add_object(file, member.filename)

    def _add_object(self, file: Incoming, name: str = "") -> None:
        if not _is_whole(file):
            self._batch.admit(file, name)
        elif (start := locate_dataset(file.file)).is_part10:
            self._batch.admit(file, name, start.syntax, start.offset)
        else:
            with closing(self._batch.receiver.incoming()) as completed:
                completed.write(_missing_header(file, start))
                file.file.seek(start.offset)
                shutil.copyfileobj(file.file, completed, MB)
                self._batch.admit(completed, name)

    def _refuse(self, error: UnreadableFile, name: str = "") -> None:
        self._batch.refuse(Refusal(StoreStatus.CANNOT_UNDERSTAND, str(error)), name)


def _is_whole(file: Incoming) -> bool:
    """Tell whether all of a file's bytes were kept. If not, admitting it gives the reason."""
    return not file.error and not file.too_large


def _missing_header(file: Incoming, start: DatasetStart) -> bytes:
    dataset = read_header(file.file, start.syntax).dataset
    sop_class, instance = (text_of(dataset, keyword) for keyword in ("SOPClassUID", "SOPInstanceUID"))
    return file_header(
        sop_class if is_uid(sop_class) else UNKNOWN_UID,
        instance if is_uid(instance) else UNKNOWN_UID,
        start.syntax,
    )
