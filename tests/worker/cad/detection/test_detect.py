from types import SimpleNamespace

import numpy as np
import pytest

from tests.worker.cad.paint import distances_mm, filled, lung_of, on_the_pleura
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.anatomy.survey import survey_chest
from worker.cad.detection.detect import Mark, detect, lung_region, mark_at, mark_nodules
from worker.cad.detection.multiview import OBLIQUE, UPRIGHT, view_candidates
from worker.cad.detection.screen import find_candidates
from worker.cad.measurement.describe import describe_nodules
from worker.cad.networks import ModelError, Models
from worker.cad.nodule import LIKELY, Side
from worker.cad.resample import upright
from worker.cad.volume import Volume
from worker.training.data.augment import thickened
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels
from worker.training.evaluation.marking import best_hit

REPORTED = 0.04


def marks_in(scan, models):
    lungs = segment_lungs(scan)
    return lungs, detect(scan, lungs, survey_chest(lungs, models).masses, models)


@pytest.fixture(scope="module")
def cubes(data, lidc_0003):
    return [cube for cube in Labels(data).cubes("validation") if cube.series_uid == lidc_0003[0]]


def test_nodules_score_the_same_in_the_scan_as_in_their_cubes(lidc_0003, cubes, models):
    _, marks = marks_in(lidc_0003[1], models)
    assert len(cubes) == 3
    for cube in cubes:
        in_cube = best_hit(mark_nodules(read_cube(cube.path), None, models), cube.nodule)
        assert in_cube.confidence > REPORTED
        assert best_hit(marks, cube.nodule).confidence == pytest.approx(in_cube.confidence, abs=0.1)


@pytest.mark.parametrize("pose", [*UPRIGHT, *OBLIQUE])
def test_every_pose_points_from_a_large_nodules_side_to_its_centre(cubes, models, pose):
    cube = max(cubes, key=lambda cube: cube.nodule[3])
    image = read_cube(cube.path)
    shifts = np.vstack([5 * np.eye(3), -5 * np.eye(3)])
    seen = view_candidates(
        image.voxels, image.to_index(cube.nodule[:3]) + shifts, models["multiview"], [pose]
    )
    assert np.linalg.norm(shifts + seen[:, 2:], axis=1).mean() < 2.5
    assert 8 * np.exp(seen[:, 1]) == pytest.approx(cube.nodule[3], rel=0.25)


@pytest.mark.parametrize("kind", ["faint ground glass", "thin-walled cavity"])
def test_a_large_lesion_that_is_not_solid_is_a_likely_mark(lidc_0003, models, kind):
    _, scan, lungs = lidc_0003
    center = on_the_pleura(lungs, Side.RIGHT, np.array([-1.0, 0, 0])) + np.array([22, 0, 0])
    image = upright(scan, 1, [center - 32, center + 32])
    radius_mm, hu = distances_mm(image, center), image.voxels
    if kind == "faint ground glass":
        hu = hu + 200 * np.clip((11 - radius_mm) / 3, 0, 1) * (hu < -500)
    else:
        hu = np.where(radius_mm < 6, -950, np.where(radius_mm < 8.5, 0, hu))
    marks = mark_nodules(Volume(hu.astype(np.int16), image.affine), None, models)
    assert best_hit(marks, (*center, 18)).confidence >= LIKELY


def test_a_place_beside_a_nodule_does_not_take_its_confidence(lidc_0003, cubes, models):
    *center, diameter_mm = min(cubes, key=lambda cube: cube.nodule[3]).nodule
    assert mark_at(lidc_0003[1], tuple(center), models).confidence >= LIKELY
    assert mark_at(lidc_0003[1], (center[0] + diameter_mm, *center[1:]), models).confidence < 0.02


