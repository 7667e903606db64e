"""Whatever the grid of the images, marks come back at the same place in the patient."""

import numpy as np
import pytest

from tests.worker.results.reader import Images
from tests.worker.results.spheres import MIDDLE, THREE, errors, of_kind, study
from worker.protocol.identity import ResultType
from worker.results.findings_json import findings_json
from worker.results.pictures.illustrations import illustrate
from worker.results.text.lesions import colour

TILTED = (1, 0, 0, 0, np.cos(0.35), -np.sin(0.35))
GRIDS = {
    "plain": {},
    "reversed and shuffled": {
        "places": range(16, -17, -1),
        "numbers": np.random.default_rng(0).permutation(33).tolist(),
    },
    "prone": {"orientation": (-1, 0, 0, 0, -1, 0)},
    "feet first": {"orientation": (-1, 0, 0, 0, 1, 0)},
    "on its side": {"orientation": (0, 1, 0, -1, 0, 0)},
    "tilted": {"orientation": TILTED},
    "enhanced": {"enhanced": True, "places": range(16, -17, -1)},
    "enhanced, a frame to an object": {"enhanced": "singly"},
    "enhanced and tilted": {"enhanced": True, "orientation": TILTED},
    "oblong pixels, odd matrix": {"shape": (77, 121), "spacing": (1.7, 1.2)},
    "a missing slice": {"places": [place for place in range(-16, 17) if place != 6]},
    "uneven": {"places": [place + 0.3 * (place % 3 == 0) for place in range(-16, 17)]},
}


@pytest.fixture(scope="module", params=GRIDS)
def case(request):
    made = study(**GRIDS[request.param])
    return (
        made,
        made.results({ResultType.SR, ResultType.SEG, ResultType.PR, ResultType.KO}),
        Images(made.images),
    )


def test_objects_are_valid(case, tmp_path):
    assert [errors(each, tmp_path) for each in case[1]] == [[]] * 4


def test_axes_cross_at_the_nodule_and_are_as_long_as_stated(case):
    made, objects, images = case
    normal = np.cross(*np.reshape(made.scan.stack.orientation, (2, 3)))
    for (center, diameter), axes in zip(THREE, images.axes(*of_kind(objects, ResultType.SR)), strict=True):
        assert axes[0][0] == diameter
        for stated, ends in axes:
            assert np.linalg.norm(ends[1] - ends[0]) == pytest.approx(stated, abs=0.051)
            offset = ends.mean(axis=0) - center
            assert abs(offset @ normal) < 2
            assert np.linalg.norm(np.cross(offset, normal)) < 0.01


def test_rings_enclose_each_section_of_the_nodule(case):
    _, objects, images = case
    segments = images.segments(*of_kind(objects, ResultType.SEG))
    for (center, diameter), rings, voxels in zip(
        THREE, images.rings(*of_kind(objects, ResultType.PR)), segments, strict=True
    ):
        assert min(np.linalg.norm(middle - center) for middle, _ in rings) < 2.2
        assert all(diameter / 2 < radius < diameter / 2 + 5 for _, radius in rings)
        assert np.any([np.linalg.norm(voxels - middle, axis=1) < r - 2 for middle, r in rings], axis=0).all()


def test_segment_n_fills_nodule_n(case):
    _, objects, images = case
    for (center, diameter), voxels in zip(
        THREE, images.segments(*of_kind(objects, ResultType.SEG)), strict=True
    ):
        assert np.linalg.norm(voxels.mean(axis=0) - center) < 0.9
        assert diameter / 2 - 1 < np.linalg.norm(voxels - center, axis=1).max() < diameter / 2 + 1


