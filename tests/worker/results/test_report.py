"""The web page, in a real browser."""

import io
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.browser import chromium
from tests.needs import program
from tests.worker.results.spheres import REASON, SIXTY, followed, study
from worker.cad.nodule import Change
from worker.results.findings_json import findings_json
from worker.results.html.report import report_html
from worker.results.text.lesions import colour


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens a study's page, which must ask for no other file and raise no error."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("report.html") or faults.append(request.url))

    def show(made):
        html = report_html(made.findings, made.scan, made.images[0], made.lungs)
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert faults == []


def test_the_3d_view_shows_each_nodule_on_its_side_and_turns(show):
    page = show(study())
    assert page.locator("h1").inner_text() == "3 nodules found"
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 300).length") == 1 + 3 * 5
    canvas = page.locator("canvas")

    def across():
        """How far right of the middle nodule 1, in the left lung, is drawn."""
        shot = canvas.screenshot(style="#solid > :not(canvas) { visibility: hidden }")
        pixels = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), float) + 1
        likeness = pixels @ colour(1) / np.linalg.norm(pixels, axis=2) / np.linalg.norm(colour(1))
        return np.argwhere(likeness > 0.97)[:, 1].mean() / pixels.shape[1] - 0.5

    page.get_by_role("button", name="Front").click()
    assert across() > 0.1
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 380, box["y"] + 100, steps=3)
    page.mouse.up()
    assert across() < -0.1
    left, right = (page.locator("#solid b", has_text=letter).bounding_box()["x"] for letter in "LR")
    assert left < right


def test_all_of_sixty_nodules_are_listed_and_ten_pictured(show):
    page = show(study(SIXTY).partly())
    assert (page.locator("tbody tr").count(), page.locator(".nodule").count()) == (60, 10)
    assert REASON in page.inner_text("main")
    assert "50 more" in page.inner_text("main")


def test_the_report_text_is_that_of_findings_json_and_one_click_copies_it(show):
    made = study().with_opacity().with_nodule(3, confidence=0.2)
    page = show(made)
    assert page.locator("h1").inner_text() == "1 opacity, 2 likely nodules and 1 possible nodule found"
    assert (page.locator("td .possible").count(), page.locator("#opacity-A img").count()) == (1, 5)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    page.get_by_text("Copied.").wait_for()
    text = findings_json(made.findings, made.scan)["report_text"]
    expected = f"FINDINGS\n{text['findings']}\n\nIMPRESSION\n{text['impression']}"
    assert page.evaluate("navigator.clipboard.readText()") == expected


def test_it_prints_on_white_with_every_column_and_the_patient_on_each_page(show, tmp_path):
    show(followed(study(), Change.INDETERMINATE)).pdf(path=(pdf := tmp_path / "it.pdf"), format="A4")
    text = subprocess.run([program("pdftotext"), pdf, "-"], capture_output=True, text=True, check=True).stdout
    pages = text.split("\f")[:-1]
    assert 1 < len(pages) <= 5
    assert all("Sphere Test" in page and "ID S1" in page for page in pages)
    assert all(words in pages[0] for words in ("Confidence", "Suspicion", "Change", "Indeterminate"))
    subprocess.run(
        [program("pdftoppm"), "-gray", "-r", "20", "-singlefile", pdf, tmp_path / "page"], check=True
    )
    assert np.median(Image.open(tmp_path / "page.pgm")) > 230


def test_text_from_a_header_stays_text(show):
    name = "<script>throw 1</script> 山田"

    def rename(image):
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 192", name

    reason = "Series </p><script>throw 1</script> is a scout."
    page = show(study([], edit=rename).failed().with_findings(reasons=(reason,)))
    assert page.locator("h1").inner_text() == "Not analysed"
    assert name in page.inner_text("header")
    assert reason in page.inner_text("main")
    assert page.locator("img, canvas, script").count() == 0
