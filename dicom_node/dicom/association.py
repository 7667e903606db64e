"""How this implementation names itself, in associations and in the files that it writes."""

from functools import lru_cache

from pydicom.uid import UID
from pynetdicom import AE
from pynetdicom.dsutils import create_file_meta, encode_file_meta

from dicom_node.dicom.hooks import IDLE_SECONDS, MAX_PDU_BYTES
from worker import __version__
from worker.protocol.identity import derived_uid

IMPLEMENTATION_UID = derived_uid("implementation")
IMPLEMENTATION_NAME = f"PULMONODE_{__version__}"[:16]
_INSTANCE_UID_TAG_AND_VR = b"\x02\x00\x03\x00UI"


def application_entity(title: str) -> AE:
    """Make an application entity with our implementation's names, PDU size and timeout."""
    entity = AE(title)
    entity.implementation_class_uid = IMPLEMENTATION_UID
    entity.implementation_version_name = IMPLEMENTATION_NAME
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.network_timeout = IDLE_SECONDS
    return entity


def file_header(sop_class: str, instance: str, syntax: UID) -> bytes:
    """Encode the preamble and file meta information that make a bare data set a PS3.10 file."""
    encoded = instance.encode("ascii", "replace")[:64]
    template = _template(sop_class, syntax, len(encoded))
    start = template.index(_INSTANCE_UID_TAG_AND_VR) + 8
    return template[:start] + encoded + template[start + len(encoded) :]


@lru_cache(64)
def _template(sop_class: str, syntax: UID, uid_length: int) -> bytes:
    """Encode a header with nines for the instance UID, which is all that differs between images."""
    meta = create_file_meta(
        sop_class_uid=UID(sop_class),
        sop_instance_uid=UID("9" * uid_length),
        transfer_syntax=syntax,
        implementation_uid=IMPLEMENTATION_UID,
        implementation_version=IMPLEMENTATION_NAME,
    )
    return bytes(128) + b"DICM" + encode_file_meta(meta)
