"""The two ends of the demo."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from PIL import Image
from pydicom import Dataset
from pydicom.uid import CTImageStorage
from pynetdicom import build_context, evt
from pynetdicom.events import Event

from dicom_node.config.settings import DestinationSettings, DicomSettings
from dicom_node.dicom import contexts
from dicom_node.dicom.association import application_entity
from dicom_node.dicom.hooks import tune_connection
from worker.intake.header import is_uid
from worker.protocol.identity import ResultType


@contextmanager
def pacs(folder: Path) -> Iterator[DestinationSettings]:
    """Run a stand-in PACS that files each object under `folder`, and each picture also as a PNG."""

    def store(event: Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        if not is_uid(dataset.StudyInstanceUID):
            return 0xA900
        study = folder / dataset.StudyInstanceUID
        study.mkdir(parents=True, exist_ok=True)
        kind = ResultType.of(dataset.SOPClassUID)
        path = study / f"{kind}-{int(dataset.InstanceNumber)}.dcm"
        path.write_bytes(event.encoded_dataset())
        if kind is ResultType.SC:
            Image.fromarray(dataset.pixel_array).save(path.with_suffix(".png"), compress_level=1)
        return 0

    server = application_entity("DEMO_PACS").start_server(
        ("127.0.0.1", 0),
        block=False,
        contexts=contexts.supported({kind.sop_class_uid for kind in ResultType}),
        evt_handlers=[(evt.EVT_CONN_OPEN, tune_connection), (evt.EVT_C_STORE, store)],
    )
    assert server
    try:
        yield DestinationSettings(
            name="demo-pacs", ae_title="DEMO_PACS", host="127.0.0.1", port=server.server_address[1]
        )
    finally:
        server.shutdown()


def scan(images: Iterable[Dataset], node: DicomSettings) -> Iterator[str | None]:
    """Send each image by C-STORE, as a scanner does, and yield why it was refused, or None."""
    scanner = application_entity("DEMO_CT")
    for (sop_class, syntax), alike in groupby(images, _context):
        association = scanner.associate(
            node.host,
            node.port,
            [build_context(sop_class, syntax)],
            node.ae_title,
            evt_handlers=[(evt.EVT_CONN_OPEN, tune_connection)],
        )
        for image in alike:
            if not association.is_established:
                yield "its SOP class or transfer syntax is not accepted"
                continue
            try:
                status = association.send_c_store(image)
            except (AttributeError, ValueError):
                yield "it cannot be encoded"
            else:
                yield None if status.get("Status") == 0 else str(status.get("ErrorComment", "no answer"))
        association.release()


def _context(image: Dataset) -> tuple[str, str]:
    sop_class = str(image.get("SOPClassUID"))
    return sop_class if is_uid(sop_class) else CTImageStorage, image.file_meta.TransferSyntaxUID
