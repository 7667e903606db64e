"""Write `format-1.tar.xz`: a data folder of release 0.1.0, with a study in every state.

This runs only in a checkout of that release, commit 7cd8a7d: `PYTHONPATH=. python THIS_FILE ARCHIVE`.
Beside `data/`, the archive holds what that release's API said of the folder. All images are generated.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from dicom_node.pacs.remote import Answer, Receipt

from tests.cheap import series
from tests.rig import Rig, destination
from tests.web import Web
from worker import phantom, pipeline

HOUR = 3600
STARTED = 1_798_000_000.0  # 23 December 2026


def chest(patient, seed, day="20261201"):
    volume = phantom.thorax(matrix=128, slices=112, noise_hu=0)
    return phantom.datasets(volume, seed=seed, PatientID=patient, StudyDate=day)


def fill(rig, web):
    def send(patient, images=None, seconds=10, **attributes):
        rig.send(images or series(PatientID=patient, **attributes))
        rig.wait(seconds)
        return f"/api/studies/{rig.study['id']}"

    send("EXPIRED")
    rig.wait(30 * 24 * HOUR)
    send("DONE", SpecificCharacterSet="ISO_IR 192", PatientName="Müller^Jörg")
    send("IGNORED", Modality="MR", SOPClassUID="1.2.840.10008.5.1.4.1.1.4", seconds=HOUR)
    send("NOTICE", spacing_mm=10, seconds=HOUR)
    web.post(send("WITHDRAWN") + "/withdraw")
    rig.send(series(PatientID="CONFLICT"))
    send("OTHER", study_uid=rig.study["uid"], number=3)
    stored, rig.pacs.answer = rig.pacs.answer, lambda _: Receipt(Answer.UNWANTED, "it takes no reports")
    send("UNDELIVERED", seconds=HOUR)
    rig.pacs.answer = stored

    cheap, rig.analyse = rig.analyse, pipeline.analyse
    send("QUEUED", chest("QUEUED", 1, "20260601"), seconds=HOUR)
    rig.pacs.up = False
    send("OWED", chest("OWED", 2), seconds=200)
    rig.analyse = cheap
    web.post(send("CANCELLED") + "/cancel")
    send("HOLDING", spacing_mm=5)
    rig.working = False
    send("RUNNING", chest("RUNNING", 3), seconds=2)
    rig.claim()
    send("QUEUED", chest("QUEUED", 4), seconds=2)
    rig.send(chest("RECEIVING", 5))


def main(archive):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), destinations=[destination(objects=["sr", "seg"])])
        rig.clock.now = STARTED - 30 * 24 * HOUR
        rig.restart()
        web = Web(rig)
        web.with_session("admin")
        fill(rig, web)
        said = {
            "now": rig.clock.now,
            "authorization": web.admin.headers["Authorization"],
            "studies": [web.get(f"/api/studies/{each['id']}") for each in web.get("/api/studies")["studies"]],
            "audit": web.get("/api/audit", limit=200)["entries"],
        }
        rig.node.close()
        Path(folder, "said.json").write_text(json.dumps(said, indent=1))
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for name in ("said.json", "data/ledger.sqlite", "data/spool"):
                tar.add(Path(folder, name), name)


if __name__ == "__main__":
    main(sys.argv[1])
