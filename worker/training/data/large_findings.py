"""The model-labelled table of what is large and abnormal in each of the public chests."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from worker.cad.networks import IMAGE_MODELS
from worker.training.data.labels import read_table

TABLE = Path(__file__).with_suffix(".csv")
SPHERE = ("x_mm", "y_mm", "z_mm", "diameter_mm")


@dataclass(frozen=True, eq=False)
class ReadChest:
    """One series in which nothing large is abnormal but what is listed.

    `tumours` must be reported and other `lesions` may be; both are rows of a sphere's centre and diameter.
    `fold` is the member of the image model that does not learn from the patient. With None, none does.
    """

    series: str
    fold: int | None
    tumours: NDArray
    lesions: NDArray

    @property
    def unbiased_models(self) -> tuple[str, ...]:
        """The members of the image model that have not learned from this patient."""
        return IMAGE_MODELS if self.fold is None else (IMAGE_MODELS[self.fold],)


def read_chests() -> list[ReadChest]:
    """Read the table. Each `series` is a folder under the data folder."""
    rows = read_table(TABLE, ["series", "fold", "label"], SPHERE)
    chests = []
    for (series, fold), group in groupby(rows, lambda row: (row["series"], row["fold"])):
        listed = list(group)
        tumours, lesions = (
            np.reshape([[row[name] for name in SPHERE] for row in listed if row["label"] == label], (-1, 4))
            for label in ("tumour", "lesion")
        )
        chests.append(ReadChest(series, int(fold) if fold else None, tumours, lesions))
    return chests
