"""The pixel checks, on a real chest at a quarter of its matrix."""

import numpy as np
import pytest
from scipy import ndimage

from dicom_node.demo.phantom import datasets, thorax
from tests.worker.intake.encodings import parsed, store, to_bytes, values
from worker.cad.volume import Volume
from worker.intake.blank_patches import has_blank_patch
from worker.intake.coverage import load_checked_scan, load_covering_series
from worker.intake.header import ImageHeader
from worker.intake.hounsfield import preview
from worker.intake.scan import LoadError
from worker.intake.selection import select_series


@pytest.fixture(scope="module")
def chest(lidc_0003):
    _, scan, _ = lidc_0003
    return Volume(scan.voxels[:, ::4, ::4], scan.affine * (1, 4, 4, 1))


@pytest.fixture(scope="module")
def files(chest):
    return [to_bytes(image) for image in datasets(chest)]


@pytest.fixture(scope="module")
def stack(files):
    return select_series(map(ImageHeader.from_dataset, parsed(files))).stacks[0]


def changed(files, indices, change):
    images = parsed(files)
    for k in indices:
        store(images[k], change(values(images[k])))
    return images


def dropped(scan):
    kept = set(scan.stack.instances)
    return [k for k, sop_uid in enumerate(scan.candidate.instances) if sop_uid not in kept]


def test_a_real_chest_passes_untouched(chest, files, stack):
    scan = load_checked_scan(stack, parsed(files))
    assert scan.stack == stack and (scan.volume.voxels == chest.voxels).all()


@pytest.mark.parametrize("change", [lambda hu: hu - 120, lambda hu: hu * 2], ids=["too low", "doubled"])
def test_a_part_with_another_rescale_is_dropped(files, stack, change):
    scan = load_checked_scan(stack, changed(files, range(90, 140), change))
    assert dropped(scan) == list(range(90, 140)) and "not Hounsfield units" in scan.stack.notes[0]


DAMAGE = {
    "air": lambda hu: hu * 0 - 1000,
    "water inside the padding": lambda hu: np.where(hu > -1024, 0, hu),
    "noise": lambda hu: np.random.default_rng(int(abs(hu.sum()))).integers(-1024, 3071, hu.shape),
    "half written": lambda hu: np.where(np.arange(len(hu))[:, None] < len(hu) // 2, hu, -1024),
    "upside down": lambda hu: hu[::-1],
    "intercept lost": lambda hu: hu + 1024,
    "shifted": lambda hu: np.roll(hu, 20, axis=1),
}


@pytest.mark.parametrize("name", DAMAGE)
@pytest.mark.parametrize("indices", [[70], [0, 139], [*range(40, 52), 90]], ids=["one", "ends", "run"])
def test_bad_slices_are_dropped_and_no_others(files, stack, name, indices):
    scan = load_checked_scan(stack, changed(files, indices, DAMAGE[name]))
    assert dropped(scan) == indices
    assert bool(scan.stack.reasons) == (0 not in indices) and "cannot be used" in scan.stack.notes[0]


@pytest.mark.parametrize("hu", [-1024, -850, 0])
def test_a_blanked_patch_of_lung_is_named(files, stack, hu):
    def patch(image):
        image[62:70, 38:46] = hu
        return image

    scan = load_checked_scan(stack, changed(files, range(70, 76), patch))
    assert not dropped(scan) and "blanked out" in scan.stack.reasons[0]


def test_a_drawn_chest_without_noise_has_no_blanked_patch():
    drawn = thorax(matrix=128, slices=20).voxels
    levels = np.array([-1000, -850, -100, 40, 400], np.int16)
    flat = levels[np.digitize(ndimage.median_filter(drawn, (1, 3, 3)), [-930, -500, -30, 200])]
    assert not any(has_blank_patch(preview(image)) for image in flat)


def test_every_other_slice_blank(files, stack):
    scan = load_checked_scan(stack, changed(files, range(1, 139, 2), DAMAGE["air"]))
    assert dropped(scan) == list(range(1, 139, 2)) and scan.stack.reasons


def test_a_frozen_image_counts_once(chest, files, stack):
    scan = load_checked_scan(stack, changed(files, range(61, 70), lambda hu: chest.voxels[60]))
    assert dropped(scan) == list(range(61, 70)) and "repeats" in scan.stack.notes[0]


def test_a_second_half_that_does_not_continue_the_first_is_named(files, stack):
    scan = load_checked_scan(stack, changed(files, range(70, 140), DAMAGE["shifted"]))
    assert not dropped(scan) and "changes abruptly" in scan.stack.reasons[0]


def test_shuffled_positions_are_refused(chest, files, stack):
    shuffled = iter(np.random.default_rng(0).permutation(chest.voxels))
    with pytest.raises(LoadError, match="positions cannot be right"):
        load_checked_scan(stack, changed(files, range(140), lambda hu: next(shuffled)))


def test_coarse_rounding_is_no_projection(files, stack):
    scan = load_checked_scan(stack, changed(files, range(140), lambda hu: hu // 64 * 64 + 32))
    assert not scan.stack.reasons


def covering(*series):
    images = [image for each in series for image in each]
    stacks = select_series(map(ImageHeader.from_dataset, images)).stacks
    return load_covering_series(stacks, lambda stack: images, lambda stage: None)[0].stack


def test_blank_slices_at_an_end_count_only_where_lung_may_go_on(lidc_0003, files):
    _, scan, lungs = lidc_0003
    apex = round(scan.to_index(lungs.labels.to_patient(np.argwhere(lungs.aerated)[-1]))[0])
    assert not covering(changed(files, range(3), DAMAGE["air"])).reasons
    assert "at an end" in covering(changed(files, range(apex - 1, 140), DAMAGE["air"])).reasons[0]


def test_an_unlabelled_expiration_is_noted_and_gives_way_to_a_full_breath(chest):
    exhaled = np.where((chest.voxels > -950) & (chest.voxels < -400), chest.voxels + 200, chest.voxels)
    expiration = datasets(Volume(exhaled, chest.affine * (0.85, 1, 1, 1)), SliceThickness=2.5)
    assert "unusually dense" in covering(expiration).notes[0]
    assert covering(expiration, datasets(chest, series=2)).series_number == 2
