import numpy as np
import pytest

from tests.needs import real_data
from tests.worker.cad.paint import distances_mm, filled, on_the_pleura
from worker.cad.anatomy.lungs import LEFT, RIGHT, NoLungsError, segment_lungs
from worker.cad.nodule import Side
from worker.cad.resample import bounds_mm, onto
from worker.cad.volume import Volume
from worker.training.data.images import read_metaimage, read_scan


def reference_mask(uid, grid):
    mask = read_metaimage(real_data(f"labels/lungs/{uid}.mha"))
    return lambda *labels: (
        onto(Volume(np.isin(mask.voxels, labels) * np.uint8(2), mask.affine), grid, 0).voxels > 0
    )


def test_lungs_agree_with_luna16s_masks(lidc_0003):
    uid, _, lungs = lidc_0003
    reference, ours = reference_mask(uid, lungs.labels), lungs.labels.voxels
    theirs = reference(3, 4)
    assert np.mean(ours[theirs] > 0) > 0.95
    assert not lungs.cut_off
    assert np.mean(theirs[ours > 0]) > 0.93
    for label in (RIGHT, LEFT):
        assert max(np.mean(reference(their)[(ours == label) & theirs]) for their in (3, 4)) > 0.98
    assert np.mean(ours[reference(5) & lungs.airway]) == 0
    assert np.mean(lungs.airway[reference(5)]) > 0.5


def test_another_scanner_gives_two_lungs_and_a_trachea():
    lungs = segment_lungs(read_scan(real_data("chest/nlst-101287-toshiba"))[1])
    right, left = (lungs.labels.to_patient(np.argwhere(lungs.labels.voxels == k)) for k in (RIGHT, LEFT))
    trachea = lungs.labels.to_patient(np.argwhere(lungs.airway))
    assert right[:, 0].mean() + 30 < trachea[:, 0].mean() < left[:, 0].mean() - 30
    assert 0.5 < len(left) / len(right) < 1.2
    # Bowel gas would hang below one lung, and the table behind both.
    assert abs(right[:, 2].min() - left[:, 2].min()) < 45
    assert np.ptp(np.vstack([right, left])[:, 1]) < 260
    assert not lungs.cut_off


def test_a_nodule_on_the_pleura_stays_in_the_search(lidc_0003):
    _, scan, lungs = lidc_0003
    center = on_the_pleura(lungs, Side.RIGHT, np.array([-1.0, 0, 0])) + np.array([4, 0, 0])
    parts = segment_lungs(filled(scan, distances_mm(scan, center) < 11)).search_parts()
    assert any(part.at([center])[0] for part in parts)


@pytest.mark.parametrize(
    ("box", "where"),
    [
        (np.s_[:100, :, :], ("top",)),
        (np.s_[50:, :, :], ("bottom",)),
        (np.s_[:, 130:390, 130:390], ("side",)),
    ],
)
def test_lungs_that_leave_the_images_are_cut_off(lidc_0003, box, where):
    lungs = segment_lungs(lidc_0003[1].crop(box))
    assert lungs.cut_off == where
    assert min(lungs.aerated_ml(side) for side in Side) > 1000


def test_a_small_round_field_of_view_cuts_the_lungs_off(lidc_0003):
    scan = lidc_0003[1]
    outside = np.hypot(*(np.indices((512, 512)) - 255.5)) > 140
    lungs = segment_lungs(Volume(np.where(outside, np.int16(-1024), scan.voxels), scan.affine))
    assert "side" in lungs.cut_off
    whole = lidc_0003[2]
    x, y, _ = (whole.labels.to_patient(np.argwhere(whole.aerated)) - scan.to_patient([0, 255.5, 255.5])).T
    within = np.hypot(x, y) < 136 * scan.spacing_mm[1]
    assert lungs.aerated[whole.aerated][within].mean() > 0.97


def test_sides_follow_the_patient_and_not_the_array(lidc_0003):
    _, scan, lungs = lidc_0003
    flip = np.diag([1.0, -1, -1, 1])
    flip[1:3, 3] = 511
    prone = segment_lungs(Volume(np.ascontiguousarray(scan.voxels[:, ::-1, ::-1]), scan.affine @ flip))
    assert np.allclose(bounds_mm(prone.labels), bounds_mm(lungs.labels))
    assert np.mean(prone.labels.voxels == lungs.labels.voxels) > 0.998


@pytest.mark.parametrize("kind", ["air", "tissue", "noise", "gas in tissue"])
def test_what_is_not_lung_is_refused(kind):
    rng = np.random.default_rng(0)
    voxels = rng.normal(
        {"air": -1000, "noise": -400}.get(kind, 40), 400 if kind == "noise" else 15, (60, 128, 128)
    )
    if kind == "gas in tissue":
        voxels[10:50, 30:70, 30:90] -= 1040
    with pytest.raises(NoLungsError):
        segment_lungs(Volume.upright(voxels.astype(np.int16), (0, 0, 0), 2))
