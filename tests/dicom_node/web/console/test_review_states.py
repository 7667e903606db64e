"""What the reader's pages say and do when things are not straightforward, in Chromium.

The node keeps no images, so each study is fetched from Orthanc when it is opened.
"""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage

from dicom_node.demo import phantom
from tests.peers import wait_until
from tests.reading_room import (
    HTML,
    accept_the_rest,
    administer,
    analysed,
    button,
    choose,
    desk,
    enrol,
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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with hospital(tmp_path_factory.mktemp("states"), keep_days=0) as site:
        yield site


@pytest.fixture(scope="module")
def studies(site):
    """Two patients under one accession number. The second has an effusion, and slices are missing."""
    chest = phantom.thorax(matrix=192, slices=112)
    whole = phantom.datasets(chest, seed=1, AccessionNumber="TWICE", PatientName="Whole^Lungs")
    x, y, z = np.moveaxis(chest.to_patient(np.moveaxis(np.indices(chest.voxels.shape), 0, -1)), -1, 0)
    chest.voxels[(x > 20) & (x < 135) & (y > 30) & (y < 85) & (z < -10) & (chest.voxels < -300)] = 10
    sick = phantom.datasets(chest, seed=2, AccessionNumber="TWICE", PatientName=HTML, StudyDescription=HTML)
    del sick[84:92]
    site.pacs.store(whole + sick)
    found = SimpleNamespace(whole=analysed(site, whole), sick=analysed(site, sick))
    wait_until(lambda: len(site.node.rows("SELECT 1 FROM studies WHERE files_removed_at")) == 2)
    return found


@pytest.fixture
def page(site, studies):
    with desk(site.node, site.browser, site.cookies) as page:
        yield page


def test_a_link_opens_the_one_study_that_it_names_and_never_guesses(site, studies, page):
    page.goto("/review?accession=TWICE")
    expect(page.locator("tbody .name")).to_have_text([HTML, "Whole, Lungs"])
    photograph(page, "choice")
    assert page.goto("/review?accession=<b>NONE").status == 404
    expect(page.locator("main")).to_contain_text("No study with the accession number <b>NONE is here")
    (study,) = site.node.rows("SELECT uid FROM studies WHERE id = ?", studies.whole)
    page.goto(f"/review?study_uid={study['uid']}")
    expect(page.get_by_role("heading", level=1)).to_have_text("Whole, Lungs")


def test_removed_images_are_fetched_again_and_what_was_not_seen_is_plain(site, studies, page):
    site.pacs.stop()
    page.goto(f"/review/{studies.sick}")
    expect(notice(page, "obstacle")).to_contain_text("PACS")
    expect(pane(page)).to_contain_text("These images cannot be shown")
    expect(button(page, "Accept")).to_be_disabled()
    photograph(page, "no-images")
    site.pacs.start()
    button(page, "Try again").click()
    expect(button(page, "Accept")).to_be_enabled()
    settle(page)
    expect(notice(page, "partly")).to_contain_text("Partly analysed.")
    expect(notice(page, "opacities")).to_be_visible()
    row(page, "A").click()
    choose(page, "Kind", "indeterminate")
    expect(page.locator("#report-text")).to_contain_text(re.compile("Opacity A: .*indeterminate"))
    press(page, "2", "t")
    photograph(page, "partly")
    press(page, "1", *["PageUp"] * 12, *["PageDown"] * 2, *["ArrowDown"] * 3)
    expect(pane(page)).to_contain_text("This scan has no image here")
    assert np.median(greys(pane(page))) == 0
    expect(page.locator("main img")).to_have_count(0)


def test_the_wheel_reaches_each_slice_and_the_window_slab_and_outlines_change_the_picture(studies, page):
    open_study(page, studies.whole)
    place = pane(page)
    lung = greys(place)
    press(page, "m")
    expect(place.locator(".facts")).to_contain_text("MIP")
    assert (greys(place) < lung).mean() < 0.002 < 0.1 < (greys(place) > lung).mean()
    photograph(page, "mip")
    press(page, "m", "t")
    assert greys(place).mean() < 0.6 * lung.mean()
    press(page, "l", "o")
    assert (greys(place) > 0).sum() > (lung > 0).sum()
    press(page, *["PageUp"] * 12)
    place.hover()
    for number in range(112, 108, -1):
        expect(place.locator(".facts")).to_have_text(f"Image {number}")
        page.mouse.wheel(0, 100)
    press(page, *["PageDown"] * 12)
    expect(place.locator(".facts")).to_have_text("Image 1")
    press(page, "c", "o")
    assert np.array_equal(greys(place), lung)


@pytest.mark.parametrize(("key", "plane"), [("1", "axial"), ("2", "coronal")])
def test_the_ruler_measures_a_sphere_truly_after_a_zoom_and_a_pan(studies, page, key, plane):
    page.add_init_script(
        "window.written = []; const { fillText } = CanvasRenderingContext2D.prototype;"
        "CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {"
        "  written.push(text); fillText.call(this, text, ...rest); };"
    )
    open_study(page, studies.whole)
    press(page, key, "z", "o")
    box = pane(page, plane).bounding_box()

    def drag(start, end):
        page.mouse.move(box["x"] + start[0], box["y"] + start[1])
        page.mouse.down()
        page.mouse.move(box["x"] + end[0], box["y"] + end[1], steps=3)
        page.mouse.up()
        settle(page)

    def sphere(x, y):
        """The rows and columns of the dense piece at a place."""
        pieces, _ = ndimage.label(ndimage.minimum_filter(greys(pane(page, plane)), 3) > 160)
        return ndimage.find_objects((pieces == pieces[y, x]).astype(int))[0]

    x, y = round(box["width"] / 2), round(box["height"] / 2)
    height = np.ptp(np.r_[sphere(x, y)[0]])
    page.mouse.move(box["x"] + x, box["y"] + y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.keyboard.up("Control")
    settle(page)
    drag((x, y), (x + 120, y - 100))
    rows, columns = sphere(x + 120, y - 100)
    assert rows.stop - rows.start == pytest.approx(height * np.exp(0.6), rel=0.1)
    press(page, "d")
    for start, end in [(rows.start, rows.stop), (columns.start, columns.stop)]:
        drag((20, 20), (20 + end - start, 20))
        measured = page.evaluate("written.findLast((text) => /\\.\\d mm$/.test(text))")
        assert float(measured.split()[0]) == pytest.approx(phantom.NODULES[0].diameter_mm, abs=1.5)


def test_a_user_who_is_no_reader_can_look_on_a_small_screen_and_change_nothing(site, studies):
    cookies = enrol(site.node, site.browser, "visitor", "read-only")
    with desk(site.node, site.browser, cookies, viewport={"width": 768, "height": 1024}) as page:
        open_study(page, studies.whole)
        expect(notice(page, "role")).to_be_visible()
        press(page, "a", "n", "s")
        expect(page.locator("#marks [data-state=accepted], dialog[open]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 768
        photograph(page, "tablet")


def test_a_change_waits_out_an_outage_and_a_lost_answer_and_one_that_is_refused_is_named(studies, page):
    open_study(page, studies.whole)
    url = f"**/api/studies/{studies.whole}/review"
    page.route(url, lambda route: route.abort())
    page.route(url, lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("a")
    page.keyboard.press("r")
    expect(notice(page, "outage")).to_contain_text("Your changes are not saved yet")
    photograph(page, "outage")
    page.unroute(url)
    expect(page.locator("#saved")).to_have_text("Saved, not signed")
    assert [each["verdict"] for each in sheet(page, studies.whole)["draft"]["marks"][:2]] == [
        "accepted",
        "rejected",
    ]
    enter(page, "Long axis, mm", 900)
    expect(page.locator("#toast")).to_contain_text("Long axis, mm: ")
    expect(page.get_by_label("Long axis, mm")).not_to_have_value("900")


def test_a_new_analysis_is_shown_and_takes_no_verdict_that_was_meant_for_the_old_one(site, studies, page):
    open_study(page, studies.whole)
    old = sheet(page, studies.whole)["result_id"]
    page.route("**/review{,/open}", lambda route: route.abort())
    page.keyboard.press("a")
    expect(notice(page, "outage")).to_be_visible()
    administer(site.node, f"/studies/{studies.whole}/analyse")
    wait_until(lambda: sheet(page, studies.whole)["result_id"] not in (old, None), 120)
    page.unroute("**/review{,/open}")
    expect(page.locator("#toast")).to_contain_text(re.compile("The study has changed.* was not saved"))
    expect(page.locator("#progress")).to_have_text("3 to decide")


def test_two_readers_cannot_overwrite_each_other(site, studies, page):
    open_study(page, studies.whole)
    row(page, "1").click()
    press(page, "a")
    with desk(site.node, site.browser, enrol(site.node, site.browser, "colleague")) as other:
        other.goto("/worklist")
        expect(other.locator("tbody tr", has_text="Whole")).to_contain_text("With reader")
        photograph(other, "worklist")
        open_study(other, studies.whole)
        expect(notice(other, "held")).to_contain_text("reader is reviewing this study")
        expect(button(other, "Accept")).to_be_disabled()
        page.route("**/open", lambda route: route.abort())  # so that this page does not hear of it in time
        button(other, "Take over").click()
        expect(button(other, "Accept")).to_be_enabled()
        row(page, "1").click()
        page.keyboard.press("r")
        expect(notice(page, "refusal")).to_contain_text("colleague has this study open")
        page.unroute("**/open")
        expect(notice(page, "held")).to_contain_text("colleague")
        expect(row(page, "1")).to_have_attribute("data-state", "accepted")
        photograph(page, "conflict")
        other.goto("/worklist")
        wait_until(lambda: not sheet(page, studies.whole)["held_by"])


def test_signing_needs_every_verdict_and_leads_to_the_next_study(studies, page):
    open_study(page, studies.whole)
    press(page, "s")
    expect(page.locator("#toast")).to_contain_text("has no verdict")
    accept_the_rest(page)
    press(page, "n")
    pane(page).locator("canvas").click(position={"x": 30, "y": 400})
    page.get_by_label("Diameter, mm").fill("7")
    photograph(page, "ball")
    button(page, "Add a ball").click()
    expect(page.locator("#marks [aria-current=true]")).to_contain_text("Added by a reader")
    press(page, "u")
    sign(page)
    expect(page.get_by_role("heading", level=1)).to_have_text(HTML)
    expect(page.locator("#toast")).to_have_text("The study of Whole, Lungs is signed.")

    open_study(page, studies.whole)
    press(page, "r")
    assert sheet(page, studies.whole)["state"] == "signed"
    button(page, "Amend").click()
    press(page, "r")
    expect(notice(page, "notice")).to_contain_text("not signed")
    button(page, "Let it stand").click()
    button(page, "Drop it").click()
    expect(row(page, "1")).to_have_attribute("data-state", "accepted")
