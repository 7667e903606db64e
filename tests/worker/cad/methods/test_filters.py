"""The stages of MAGIC-5, Riccardi, the matched filter and Firmino."""

import numpy as np
import pytest
import SimpleITK
from scipy import ndimage
from skimage.segmentation import watershed

from tests.worker.cad.methods.shapes import MIDDLE, X, Y, Z, ball, blobs_of, lung_with, near, painted, tube
from worker.cad.methods import PUBLISHED, firmino, magic5, matched_filter, riccardi
from worker.cad.methods.method import vote
from worker.cad.nodule import RATINGS, Characteristics, Texture


def test_the_dot_filter_answers_a_sphere_and_neither_a_tube_nor_a_sheet():
    sphere, vessel, sheet = (
        magic5.dot_filter(painted(tissue), 0.1)[0][MIDDLE] for tissue in (ball(4), tube(4), abs(X - 24) < 4)
    )
    assert sphere > 200
    assert vessel == sheet == 0


def test_the_dot_response_of_a_known_hessian():
    z, y, x = Z - 24.0, Y - 24.0, X - 24.0
    hill = -(8 * (z + y) ** 2 / 2 + 4 * (z - y) ** 2 / 2 + 2 * x**2) / 2  # eigenvalues -8, -4 and -2
    flat, response = magic5.dot_response(hill, 3, 1)
    assert response[flat == np.ravel_multi_index(MIDDLE, hill.shape)] == pytest.approx([3**2 * 2**2 / 8])


@pytest.mark.parametrize("diameter_mm", [5, 10, 20])
def test_a_sphere_has_one_peak_near_its_own_scale(diameter_mm):
    found = near(magic5.find(lung_with(ball(diameter_mm / 2))))
    assert found.diameters_mm == pytest.approx([diameter_mm], rel=0.3)


def test_each_voting_voxel_has_147_grey_levels_and_six_eigenvalues():
    lung = lung_with(ball(4))
    found = near(magic5.find(lung))
    grey, full = (PUBLISHED[name].views(lung, found)[0] for name in ("magic5-147", "magic5"))
    assert (grey.shape, full.shape) == ((15, 147), (15, 153))
    assert grey[0, [0, 73]] == pytest.approx([0.15, 1.03], abs=0.01)
    assert full[0, 150:] == pytest.approx([full[0, 150]] * 3)
    assert full[0, 150] < 0 < full[0, 147]


def test_views_vote_with_their_mean():
    views = np.array([[[1], [2], [6]], [[0], [0], [-3]]], np.float32)
    assert vote(views, lambda rows: (None, np.hstack([-rows, rows]))).tolist() == [3, -1]


@pytest.mark.parametrize("radius", [3, 5, 9])
def test_a_disc_resonates_at_its_radius_over_root_two(radius):
    found = riccardi.resonances(painted(ball(radius))[24].astype(np.float32))
    assert found[found[:, 3].argmax(), :3] == pytest.approx([24, 24, radius / 2**0.5], rel=0.15)


def test_fast_radial_peaks_in_a_disc_and_twice_prefers_it_still_more_to_a_bar():
    disc, bar = (
        riccardi.fast_radial(painted(tissue)[24].astype(np.float32), riccardi.RADII_MM, riccardi.SLOPE_FLOOR)
        for tissue in (ball(4), tube(4))
    )
    assert np.unravel_index(disc.argmax(), disc.shape) == (24, 24)
    again = [riccardi.fast_radial(once, riccardi.SECOND_RADII_MM, 1)[24, 24] for once in (disc, bar)]
    assert 0.2 > bar[24, 24] / disc[24, 24] > again[1] / again[0]


def test_signals_link_across_one_gap_but_not_two():
    indices = np.array([(0, 5, 5), (1, 6, 5), (3, 6, 6), (6, 6, 6), (1, 20, 5)], float)
    assert riccardi.link(indices, np.ones(5)).tolist() == [0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("length", "drift", "sigma", "failed"),
    [
        (6, 1, 2, []),
        (1, 0, 2, ["length"]),
        (45, 0, 2, ["length"]),
        (6, 1.5, 2, ["inclination"]),
        (38, 0, 11, ["sigma-volume"]),
    ],
)
def test_each_cut_removes_its_kind_of_object(length, drift, sigma, failed):
    indices = np.arange(length)[:, None] * (1.0, drift, 0)
    passed = riccardi.cuts(indices, np.full(length, sigma), np.zeros(length, int))
    assert [name for name in passed if not passed[name][0]] == failed


