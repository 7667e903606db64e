import numpy as np
import pytest

from tests.worker.cad.solids import ellipsoid
from worker.cad.detection.detect import Mark
from worker.cad.measurement.describe import describe_mark, describe_nodules
from worker.cad.nodule import RATINGS, Side, Texture, Zone
from worker.cad.resample import onto
from worker.cad.volume import Volume
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels


def described(scan, diameter_mm, models):
    """From a mark that is a little off in place and size, as the detector's are."""
    return describe_mark(scan, Mark((0.7, -0.5, 0.6), 1.15 * diameter_mm, 0.9), models)


@pytest.mark.parametrize(
    "axes", [*((d, d, d) for d in (5, 6, 8, 12, 20, 30)), (7, 5, 6), (12, 7, 9), (20, 12, 14), (30, 18, 22)]
)
def test_known_solids_are_measured_right(models, axes):
    scan = ellipsoid(axes, turn_degrees=30, shift_mm=(0.2, 0.5, 0.3))
    _, outline, measured, character = described(scan, np.mean(axes), models)
    assert measured.volume_mm3 == pytest.approx(np.prod(axes) * np.pi / 6, rel=0.1)
    assert measured.long_axis.length_mm == pytest.approx(axes[0], abs=0.5)
    assert measured.short_axis.length_mm == pytest.approx(axes[1], abs=0.5)
    assert measured.center_mm == pytest.approx((0, 0, 0), abs=0.3)
    assert outline.mask.sum() * scan.voxel_volume_mm3 == pytest.approx(measured.volume_mm3, rel=0.02)
    assert (character.texture, character.calcified) == (Texture.SOLID, False)

    long, short = (np.subtract(a.end_mm, a.start_mm) for a in (measured.long_axis, measured.short_axis))
    assert long @ short == pytest.approx(0, abs=1e-6)
    assert scan.to_index(measured.long_axis.start_mm)[0] == pytest.approx(measured.slice_index)


def test_a_real_nodule_repeats_on_shifted_grids(data, models):
    for cube in [
        c for c in Labels(data).cubes("validation") if min(c.texture) == 5 and c.slice_spacing_mm < 1
    ][:8]:
        image, volumes = read_cube(cube.path), []
        for shift in np.random.default_rng(0).uniform(0, 1, (3, 3)):
            grid = Volume.upright(np.empty((48, 68, 68)), image.affine[:3, 3] + shift, (1, 0.7, 0.7))
            mark = Mark(cube.nodule[:3], cube.nodule[3], 0.9)
            volumes.append(describe_mark(onto(image, grid, -1000), mark, models).measurements.volume_mm3)
        assert max(volumes) < 1.1 * min(volumes)


def test_ground_glass_part_solid_and_calcium_are_told_apart(models):
    haze, core = ellipsoid((18, 18, 18), hu=-580), ellipsoid((18, 18, 18), hu=30)
    near = np.linalg.norm(haze.to_patient(np.moveaxis(np.indices(haze.voxels.shape), 0, -1)), axis=-1) < 4
    glass = described(haze, 18, models)
    assert (glass.character.texture, glass.character.solid_part_mm) == (Texture.NON_SOLID, 0)
    assert glass.measurements.mean_hu == pytest.approx(-610, abs=30)  # its edge mixes with lung
    mixed = described(Volume(np.where(near, core.voxels, haze.voxels), haze.affine), 18, models).character
    assert mixed.texture == Texture.PART_SOLID
    assert mixed.solid_part_mm == pytest.approx(8, abs=1.5)
    stone = described(ellipsoid((8, 8, 8), hu=900), 8, models).character
    assert stone.calcified
    assert stone.suspicion < 2 < 3 < described(core, 18, models).character.suspicion
    assert all(1 <= stone.ratings[name] <= top for name, top in RATINGS.items())


def test_an_attached_vessel_and_the_pleura_are_left_out(models):
    scan = ellipsoid((10, 10, 10))
    _, y, z = np.moveaxis(scan.to_patient(np.moveaxis(np.indices(scan.voxels.shape), 0, -1)), -1, 0)
    attached = (np.hypot(y, z) < 1.3) | (y > 4.5)
    _, _, measured, _ = described(
        Volume(np.where(attached, np.int16(30), scan.voxels), scan.affine), 10, models
    )
    assert measured.equivalent_diameter_mm == pytest.approx(10, abs=1)
    assert measured.long_axis.length_mm < 13


def test_marks_become_numbered_disjoint_nodules_in_the_right_place(lidc_0003, data, models):
    uid, scan, lungs = lidc_0003
    reference = sorted(Labels(data).nodules[uid].tolist(), key=lambda row: -row[3])
    marks = [Mark(tuple(row[:3]), row[3], 0.6) for row in reference]
    twice = Mark(tuple(np.add(marks[0].center_mm, 3)), 15, 0.95)
    nodules = describe_nodules(scan, lungs, [*marks, twice], models)
    assert [n.number for n in nodules] == [1, 2, 3]
    assert sorted(n.confidence for n in nodules) == [0.6, 0.6, 0.95]
    for *center, diameter in reference:
        (found,) = (n for n in nodules if np.linalg.norm(np.subtract(n.measurements.center_mm, center)) < 3)
        assert found.measurements.equivalent_diameter_mm == pytest.approx(diameter, rel=0.15)
        assert found.location.side == (Side.LEFT if center[0] > 0 else Side.RIGHT)


def test_zones_run_from_apex_to_base(lidc_0003, models):
    _, scan, lungs = lidc_0003
    points = lungs.labels.to_patient(np.argwhere(lungs.labels.voxels == 1))
    zones = []
    for height in np.interp([0.85, 0.5, 0.2], [0, 1], [points[:, 2].min(), points[:, 2].max()]):
        center = np.median(points[np.abs(points[:, 2] - height) < 2], axis=0)
        zones += [
            n.location.zone for n in describe_nodules(scan, lungs, [Mark(tuple(center), 6, 0.9)], models)
        ]
    assert zones == [Zone.UPPER, Zone.MIDDLE, Zone.LOWER]


@pytest.mark.parametrize("hu", [-1000, 40, 3000])
@pytest.mark.parametrize("center", [(20, 20, 20), (0, 0, 0), (39, 39, 35)])
def test_a_mark_on_nothing_or_in_a_corner_is_still_described(models, hu, center):
    scan = Volume.upright(np.full((8, 40, 40), hu, np.int16), (0, 0, 0), (5, 1, 1))
    _, outline, measured, character = describe_mark(scan, Mark(center, 5, 0.5), models)
    assert outline.mask.any()
    assert scan.voxels[outline.box].shape == outline.mask.shape
    assert np.isfinite([measured.mean_diameter_mm, measured.volume_mm3, character.suspicion]).all()
