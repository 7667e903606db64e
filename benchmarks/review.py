"""How long a reader waits: for the first mark, for the next, and for an added nodule behind a full queue.

python -m benchmarks.review FOLDER_OF_ONE_SERIES
"""

import statistics
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, expect
from pydicom import Dataset, dcmread
from scipy import ndimage

from benchmarks.receive import NO_DELAY, renewed
from tests.browser import chromium
from tests.peers import Orthanc, Service, save, storescu, wait_until
from tests.reading_room import administer, desk, enrol, greys, open_study, pane, press, settle

OPENINGS, STEPS, CLICKS, QUEUED_STUDIES = 5, 30, 5, 6
GLANCE_MS = 400  # the least that a reader looks at a mark

# Notes each time that the large pane has been drawn with its image and a frame has gone out with it. The
# browser's own event timing adds the time until the screen shows the frame that follows a key.
CLOCK = """
window.clock = { shown: [], keys: [], painted: new Map() };
new MutationObserver((changes) => {
  const whole = "[data-scan=current][data-place=large][aria-busy=false]";
  if (!changes.some(({ target }) => target.matches(whole))) return;
  requestAnimationFrame(() => clock.shown.push(performance.now()));
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
new PerformanceObserver((list) => {
  for (const each of list.getEntriesByName("keydown")) clock.painted.set(each.startTime, each.duration);
}).observe({ type: "event", durationThreshold: 16 });
addEventListener("keydown", (event) => clock.keys.push(event.timeStamp), true);
addEventListener("pointerup", (event) => (clock.clicked = event.timeStamp), true);
"""

SINCE_EACH_KEY = """() => clock.keys.map((pressed) =>
    Math.max(clock.shown.find((at) => at > pressed) - pressed, clock.painted.get(pressed) ?? 0))"""

SLICES_LOADED = """(all) => all <= performance.getEntriesByType("resource")
    .reduce((sum, { name }) => sum + Number(new URL(name).searchParams.get("count")), 0)"""

# From the click until the list shows the nodule, with its size.
UNTIL_MEASURED = """() => {
    const rows = () => document.querySelectorAll("#marks li").length;
    const before = rows();
    clock.measured = null;
    new MutationObserver((_, observer) => {
        if (rows() === before) return;
        observer.disconnect();
        requestAnimationFrame(() => (clock.measured = performance.now() - clock.clicked));
    }).observe(document.body, { subtree: true, childList: true });
}"""


def first_mark_ms(page: Page, study_id: int) -> float:
    """Time a study from the start of navigation until its first mark is on screen."""
    page.add_init_script(CLOCK)
    page.goto(f"/review/{study_id}", wait_until="commit")
    return page.wait_for_function("() => window.clock?.shown[0]", polling=100).json_value()


def next_mark_ms(page: Page, steps: int) -> list[float]:
    """Time each of a number of verdicts or steps, from the key until the next mark is on screen."""
    page.evaluate("clock.keys.length = 0")
    for _ in range(steps):
        page.wait_for_timeout(GLANCE_MS)
        has_next = page.locator("#marks [data-state=undecided]").count() > 1
        page.keyboard.press(
            "a" if has_next and page.locator("[data-action=accept]").is_enabled() else "ArrowRight"
        )
    page.wait_for_timeout(GLANCE_MS)
    settle(page)
    return page.evaluate(SINCE_EACH_KEY)


def bright_spots(page: Page) -> list[dict[str, float]]:
    """Find places in the axial pane that are dense amid air, as vessels and nodules are."""
    grey = ndimage.uniform_filter(greys(pane(page)), 3)
    ring = np.abs(np.hypot(*np.mgrid[-10:11, -10:11]) - 10) < 0.5
    contrast = grey - ndimage.maximum_filter(grey, footprint=ring)
    contrast[ndimage.minimum_filter(grey, 41) == 0] = 0  # outside the image, or by the scale bar
    peaks = np.argwhere((contrast > 0) & (contrast == ndimage.maximum_filter(contrast, 81)))
    best = sorted(peaks.tolist(), key=lambda peak: -contrast[tuple(peak)])
    return [{"x": x, "y": y} for y, x in best]


