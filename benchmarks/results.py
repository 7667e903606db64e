"""CPU seconds to build and encode the default objects for five nodules.

python -m benchmarks.results FOLDER_OF_ONE_SERIES

The series is analysed first, outside the timing, and its five likeliest marks serve as the nodules.
"""

import io
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

import pydicom

from worker.cad.measurement.describe import describe_nodules
from worker.guidelines import advise
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.pipeline import analyse, models_for
from worker.protocol.options import Options

NODULES, ROUNDS = 5, 5


def main(folder: Path) -> None:
    """Print the times for the series in `folder`."""
    images = [pydicom.dcmread(path) for path in folder.rglob("*") if path.is_file()]
    options = Options()
    analysis = analyse(select_series(map(ImageHeader.from_dataset, images)).stacks, lambda _: images, options)
    scan, lungs = analysis.scan, analysis.lungs
    nodules = describe_nodules(scan.volume, lungs, analysis.marks[:NODULES], models_for(options))
    findings = replace(
        analysis.findings, nodules=nodules, advice=advise(analysis.findings.advice.guideline, nodules)
    )

    start = time.process_time()
    from worker.results.build import build_result_objects

    imported = time.process_time() - start
    building, encoding = [], []
    for _ in range(1 + ROUNDS):
        start = time.process_time()
        objects, file = build_result_objects(findings, scan, analysis.source, lungs), io.BytesIO()
        built = time.process_time()
        for each in objects:
            each.save_as(file, enforce_file_format=True)
        building.append(built - start)
        encoding.append(time.process_time() - built)
    print(f"{len(nodules)} nodules in {len(scan.sources)} slices")
    print(f"{len(objects)} objects, {file.tell() / 1e6:.0f} MB")
    for name, seconds in {
        "importing the writers": imported,
        "building, first time": building[0],
        f"building, median of the next {ROUNDS}": statistics.median(building[1:]),
        "encoding": statistics.median(encoding),
    }.items():
        print(f"{name:32}{seconds:6.2f} CPU s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
