"""Hand the same files to `analyze` and to the node, and collect what each makes of them."""

import io
import json
import os
import subprocess
import threading
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from pynetdicom import AE, _config, build_context

from dicom_node.receive.scp import Scp
from tests.peers import dcmtk, free_port
from tests.rig import Rig
from tests.web import Web
from worker import pipeline
from worker.local.analyze import run
from worker.protocol import multipart, zip_archive
from worker.protocol.dicom_file import NotDicom, read_header
from worker.protocol.options import Options


def through_analyze(files, folder):
    (folder / "in").mkdir(parents=True)
    for number, content in enumerate(files):
        (folder / "in" / f"{number:05}").write_bytes(content)
    run(folder / "in", folder / "out", Options())
    (findings,) = (folder / "out").glob("*/findings.json")
    return json.loads(findings.read_text())


def upload(rig, files):
    client = Web(rig).admin
    for content in files:
        client.post("/api/studies", content=content)


def stow(rig, files):
    content_type, body = multipart.join((multipart.DICOM, [content]) for content in files)
    Web(rig).admin.post("/dicom-web/studies", content=b"".join(body), headers={"Content-Type": content_type})


def c_store(rig, files):
    """By DCMTK, to the node's real listener. As from a workstation, a disc is unpacked first.

    A file that DCMTK cannot parse is then sent byte for byte.
    """
    port = free_port()
    dicom = rig.settings.dicom.model_copy(update={"port": port})
    scp = Scp(rig.settings.model_copy(update={"dicom": dicom}), rig.node.reception)
    threading.Thread(target=scp.serve).start()
    try:
        with TemporaryDirectory() as folder:
            paths = []
            for content in (each for file in files for each in _unpacked(file)):
                paths.append(Path(folder, f"{len(paths):05}"))
                paths[-1].write_bytes(content)
            options = "--read-file", "--no-halt", "--decompress-never", "--call", "PULMONODE"
            command = [dcmtk("dcmsend"), *options, "127.0.0.1", str(port), *paths]
            subprocess.run(command, capture_output=True, env=os.environ | {"TCP_NODELAY": "1"})
            arrived = {row["uid"] for row in rig.rows("SELECT uid FROM images")}
            for path in paths:
                with suppress(NotDicom), path.open("rb") as file:
                    if (header := read_header(file)).dataset.SOPInstanceUID not in arrived:
                        _send_unparsed(path, header, port)
    finally:
        scp.stop(1)


def _send_unparsed(path, header, port):
    context = build_context(header.dataset.SOPClassUID, header.syntax)
    association = AE().associate("127.0.0.1", port, [context], "PULMONODE")
    with patch.object(_config, "STORE_SEND_CHUNKED_DATASET", True):
        association.send_c_store(path)
    association.release()


def _unpacked(content):
    if not zip_archive.is_zip(io.BytesIO(content)):
        return [content]
    with zipfile.ZipFile(io.BytesIO(content)) as disc:
        return [disc.read(member) for member in zip_archive.members(disc)]


def through_service(files, folder, send=stow, **settings):
    """The findings that the node releases, and the objects that its PACS then holds."""
    rig = Rig(folder, pipeline.analyse, **settings)
    try:
        send(rig, files)
        rig.wait(300)
        (findings,) = rig.findings
        return findings, rig.pacs.objects
    finally:
        rig.node.close()
