"""The pixel checks on every real chest and the physical phantom, and how near each comes to a threshold.

python -m benchmarks.plausibility DATA

Each scan is then put on wrong scales, which must be found, and varied as real scans vary, which must pass.
Exits with 1 if any of these goes otherwise.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.worker.intake.scales import REAL_VARIATIONS, WRONG_SCALES, fault_of
from worker.cad.anatomy.lungs import NoLungsError, segment_lungs
from worker.intake import plausibility
from worker.intake.coverage import lung_density_hu
from worker.intake.decoding import decode_stack
from worker.intake.files import find_studies
from worker.intake.hounsfield import Landmarks, preview
from worker.intake.scan import LoadError, assemble_scan
from worker.intake.stack import ImageFrame, assemble_stack

FOLDERS = ("scans/*", "chest/*", "odd/partial-*", "odd/*-acrin-*")
COLUMNS = (
    *(
        "Scan",
        "Checks",
        "Wrong scales missed",
        "Variations refused",
        "Air",
        "Darkest",
        "Fat",
        "Muscle",
        "Lung",
    ),
    *("Largest step", "Repeated pixels", "Decoding, ms", "Checking, ms"),
)


def check(folder: Path) -> tuple[str, ...]:
    """Check one folder's series, even if it is too thick to be chosen, and return its row of the table."""
    (study,) = find_studies(folder).studies
    images = [ImageFrame(header, frame) for header in study.headers for frame in header.frames]
    stack = assemble_stack(images, {header.instance_number for header in study.headers})
    started = time.process_time()
    decoded = decode_stack(stack, study.fetch(stack), preview)
    between = time.process_time()
    try:
        checked = plausibility.check_pixels(decoded)
    except LoadError as error:
        return folder.name, str(error)
    ended = time.process_time()
    scan = assemble_scan(checked)
    faults = [
        text for text in scan.stack.reasons + scan.stack.notes if text not in stack.reasons + stack.notes
    ]
    differences, usual = plausibility.neighbour_differences(
        [plausibility.thumbnail(decoded.previews[k]) for k in decoded.usable]
    )
    try:
        density = f"{lung_density_hu(segment_lungs(scan.volume)):.0f}"
    except NoLungsError:
        density = ""
    previews = [decoded.previews[k] for k in decoded.usable[:: len(decoded.usable) // 12]]
    found = Landmarks.of(previews)

    def is_refused(change: Callable[[NDArray], NDArray]) -> bool:
        images = change(np.array(previews, np.float32))
        return bool(fault_of(images, stack.field_of_view_mm * images.shape[1] / len(previews[0])))

    return (
        folder.name,
        " ".join(faults) or "pass",
        "; ".join(name for name, change in WRONG_SCALES.items() if not is_refused(change)) or "none",
        "; ".join(name for name, change in REAL_VARIATIONS.items() if is_refused(change)) or "none",
        *map(str, (found.air_hu, found.darkest_hu, found.fat_hu, found.muscle_hu)),
        density,
        f"{(differences / usual)[stack.steps_mm < 1.5 * stack.spacing_mm].max():.1f} × usual",
        f"{plausibility.projection_share(decoded):.2f}",
        f"{1000 * (between - started):.0f}",
        f"{1000 * (ended - between):.0f}",
    )


def main(data: Path) -> int:
    """Print the table, and return the exit status."""
    warnings.filterwarnings("ignore", module="pydicom")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    passed = []
    for folder in (folder for pattern in FOLDERS for folder in sorted(data.glob(pattern))):
        row = check(folder)
        print(f"| {' | '.join(row)} |", flush=True)
        passed.append(row[1:4] == ("pass", "none", "none"))
    print(f"\n{sum(passed)} of {len(passed)} pass.")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