def test_tiles_lose_no_peak(lidc_0003, models):
    _, scan, lungs = lidc_0003
    image, left = lung_region(scan, lungs), lungs.search_parts()[1]
    image = image.crop(np.s_[80:240, :, image.voxels.shape[2] // 8 * 4 :])
    tiled, tiled_logits = find_candidates(image, [left], models["screen"])
    whole, logits = find_candidates(image, None, models["screen"])
    strong = left.at(image.to_patient(whole)) & (logits > -0.5)
    assert strong.sum() >= 3
    for index, logit in zip(whole[strong], logits[strong], strict=True):
        nearest = np.linalg.norm(tiled - index, axis=1).argmin()
        assert np.linalg.norm(tiled[nearest] - index) < 2
        assert tiled_logits[nearest] > logit - 0.5


@pytest.mark.parametrize(
    "rescan",
    [
        lambda hu, rng: hu + rng.normal(0, 60, hu.shape),
        lambda hu, rng: thickened(hu, 5, 0.3),
        lambda hu, rng: hu + np.clip(hu, 0, 150),
    ],
    ids=["low dose", "5 mm", "contrast"],
)
def test_solid_nodules_survive_another_acquisition(data, models, rescan):
    cubes = [c for c in Labels(data).cubes("validation") if c.nodule[3] > 8 and min(c.texture) >= 4][:12]
    found = 0
    for cube in cubes:
        image = read_cube(cube.path)
        voxels = rescan(image.voxels.astype(np.float32), np.random.default_rng(0)).astype(np.int16)
        hit = best_hit(mark_nodules(Volume(voxels, image.affine), None, models), cube.nodule)
        found += bool(hit and hit.confidence > REPORTED)
    assert found >= len(cubes) - 1 >= 11


@pytest.mark.parametrize("direction", [(-1.0, 0, 0), (1.0, 0, 0)], ids=["chest wall", "mediastinum"])
def test_a_mass_that_the_threshold_cuts_away_is_marked_once_and_called_a_mass(lidc_0003, models, direction):
    _, scan, lungs = lidc_0003
    center = on_the_pleura(lungs, Side.RIGHT, np.array(direction)) - 12 * np.array(direction)
    scan = filled(scan, (distances_mm(scan, center) < 28) & lung_of(scan, lungs, Side.RIGHT))
    lungs, marks = marks_in(scan, models)
    nodules = describe_nodules(scan, lungs, [mark for mark in marks if mark.confidence > REPORTED], models)
    (mass,) = (n for n in nodules if np.linalg.norm(n.measurements.center_mm - center) < 28)
    assert mass.is_mass
    assert mass.number == 1
    assert mass.measurements.long_axis.length_mm == pytest.approx(56, abs=10)
    assert (mass.location.side, mass.location.touches_pleura) == (Side.RIGHT, True)


def test_a_mass_takes_in_a_weak_mark_on_its_rim_but_not_a_likely_satellite(lidc_0003, models):
    _, scan, lungs = lidc_0003
    center, grid = scan.to_patient(np.divide(scan.voxels.shape, 2)), lungs.labels
    extent = Volume(distances_mm(grid, center) < 20, grid.affine)
    mass = SimpleNamespace(center_mm=tuple(center), diameter_mm=40, probability=0.9, extent=extent)
    rim, satellite, apart = (
        Mark(tuple(center + offset), 16, confidence)
        for offset, confidence in [((28, 0, 0), 0.1), ((-28, 0, 0), 0.8), ((0, 40, 0), 0.1)]
    )
    marks = detect(scan, lungs, [mass], models, lambda *_: [rim, satellite, apart])
    assert marks[1:] == [satellite, apart]


def test_a_mark_on_the_last_slice_is_never_likely(lidc_0003, cubes, models):
    _, scan, _ = lidc_0003
    nodule = min(cubes, key=lambda cube: cube.nodule[3]).nodule
    middle = round(scan.to_index(nodule[:3])[0])
    _, marks = marks_in(scan.crop(np.s_[middle - 25 : middle + 1, :, :]), models)
    assert REPORTED < best_hit(marks, nodule).confidence < LIKELY


def test_a_missing_or_damaged_model_is_named(tmp_path):
    (tmp_path / "rank.onnx").write_bytes(b"not a model")
    for name in ("rank", "screen"):
        with pytest.raises(ModelError, match=f"{name}.onnx"):
            Models(tmp_path)[name]