def test_key_images_and_image_numbers_name_the_image_with_the_axes(case):
    made, objects, images = case
    (selection,) = of_kind(objects, ResultType.KO)
    selected = [each.ReferencedSOPSequence[0] for each in selection.ContentSequence[1:]]
    axes = images.axes(*of_kind(objects, ResultType.SR))
    for entry, ((_, ends), _) in zip(findings_json(made.findings, made.scan)["nodules"], axes, strict=True):
        image = entry["image"]
        (reference,) = (
            each
            for each in selected
            if (each.ReferencedSOPInstanceUID, each.get("ReferencedFrameNumber"))
            == (image["sop_instance_uid"], image["frame"])
        )
        corner, right, down = images.to_patient(reference, [0, 0, 1, 0, 0, 1])
        assert np.cross(right - corner, down - corner) @ (ends[0] - corner) == pytest.approx(0, abs=0.01)
        number = images.by_uid[image["sop_instance_uid"]].InstanceNumber
        assert image["number"] == (image["frame"] if len(made.images) == 1 else number)


def test_pictures_put_the_patients_left_on_the_right_and_the_head_or_front_on_top(case):
    made = case[0]
    pictures = illustrate(made.findings, made.scan, made.lungs)

    def seen(picture, number):
        """Where the nodule's colour lies, from the middle of the picture, as (right, down)."""
        place = np.argwhere((np.asarray(picture) == colour(number)).all(axis=2)).mean(axis=0)
        return place[::-1] - picture.width / 2

    for number, (center, _) in enumerate(THREE, 1):
        x, y, z = np.sign(center - MIDDLE)
        views = pictures.views[number]
        assert np.sign(seen(pictures.overview, number)).tolist() == [x, -z]
        assert np.sign(seen(views["whole slice"], number)).tolist() == [x, y]
        for view in views["axial"], views["coronal"], views["sagittal"]:
            right, down = seen(view, number) + view.width / 2
            assert np.hypot(*seen(view, number)) < 22
            assert min(view.getpixel((right + 6, down + 6))) > 190  # the outline goes round something dense


@pytest.mark.parametrize("enhanced", [False, True])
def test_presentation_state_shows_a_lung_window_whatever_each_images_rescale(enhanced):
    made = study(enhanced=enhanced, rescale=lambda place: (1, -1024) if place % 3 else (0.5, -2000))
    (state,) = made.results({ResultType.PR})
    images, covered = Images(made.images), 0
    for window in state.SoftcopyVOILUTSequence:
        for reference in window.ReferencedImageSequence:
            for frame in np.atleast_1d(reference.get("ReferencedFrameNumber", 0)):
                slope, intercept = (
                    images.attribute(reference, "PixelValueTransformationSequence", key, frame)
                    for key in ("RescaleSlope", "RescaleIntercept")
                )
                ends = window.WindowCenter + np.array([-0.5, 0.5]) * window.WindowWidth
                stored = (ends - state.RescaleIntercept) / state.RescaleSlope
                assert stored * slope + intercept == pytest.approx([-1350, 150])
                covered += 1
    assert covered == 33


def test_a_nodule_on_no_received_image_goes_on_the_nearest(tmp_path):
    center = MIDDLE + np.array([34, 0, 10])
    made = study([(center, 4)], places=[place for place in range(-16, 17) if place != 4])
    objects, images = made.results(), Images(made.images)
    (voxels,) = images.segments(*of_kind(objects, ResultType.SEG))
    assert np.abs(voxels.mean(axis=0) - center) == pytest.approx([0, 0, 2.5], abs=0.6)
    assert not any(errors(each, tmp_path) for each in objects)


def test_a_nodule_in_the_corner_of_the_volume_is_marked_within_the_image(tmp_path):
    made = study([(MIDDLE + np.array([69, -69, 40]), 12)])
    objects = made.results()
    coordinates = [
        value
        for each in (*of_kind(objects, ResultType.SR), *of_kind(objects, ResultType.PR))
        for element in each.iterall()
        if element.keyword
        in ("GraphicData", "BoundingBoxTopLeftHandCorner", "BoundingBoxBottomRightHandCorner")
        for value in element.value
    ]
    assert 0 <= min(coordinates) < max(coordinates) <= 96
    assert not any(errors(each, tmp_path) for each in objects)
