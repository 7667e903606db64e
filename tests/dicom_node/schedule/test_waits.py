"""No wait depends on the system clock, and none is kept that cannot bring a better answer."""

import io
import zipfile
from dataclasses import replace

import pytest

from dicom_node.schedule import actions
from tests import cheap
from tests.cheap import series
from tests.peers import encoded
from tests.web import Web
from worker.protocol.findings import AnalysisStatus

STEPS = [-3600, 3600]


@pytest.mark.parametrize("step_seconds", STEPS)
def test_a_study_that_comes_after_the_clock_was_stepped_waits_as_long_as_any(rig, step_seconds):
    rig.wait(10)
    rig.clock.step_seconds = step_seconds
    rig.send(series())
    rig.wait(5)
    assert (rig.study["state"], rig.study["delivery_seconds"], rig.health) == ("done", 5, ("healthy",))
    assert rig.study["delivered_at"] == rig.clock.time()


@pytest.mark.parametrize("step_seconds", STEPS)
def test_a_step_neither_shortens_nor_lengthens_a_wait_a_lease_or_a_retry(rig, step_seconds):
    rig.working = rig.pacs.up = False
    rig.send(series(spacing_mm=5))
    rig.wait(1)
    job = rig.claim()
    rig.clock.step_seconds += step_seconds
    rig.wait(20)
    rig.finish(job)
    rig.wait(98)
    assert rig.study["state"] == "holding"
    rig.wait(10)
    assert rig.study["state"] == "delivering"
    rig.clock.step_seconds += step_seconds
    rig.pacs.up = True
    rig.wait(32)
    assert rig.study["state"] == "done"


def test_a_clock_that_was_set_back_while_the_node_was_down_holds_nothing_up(rig):
    rig.pacs.up = False
    rig.send(series(spacing_mm=5))
    rig.wait(130)
    rig.send(series(spacing_mm=5))
    rig.clock.step_seconds, rig.pacs.up = -86400, True
    rig.restart()
    rig.wait(125)
    assert len(rig.pacs.objects) == 2
    rig.act(actions.analyse_again, "admin")
    rig.wait(1)
    assert len(rig.pacs.reports) == 3


def test_a_whole_thin_series_with_an_airless_lobe_gets_the_short_wait(make_rig):
    def analyse(*arguments):
        analysis = cheap.analyse(*arguments)
        partly = {
            "status": AnalysisStatus.PARTLY_ANALYSED,
            "reasons": ("The left lung holds too little air.",),
        }
        return replace(analysis, findings=replace(analysis.findings, **partly))

    rig = make_rig(analyse=analyse)
    rig.send(series())
    rig.wait(5)
    assert (rig.study["state"], rig.study["outcome"]) == ("done", "partly-analysed")


def test_an_uploaded_archive_of_thick_slices_waits_for_nothing(rig):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for image in series(spacing_mm=3):
            archive.writestr(image.SOPInstanceUID, encoded(image))
    Web(rig).admin.post("/api/studies", content=file.getvalue()).raise_for_status()
    rig.wait(0.5)
    assert rig.study["state"] == "done"


def test_a_finished_upload_of_thick_slices_waits_for_nothing_until_another_image_comes(rig):
    web, images = Web(rig), series(spacing_mm=3)
    rig.send(images[:-1])
    web.admin.post("/api/studies", content=encoded(images[-1])).raise_for_status()
    rig.wait(10)
    assert rig.study["state"] == "holding"
    web.post("/api/studies/1/complete")
    rig.wait(0.5)
    assert rig.study["state"] == "done"
    rig.send(series(rig.study["uid"], spacing_mm=2.5, number=3)[:60])
    rig.wait(100)
    assert len(rig.findings) == 1
