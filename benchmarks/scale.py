"""Small, large and unusual inputs through `analyze` and through the service, with default settings.

python -m benchmarks.scale DATA [WORD ...]

All are made from one real scan that nothing was trained on. Words choose rows by their names.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from benchmarks.compute import command
from benchmarks.memory import peak_mb
from benchmarks.receive import renewed
from dicom_node.demo import phantom
from tests.peers import Orthanc, Service, save, storescu, wait_until
from tests.worker import pairs
from tests.worker.intake.headers import enhanced
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.resample import AIR_HU, onto
from worker.cad.volume import Volume
from worker.protocol.options import METHODS
from worker.training.data.images import read_scan
from worker.training.data.labels import Labels
from worker.training.data.readers import Readers

PRIOR = "300 slices, with a prior in the PACS"


def resampled(scan: Volume, slices: int, matrix: int = 512) -> Volume:
    """Put a scan on a grid with another number of slices, rows and columns."""
    shape = np.array([slices, matrix, matrix])
    affine = scan.affine @ np.diag([*((np.array(scan.voxels.shape) - 1) / (shape - 1)), 1])
    return onto(scan, Volume(np.empty(shape, bool), affine), AIR_HU)


def thickened(scan: Volume, layers: int) -> Volume:
    """Average each run of `layers` slices into one thick slice."""
    count = len(scan.voxels) // layers
    slabs = scan.voxels[: count * layers].reshape(count, layers, *scan.voxels.shape[1:])
    return Volume(slabs.mean(axis=1).astype(np.int16), scan.affine @ np.diag([layers, 1, 1, 1]))


def whole_body(scan: Volume) -> Volume:
    """Resample the chest to 0.6 mm, and repeat its lowest slice down to 1.8 m."""
    chest = resampled(scan, 500)
    voxels = np.pad(chest.voxels, ((2500, 0), (0, 0), (0, 0)), "edge")
    voxels[1:2500:2] += 1  # exact repeats would be dropped as a frozen image
    return Volume(voxels, chest.affine)


def jpeg_2000(images: list[Dataset]) -> list[Dataset]:
    """Compress the images losslessly, in place."""
    for image in images:
        image.PixelData = encapsulate([imagecodecs.jpeg2k_encode(image.pixel_array, codecformat="j2k")])
        image["PixelData"].is_undefined_length, image["PixelData"].VR = True, "OB"
        image.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    return images


def with_nodules(scan: Volume, data: Path, count: int) -> Volume:
    """Plant validation nodules in a scan's lungs."""
    readers, cubes = Readers(data), [cube for cube in Labels(data).cubes("validation") if cube.nodule[3] < 15]
    places = pairs.places(segment_lungs(scan), np.random.default_rng(0), count)
    for place, cube in zip(places, cubes, strict=False):
        pairs.insert(scan, place, cube, readers)
    return scan


def inputs(data: Path, scan: Volume) -> dict[str, Callable[[], list[Dataset]]]:
    """Name each input, with a function that generates its images."""
    return {
        "60 slices of 5 mm": lambda: phantom.datasets(thickened(scan, 5)),
        "300 slices": lambda: phantom.datasets(resampled(scan, 300)),
        "1,000 slices": lambda: phantom.datasets(resampled(scan, 1000)),
        "3,000 slices, whole body": lambda: phantom.datasets(whole_body(scan)),
        "300 slices, 1024 matrix": lambda: phantom.datasets(resampled(scan, 300, 1024)),
        "300 slices, JPEG 2000": lambda: jpeg_2000(phantom.datasets(resampled(scan, 300))),
        "300 frames, Enhanced CT": lambda: [enhanced(phantom.datasets(resampled(scan, 300)))],
        "300 slices, 60 more nodules": lambda: phantom.datasets(with_nodules(resampled(scan, 300), data, 60)),
        PRIOR: lambda: phantom.datasets(resampled(scan, 300)),
    }


def served(folder: Path, series: Path, prior: list[Dataset]) -> list[str]:
    """Send a series through the real service, and return its cells of the table."""
    with (
        Orthanc(folder / "pacs", DicomAlwaysAllowGet=True) as pacs,
        Service(folder / "node", destinations=[pacs.destination()], timing={}) as node,
    ):
        pacs.store(prior)
        wait_until(lambda: node.rows("SELECT 1 FROM workers"))
        time.sleep(2)  # until the worker has loaded its models
        started = time.perf_counter()
        storescu(node.dicom_port, series, "-xv", "-R")
        seconds = time.perf_counter() - started
        (study,) = node.wait_for("done", seconds=600)
        assert study["outcome"] == "analysed"
        (result,) = node.rows("SELECT json_extract(findings, '$.comparison.status') AS prior FROM results")
        assert result["prior"] == ("compared" if prior else "none")
        return [
            str(study["nodule_count"]),
            f"{seconds:.1f}",
            f"{study['delivery_seconds']:.1f}",
            f"{peak_mb(node):.0f}",
        ]


def row(name: str, analysed: tuple[float, float, float], more: list[str]) -> None:
    """Print one row of the table."""
    cpu, wall, peak = analysed
    print(f"| {name} | {cpu:.1f} | {wall:.1f} | {peak:,.0f} |", *(f"{cell} |" for cell in more), flush=True)


def main(data: Path, words: list[str]) -> None:
    """Measure the inputs whose names hold one of `words`, or all of them."""

    def wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    _, scan = read_scan(data / "chest/radiogenomics-r01-001")
    print("| Input | CPU s | Seconds | Peak MB | Nodules | C-STORE, s | In the PACS, s | Node, MB |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "work")
        for title, make in inputs(data, scan).items():
            if wanted(title):
                series, prior, options = save(renewed(make()), folder / "series"), [], []
                if title == PRIOR:
                    visit = pairs.visit(scan, segment_lungs(scan), np.random.default_rng(0), 1)
                    prior = renewed(phantom.datasets(visit.scan, StudyDate="20200101"))
                    options = ["--prior", save(prior, folder / "prior")]
                row(title, command(series, *options), served(folder, series, prior))
                shutil.rmtree(folder)

        print("\n| Method, 300 slices | CPU s | Seconds | Peak MB |\n|---|---|---|---|")
        series = save(phantom.datasets(resampled(scan, 300)), folder)
        for method in filter(lambda method: wanted(f"method {method}"), METHODS):
            row(method, command(series, "--method", method), [])

    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("pulmonode"), "--help"], check=True, capture_output=True
        )
        seconds.append(time.perf_counter() - started)
    print(f"\npulmonode --help: {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
