"""The node's peak resident memory under the heaviest receiving. Linux only.

python -m benchmarks.memory FOLDER_OF_ONE_SERIES
"""

import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydicom import Dataset, dcmread

from benchmarks.receive import renewed
from tests import cheap
from tests.peers import BRISK, Service, encoded, save, storescu
from worker.protocol import multipart

SENDERS = 30
SLICES_EACH = 40
STOW_BYTES = 2 << 30


def peak_mb(node: Service) -> float:
    """Return the most resident memory that the node has had."""
    return (
        int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[0])
        * 1024
        / 1e6
    )


def report(name: str, node: Service) -> None:
    """Print a row with the peak so far."""
    print(f"| {name} | {peak_mb(node):.0f} |", flush=True)


def studies(images: list[Dataset], total_bytes: int) -> Iterator[bytes]:
    """Yield the series again and again as new studies, until `total_bytes` have gone."""
    while total_bytes > 0:
        for data in map(encoded, renewed(images)):
            total_bytes -= len(data)
            yield data


def stow(node: Service, parts: Iterator[bytes]) -> None:
    """Send the parts in one STOW-RS request."""
    content_type, body = multipart.join((multipart.DICOM, [data]) for data in parts)
    answer = node.http.post("/dicom-web/studies", content=body, headers={"Content-Type": content_type})
    assert answer.status_code == 200


def main(source: Path) -> None:
    """Print the table for the series in `source`."""
    images = [dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    print("| One node, in turn | Peak so far, MB |\n|---|---|")
    with (
        tempfile.TemporaryDirectory() as name,
        Service(Path(name), timing=BRISK, worker={"processes": 0}) as node,
    ):
        report("idle", node)
        storescu(node.dicom_port, save(cheap.series(spacing_mm=10), Path(name, "unusable")))
        node.wait_for("done")
        report('after writing a "not analysed" notice', node)

        folders = [save(renewed(images[:SLICES_EACH]), Path(name, str(n))) for n in range(SENDERS)]
        started = time.perf_counter()
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(lambda folder: storescu(node.dicom_port, folder), folders))
        rate = SENDERS * SLICES_EACH / (time.perf_counter() - started)
        report(f"{SENDERS} C-STORE senders at once ({rate:.0f} slices a second)", node)

        stow(node, studies(images, STOW_BYTES))
        report("one STOW-RS request of 2 GB", node)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
