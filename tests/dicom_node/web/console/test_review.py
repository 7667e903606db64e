"""A radiologist's work in Chromium, on real CT, with the real node, worker and Orthanc.

Screenshots go to the folder that the variable SCREENSHOTS names, if it is set.
"""

import json
import math
import re
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import Dataset
from scipy import ndimage

from dicom_node.demo import phantom
from tests.peers import wait_until
from tests.reading_room import (
    HTML,
    PATIENCE_MS,
    SCREEN,
    accept_the_rest,
    analysed,
    button,
    choose,
    desk,
    enter,
    greys,
    hospital,
    notice,
    open_study,
    pane,
    photograph,
    press,
    row,
    settle,
    sheet,
    sign,
)
from tests.web import PASSWORD
from tests.worker import pairs
from tests.worker.results import ohif
from tests.worker.results.reader import Images
from tests.worker.results.spheres import errors, of_kind
from tests.worker.results.test_viewer import SHOWS_AN_IMAGE
from worker.cad.volume import Volume
from worker.protocol.identity import DEFAULT_RESULT_TYPES, ResultType

BEACON_HU, BEACON_MM = 3000, (-75, -30, -185)
LIDC_NODULES_MM = (73, 77, -190), (-47, -30, -170), (24, -48, -172), (74, 79, -214)

