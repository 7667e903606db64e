"""The advice and the measurements on every real chest, held against what is known of each.

python -m benchmarks.advice DATA [NAME ...]

It exits with 1 if a mark of 8 mm or more, or an opacity, stands beside a negative category under any
guideline, if a texture and its solid part disagree, or if a scan's expected finding is missing.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from worker.cad.nodule import Form, Nodule, Texture
from worker.guidelines import advise
from worker.intake.files import find_studies
from worker.intake.selection import select_series
from worker.pipeline import analyse
from worker.protocol.options import Guideline, Options
from worker.results.findings import Findings

NEGATIVE = ("1", "No nodule", "No likely nodule")


def _applies(guideline: Guideline) -> Callable[[Findings], bool]:
    return lambda findings: bool(findings.advice and findings.advice.guideline is guideline)


def _has(test: Callable[[Nodule], bool]) -> Callable[[Findings], bool]:
    return lambda findings: any(map(test, findings.nodules))


# The readings of the scans are model-labelled.
EXPECTED: dict[str, dict[str, Callable[[Findings], bool]]] = {
    "LIDC-IDRI-0306": {"screening": _applies(Guideline.LUNG_RADS)},
    "cmb-crc-ge-lung": {"metastases": _applies(Guideline.ONCOLOGY)},
    "cptac-c3n-00247-siemens": {"known cancer": _applies(Guideline.ONCOLOGY)},
    "qin-lsc-0009": {"a 27 mm lesion": _has(lambda n: n.measurements.long_axis.length_mm > 22)},
    "radiogenomics-r01-001": {
        "spiculation": _has(lambda n: Form.SPICULATION in n.character.form),
        "PET/CT first": lambda f: bool(f.advice and "PET/CT" in f.advice.action.partition(";")[0]),
    },
    "partial-lungfcp": {
        "the whole part-solid lesion": _has(
            lambda n: bool(n.character.solid_part) and n.size.long_axis_mm > 17
        )
    },
    "4dlung-113": {"calcification": _has(lambda n: n.character.calcified)},
    "nlst-101287-toshiba": {"its height": _has(lambda n: n.measurements.longest_diameter_mm > 17)},
}


def faults(name: str, findings: Findings) -> Iterator[str]:
    """Name what is wrong with one scan's findings."""
    if findings.opacities or any(each.measurements.longest_diameter_mm >= 8 for each in findings.nodules):
        for guideline in Guideline:
            if advise(guideline, findings.nodules, opacities=findings.opacities).category in NEGATIVE:
                yield f"negative under {guideline}"
    for nodule in findings.nodules:
        if (nodule.character.solid_part_mm > 0) == (nodule.character.texture is Texture.NON_SOLID):
            yield f"the texture and solid part of no. {nodule.number}"
    yield from (f"missed: {what}" for what, holds in EXPECTED.get(name, {}).items() if not holds(findings))


def main(data: Path, *names: str) -> int:
    """Print a row for each scan, or for those named, and give the exit status."""
    folders = [*sorted(data.glob("chest/*")), *sorted(data.glob("scans/*")), data / "odd/partial-lungfcp"]
    print("| Scan | Marks | Longest, mm | Guideline | Category | Form | Faults |\n" + "|---" * 7 + "|")
    failed = False
    for folder in (each for each in folders if not names or each.name in names):
        (study,) = find_studies(folder).studies
        stacks = select_series(study.headers).stacks
        findings = analyse(stacks, study.fetch, Options()).findings if stacks else None
        if not (findings and findings.advice):
            print(f"| {folder.name} | not analysed | | | | | |")
            continue
        wrong = "; ".join(faults(folder.name, findings))
        longest_mm = max((each.measurements.longest_diameter_mm for each in findings.nodules), default=0)
        form = ", ".join(f"{n.number} {each}" for n in findings.nodules for each in n.character.form)
        cells = (
            len(findings.nodules),
            f"{longest_mm:.0f}",
            findings.advice.guideline,
            findings.advice.category,
        )
        print("|", " | ".join(map(str, (folder.name, *cells, form, wrong))), "|", flush=True)
        failed |= bool(wrong)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
