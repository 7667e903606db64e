"""The tables under a data folder's `labels/`."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

POSITION = ("coordX", "coordY", "coordZ")

BySeries = defaultdict[str, NDArray]
"""Per series UID, rows of x, y and z in patient mm and one more value. A series without any has none."""


class DataError(Exception):
    """The data folder lacks something, or a table in it cannot be read."""


def read_table(path: Path, texts: Iterable[str] = (), numbers: Iterable[str] = ()) -> list[dict]:
    """Read the named columns of a CSV file, which must have them."""
    kinds = dict.fromkeys(texts, str) | dict.fromkeys(numbers, float)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, skipinitialspace=True, restval="")
            reader.fieldnames = [name.strip() for name in reader.fieldnames or []]
            if absent := [name for name in kinds if name not in reader.fieldnames]:
                raise DataError(f"{path}: the first line must name, between commas: {', '.join(absent)}")
            return [
                _row(row, kinds, f"{path}, line {reader.line_num}") for row in reader if any(row.values())
            ]
    except (OSError, UnicodeError) as error:
        raise DataError(f"cannot read {path} as a UTF-8 table: {error}") from error


def _row(row: dict, kinds: dict, where: str) -> dict:
    if any(row.get(None, ())):
        raise DataError(f"{where}: more values than columns; is a comma used as a decimal mark?")
    try:
        return {name: kind(row[name].strip()) for name, kind in kinds.items()}
    except ValueError as error:
        raise DataError(f"{where}: {error}") from error


def read_points(path: Path, value: str) -> BySeries:
    """Read a table in LUNA16's form: positions by series, each with the column `value`."""
    rows = defaultdict(list)
    for row in read_table(path, ["seriesuid"], [*POSITION, value]):
        rows[row["seriesuid"]].append([row[name] for name in (*POSITION, value)])
    return defaultdict(lambda: np.empty((0, 4)), {uid: np.array(found) for uid, found in rows.items()})


@dataclass(frozen=True)
class Cube:
    """A small image round one reference nodule. `annotation_ids` are its readers' rows in pylidc."""

    path: Path
    series_uid: str
    patient_id: str
    nodule: tuple[float, float, float, float]
    slice_spacing_mm: float
    annotation_ids: tuple[int, ...]
    malignancy: tuple[int, ...]
    texture: tuple[int, ...]


@dataclass(frozen=True)
class Labels:
    """The reference standard and the splits of the data folder at `root`."""

    root: Path

    @cached_property
    def nodules(self) -> BySeries:
        """The reference, with diameters."""
        return read_points(self.root / "labels/annotations.csv", "diameter_mm")

    @cached_property
    def excluded(self) -> BySeries:
        """Findings that count neither way, with a diameter or -1."""
        found = read_points(self.root / "labels/annotations_excluded.csv", "diameter_mm")
        if (masses := self.root / "labels/masses.csv").exists():
            for uid, rows in read_points(masses, "diameter_mm").items():
                found[uid] = np.vstack([found[uid], rows])
        return found

    def patients(self, split: str) -> set[str]:
        """Return the IDs of the patients in a split."""
        rows = read_table(self.root / "labels/split.csv", ["patient_id", "split"])
        if split not in (splits := {row["split"] for row in rows}):
            raise DataError(f"labels/split.csv has no split {split!r}, only: {', '.join(sorted(splits))}")
        inside = {row["patient_id"] for row in rows if row["split"] == split}
        if both := inside & {row["patient_id"] for row in rows if row["split"] != split}:
            raise DataError(f"labels/split.csv puts {min(both)} in more than one split")
        return inside

    def patient_of(self, folder: Path) -> str:
        """Return the patient of a folder under `scans/`: the one in `labels/scans.csv`, or else its name."""
        return self._patients_by_folder.get(folder.name, folder.name)

    @cached_property
    def _patients_by_folder(self) -> dict[str, str]:
        table = self.root / "labels/scans.csv"
        rows = read_table(table, ["folder", "patient_id"]) if table.exists() else []
        return {row["folder"]: row["patient_id"] for row in rows}

    def scans(self, split: str) -> list[Path]:
        """List a split's folders under `scans/`."""
        patients = self.patients(split)
        return sorted(folder for folder in self.root.glob("scans/*") if self.patient_of(folder) in patients)

    def cubes(self, split: str) -> list[Cube]:
        """List those cubes of a split whose image is present."""
        patients = self.patients(split)
        if not (self.root / "labels/cubes.csv").exists():
            raise DataError(f"{self.root} has no labels/cubes.csv; `pulmonode cut` makes it from whole scans")
        lists = ("pylidc_annotation_ids", "malignancy", "texture")
        rows = read_table(
            self.root / "labels/cubes.csv",
            ["image", "seriesuid", "patient_id", *lists],
            [*POSITION, "diameter_mm", "slice_spacing"],
        )
        return [
            Cube(
                self.root / "cubes" / row["image"],
                row["seriesuid"],
                row["patient_id"],
                (row["coordX"], row["coordY"], row["coordZ"], row["diameter_mm"]),
                row["slice_spacing"],
                *(tuple(map(int, row[name].split())) for name in lists),
            )
            for row in rows
            if row["patient_id"] in patients and (self.root / "cubes" / row["image"]).is_file()
        ]
