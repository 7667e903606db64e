"""Each fault of the field, through `analyze` and through the node, as far as the volume that is loaded.

`benchmarks/field_cases.py` takes the same cases all the way, on a real scan.
"""

import hashlib
from types import SimpleNamespace

import numpy as np
import pytest

from dicom_node.demo.phantom import datasets, thorax
from tests.worker.intake import doors
from tests.worker.intake.cases import ANALYSED, PARTLY, REFUSED
from tests.worker.intake.encodings import parsed, to_bytes
from tests.worker.intake.field_cases import CASES
from tests.worker.intake.headers import loaded
from worker import pipeline
from worker.cad.anatomy.lungs import NoLungsError
from worker.intake import coverage
from worker.local import analyze
from worker.results.findings import Findings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def clean():
    return [to_bytes(image) for image in datasets(thorax(matrix=72, slices=56))]


def digest(volume):
    return hashlib.sha256(volume.voxels.tobytes() + (volume.affine.round(3) + 0.0).tobytes()).hexdigest()


def dark_middle(volume):
    """Stands in for the lungs, which this grid is too coarse to segment."""
    aerated = np.zeros(volume.voxels.shape, bool)
    aerated[:, 28:46, 14:58] = volume.voxels[:, 28:46, 14:58] < -400
    area = aerated.mean(axis=(1, 2))
    if not area.any():
        raise NoLungsError
    cut_off = ("top",) if area[[0, -1]].max() > 0.01 else ()
    aerated = aerated.repeat(8, axis=0)  # to about as many voxels as lungs have on their own grid
    hu = np.full(aerated.shape, -850)
    return SimpleNamespace(aerated=aerated.repeat(2, axis=1), hu=hu.repeat(2, axis=1), cut_off=cut_off)


@pytest.fixture
def outcome(monkeypatch, tmp_path):
    """Runs a door with an analysis that ends once the scan is loaded."""
    seen = []

    def load_only(stacks, fetch, options, report, priors):
        found = coverage.load_covering_series(stacks, fetch, report)
        if isinstance(found, coverage.NoUsableSeries):
            return pipeline.Analysis(Findings.not_analysed(stacks[0].study_uid, *found.reasons), found.source)
        scan, lungs, _ = found
        reasons = scan.stack.reasons + coverage.unsearched_regions(lungs, ())
        seen.append((PARTLY if reasons else ANALYSED, digest(scan.volume), reasons, scan.stack.notes))
        return pipeline.Analysis(
            Findings.not_analysed(stacks[0].study_uid, "Loaded."), scan.sources[0].dataset
        )

    monkeypatch.setattr(coverage, "segment_lungs", dark_middle)
    monkeypatch.setattr(pipeline, "analyse", load_only)
    monkeypatch.setattr(analyze, "_notice", lambda study, findings: analyze._Result(findings))

    def through(door, files):
        seen.clear()
        folder = tmp_path / door.__name__
        findings = (
            doors.through_analyze(files, folder)
            if door is analyze
            else doors.through_service(files, folder, door)[0]
        )
        return seen[-1] if seen else (REFUSED, None, tuple(findings["reasons"]), ())

    return through


@pytest.mark.parametrize("name", CASES)
def test_both_give_the_right_answer(name, clean, outcome):
    case = CASES[name]
    files = case.files(clean)
    status, volume, reasons, notes = outcome(analyze, files)
    assert status == case.status and case.words in " ".join(reasons + notes)
    if case.like:
        assert volume == digest(loaded(case.like(parsed(clean))).volume)
    assert outcome(doors.stow, files)[:3] == (status, volume, reasons)


@pytest.mark.parametrize("door", [doors.upload, doors.c_store])
@pytest.mark.parametrize("name", ["no_file_headers", "a_zipped_disc", "a_truncated_file"])
def test_the_other_doors_take_the_same_files(name, door, clean, outcome):
    files = CASES[name].files(clean)
    assert outcome(door, files)[:3] == outcome(analyze, files)[:3]
