"""The CPU time of a study with earlier scans, as a multiple of the same study alone.

python -m benchmarks.history DATA [SCAN]

Copies of one real scan stand for the visits. Each figure is a whole `analyze`, results included.
"""

import sys
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import dcmread
from pydicom.uid import generate_uid

from worker.local.analyze import run
from worker.protocol.options import Options


def copy_as_visit(scan: Path, folder: Path, year: int) -> Path:
    """Write a scan again as a study of another year."""
    folder.mkdir()
    study_uid, series_uid = generate_uid(), generate_uid()
    for number, path in enumerate(scan.rglob("*.dcm")):
        image = dcmread(path)
        image.StudyInstanceUID, image.SeriesInstanceUID = study_uid, series_uid
        image.SOPInstanceUID, image.StudyDate = generate_uid(), f"{year}0101"
        image.save_as(folder / f"{number}.dcm")
    return folder


def cpu_seconds(study: Path, out: Path, *priors: Path) -> float:
    """Analyse a study on one thread, and give the CPU time that it took."""
    started = time.process_time()
    with redirect_stdout(StringIO()):
        run(study, out, Options(threads=1), priors=priors)
    return time.process_time() - started


def main(data: Path, scan: str = "scans/LIDC-IDRI-0003") -> None:
    """Print the time with no prior, one, and three with and without the prior's own result."""
    with TemporaryDirectory() as name:
        root = Path(name)
        *earlier, current = (copy_as_visit(data / scan, root / str(year), year) for year in range(2020, 2024))
        cpu_seconds(earlier[-1], root / "stored", *earlier[:-1])  # which also loads the models
        alone = cpu_seconds(current, root / "alone")
        print(f"| Earlier scans | CPU s | Times the study alone |\n|---|---|---|\n| None | {alone:.1f} | 1 |")
        for label, out, priors in (
            ("One", "one", earlier[-1:]),
            ("Three", "three", earlier),
            ("Three, with the prior's own result at hand", "stored", earlier),
        ):
            seconds = cpu_seconds(current, root / out, *priors)
            print(f"| {label} | {seconds:.1f} | {seconds / alone:.1f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
