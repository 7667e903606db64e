"""The `cut` command: a cube for each reference nodule of a whole scan that has none yet."""

import csv
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from rich.text import Text

from worker.cad.resample import upright
from worker.cad.volume import Volume
from worker.training.data.images import read_scan, write_metaimage
from worker.training.data.labels import POSITION, DataError, Labels, read_points
from worker.training.data.readers import ratings_near

CUBE_MM = 50


def run(data: Path) -> int:
    """Add the missing cubes and their table rows to a data folder, and return the exit status."""
    try:
        labels = Labels(data)
        nodules, table = labels.nodules, data / "labels/cubes.csv"
        known = read_points(table, "diameter_mm") if table.exists() else {}
        count = 0
        for folder in track(sorted(data.glob("scans/*/")), "Cutting cubes", transient=True):
            uid, scan = read_scan(folder)
            new = [
                n for n in nodules[uid] if not any(np.allclose(n, k, atol=0.1) for k in known.get(uid, ()))
            ]
            if new:
                _append(data / "labels/scan_geometry.csv", _geometry(uid, scan))
            for nodule in new:
                _append(table, {"patient_id": labels.patient_of(folder)} | _row(data, uid, scan, nodule))
            count += len(new)
    except (DataError, OSError) as error:
        Console(stderr=True).print(Text(f"error: {error}"), soft_wrap=True)
        return 2
    print(f"New cubes: {count}")
    return 0


def cut_cube(folder: Path, uid: str, scan: Volume, nodule: np.ndarray) -> dict[str, object]:
    """Write the cube of a nodule (x, y, z, diameter), and return its row of `cubes.csv` without ratings."""
    center, index = nodule[:3], scan.to_index(nodule[:3])
    if (index < -0.5).any() or (index > np.array(scan.voxels.shape) - 0.5).any():
        raise DataError(f"the nodule at {center.tolist()} mm lies outside series {uid}")
    cube = upright(scan, 1, [center - (CUBE_MM / 2 - 1), center + CUBE_MM / 2])
    folder.mkdir(exist_ok=True)
    name = f"{uid}_{'_'.join(f'{x:.0f}' for x in center)}.mha"
    write_metaimage(folder / name, cube)
    return {
        "image": name,
        "seriesuid": uid,
        **dict(zip((*POSITION, "diameter_mm"), nodule.tolist(), strict=True)),
        "slice_spacing": round(scan.spacing_mm[0], 3),
    }


def _row(data: Path, uid: str, scan: Volume, nodule: np.ndarray) -> dict[str, object]:
    rated = ratings_near(uid, scan, nodule)
    return cut_cube(data / "cubes", uid, scan, nodule) | {
        column: " ".join(str(row[i]) for row in rated)
        for i, column in enumerate(("pylidc_annotation_ids", "malignancy", "texture"))
    }


def _geometry(uid: str, scan: Volume) -> dict[str, object]:
    steps = np.diag(scan.affine[:3, 2::-1])
    parts = {"origin": scan.affine[:3, 3], "spacing": np.abs(steps), "dir": np.sign(steps)}
    return {"seriesuid": uid} | {
        f"{kind}_{axis}": float(value)
        for kind, values in parts.items()
        for axis, value in zip("xyz", values, strict=True)
    }


def _append(path: Path, row: dict[str, object]) -> None:
    """Add a row in the table's own columns. The file is replaced only when the new one is whole."""
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else [",".join(row)]
    columns = [name.strip() for name in next(csv.reader(lines))]
    with path.with_suffix(".partial").open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in lines)
        csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n").writerow(row)
    path.with_suffix(".partial").replace(path)
