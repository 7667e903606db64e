"""The model-labelled findings in public chest CT from outside LIDC-IDRI, listed in `chests.csv`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from worker.training.data.labels import POSITION, read_table

TABLE = Path(__file__).with_name("chests.csv")


@dataclass(frozen=True, eq=False)
class Chest:
    """A study's folder, with rows of position and diameter. A mark on none of them is a false positive.

    `excluded` holds what may or may not be a nodule, and the surroundings of masses.
    """

    folder: Path
    nodules: NDArray
    excluded: NDArray


def labelled_chests(root: Path, split: str) -> list[Chest]:
    """List those labelled chests of a split that a data folder holds."""
    columns = [*POSITION, "diameter_mm"]
    rows = read_table(TABLE, ["folder", "split", "reading"], columns)

    def findings(folder: str, reading: str) -> NDArray:
        own = [row for row in rows if (row["folder"], row["reading"]) == (folder, reading)]
        return np.reshape([[row[name] for name in columns] for row in own], (-1, 4))

    return [
        Chest(root / folder, findings(folder, "nodule"), findings(folder, "excluded"))
        for folder in sorted({row["folder"] for row in rows if row["split"] == split})
        if (root / folder).is_dir()
    ]
