"""Slices received per second, each durable and recorded, and served, side by side with Orthanc.

python -m benchmarks.receive FOLDER_OF_ONE_SERIES
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
from pydicom import Dataset, dcmread
from pydicom.uid import generate_uid

from tests.peers import Orthanc, Service, encoded, save, storescu
from worker.protocol import multipart

ROUNDS = 5
NO_DELAY = {"TCP_NODELAY": "1"}


def renewed(images: list[Dataset]) -> list[Dataset]:
    """Give the images new UIDs, so that they are a study that no one has seen."""
    study_uid, series_uid = generate_uid(), generate_uid()
    for image in images:
        image.StudyInstanceUID, image.SeriesInstanceUID = study_uid, series_uid
        image.SOPInstanceUID = generate_uid()
    return images


def by_c_store(folder: Path, port: int, called: str, env: dict[str, str], images: list[Dataset]) -> float:
    """Send the images with DCMTK, and return the slices per second."""
    save(renewed(images), folder)  # over the last round's: ext4 is slow to create files after deleting many
    os.sync()
    started = time.perf_counter()
    storescu(port, folder, called=called, env=os.environ | env)
    return len(images) / (time.perf_counter() - started)


def by_stow(http: httpx.Client, images: list[Dataset]) -> float:
    """Send the images in one STOW-RS request, and return the slices per second."""
    content_type, chunks = multipart.join((multipart.DICOM, [encoded(image)]) for image in renewed(images))
    body = list(chunks)
    headers = {"Content-Type": content_type, "Content-Length": str(sum(map(len, body)))}
    os.sync()
    started = time.perf_counter()
    response = http.post("/dicom-web/studies", content=iter(body), headers=headers)
    assert response.status_code == 200
    return len(images) / (time.perf_counter() - started)


def by_wado(http: httpx.Client, images: list[Dataset]) -> float:
    """Store the images, retrieve them in one WADO-RS request, and return the slices per second."""
    by_stow(http, images)
    path = f"/dicom-web/studies/{images[0].StudyInstanceUID}/series/{images[0].SeriesInstanceUID}"
    started = time.perf_counter()
    with http.stream("GET", path, headers=multipart.AS_KEPT) as response:
        assert sum(map(len, response.iter_raw())) > len(images) * len(images[0].PixelData)
    return len(images) / (time.perf_counter() - started)


def compare(name: str, images: list[Dataset], *senders: Callable[[list[Dataset]], float]) -> None:
    """Print a row with the median rates of the two senders, which take turns."""
    rounds = [[send(images) for send in senders] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.1f} |", flush=True)


def main(source: Path) -> None:
    """Print the table for the series in `source`."""
    os.environ.pop("TCP_NODELAY", None)
    images = [dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    print(f"{len(images)} slices, median of {ROUNDS} rounds\n")
    print("| Slices per second | Pulmonode | Orthanc | Ratio |\n|---|---|---|---|")
    for name, env in ("C-STORE, both ends at their defaults", {}), ("C-STORE, TCP_NODELAY=1", NO_DELAY):
        with (
            tempfile.TemporaryDirectory() as folder,
            Orthanc(Path(folder, "orthanc"), env) as pacs,
            Service(Path(folder, "node"), env, timing={}, worker={"processes": 0}) as node,
        ):
            send = partial(by_c_store, Path(folder, "series"))
            ours = partial(send, node.dicom_port, "PULMONODE", env)
            compare(name, images, ours, partial(send, pacs.dicom_port, pacs.ae_title, env))
            for name, way in (("STOW-RS", by_stow), ("WADO-RS", by_wado)) if env else ():
                compare(f"{name}, one request", images, partial(way, node.http), partial(way, pacs.http))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
