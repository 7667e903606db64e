"""Whether tumours outside LIDC's nodule list are marked, none of which was trained on.

python -m benchmarks.lesions DATA
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table

from worker.cad.volume import Volume
from worker.intake.files import find_studies
from worker.intake.selection import select_series
from worker.pipeline import Analysis, analyse
from worker.protocol.options import Options
from worker.training.data.labels import read_points
from worker.training.evaluation.agreement import dice


def analysed(folder: Path) -> Analysis:
    """Analyse the one study in a folder."""
    (study,) = find_studies(folder).studies
    return analyse(select_series(study.headers).stacks, study.fetch, Options())


def majority(folder: Path, scan: Volume) -> NDArray[np.bool_]:
    """Return the voxels that most of a tumour's published segmentations hold."""
    votes, files = np.zeros(scan.voxels.shape, np.uint8), sorted(folder.glob("*.dcm"))
    for seg in map(pydicom.dcmread, files):
        for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
            votes[round(scan.to_index(groups.PlanePositionSequence[0].ImagePositionPatient)[0])] += frame
    return votes > len(files) / 2


def middle_of_boxes(path: Path, analysis: Analysis) -> NDArray:
    """Return the mean centre of the boxes in an SR."""
    assert analysis.scan
    slices = {source.dataset.SOPInstanceUID: source.slice_index for source in analysis.scan.sources}
    sequences = (element.value for element in pydicom.dcmread(path).iterall() if element.VR == "SQ")
    centers = []
    for box in (item for items in sequences for item in items if "GraphicData" in item):
        column, row = np.reshape(box.GraphicData, (-1, 2))[:4].mean(axis=0)
        centers.append(
            [slices[box.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID], row, column]
        )
    return analysis.scan.volume.to_patient(np.mean(centers, axis=0))


def lesions(data: Path) -> Iterator[tuple[str, Analysis, NDArray, NDArray | None]]:
    """Yield each lesion's name, its scan's analysis, its centre, and its outline if one is published."""
    for segs in sorted(data.glob("results/seg-*")):
        name = segs.name.removeprefix("seg-")
        analysis = analysed(data / "chest" / name)
        assert analysis.scan
        mask = majority(segs, analysis.scan.volume)
        yield name, analysis, analysis.scan.volume.to_patient(np.argwhere(mask).mean(axis=0)), mask
    (mass,) = np.vstack(list(read_points(data / "labels/masses.csv", "diameter_mm").values()))
    yield "LIDC-IDRI-0008", analysed(data / "scans/LIDC-IDRI-0008"), mass[:3], None
    analysis = analysed(data / "chest/nlst-101287-toshiba")
    yield (
        "nlst-101287",
        analysis,
        middle_of_boxes(data / "results/sybil-nlst-101287/0000.dcm", analysis),
        None,
    )
    soft, sharp = (analysed(data / f"chest/petctdx-a0001-philips-{kernel}") for kernel in "BL")
    main = np.array(soft.findings.nodules[0].measurements.center_mm)
    yield "Philips 5 mm, kernel B", soft, main, None
    yield "Philips 5 mm, kernel L", sharp, main, None


def main(data: Path) -> None:
    """Print how each lesion is reported."""
    table = Table("Lesion", "Mark", "Off by, mm", "Confidence", "Long axis, mm", "Called", "Dice")
    for name, analysis, center, mask in lesions(data):
        nodules = analysis.findings.nodules
        distances = [np.linalg.norm(center - nodule.measurements.center_mm) for nodule in nodules]
        found = nodules[int(np.argmin(distances))] if nodules else None
        if not found or min(distances) > found.measurements.long_axis.length_mm / 2:
            table.add_row(name, "MISSED")
            continue
        overlap = ""
        if mask is not None:
            ours = np.zeros_like(mask)
            ours[found.outline.box] = found.outline.mask
            overlap = f"{dice(ours, mask):.2f}"
        table.add_row(
            name,
            f"{found.number} of {len(nodules)}",
            f"{min(distances):.1f}",
            f"{found.confidence:.2f}",
            f"{found.measurements.long_axis.length_mm:.0f}",
            "mass" if found.is_mass else "nodule",
            overlap,
        )
    Console(width=110).print(table)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
