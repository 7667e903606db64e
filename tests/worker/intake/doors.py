"""Hand the same files to `analyze` and to the node, and collect what each makes of them."""

import json

from tests.rig import Rig
from tests.web import Web
from worker import pipeline
from worker.local.analyze import run
from worker.protocol import multipart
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
