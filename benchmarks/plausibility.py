"""The pixel checks on every real chest and the physical phantom, and how near each comes to a threshold.

python -m benchmarks.plausibility DATA

Exits with 1 if a check drops a slice of a real scan or finds fault with it.
"""

import sys
import time
import warnings
from pathlib import Path

from worker.cad.anatomy.lungs import NoLungsError, segment_lungs
from worker.intake import plausibility
from worker.intake.coverage import lung_density_hu
from worker.intake.decoding import decode_stack
from worker.intake.files import find_studies
from worker.intake.scan import LoadError, assemble_scan
from worker.intake.stack import ImageFrame, assemble_stack

FOLDERS = ("scans/*", "chest/*", "odd/partial-*", "odd/*-acrin-*")
COLUMNS = ("Scan", "Checks", "Largest step", "Repeated pixels", "Lung, HU", "Decoding, ms", "Checking, ms")


def check(folder: Path) -> tuple[str, ...]:
    """Check one folder's series, even if it is too thick to be chosen, and return its row of the table."""
    (study,) = find_studies(folder).studies
    images = [ImageFrame(header, frame) for header in study.headers for frame in header.frames]
    stack = assemble_stack(images, {header.instance_number for header in study.headers})
    started = time.process_time()
    decoded = decode_stack(stack, study.fetch(stack))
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
        [plausibility.thumbnail(decoded.pixels(k)) for k in decoded.usable]
    )
    try:
        density = f"{lung_density_hu(segment_lungs(scan.volume)):.0f}"
    except NoLungsError:
        density = ""
    return (
        folder.name,
        " ".join(faults) or "pass",
        f"{(differences / usual)[stack.steps_mm < 1.5 * stack.spacing_mm].max():.1f} × usual",
        f"{plausibility.projection_share(decoded):.2f}",
        density,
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
        passed.append(row[1] == "pass")
    print(f"\n{sum(passed)} of {len(passed)} pass.")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
