"""Studies an hour through the real service into Orthanc, and whether memory, threads or open files grow.

python -m benchmarks.load FOLDER_OF_ONE_SERIES STUDIES

Each study is the series under a new patient and new UIDs. They come in bursts of 50, as fast as the node
takes them. The sender and Orthanc share the machine. Linux only.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil
from pydicom import dcmread

from tests.peers import Orthanc, Service, encoded, storescu, wait_until

BURST = 50
SAMPLES = 5
MARK = b"7777777"  # stands in every UID and in the patient ID, for the study's number


def template(source: Path) -> list[bytes]:
    """Encode the series with `MARK` in place of the study's number."""
    images = [dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    for number, image in enumerate(images):
        root = f"2.25.{MARK.decode()}"
        image.StudyInstanceUID, image.SeriesInstanceUID = f"{root}.1", f"{root}.2"
        image.SOPInstanceUID, image.PatientID = f"{root}.3.{number}", MARK.decode()
    return list(map(encoded, images))


def held(node: Service) -> str:
    """Describe what the node and its worker's processes hold: MB, threads and open files."""
    main = psutil.Process(node.process.pid)
    workers = [each for each in main.children(recursive=True) if "worker.tasks" in each.cmdline()]
    return " | ".join(
        f"{sum(p.memory_info().rss for p in group) / 1e6:,.0f}, {sum(p.num_threads() for p in group)}, "
        f"{sum(p.num_fds() for p in group)}"
        for group in ([main], workers)
    )


def main(source: Path, count: int) -> None:
    """Send `count` copies of the series, and print the rate and the samples."""
    files = template(source)
    with (
        tempfile.TemporaryDirectory() as name,
        Orthanc(Path(name, "pacs"), MaximumPatientCount=2 * BURST) as pacs,
        Service(
            Path(name, "node"), destinations=[pacs.destination()], timing={}, storage={"keep_days": 0}
        ) as node,
    ):

        def done() -> int:
            return node.rows("SELECT count(*) AS n FROM studies WHERE state = 'done'")[0]["n"]

        wait_until(lambda: node.rows("SELECT 1 FROM workers"))
        (folder := Path(name, "series")).mkdir()
        print("| Studies done | Node: MB, threads, files | Worker: MB, threads, files |\n|---|---|---|")
        started = time.perf_counter()
        for first in range(0, count, BURST):
            last = min(first + BURST, count)
            for study in range(first, last):
                for number, data in enumerate(files):
                    (folder / f"{number}.dcm").write_bytes(data.replace(MARK, b"%d" % (1_000_000 + study)))
                storescu(node.dicom_port, folder)
            while done() < last:
                time.sleep(1)
            if not first or last % max(count // SAMPLES, 1) == 0:
                print(f"| {last} | {held(node)} |", flush=True)
        seconds = time.perf_counter() - started
        outcomes = node.rows("SELECT outcome, count(*) AS n FROM studies GROUP BY outcome")
        assert outcomes == [{"outcome": "analysed", "n": count}], outcomes
        node_seconds = sum(psutil.Process(node.process.pid).cpu_times()[:2])
        print(f"\n{count} studies of {len(files)} slices: {3600 * count / seconds:.0f} an hour")
        print(f"The node itself used {node_seconds / count:.2f} CPU s for each.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
