"""Whether every real tumour is reported and no organ is, against the model-labelled table of large findings.

python -m benchmarks.lesions DATA [PICTURES]

Each chest goes through the whole product, with only those image models that did not learn from its patient.
PICTURES is a folder that gets each mass and opacity in both windows. Exits with 1 on a miss or an organ.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import pydicom
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table

from worker.cad.anatomy.lobes import find_lobes
from worker.cad.anatomy.survey import survey_chest
from worker.cad.networks import IMAGE_MODELS, SHIPPED, Models
from worker.cad.resample import upright
from worker.cad.volume import Point, Volume
from worker.intake.files import find_studies
from worker.intake.selection import select_series
from worker.pipeline import Analysis, analyse
from worker.protocol.options import Options
from worker.training.data.large_findings import ReadChest, read_chests
from worker.training.evaluation.agreement import dice

WINDOWS_HU = ((-160, 240), (-1350, 150))


def unbiased_models(chest: ReadChest, scratch: Path) -> Path:
    """Return a folder of the shipped models, in which those that left the patient out replace the others."""
    folder = scratch / str(chest.fold)
    if not folder.exists():
        folder.mkdir()
        stand_ins = dict(zip(IMAGE_MODELS, cycle(chest.unbiased_models)))
        for path in SHIPPED.iterdir():
            (folder / path.name).symlink_to(path.with_stem(stand_ins.get(path.stem, path.stem)))
    return folder


def majority(folder: Path, scan: Volume) -> NDArray[np.bool_]:
    """Return the voxels that most of a tumour's published segmentations hold."""
    votes, files = np.zeros(scan.voxels.shape, np.uint8), sorted(folder.glob("*.dcm"))
    for seg in map(pydicom.dcmread, files):
        for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
            votes[round(scan.to_index(groups.PlanePositionSequence[0].ImagePositionPatient)[0])] += frame
    return votes > len(files) / 2


def reported(analysis: Analysis, segs: Path) -> Iterator[tuple[Point, bool, str]]:
    """Yield each finding's centre, whether it is a mass or an opacity, and a description."""
    assert analysis.scan
    published = majority(segs, analysis.scan.volume) if segs.is_dir() else None
    for nodule in sorted(analysis.findings.nodules, key=lambda n: -n.measurements.volume_mm3):
        size_mm = nodule.measurements.long_axis.length_mm
        text = f"{'mass' if nodule.is_mass else 'nodule'}, {size_mm:.0f} mm, {nodule.confidence:.0%}"
        if published is not None:
            ours = np.zeros_like(published)
            ours[nodule.outline.box] = nodule.outline.mask
            text += f", Dice {dice(ours, published):.2f}"
        yield nodule.measurements.center_mm, nodule.is_mass, text
    for opacity in analysis.findings.opacities:
        yield opacity.center_mm, True, f"{opacity.kind} opacity, {opacity.volume_ml:.0f} ml"


def draw(scan: Volume, center_mm: Point, path: Path) -> None:
    """Write three planes through a place, in a soft-tissue window and in a lung window."""
    part = upright(scan, 1, np.add(center_mm, [[-100], [100]]))
    z, y, x = np.rint(part.to_index(center_mm)).astype(int)
    planes = part.voxels[z], part.voxels[::-1, y], part.voxels[::-1, :, x]
    row = np.hstack([np.pad(plane, [(0, 204 - n) for n in plane.shape]) for plane in planes])
    cv2.imwrite(path, np.vstack([np.interp(row, window, (0, 255)) for window in WINDOWS_HU]).astype(np.uint8))


def within(center_mm: Point, spheres: NDArray) -> bool:
    """Tell whether a place lies in any of the spheres."""
    return bool((np.linalg.norm(spheres[:, :3] - center_mm, axis=1) < spheres[:, 3] / 2).any())


def main(data: Path, pictures: Path | None = None) -> int:
    """Print each tumour and each false mass or opacity, and the CPU time of the anatomy models."""
    table, seconds = Table("Series", "Reference", "Reported"), []
    tumours = missed = false = 0
    with tempfile.TemporaryDirectory() as scratch:
        for chest in read_chests():
            (study,) = find_studies(data / chest.series).studies
            options = Options(models=unbiased_models(chest, Path(scratch)), threads=1)
            analysis = analyse(select_series(study.headers).stacks, study.fetch, options)
            assert analysis.scan
            assert analysis.lungs
            name = Path(chest.series).name
            found = list(reported(analysis, data / f"results/seg-{name}"))
            for tumour in chest.tumours:
                hits = [text for center, _, text in found if within(center, tumour[None])]
                table.add_row(name, "tumour", "; ".join(hits[:2]) or "MISSED")
                tumours, missed = tumours + 1, missed + (not hits)
            for number, (center, text) in enumerate((c, text) for c, large, text in found if large):
                if not within(center, np.vstack([chest.tumours, chest.lesions])):
                    table.add_row(name, "NOTHING", f"{text}, at {np.round(center)}")
                    false += 1
                if pictures:
                    draw(analysis.scan.volume, center, pictures / f"{name}-{number}.png")
            start = time.process_time()
            survey = survey_chest(analysis.lungs, Models(threads=1))
            lobes = find_lobes(analysis.scan.volume, analysis.lungs, Models(threads=1)["lobes"])
            lost = None if survey.airless or analysis.scan.blank.any() else lobes.lost_lobe_side
            seconds.append(time.process_time() - start)
            for side in filter(None, (*survey.airless, lost)):
                table.add_row(name, "", f"{side} lung {'has lost a lobe' if lost else 'airless'}")
    Console(width=130).print(table)
    print(
        f"{tumours - missed} of {tumours} tumours; {false} false masses or opacities in {len(seconds)} series"
    )
    print(f"CPU seconds a scan: median {np.median(seconds):.2f}, longest {max(seconds[1:]):.2f}")
    return int(missed + false > 0)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
