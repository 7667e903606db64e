"""Readers at the review page of a running `Service`, in Chromium."""

import io
import json
import os
from base64 import b64decode
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from dicom_node.config.data_directory import DataDirectory
from tests.browser import chromium
from tests.peers import Orthanc, Service, save, storescu, wait_until
from tests.web import PASSWORD

PATIENCE_MS = 120_000
SCREEN = {"width": 1500, "height": 860}
HTML = '"></script><b>bold</b><img><script>alert(1)</script>'

expect.set_options(timeout=PATIENCE_MS)


def administer(node, path, **body):
    """Calls the API as the command line does."""
    token = DataDirectory(node.data_dir).command_token
    headers = {"Authorization": f"Bearer {wait_until(lambda: token.exists() and token.read_text())}"}
    return node.http.post(f"/api{path}", json=body or None, headers=headers).raise_for_status()


def enrol(node, browser, name, role="reader"):
    """A new user. Gives the cookies of their session."""
    link = administer(node, "/users", name=name, role=role).json()["link"]
    with browser.new_context(base_url=node.url) as context:
        form = {"secret": link.partition("#")[2], "name": name, "password": PASSWORD}
        assert context.request.post("/api/invitation/accept", data=form).ok
        return context.storage_state()


@contextmanager
def desk(node, browser, cookies=None, **options):
    """A page. Fails on a script error, a breach of the content policy, or a request to another site."""
    faults = []
    options = {"viewport": SCREEN, "locale": "en-GB", "storage_state": cookies} | options
    with browser.new_context(base_url=node.url, **options) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(node.url) or faults.append(sent.url))
        yield page
    assert faults == []


def pane(page, plane="axial", scan="current"):
    return page.locator(f".pane[data-scan={scan}][data-plane={plane}]")


def settle(page):
    """Waits until every change is saved, and every pane shows all that it should."""
    page.wait_for_function("() => new Promise(done => requestAnimationFrame(() => done(true)))")
    expect(page.locator("#saved")).not_to_contain_text("…")
    page.wait_for_function("() => new Promise(done => requestAnimationFrame(() => done(true)))")
    expect(page.locator(".pane:not([hidden], [aria-busy=false])")).to_have_count(0)


def open_study(page, study_id):
    page.goto(f"/review/{study_id}")
    expect(pane(page)).to_be_visible()
    settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def photograph(page, name):
    """Into the folder that the variable SCREENSHOTS names, if it is set."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


@contextmanager
def hospital(folder, keep_days=7, **settings):
    """A node with its worker, a PACS, a browser, and the cookies of a reader."""
    pacs = Orthanc(folder / "pacs", DicomAlwaysAllowGet=True)
    storage = {"min_free_mb": 16, "keep_days": keep_days}
    node = Service(folder / "node", destinations=[pacs.destination()], storage=storage, **settings)
    with pacs, node, chromium() as browser:
        cookies = enrol(node, browser, "reader")
        yield SimpleNamespace(
            node=node, pacs=pacs, browser=browser, folder=folder, cookies=cookies, studies=0
        )


def analysed(site, images):
    """Sends a study. Gives its number in the ledger, once its result is in the PACS."""
    storescu(site.node.dicom_port, save(images, site.folder / images[0].SeriesInstanceUID))
    site.studies += 1
    return site.node.wait_for("done", site.studies, 600)[-1]["id"]


def sheet(page, study_id):
    return page.request.get(f"/api/studies/{study_id}/review").json()


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def notice(page, name):
    return page.locator(f"[data-notice={name}]")


def row(page, mark):
    return page.locator(f"#marks [data-id={json.dumps(mark)}]")


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).select_option(option)
    settle(page)


def enter(page, label, value):
    page.get_by_label(label, exact=True).fill(str(value))
    press(page, "Enter")


def accept_the_rest(page):
    while (undecided := page.locator("#marks [data-state=undecided]")).count():
        undecided.first.click()
        press(page, "a")


def sign(page):
    press(page, "s")
    expect(page.locator("#signing")).to_be_visible()
    photograph(page, "signing")
    page.keyboard.press("Enter")


def greys(place):
    """What a pane's canvas holds, with all that is coloured set to black."""
    data_url = place.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    rgb = np.array(Image.open(io.BytesIO(b64decode(data_url.partition(",")[2]))).convert("RGB"), int)
    return rgb[..., 0] * (np.ptp(rgb, axis=-1) == 0)
