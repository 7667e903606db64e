"""The page that `analyze` writes, as it is opened on a desktop and on a phone, and printed from either."""

import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.demo.phantom import datasets
from tests.browser import chromium
from tests.console import SCREENS, photograph, visit
from tests.needs import program
from tests.peers import save
from tests.worker.results.spheres import followed, study
from worker.cad.nodule import Change
from worker.cad.volume import Volume
from worker.results.html.report import report_html


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("reports"), followed(study(), Change.INDETERMINATE)
    html = report_html(made.findings, made.scan, made.images[0], made.lungs)
    (folder / "chest.html").write_text(html, encoding="utf-8")
    head = Volume.upright(np.full((30, 40, 40), 40, np.int16), (0, 0, 0), 5)
    images = datasets(head, BodyPartExamined="HEAD", StudyDescription="Head", SeriesDescription="Brain")
    CliRunner().invoke(app, ["analyze", str(save(images, folder / "in")), "--out", str(folder / "out")])
    return folder


@pytest.fixture(params=SCREENS)
def page(request, browser, folder):
    with visit(browser, folder.as_uri(), **SCREENS[request.param]) as page:
        yield page


def test_every_column_is_on_the_screen_and_on_paper(page, folder, tmp_path):
    page.goto((folder / "chest.html").as_uri())
    photograph(page, "report")
    edges = page.locator("td").evaluate_all(
        "(cells) => cells.map((each) => each.getBoundingClientRect().right)"
    )
    assert max(edges) <= page.viewport_size["width"]
    page.pdf(path=(pdf := tmp_path / "it.pdf"), format="A4")
    text = subprocess.run([program("pdftotext"), pdf, "-"], capture_output=True, text=True, check=True).stdout
    first, *others, _ = text.split("\f")
    assert all(column in first for column in ("Confidence", "Suspicion", "Change"))
    assert all("ID S1" in each for each in (first, *others))


def test_a_head_ct_has_the_page_that_says_why_it_was_not_analysed(page, folder):
    (report,) = folder.glob("out/*/report.html")
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text("Not analysed")
    expect(page.locator("main")).to_contain_text("head or a limb")
    photograph(page, "report-head")
