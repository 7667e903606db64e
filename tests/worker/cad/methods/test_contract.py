"""What every method must do."""

import numpy as np
import pytest

from dicom_node.demo import phantom
from tests.worker.cad.methods.shapes import ball, painted
from tests.worker.cad.paint import distances_mm, filled
from worker.cad.methods import METHODS, PUBLISHED
from worker.cad.networks import ModelError, Models
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.pipeline import analyse
from worker.protocol import options
from worker.protocol.findings import AnalysisStatus
from worker.results.findings_json import findings_json
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels
from worker.training.evaluation.marking import best_hit, rows


@pytest.fixture(params=METHODS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def cubes(data):
    listed = [cube for cube in Labels(data).cubes("validation") if 7 < cube.nodule[3] < 20]
    return [(cube.nodule, read_cube(cube.path)) for cube in listed[::10]]


@pytest.fixture(scope="module")
def slab():
    """Part of a chest, with one nodule."""
    nodule = phantom.Sphere((-70, 20, 10), 9)
    chest = phantom.thorax([nodule], matrix=256, slices=112)
    middle = round(chest.to_index(nodule.center_mm)[0])
    return nodule, chest.crop(np.s_[middle - 14 : middle + 14, :, :])


def analysed(volume, name):
    images = phantom.datasets(volume)
    stacks = select_series(map(ImageHeader.from_dataset, images)).stacks
    return analyse(stacks, lambda stack: images, options.Options(name))


def test_the_options_offer_every_method():
    assert tuple(METHODS) == options.METHODS


def test_real_nodules_get_ordered_repeatable_chances_and_the_image_is_left_alone(name, cubes, models):
    first = 0
    for nodule, image in cubes:
        before = image.voxels.copy()
        marks = METHODS[name].mark(image, None, models)
        chances = [mark.confidence for mark in marks]
        assert chances == sorted(chances, reverse=True)
        assert all(0 <= mark.confidence <= 1 and 1 < mark.diameter_mm < 60 for mark in marks)
        assert np.array_equal(image.voxels, before)
        first += bool(best_hit(marks[:1], nodule))
    assert first >= 0.6 * len(cubes)
    assert np.array_equal(rows(marks), rows(METHODS[name].mark(image, None, models)))


@pytest.mark.parametrize("shape", [(40, 40, 40), (3, 40, 40), (1, 40, 40)])
@pytest.mark.parametrize("hu", [-850, 30])
def test_a_blank_image_has_no_likely_mark(name, hu, shape, models):
    blank = Volume.upright(np.full(shape, hu, np.int16), (0, 0, 0), 1)
    assert all(mark.confidence < 0.1 for mark in METHODS[name].mark(blank, None, models))


def test_marks_lie_in_patient_coordinates_and_only_in_the_lungs(name, models):
    image = Volume.upright(painted(ball(4, (14, 24, 12)) | ball(4, (34, 24, 38))), (100, -50, 7), 1)
    half = Volume.upright(np.ones((24, 24, 12), bool), (100, -50, 7), 2)
    marks = METHODS[name].mark(image, [half], models)
    assert marks[0].center_mm == pytest.approx((112, -26, 21), abs=2.5)
    assert all(mark.center_mm[0] < 125 for mark in marks)


def test_a_study_names_its_method_and_keeps_its_safeguards(name, slab):
    nodule, chest = slab
    mass_mm = (70, 25, 10)
    analysis = analysed(filled(chest, distances_mm(chest, mass_mm) < 21), name)
    findings = analysis.findings
    assert findings.status == AnalysisStatus.PARTLY_ANALYSED
    assert findings_json(findings)["method"] == name
    assert any(name in note for note in findings.notes) == (name in PUBLISHED)
    assert best_hit(analysis.marks[:5], (*nodule.center_mm, nodule.diameter_mm))
    (mass,) = (found for found in findings.nodules if found.is_mass)
    assert mass.measurements.center_mm == pytest.approx(mass_mm, abs=4)


def test_a_missing_model_is_named(name, tmp_path):
    with pytest.raises(ModelError, match=name if name in PUBLISHED else "screen"):
        METHODS[name].warm_up(Models(tmp_path))
