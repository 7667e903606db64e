"""Seconds from the last image of a 300-slice series until all results are in Orthanc, with default settings.

python -m benchmarks.latency [FOLDER_OF_ONE_SERIES]

Without a folder it sends a phantom of 300 slices of 512 x 512.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from pydicom import dcmread

from benchmarks.receive import renewed
from tests.peers import Orthanc, Service, save, storescu, wait_until
from worker import phantom

ROUNDS = 3
STEPS = {"job-running": "Analysis starts", "job-done": "Analysis ends", "result-current": "Released"}


def main(source: Path | None) -> None:
    if source:
        images = [dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    else:
        images = phantom.datasets(phantom.thorax(slices=300))
    with (
        tempfile.TemporaryDirectory() as name,
        Orthanc(Path(name, "pacs")) as pacs,
        Service(Path(name, "node"), destinations=[pacs.destination()], timing={}) as node,
    ):
        wait_until(lambda: node.rows("SELECT 1 FROM workers"))
        print(f"| {len(images)} slices | Nodules | {' | '.join(STEPS.values())} | In the PACS |")
        print("|---" * (len(STEPS) + 3) + "|")
        for number in range(1, ROUNDS + 1):
            folder = save(renewed(images), Path(name, "series"))
            storescu(node.dicom_port, folder)
            sent_at = time.time()
            study = node.wait_for("done", number, seconds=300)[-1]
            events = node.rows("SELECT kind, at FROM events WHERE study_id = ?", study["id"])
            times = {event["kind"]: event["at"] for event in events}
            seconds = [f"{at - sent_at:.1f}" for at in (*map(times.get, STEPS), study["delivered_at"])]
            assert pacs.datasets(StudyInstanceUID=study["uid"], Modality="SR")
            print(f"| study {number} | {study['nodule_count']} | {' | '.join(seconds)} |", flush=True)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
