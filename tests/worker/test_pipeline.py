import numpy as np
import pytest

from dicom_node.demo import phantom
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.pipeline import analyse
from worker.protocol.findings import AnalysisStatus
from worker.protocol.options import Options


@pytest.fixture(scope="module")
def chest():
    return phantom.thorax(matrix=256, slices=112)


def analysed(*series):
    """With the series tried in the order given."""
    stacks = [select_series(map(ImageHeader.from_dataset, images)).stacks[0] for images in series]
    by_uid = {images[0].SeriesInstanceUID: images for images in series}
    return analyse(stacks, lambda stack: by_uid[stack.series_uid], Options())


def test_a_series_that_cuts_the_lungs_off_gives_way_to_one_that_does_not(chest):
    cut, whole = phantom.datasets(chest.crop(np.s_[:70, :, :])), phantom.datasets(chest, series=2)
    analysis = analysed(cut, whole)
    assert (analysis.findings.status, analysis.covers_lungs) == (AnalysisStatus.ANALYSED, True)
    assert analysis.findings.series_uid == whole[0].SeriesInstanceUID
    found = sorted(nodule.measurements.center_mm for nodule in analysis.findings.nodules)
    assert np.allclose(found, sorted(sphere.center_mm for sphere in phantom.NODULES), atol=1)


def test_if_every_series_is_cut_off_the_fullest_is_partly_analysed(chest):
    small = phantom.datasets(chest.crop(np.s_[60:, :, :]))
    large = phantom.datasets(chest.crop(np.s_[:70, :, :]), series=2)
    findings = analysed(small, large).findings
    assert (findings.status, findings.series_uid) == (
        AnalysisStatus.PARTLY_ANALYSED,
        large[0].SeriesInstanceUID,
    )
    assert findings.reasons == ("The top of the lungs lies above the images and was not analysed.",)


def test_no_lung_and_unreadable_pixels_are_never_a_clean_scan(chest):
    solid = phantom.datasets(Volume(np.maximum(chest.voxels, 0), chest.affine))
    broken = phantom.datasets(chest, series=2)
    for image in broken:
        image.PixelData = image.PixelData[:100]
    analysis = analysed(solid, broken)
    assert analysis.findings.status == AnalysisStatus.NOT_ANALYSED
    no_lung, unreadable = analysis.findings.reasons
    assert "no lung" in no_lung
    assert unreadable.startswith("Series 2: ") and "truncated" in unreadable
    assert analysis.source.StudyInstanceUID == solid[0].StudyInstanceUID
