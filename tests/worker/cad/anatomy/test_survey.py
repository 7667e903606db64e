"""Masses and opacities in the two core chests. LIDC-IDRI-0003 is a patient that no model has learned from."""

import numpy as np
import pytest
from scipy import ndimage

from dicom_node.demo import phantom
from tests.needs import real_data
from tests.worker.cad.paint import distances_mm, filled, lung_of, on_the_pleura
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.anatomy.survey import ChestSurvey, Lesion, survey_chest
from worker.cad.nodule import OpacityKind, Side
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.pipeline import analyse
from worker.protocol.options import Options
from worker.training.data.images import read_scan

NODULE_MM = (72, 77, -190)  # 21 mm, in LIDC-IDRI-0003


@pytest.fixture(scope="module")
def chest(lidc_0003):
    """At 2 mm, which is all that the survey sees."""
    lungs = lidc_0003[2]
    return Volume(lungs.hu, lungs.labels.affine), lungs


def surveyed(scan, models):
    return survey_chest(segment_lungs(scan), models)


def new_lesions(survey):
    return [a for a in survey.lesions if np.linalg.norm(np.subtract(a.center_mm, NODULE_MM)) > 15]


def behind(lung, percent):
    return lung & (np.arange(lung.shape[1])[:, None] > np.percentile(np.nonzero(lung)[1], 100 - percent))


@pytest.mark.parametrize("change", ["nothing", "no contrast", "upper half", "lower half"])
def test_no_organ_is_a_lesion(chest, models, change):
    scan = chest[0]
    scan = {
        "nothing": scan,
        "no contrast": Volume(
            np.where(scan.voxels < 350, scan.voxels.clip(max=50), scan.voxels), scan.affine
        ),
        "upper half": scan.crop(np.s_[90:, :, :]),
        "lower half": scan.crop(np.s_[:90, :, :]),
    }[change]
    survey = surveyed(scan, models)
    assert (new_lesions(survey), survey.airless) == ([], ())


def test_a_low_dose_chest_without_contrast_is_clear(models):
    survey = surveyed(read_scan(real_data("chest/nlst-101287-toshiba"))[1], models)
    assert (survey.lesions, survey.airless) == ((), ())


def test_slices_that_fill_a_gap_are_no_lesion(chest, models):
    scan = chest[0]
    blank = (np.arange(len(scan.voxels)) > 100) & (np.arange(len(scan.voxels)) < 165)
    scan = Volume(np.where(blank[:, None, None], scan.voxels[-1], scan.voxels), scan.affine)
    assert new_lesions(survey_chest(segment_lungs(scan).without_slices(scan, blank), models)) == []


@pytest.mark.parametrize(
    ("side", "direction"),
    [
        (Side.RIGHT, (1, 0, 0)),
        (Side.RIGHT, (0.5, 0, 0.87)),
        (Side.LEFT, (-0.5, 0, 0.87)),
        (Side.RIGHT, (0, 0, 1)),
        (Side.RIGHT, (0, 0, -1)),
        (Side.LEFT, (1, 0, 0)),
    ],
    ids=["hilum", "beside the trachea", "on the aortic arch", "apex", "diaphragm", "chest wall"],
)
def test_a_tumour_that_bites_into_the_lung_is_a_mass(chest, models, side, direction):
    scan, lungs = chest
    direction = np.divide(direction, np.linalg.norm(direction))
    center = on_the_pleura(lungs, side, direction) - 12 * direction
    tumour = (distances_mm(scan, center) < 26) & lung_of(scan, lungs, side)
    (mass,) = new_lesions(surveyed(filled(scan, tumour, hu=45), models))
    assert (mass.kind, mass.side) == (None, side)
    assert np.linalg.norm(mass.center_mm - scan.to_patient(ndimage.center_of_mass(tumour))) < 10
    assert mass.volume_ml == pytest.approx(tumour.sum() * 0.008, rel=0.3)