SEGMENT_LABELS = """() => {
    const [shown] = services.segmentationService.getSegmentations();
    return shown && Object.values(shown.segments).map(each => each.label);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, data):
    with hospital(tmp_path_factory.mktemp("reading"), analysis={"min_confidence": 0.6}) as site:
        yield site


@pytest.fixture
def page(site):
    with desk(site.node, site.browser, site.cookies) as page:
        yield page


def verified(site, study_uid):
    """The objects of the verified result, once they are all in the PACS."""
    wait_until(lambda: site.node.rows("SELECT 1 FROM reviews WHERE state = 'signed'"), 300)
    site.node.wait_for("done", site.studies, 300)
    objects = [each for each in site.pacs.datasets(StudyInstanceUID=study_uid) if each.Modality != "CT"]
    (report,) = (each for each in of_kind(objects, ResultType.SR) if each.VerificationFlag == "VERIFIED")
    issued = report.InstanceCreationDate, report.InstanceCreationTime
    return [each for each in objects if (each.InstanceCreationDate, each.InstanceCreationTime) == issued]


def with_ball(volume, center_mm, diameter_mm, hu):
    middle, reach = volume.to_index(center_mm), diameter_mm / volume.spacing_mm
    part = volume.crop(
        tuple(slice(int(a), int(b) + 2) for a, b in zip(middle - reach, middle + reach, strict=True))
    )
    away_mm = np.linalg.norm(
        part.to_patient(np.moveaxis(np.indices(part.voxels.shape), 0, -1)) - center_mm, axis=-1
    )
    cover = np.clip(diameter_mm / 2 - away_mm + 0.5, 0, 1)
    part.voxels[:] += np.rint(cover * np.maximum(hu - part.voxels, 0)).astype(np.int16)


def scroll_to(page, number, scan="current"):
    """Goes by the arrow keys to an image. In these studies the numbers rise towards the head."""
    facts = pane(page, scan=scan).locator(".facts")
    away = number - int(re.search(r"Image (\d+)", facts.inner_text())[1])
    tens, ones = divmod(abs(away), 10)
    press(
        page, *["PageUp" if away > 0 else "PageDown"] * tens, *["ArrowUp" if away > 0 else "ArrowDown"] * ones
    )
    expect(facts).to_have_text(f"Image {number}")


def in_whole_axial(page, volume, point_mm):
    """Where the large pane shows a place of an upright scan, when it shows all of it."""
    box, (_, rows, columns) = pane(page).bounding_box(), volume.voxels.shape
    _, row, column = volume.to_index(point_mm)
    zoom = min(box["width"] / columns, box["height"] / rows)
    return {
        "x": box["width"] / 2 + zoom * (column - (columns - 1) / 2),
        "y": box["height"] / 2 + zoom * (row - (rows - 1) / 2),
    }


def add_at(page, place, position):
    """Gives the click as it went to the node, and the answer."""
    press(page, "n")
    with page.expect_response("**/measure") as response:
        place.locator("canvas").click(position=position)
    return response.value.request.post_data_json["point_mm"], response.value.json()


@pytest.fixture(scope="module")
def follow_up(site, lidc_0003):
    """LIDC-IDRI-0003 a year after itself. One nodule has gone, one has grown, and one is faint."""
    _, scan, lungs = lidc_0003
    gone, grown, missed = pairs.places(lungs, np.random.default_rng(3), 5, apart_mm=60)[::2][:3]
    then, now = (Volume(np.maximum(scan.voxels, -1024), scan.affine) for _ in range(2))
    with_ball(then, gone, 8, 30)
    with_ball(then, grown, 7, 30)
    with_ball(now, grown, 10, 30)
    with_ball(now, missed, 5, -650)
    moved = then.affine.copy()
    moved[:3, 3] += (15, -40, 260)
    patient = {"PatientID": "LIDC-IDRI-0003", "PatientName": "Example^Follow-up", "PatientSex": "F"}
    patient |= {"StudyDescription": "CT chest", "PatientBirthDate": "19630412", "PatientAge": ""}
    site.pacs.store(phantom.datasets(Volume(then.voxels, moved), seed=1, StudyDate="20250110", **patient))
    images = phantom.datasets(now, seed=2, StudyDate="20260112", AccessionNumber="A 77/1", **patient)
    site.pacs.store(images)
    return SimpleNamespace(id=analysed(site, images), images=images, volume=now, grown=grown, missed=missed)


@pytest.mark.timeout(900)  # two analyses, a signing and OHIF
def test_a_review_with_each_kind_of_change_reaches_the_pacs_verified_and_opens_in_ohif(
    site, follow_up, tmp_path
):
    with desk(site.node, site.browser) as page:
        page.goto("/review?accession=A+77%2F1")
        page.get_by_label("Name").fill("reader")
        page.get_by_label("Password").fill(PASSWORD)
        button(page, "Log in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Example, Follow-up")
        settle(page)
        expect(pane(page, scan="prior")).to_contain_text("Prior · 2025-01-10")
        expect(pane(page, scan="prior").locator(".facts")).to_have_text(
            pane(page).locator(".facts").inner_text()
        )
        draft = sheet(page, follow_up.id)["draft"]

        def mark_at(place_mm):
            (found,) = (m for m in draft["marks"] if math.dist(m["nodule"]["center_mm"], place_mm) < 5)
            return found

        grown, large, false, node, hazy = map(mark_at, [follow_up.grown, *LIDC_NODULES_MM])
        assert all(math.dist(each["nodule"]["center_mm"], follow_up.missed) > 5 for each in draft["marks"])

        row(page, grown["id"]).click()
        press(page, "a")
        row(page, large["id"]).click()
        settle(page)
        photograph(page, "review")
        press(page, "r")
        expect(page.locator("#report")).not_to_contain_text(f"{large['nodule']['long_mm']} x")
        expect(row(page, large["id"])).to_have_attribute("aria-current", "false")
        press(page, "u")
        expect(row(page, large["id"])).to_have_attribute("aria-current", "true")
        expect(page.locator("#report")).to_contain_text(f"{large['nodule']['long_mm']} x")
        enter(page, "Long axis, mm", 27)
        enter(page, "Short axis, mm", 19.5)
        choose(page, "Lobe", "LUL")
        choose(page, "Match in the prior", "new")
        press(page, "a")

        row(page, false["id"]).click()
        press(page, "r")
        row(page, node["id"]).click()
        page.get_by_label("Lymph node").check()
        press(page, "a")
        row(page, hazy["id"]).click()
        choose(page, "Texture", "part-solid")
        press(page, "a")
        expect(page.locator("#blockers")).to_contain_text("give the size of its solid part")
        row(page, hazy["id"]).click()
        enter(page, "Solid part, long, mm", 4)
        expect(page.locator("#blockers")).to_be_hidden()

        scroll_to(page, round(follow_up.volume.to_index(follow_up.missed)[0]) + 1)
        _, answer = add_at(page, pane(page), in_whole_axial(page, follow_up.volume, follow_up.missed))
        assert answer["id"], answer
        expect(page.locator("#toast")).to_contain_text("Added: RLL")
        expect(row(page, answer["id"])).to_have_attribute("aria-current", "true")

        choose(page, "Guideline", "lung-rads")
        choose(page, "Emphysema", "true")
        enter(page, "Age", 71)
        enter(page, "Other significant finding (S)", "Coronary calcium <severe>")
        row(page, grown["id"]).click()
        page.get_by_label("Suspicious (4X)").check()
        press(page, "a")
        expect(page.locator("#advice")).to_contain_text("Lung-RADS v2022: 4X S")
        (gone,) = (each["id"] for each in draft["priors"] if each["is_absent"])
        row(page, gone).click()
        press(page, "r")

        shown = page.locator("#report-text").inner_text()
        page.reload()
        expect(page.locator("#report-text")).to_have_text(shown, use_inner_text=True)
        accept_the_rest(page)
        before = sheet(page, follow_up.id)["draft"]["findings"]
        sign(page)
        expect(notice(page, "signed")).to_contain_text("Signed by reader")
        expect(button(page, "Reject")).to_be_disabled()
        photograph(page, "signed")
        assert f"/review/{follow_up.id}" in page.url  # beside the PACS, which shows this patient

    study_uid = follow_up.images[0].StudyInstanceUID
    objects, images = verified(site, study_uid), Images(follow_up.images)
    assert {ResultType.of(each.SOPClassUID) for each in objects} == DEFAULT_RESULT_TYPES
    assert [error for each in objects for error in errors(each, tmp_path)] == []
    ((report,), (segmentation,)) = of_kind(objects, ResultType.SR), of_kind(objects, ResultType.SEG)
    assert report.VerifyingObserverSequence[0].VerifyingObserverName.family_name == "reader"
    axes, centres = images.axes(report), [voxels.mean(axis=0) for voxels in images.segments(segmentation)]
    assert len(axes) == len(centres) == len(draft["marks"]) == len(before["nodules"])

    def at(place_mm):
        return [n for n, centre in enumerate(centres) if math.dist(centre, place_mm) < 5]

    assert not at(false["nodule"]["center_mm"])
    assert len(at(follow_up.missed)) == 1
    assert [stated for stated, _ in axes[at(large["nodule"]["center_mm"])[0]]] == [27, 19.5]
    signed = {each["mark"]: each for each in before["nodules"]}
    assert (signed[large["id"]]["lobe"], signed[large["id"]]["change"]) == ("LUL", "new")
    assert (signed[hazy["id"]]["texture"], signed[hazy["id"]]["solid_part_mm"]) == ("part-solid", 4)
    assert (signed[node["id"]]["calls"], signed[grown["id"]]["calls"]) == (["lymph_node"], ["suspicious"])
    assert before["review"]["brock"].items() >= {"age_years": 71, "emphysema": True}.items()
    (stored,) = site.node.rows(
        "SELECT findings FROM results WHERE state = 'current' AND study_id = ?", follow_up.id
    )
    assert json.loads(stored["findings"])["nodules"] == before["nodules"]
    assert json.loads(stored["findings"])["report_text"] == before["report_text"]

    with ohif.serving(ohif.distribution(), site.pacs) as url, site.browser.new_page(viewport=SCREEN) as page:
        faults = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.goto(f"{url}/viewer?StudyInstanceUIDs={study_uid}")
        page.wait_for_function(SHOWS_AN_IMAGE, polling=250)
        page.get_by_text(report.SeriesDescription).dblclick()
        page.locator("[data-cy=yes-hydrate-btn]").click()
        page.wait_for_function("services.measurementService.getMeasurements().length", polling=250)
        listed = page.evaluate("services.measurementService.getMeasurements().map(each => each.points)")
        np.testing.assert_allclose(listed, [[*long, *short] for (_, long), (_, short) in axes], atol=0.01)
        page.get_by_text(segmentation.SeriesDescription).dblclick()
        page.locator("[data-cy=yes-hydrate-btn]").click()
        labels = page.wait_for_function(SEGMENT_LABELS, polling=250).json_value()
        assert labels == [each.SegmentLabel for each in segmentation.SegmentSequence]
        photograph(page, "ohif")
        assert faults == []


def prone(volume):
    """As a scanner stores it when the patient lies face down: the image is upside down and mirrored."""
    flip = np.diag([1.0, -1, -1, 1])
    flip[1:3, 3] = np.array(volume.voxels.shape[1:]) - 1
    return Volume(volume.voxels[:, ::-1, ::-1].copy(), volume.affine @ flip)


def tilted(volume, degrees=20):
    """As a gantry that is tilted cuts it, with pixels that are not square."""
    affine, shape = volume.affine.copy(), np.array(volume.voxels.shape)
    angle, middle_mm = math.radians(degrees), volume.to_patient((shape - 1) / 2)
    affine[:3, 1] = 1.2 * volume.spacing_mm[1] * np.array([0, math.cos(angle), -math.sin(angle)])
    affine[:3, 3] = middle_mm - affine[:3, :3] @ (shape - 1) / 2
    to_source = np.linalg.inv(volume.affine) @ affine
    return Volume(ndimage.affine_transform(volume.voxels, to_source, order=0, mode="nearest"), affine)


def brightest(place):
    """The middle of the one bright spot in a pane."""
    grey = greys(place).astype(float)
    grey[: grey.shape[0] // 12] = grey[-grey.shape[0] // 12 :] = 0  # the scale bar
    spots, count = ndimage.label(grey > 0.3 * grey.max())
    assert count == 1
    y, x = ndimage.center_of_mass(grey, spots, 1)
    return {"x": x + 0.5, "y": y + 0.5}


@pytest.mark.parametrize("pose", [prone, tilted])
def test_a_click_in_each_plane_lands_on_the_voxel_that_is_shown_there(site, page, lidc_0003, pose):
    scan = lidc_0003[1]
    volume = pose(Volume(scan.voxels[:, ::2, ::2].clip(-1024, 1200), scan.affine @ np.diag([1, 2, 2, 1])))
    beacon = tuple(np.rint(volume.to_index(BEACON_MM)).astype(int))
    volume.voxels[beacon] = BEACON_HU
    images = phantom.datasets(volume, seed=3 + (pose is tilted), PatientName=HTML, StudyDescription=HTML)
    reference = Dataset()
    reference.ReferencedSOPClassUID = images[0].SOPClassUID
    reference.ReferencedSOPInstanceUID = images[beacon[0]].SOPInstanceUID
    (beacon_mm,) = Images(images).to_patient(reference, np.array(beacon[:0:-1]) + 0.5)

    open_study(page, analysed(site, images))
    expect(page.get_by_role("heading", level=1)).to_have_text(HTML)
    expect(page.locator("main img")).to_have_count(0)
    scroll_to(page, beacon[0] + 1)
    photograph(page, pose.__name__)
    press(page, "o")
    page.mouse.move(300, 110)  # to a window in which all but the beacon is black
    page.mouse.down(button="right")
    page.mouse.move(300, 840)
    page.mouse.up(button="right")
    expect(page.locator("#window")).to_have_text("W 1500 L 2000")
    settle(page)
    pane(page).locator("canvas").click(position=brightest(pane(page)))

    # It lies to the patient's right, towards the front and the head: so left of the middle and above it.
    for key, plane, letters in ("1", "axial", "RALP"), ("2", "coronal", "RHLF"), ("3", "sagittal", "AHPF"):
        press(page, key)
        place = pane(page, plane)
        spot, box = brightest(place), place.bounding_box()
        expect(place.locator(".letter")).to_have_text(list(letters))
        assert spot["x"] < box["width"] / 2 and spot["y"] < box["height"] / 2
        clicked_mm, answer = add_at(page, place, spot)
        np.testing.assert_allclose(clicked_mm, beacon_mm, atol=0.01)
        if answer["id"]:
            expect(row(page, answer["id"])).to_be_visible()
            press(page, "u")
        else:
            button(page, "Add nothing").click()