def test_the_24_views_are_turns_of_15_degrees():
    lung = lung_with(ball(4) | (tube(1.5) & (X > 24)))
    views = riccardi.views(lung, near(riccardi.find(lung), within_mm=2)[:1])[0]
    squares = views.reshape(24, 3, 11, 11)[:, 1] - 0.15
    y, x = np.indices((11, 11)) - 5
    spur = np.angle((squares * (x + 1j * y) * (np.hypot(x, y) > 3.5)).sum(axis=(1, 2)), deg=True)
    assert np.diff(np.sort(spur)) == pytest.approx([15] * 23, abs=6)


def test_the_matched_filter_grows_a_disc_and_cuts_a_vessel_that_lies_in_the_slice():
    found = matched_filter.find(lung_with(ball(5, (10, 10, 24)) | tube(2)))
    assert near(found.passed(), (10, 10, 24)).diameters_mm == pytest.approx([10], abs=2)
    assert (len(near(found)), len(near(found.passed()))) == (1, 0)


def test_a_seed_grows_only_over_its_own_grey_level():
    hu, labels = painted(ball(3), 0), ball(1).astype(np.int32)
    matched_filter.grow(hu, labels, ball(20))
    assert np.array_equal(labels[24] > 0, ball(3)[24])
    assert not labels[26].any()


def test_the_watershed_parts_two_nodules_that_touch():
    centers = (24, 24, 19), (24, 24, 29)
    found = firmino.find(lung_with(ball(5, centers[0]) | ball(5, centers[1]))).passed()
    for center in centers:
        assert near(found, center).diameters_mm.max() == pytest.approx(10, abs=1)


def test_roundness_elongation_and_energy():
    sphere, rod = blobs_of(ball(8)), blobs_of(tube(2) & (abs(X - 24) < 20))
    assert [*firmino.roundness(sphere), *firmino.elongation(sphere)] == pytest.approx([1, 1], abs=0.03)
    assert firmino.roundness(rod) < firmino.MIN_ROUNDNESS + 0.05
    assert firmino.elongation(rod) > firmino.MAX_ELONGATION
    assert firmino.energy(blobs_of(ball(8), 0 * X)) == 1
    assert firmino.energy(blobs_of(ball(8), X % 2 * -500)) == pytest.approx(0.5**0.5, abs=0.01)


def test_the_hog_of_a_ramp_fills_one_direction_in_every_cell():
    rising_downwards = np.indices((1, 3, 16, 16))[2].astype(float)
    cells = firmino.hog(rising_downwards).reshape(48, 8)
    assert cells == pytest.approx(np.tile(np.eye(8)[2] / 48**0.5, (48, 1)))


def test_the_malignancy_svm_tells_a_calcified_nodule_from_a_spiculated_one(models):
    def graded(*ratings):
        character = Characteristics(
            Texture.SOLID, 8, False, dict(zip(RATINGS, ratings, strict=True)), (0.2,) * 5
        )
        return firmino.FIRMINO.graded(character, models)

    calcified, spiculated = graded(3, 1, 1, 5, 5, 1, 5), graded(6, 1, 3.5, 3.5, 3.5, 4, 5)
    assert sum(calcified.suspicion_degrees) == pytest.approx(1)
    assert calcified.suspicion < 2 < 3.5 < spiculated.suspicion


def test_curvature_flow_agrees_with_itk():
    hu = np.random.default_rng(1).normal(-500, 300, (12, 13, 14)).astype(np.float32)
    hu[:5, :5] = -1000
    expected = SimpleITK.CurvatureFlow(SimpleITK.GetImageFromArray(hu), timeStep=0.1, numberOfIterations=2)
    assert firmino.curvature_flow(hu, 2, 0.1) == pytest.approx(
        SimpleITK.GetArrayFromImage(expected), abs=0.01
    )


def test_the_watershed_agrees_with_scikit_image():
    rng = np.random.default_rng(2)
    heights = ndimage.gaussian_filter(rng.random((30, 31, 32)), 1.5)
    markers, count = ndimage.label(heights == ndimage.minimum_filter(heights, 5))
    markers = np.pad(markers[1:-1, 1:-1, 1:-1], 1, constant_values=count + 1)
    assert np.mean(firmino.watershed(heights, markers) == watershed(heights, markers)) > 0.99
