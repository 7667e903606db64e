"""Writes a site's signed studies into a data folder, beside whatever else it holds.

Only what is named here is written: voxels, their place, pseudonyms, and each finding's position, size and
texture. No header is copied, so there is no list of attributes to remove.
"""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from worker.cad.volume import Volume
from worker.training.cut import cut_cube
from worker.training.data.bare_chest import bare_chest
from worker.training.data.images import read_scan, write_metaimage
from worker.training.data.labels import POSITION, read_table

MIN_NODULE_MM = 3  # LUNA16's reference starts here
OPACITY_REACH = 1.5  # of the sphere of equal volume, since no opacity is a ball
TEXTURE_RATINGS = {"non-solid": 1, "part-solid": 3, "solid": 5}  # on LIDC's scale

_FINDING = ("seriesuid", *POSITION, "diameter_mm")
_RATINGS = ("pylidc_annotation_ids", "malignancy", "texture")
# Each table's columns. The first tells whose row it is.
_TABLES = {
    "annotations": _FINDING,
    "annotations_excluded": _FINDING,
    "cubes": (*_FINDING, "image", "patient_id", "slice_spacing", *_RATINGS),
    "scans": ("folder", "patient_id"),
    "split": ("patient_id", "split"),
}

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Reference:
    """What a reader has confirmed, as rows of x, y, z and diameter. Everything else is a negative."""

    nodules: NDArray
    textures: tuple[str, ...]
    excluded: NDArray  # masses, opacities and the smallest nodules, which count neither way

    @classmethod
    def of(cls, findings: dict[str, Any]) -> Self:
        """Read it from the `findings.json` of a verified result."""
        nodules, textures, excluded = [], [], []
        for each in findings["nodules"]:
            if each["kind"] == "mass":
                excluded.append([*each["center_mm"], each["longest_diameter_mm"]])
            elif each["equivalent_diameter_mm"] < MIN_NODULE_MM:
                excluded.append([*each["center_mm"], MIN_NODULE_MM])
            else:
                nodules.append([*each["center_mm"], each["equivalent_diameter_mm"]])
                textures.append(each["texture"])
        for each in findings["opacities"]:
            ball_mm = math.cbrt(6000 * each["volume_ml"] / math.pi)
            excluded.append([*each["center_mm"], round(OPACITY_REACH * ball_mm, 1)])
        return cls(np.reshape(nodules, (-1, 4)), tuple(textures), np.reshape(excluded, (-1, 4)))


class SiteFolder:
    """A data folder, in which each name that starts with `prefix` is ours to write.

    Images stay from one export to the next. Our rows of the tables are replaced by `write_tables`.
    """

    def __init__(self, root: Path, prefix: str) -> None:
        self._root = root
        self._prefix = prefix
        self._earlier = {table: self._read(table) for table in _TABLES}
        self._earlier_cubes = {
            _place(row): row for row in self._earlier["cubes"][1] if self._owns("cubes", row)
        }
        self._rows: dict[str, list[Row]] = {table: [] for table in _TABLES}

    def has_scan(self, name: str) -> bool:
        """Tell whether an earlier export has left this scan."""
        return self._scan_path(name).is_file()

    def write_scan(self, name: str, scan: Volume, reference: Reference) -> None:
        """Write the chest of a scan. The file appears only when it is whole. Raises `NoLungsError`."""
        chest, draft = bare_chest(scan, reference.nodules), self._root / f".{name}.mha"
        try:
            write_metaimage(draft, chest, compressed=True)
            self._scan_path(name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self._scan_path(name))
        finally:
            draft.unlink(missing_ok=True)

    def label(self, name: str, patient: str, split: str, reference: Reference) -> None:
        """List a scan that the folder holds, and cut the cubes that it lacks. Raises `DataError`."""
        scan = cache(lambda: read_scan(self._scan_path(name).parent)[1])
        nodules, cubes = _finding_rows(name, reference.nodules), []
        for row, nodule, texture in zip(nodules, reference.nodules, reference.textures, strict=True):
            cube = self._earlier_cubes.get(_place(row))
            if not cube or not (self._root / "cubes" / cube["image"]).is_file():
                cube = cut_cube(self._root / "cubes", name, scan(), nodule)
            cubes.append(cube | row | {"patient_id": patient, "texture": TEXTURE_RATINGS[texture]})
        self._rows["annotations"] += nodules
        self._rows["annotations_excluded"] += _finding_rows(name, reference.excluded)
        self._rows["cubes"] += cubes
        self._rows["scans"].append({"folder": name, "patient_id": patient})
        self._rows["split"].append({"patient_id": patient, "split": split})

    def write_tables(self) -> None:
        """Replace our rows of each table with those of the scans that have been labelled."""
        (self._root / "labels").mkdir(parents=True, exist_ok=True)
        for table, (columns, earlier) in self._earlier.items():
            ours = {tuple(map(str, row.values())): row for row in self._rows[table]}
            draft = self._table_path(table).with_suffix(".partial")
            with draft.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
                writer.writeheader()
                writer.writerows(row for row in earlier if not self._owns(table, row))
                writer.writerows(ours[key] for key in sorted(ours))  # so that the order tells no dates
            draft.replace(self._table_path(table))

    def unlisted_scans(self) -> list[Path]:
        """List the scans of earlier exports that have not been labelled this time."""
        listed = {row["folder"] for row in self._rows["scans"]}
        return sorted(each for each in self._root.glob(f"scans/{self._prefix}*") if each.name not in listed)

    def _read(self, table: str) -> tuple[list[str], list[Row]]:
        """Read a table whole, with any columns of its own, or give an empty one."""
        path = self._table_path(table)
        if not path.exists():
            return list(_TABLES[table]), []
        read_table(path, _TABLES[table])  # only to refuse a table that the loaders would refuse
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, skipinitialspace=True, restval="")
            reader.fieldnames = columns = [name.strip() for name in reader.fieldnames or []]
            return columns, list(reader)

    def _owns(self, table: str, row: Row) -> bool:
        return row[_TABLES[table][0]].startswith(self._prefix)

    def _table_path(self, table: str) -> Path:
        return self._root / "labels" / f"{table}.csv"

    def _scan_path(self, name: str) -> Path:
        return self._root / "scans" / name / f"{name}.mha"


def _finding_rows(name: str, findings: Iterable[NDArray]) -> list[Row]:
    return [dict(zip(_FINDING, (name, *each.tolist()), strict=True)) for each in findings]


def _place(row: Row) -> tuple[str, ...]:
    return tuple(str(row[column]) for column in ("seriesuid", *POSITION))
