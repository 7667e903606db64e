from dataclasses import replace

import numpy as np
import pytest

from benchmarks.lobes import half, outcomes, places_in, resected, thick
from tests.needs import real_data
from worker.cad.anatomy.lobes import LOBES, find_lobes
from worker.cad.anatomy.lungs import LABELS, segment_lungs
from worker.cad.nodule import Lobe, Side
from worker.cad.volume import Volume
from worker.training.data.fissures import traced_scans
from worker.training.data.images import read_scan
from worker.training.data.labels import Labels

NLST = "chest/nlst-101287-toshiba"


@pytest.fixture(scope="module")
def nlst(models):
    """The lobes of a low-dose scan that the model did not learn from."""
    _, scan = read_scan(real_data(NLST))
    return find_lobes(scan, segment_lungs(scan), models["lobes"])


@pytest.fixture(scope="module")
def traced():
    return traced_scans("validation")[NLST]


def named_and_right(lobes, traced):
    found = np.vstack([outcomes(lobes, lung, places_in(lobes.lungs, lung)) for lung in traced])
    return found[:, 0].mean(), found[found[:, 0], 1].mean()


def beside_the_fissure(lung, height_mm):
    """Places at a height above the traced points in the lateral half of an oblique fissure."""
    points = lung.oblique.points_mm
    planes = sorted(set(points[:, 0]), reverse=lung.side == "left")[1:3]
    inner = np.vstack([points[points[:, 0] == x][1:-1] for x in planes])
    return inner + lung.oblique.axes[2] * height_mm


def test_most_places_get_one_lobe_and_it_is_the_traced_one(nlst, traced):
    named, right = named_and_right(nlst, traced)
    assert named > 0.85
    assert right > 0.97


@pytest.mark.parametrize("change", [thick, half(upper=True), half(upper=False)], ids=["5 mm", "top", "base"])
def test_thick_slices_and_parts_of_a_chest_cost_names_and_not_truth(nlst, traced, change):
    scan = change(nlst.scan, nlst.lungs)
    named, right = named_and_right(find_lobes(scan, segment_lungs(scan), nlst.network), traced)
    assert named > 0.7
    assert right > 0.97


def test_the_order_of_the_voxels_does_not_matter(nlst, traced):
    affine = nlst.scan.affine @ np.diag([-1.0, -1, -1, 1])
    affine[:3, 3] = nlst.scan.corners_mm[-1]
    turned = find_lobes(Volume(nlst.scan.voxels[::-1, ::-1, ::-1].copy(), affine), nlst.lungs, nlst.network)
    for lung in traced:
        places = places_in(nlst.lungs, lung)
        assert turned.probabilities(lung.side, places) == pytest.approx(
            nlst.probabilities(lung.side, places), abs=0.02
        )


def test_real_nodules_get_their_lobes_also_next_to_the_mediastinum(lidc_0003, models, data):
    uid, scan, lungs = lidc_0003
    lobes = find_lobes(scan, lungs, models["lobes"])
    found = [lobes.lobes_at(nodule[:3], nodule[3] / 2) for nodule in Labels(data).nodules[uid]]
    assert found == [(Lobe.LLL,), (Lobe.LUL,), (Lobe.RUL,)]


def test_a_mass_across_a_fissure_gets_both_lobes_and_one_beside_it_gets_its_own(nlst, traced):
    def lobes_of_mass(height_mm):
        center = beside_the_fissure(traced[1], height_mm)[2]
        scan = Volume(nlst.scan.voxels.copy(), nlst.scan.affine)
        offsets = zip(scan.voxels.shape, scan.to_index(center), scan.spacing_mm, strict=True)
        z, y, x = np.ix_(*((np.arange(size) - at) * step for size, at, step in offsets))
        scan.voxels[z**2 + y**2 < 20**2 - x**2] = 40
        return find_lobes(scan, nlst.lungs, nlst.network).lobes_at(center, 20)

    assert [lobes_of_mass(mm) for mm in (22, 0, -22)] == [(Lobe.LUL,), (Lobe.LUL, Lobe.LLL), (Lobe.LLL,)]


def test_no_lobe_is_named_in_a_lung_that_may_have_lost_one(nlst, traced):
    left = nlst.lungs.labels.voxels == LABELS[Side.LEFT]
    lower_half = np.arange(len(left))[:, None, None] < np.median(np.nonzero(left)[0])
    shrunken = replace(nlst.lungs, aerated=nlst.lungs.aerated & ~(left & lower_half))
    lobes = find_lobes(nlst.scan, shrunken, nlst.network)
    in_right, in_left = (places_in(nlst.lungs, lung)[0] for lung in traced)
    assert lobes.lobes_at(in_right) == nlst.lobes_at(in_right) != ()
    assert lobes.lobes_at(in_left) == () != nlst.lobes_at(in_left)


@pytest.mark.parametrize("lobe", [Lobe.RLL, Lobe.LUL])
def test_a_lost_lobe_is_noticed_though_the_lung_has_its_old_volume(nlst, traced, lobe):
    (lung,) = [each for each in traced if each.side is lobe.side]
    scan = resected(nlst.scan, nlst.lungs, lung, LOBES[lobe.side].index(lobe))
    lobes = find_lobes(scan, nlst.lungs, nlst.network)
    assert (nlst.lost_lobe_side, lobes.lost_lobe_side) == (None, lobe.side)
    assert lobes.lobes_at(places_in(nlst.lungs, lung)[0]) == ()


def test_a_chest_that_shows_no_fissure_at_all_has_lost_no_lobe(nlst, traced):
    scan = nlst.scan
    for lung in traced:
        scan = resected(scan, nlst.lungs, lung, len(LOBES[lung.side]) - 1)
    assert find_lobes(scan, nlst.lungs, nlst.network).lost_lobe_side is None


def test_a_place_against_the_lung_has_a_lobe_and_one_far_from_it_has_none(nlst, traced):
    places = places_in(nlst.lungs, traced[0])
    apex, base = places[places[:, 2].argmax()], places[places[:, 2].argmin()]
    assert nlst.lobes_at(np.add(apex, [0, 0, 15])) == (Lobe.RUL,)
    assert nlst.lobes_at(np.add(apex, [0, 0, 50]), 35) == (Lobe.RUL,)
    for far in (np.add(base, [0, 0, -80]), np.add(apex, [0, 0, 50]), (1e4, -1e4, 0)):
        assert nlst.lobes_at(far) == ()
        assert nlst.fissure_distance_mm(far) is None


@pytest.mark.parametrize("height_mm", [0, 4, -8])
def test_the_distance_to_a_seen_fissure_is_measured(nlst, traced, height_mm):
    places = beside_the_fissure(traced[1], height_mm)
    found = np.array([nlst.fissure_distance_mm(place) for place in places], float)
    assert np.isfinite(found).mean() > 0.7
    assert np.nanmedian(np.abs(found - abs(height_mm))) < 1


def test_no_distance_is_given_deep_in_a_lobe(nlst, traced):
    assert {nlst.fissure_distance_mm(place) for place in beside_the_fissure(traced[1], -35)} == {None}