def added_ms(page: Page, node: Service, spot: dict[str, float]) -> float | None:
    """Time one click, with studies still queued behind it. None if there was nothing to outline."""
    page.keyboard.press("n")
    page.evaluate(UNTIL_MEASURED)
    with page.expect_response("**/measure") as answer:
        pane(page).locator("canvas").click(position=spot)
    assert answer.value.ok, answer.value.text()
    if not answer.value.json()["id"]:
        expect(page.locator("#tool-hint")).to_be_hidden()
        press(page, "Escape")
        return None
    waited = page.wait_for_function("() => clock.measured", polling=100).json_value()
    assert node.rows("SELECT id FROM jobs WHERE state = 'queued'"), "the queue ran empty"
    settle(page)
    return waited


def send(node: Service, images: list[Dataset], patient: int) -> None:
    """Send the images as a new study of a new patient."""
    copies = renewed(images)
    for image in copies:
        image.PatientID = f"BENCHMARK-{patient}"
    storescu(node.dicom_port, save(copies, node.folder / "outgoing"), env=NO_DELAY)


def measure(node: Service, browser: Browser, images: list[Dataset]) -> dict[str, list[float]]:
    """Take all the times. Each opening is a study's first, in a browser with an empty cache."""
    cookies = enrol(node, browser, "reader")
    for patient in range(OPENINGS):
        send(node, images, patient)
    studies = [row["id"] for row in node.wait_for("done", OPENINGS, 900)]
    opening, loading = [], []
    for study_id in studies:
        with desk(node, browser, cookies) as page:
            opening.append(first_mark_ms(page, study_id))
            assert page.locator("#marks li").count() > 1, "the study needs two marks or more"
            loading += next_mark_ms(page, 3)
            if study_id == studies[-1]:
                page.wait_for_function(SLICES_LOADED, arg=len(images), polling=500)
                loaded = next_mark_ms(page, STEPS)

    administer(node, "/queue/pause")
    for patient in range(OPENINGS, OPENINGS + QUEUED_STUDIES):
        send(node, images, patient)
    node.wait_for("queued", QUEUED_STUDIES)
    with desk(node, browser, cookies) as page:
        page.add_init_script(CLOCK)
        open_study(page, studies[0])
        press(page, "o", "PageDown", "PageDown")
        spots = bright_spots(page)
        administer(node, "/queue/resume")
        wait_until(lambda: node.rows("SELECT id FROM jobs WHERE state = 'running'"))
        adding = list(islice(filter(None, (added_ms(page, node, spot) for spot in spots)), CLICKS))
    return {
        "First mark on screen": opening,
        "Next mark, while the scan is loading": loading,
        "Next mark, once it has loaded": loaded,
        "Added nodule measured, with a full queue": adding,
    }


def main(source: Path) -> None:
    """Measure with the series in `source`, which should have some 300 slices and several marks."""
    images = [dcmread(path) for path in sorted(source.rglob("*.dcm"))]
    for image in images:
        if image.file_meta.TransferSyntaxUID.is_compressed:
            image.decompress()
    with (
        tempfile.TemporaryDirectory() as name,
        Orthanc(Path(name, "pacs")) as pacs,
        Service(Path(name, "node"), NO_DELAY, destinations=[pacs.destination()]) as node,
        chromium() as browser,
    ):
        times = measure(node, browser, images)
    print(f"{len(images)} slices of {images[0].Rows} × {images[0].Columns}")
    print("\n| Milliseconds | Times taken | Median | Slowest |\n|---|---|---|---|")
    for name, each in times.items():
        print(f"| {name} | {len(each)} | {statistics.median(each):.0f} | {max(each):.0f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