@pytest.mark.parametrize(("percent", "airless"), [(12, ()), (40, (Side.RIGHT,))])
def test_fluid_at_the_back_is_an_effusion(chest, models, percent, airless):
    scan, lungs = chest
    fluid = behind(lung_of(scan, lungs, Side.RIGHT), percent)
    survey = surveyed(filled(scan, fluid, hu=10), models)
    effusion = survey.opacities([])[0]
    assert (effusion.kind, effusion.side, survey.airless) == (OpacityKind.EFFUSION, Side.RIGHT, airless)
    assert effusion.volume_ml == pytest.approx(fluid.sum() * 0.008, rel=0.35)
    assert effusion.extent.at([effusion.center_mm])[0] == 1


def test_a_tumour_beside_an_effusion_stands_apart(chest, models):
    scan, lungs = chest
    lung = lung_of(scan, lungs, Side.RIGHT)
    fluid = behind(lung, 20)
    center = scan.to_patient(ndimage.center_of_mass(fluid))
    center[1] = scan.to_patient(np.argwhere(fluid).min(axis=0))[1] - 18
    survey = surveyed(filled(filled(scan, distances_mm(scan, center) < 25, hu=55), fluid, hu=10), models)
    assert [lesion.kind for lesion in new_lesions(survey)] == [OpacityKind.EFFUSION, None]
    assert np.linalg.norm(survey.masses[0].center_mm - center) < 10


@pytest.mark.parametrize("side", Side)
def test_a_whole_lung_without_air_is_airless_and_an_opacity(chest, models, side):
    scan, lungs = chest
    survey = surveyed(filled(scan, lung_of(scan, lungs, side)), models)
    assert survey.airless == (side,)
    assert survey.opacities([])[0].side is side
    assert survey.opacities([])[0].volume_ml > 1500


def test_a_lung_that_has_lost_a_lobe_is_small(chest, models):
    scan, lungs = chest
    midline = round(np.median(lungs.divide))
    z, y, x = np.indices(scan.voxels.shape, np.float32, sparse=True)
    narrowed = np.broadcast_arrays(z, y, np.where(x < midline, midline + (x - midline) * 1.35, x))
    voxels = ndimage.map_coordinates(scan.voxels, narrowed, order=0, cval=-1000)
    lungs = segment_lungs(Volume(voxels, scan.affine))
    assert (lungs.shrunken_side, survey_chest(lungs, models).airless) == (Side.RIGHT, ())


@pytest.mark.parametrize(("outlined_mm", "stands"), [(0, True), (8, True), (22, False)])
def test_a_mass_stands_as_an_opacity_unless_an_outline_explains_it(outlined_mm, stands):
    def ball(spacing_mm, radius_mm):
        grid = Volume.upright(np.empty((round(80 / spacing_mm),) * 3), (-40, -40, -40), spacing_mm)
        return Volume((distances_mm(grid, (0, 0, 0)) < radius_mm).astype(np.float32), grid.affine)

    survey = ChestSurvey((Lesion(None, Side.LEFT, 0.9, ball(5, 25)),), ())
    kinds = [opacity.kind for opacity in survey.opacities([ball(1, outlined_mm)])]
    assert kinds == [OpacityKind.INDETERMINATE] * stands


def test_an_effusion_reaches_the_findings(models):
    scan = phantom.thorax((), matrix=128, slices=70)
    fluid = behind(lung_of(scan, segment_lungs(scan), Side.LEFT), 25)
    images = phantom.datasets(filled(scan, fluid, hu=10))
    stacks = select_series(map(ImageHeader.from_dataset, images)).stacks
    findings = analyse(stacks, lambda stack: images, Options()).findings
    assert [(opacity.kind, opacity.side) for opacity in findings.opacities] == [
        (OpacityKind.EFFUSION, Side.LEFT)
    ]
    assert any("left lung holds no air" in reason for reason in findings.reasons)
