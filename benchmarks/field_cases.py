"""Every fault of the field on a real chest CT, through `analyze` and through the node, to the results.

python -m benchmarks.field_cases SCAN [CASE...]

SCAN is a folder with one uncompressed series, such as DATA/scans/LIDC-IDRI-0003. The node runs in this
process and gets its files once by STOW-RS and once by C-STORE from DCMTK. Nodules are searched for once in
each distinct volume. Exits with 1 if an answer is wrong, or any two differ.
"""

import contextlib
import hashlib
import io
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydicom import dcmread

from tests.rig import destination
from tests.worker.intake import doors
from tests.worker.intake.cases import Case
from tests.worker.intake.encodings import to_bytes
from tests.worker.intake.field_cases import CASES
from worker import pipeline
from worker.intake.scan import Scan

Findings = dict[str, Any]


def remember_searches() -> None:
    """Search a volume only the first time that it is loaded."""
    examine, known = pipeline.examine, {}

    def remembered(scan: Scan, *rest: Any, **more: Any) -> Any:
        key = (
            hashlib.sha256(scan.volume.voxels).digest(),
            scan.volume.affine.tobytes(),
            scan.stack.thickness_mm,
        )
        if key not in known:
            known[key] = examine(scan, *rest, **more)
        result = known[key]
        if len(known) > 3:
            del known[list(known)[1]]  # the first is the clean scan
        return result

    pipeline.examine = remembered


def through_analyze(files: Sequence[bytes]) -> Findings:
    """Return the `findings.json` that `analyze` writes for these files."""
    quiet = io.StringIO()
    with TemporaryDirectory() as folder, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
        return doors.through_analyze(files, Path(folder))


def through_service(files: Sequence[bytes], send: Callable[..., None]) -> tuple[Findings, list[str]]:
    """Return the findings that the node releases for these files, and the modalities that reach the PACS."""
    with TemporaryDirectory() as folder:
        pacs = destination(objects=["sr", "seg", "pr"])
        findings, objects = doors.through_service(files, Path(folder), send, destinations=[pacs])
    return findings, sorted({each.Modality for each in objects})


def same_nodules(one: Findings, other: Findings) -> bool:
    """Tell whether two results have the same nodules, to a tenth of a millimetre."""
    return len(one["nodules"]) == len(other["nodules"]) and all(
        math.dist(a["center_mm"], b["center_mm"]) < 0.1 and abs(a["long_axis_mm"] - b["long_axis_mm"]) < 0.1
        for a, b in zip(one["nodules"], other["nodules"], strict=True)
    )


def judge(case: Case, clean: Sequence[bytes], references: dict[int, Findings]) -> tuple[str, ...]:
    """Run one case through each door, and return its cells of the table."""
    files = case.files(clean)
    local = through_analyze(files)
    by_stow, modalities = through_service(files, doors.stow)
    by_c_store, _ = through_service(files, doors.c_store)
    right = local["status"] == case.status and case.words in " ".join(local["reasons"] + local["notes"])
    if case.like:
        like = case.like(list(clean))
        if len(like) not in references:
            references[len(like)] = through_analyze(like)
        right = right and same_nodules(local, references[len(like)])
    agree = (
        same_nodules(local, served)
        and all(local[key] == served[key] for key in ("status", "series_uid", "reasons"))
        for served in (by_stow, by_c_store)
    )
    answers = ("yes" if each else "NO" for each in (right, *agree))
    return local["status"], str(len(local["nodules"])), " ".join(modalities), *answers


def main(scan: Path, names: Sequence[str]) -> int:
    """Print the table, and return the exit status."""
    warnings.simplefilter("ignore")
    remember_searches()
    images = sorted(map(dcmread, scan.glob("*.dcm")), key=lambda image: image.ImagePositionPatient[2])
    clean = [to_bytes(image) for image in images]
    references: dict[int, Findings] = {}
    print(
        "| Case | Status | Nodules | In the PACS | Right | STOW-RS | C-STORE |\n|---|---|---|---|---|---|---|"
    )
    passed = []
    for name in names or CASES:
        cells = judge(CASES[name], clean, references)
        print(f"| {name.replace('_', ' ')} | {' | '.join(cells)} |", flush=True)
        passed.append("NO" not in cells)
    print(f"\n{sum(passed)} of {len(passed)} are right through every door.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
