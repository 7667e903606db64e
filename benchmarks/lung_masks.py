"""How well the lungs are segmented in every chest at hand. Exits with 1 if a mask is implausible.

python -m benchmarks.lung_masks DATA
"""

import sys
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from worker.cad.anatomy.lungs import LEFT, RIGHT, Lungs, segment_lungs
from worker.cad.resample import onto
from worker.cad.volume import Volume
from worker.training.data.images import read_metaimage, read_scan
from worker.training.data.labels import DataError

MIN_OVERLAP = 0.93


def is_plausible(lungs: Lungs) -> bool:
    """Tell whether two lungs flank a trachea, without bowel gas below one or the table behind both."""
    right, left = (lungs.labels.to_patient(np.argwhere(lungs.labels.voxels == k)) for k in (RIGHT, LEFT))
    trachea = lungs.labels.to_patient(np.argwhere(lungs.airway))
    return bool(
        right[:, 0].mean() + 30 < trachea[:, 0].mean() < left[:, 0].mean() - 30
        and 0.5 < len(left) / len(right) < 1.2
        and abs(right[:, 2].min() - left[:, 2].min()) < 45
        and np.ptp(np.vstack([right, left])[:, 1]) < 260
    )


def overlaps(lungs: Lungs, reference: Path) -> list[float]:
    """Return the share of LUNA16's lungs that ours hold, and of ours that its lungs and trachea hold."""
    labels, ours = read_metaimage(reference), lungs.labels.voxels > 0

    def theirs(*wanted: int) -> np.ndarray:
        mask = np.isin(labels.voxels, wanted) * np.uint8(2)
        return onto(Volume(mask, labels.affine), lungs.labels, 0).voxels

    return [float(ours[theirs(3, 4) > 0].mean()), float((theirs(3, 4, 5) > 0)[ours].mean())]


def main(data: Path) -> int:
    """Print a row for each series that the product would analyse."""
    table, failed = Table("Series", "Plausible", "Cut off", "Of LUNA16's mask", "In LUNA16's mask"), False
    for folder in sorted([*data.glob("chest/*"), *data.glob("scans/*")]):
        try:
            uid, scan = read_scan(folder)
        except DataError:
            table.add_row(folder.name, "not analysed")
            continue
        lungs, reference = segment_lungs(scan), data / f"labels/lungs/{uid}.mha"
        shares = overlaps(lungs, reference) if reference.exists() else []
        good = is_plausible(lungs) and min(shares, default=1) > MIN_OVERLAP
        failed |= not good
        table.add_row(
            folder.name, "yes" if good else "NO", ", ".join(lungs.cut_off), *(f"{s:.3f}" for s in shares)
        )
    Console(width=110).print(table)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
