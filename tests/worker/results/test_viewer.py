"""LIDC-IDRI-0003 goes through the running service to Orthanc, and is then read as a radiologist would.

Set PULMONODE_SCREENSHOT to a file name to keep the picture that the README shows.
"""

import csv
import os
import re
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect

from tests.browser import chromium
from tests.needs import real_data
from tests.peers import Orthanc, Service, storescu
from tests.worker.results import ohif
from tests.worker.results.reader import Images
from tests.worker.results.spheres import THREE, errors, named, of_kind, study
from tests.worker.review.made import ACCEPT, REJECT, review, signed
from worker.protocol.identity import Predecessor, ResultType
from worker.results.notice import withdrawal_notice
from worker.results.text.lesions import colour

PATIENCE_MS = 120_000

SHOWS_AN_IMAGE = """() => window.services?.cornerstoneViewportService
    ?.getCornerstoneViewport("default")?.viewportStatus === 'rendered'"""

SHOWS_INSTANCE = """uid => services.cornerstoneViewportService
    .getCornerstoneViewport("default")?.getCurrentImageId()?.includes(uid)"""

SHOWS_CT = """() => services.viewportGridService.getDisplaySetsUIDsForViewport("default")
    .some(uid => services.displaySetService.getDisplaySetByUID(uid).Modality === "CT")"""

SEGMENT_LABELS = """() => {
    const [loaded] = services.segmentationService.getSegmentations();
    return loaded && Object.values(loaded.segments).map(segment => segment.label);
}"""

# The colour of the canvas where a measurement's axes cross, once both are drawn there on the right image.
COLOUR_UNDER_AXES = """index => {
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport("default");
    const { points, referencedImageId } = services.measurementService.getMeasurements()[index];
    if (viewport?.getCurrentImageId() !== referencedImageId) return null;
    const ends = points.map(point => viewport.worldToCanvas(point));
    const starts = [...viewport.element.querySelectorAll("svg.svg-layer line")]
        .map(line => [line.x1.baseVal.value, line.y1.baseVal.value]);
    const drawn = ([x, y]) => starts.some(([a, b]) => Math.hypot(a - x, b - y) < 1);
    const [x, y] = [0, 1].map(axis => ends.reduce((sum, end) => sum + end[axis] / 4, 0));
    const rgb = [...viewport.getCanvas().getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)];
    return drawn(ends[0]) && drawn(ends[2]) && Math.max(...rgb) - Math.min(...rgb) > 20 ? rgb : null;
}"""


@pytest.fixture(scope="module")
def delivered(tmp_path_factory):
    scan, folder = real_data("scans/LIDC-IDRI-0003"), tmp_path_factory.mktemp("viewer")
    images = [pydicom.dcmread(path) for path in scan.iterdir()]
    with real_data("labels/annotations.csv").open() as file:
        rows = [row[1:] for row in csv.reader(file) if row[0] == images[0].SeriesInstanceUID]
    with Orthanc(folder / "pacs") as pacs:
        with Service(folder / "node", destinations=[pacs.destination()]) as node:
            storescu(node.dicom_port, scan)
            node.wait_for("done")
        objects = pacs.datasets()
        pacs.store(images)
        yield SimpleNamespace(pacs=pacs, images=images, objects=objects, reference=np.array(rows, float))


@pytest.fixture(scope="module")
def viewer(delivered):
    """Opens a study in OHIF. Gives the page, and the list that gathers its uncaught errors."""
    with ohif.serving(ohif.distribution(), delivered.pacs) as url, chromium() as browser:

        def show(study_uid):
            for context in browser.contexts:
                context.close()
            page, faults = browser.new_page(viewport={"width": 1500, "height": 820}), []
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.goto(f"{url}/viewer?StudyInstanceUIDs={study_uid}")
            page.wait_for_function(SHOWS_AN_IMAGE, polling=250)
            faults.clear()
            return page, faults

        yield show


def test_axes_rings_and_segments_lie_on_the_reference_nodules(delivered, tmp_path):
    images, objects = Images(delivered.images), delivered.objects
    assert not any(errors(each, tmp_path) for each in objects)
    axes = images.axes(*of_kind(objects, ResultType.SR))
    rings = images.rings(*of_kind(objects, ResultType.PR))
    segments = images.segments(*of_kind(objects, ResultType.SEG))
    assert len(axes) == len(rings) == len(segments)
    assert len(delivered.reference) == 3
    for *center, diameter in delivered.reference:
        n = np.argmin([np.linalg.norm(voxels.mean(axis=0) - center) for voxels in segments])
        assert np.linalg.norm(segments[n].mean(axis=0) - center) < diameter / 4
        for stated, ends in axes[n]:
            assert np.linalg.norm(ends.mean(axis=0) - center) < diameter / 2
            assert np.linalg.norm(ends[1] - ends[0]) == pytest.approx(stated, abs=0.051)
        assert 0.8 * diameter < axes[n][0][0] < 1.7 * diameter
        middle, radius = min(rings[n], key=lambda ring: np.linalg.norm(ring[0] - center))
        assert np.linalg.norm(middle - center) + diameter / 2 < radius < diameter + 3


def test_ohif_lists_and_draws_the_measurements_and_overlays_the_segments(delivered, viewer):
    axes = Images(delivered.images).axes(*of_kind(delivered.objects, ResultType.SR))
    page, faults = viewer(delivered.images[0].StudyInstanceUID)
    page.get_by_text("Pulmonode measurements").dblclick()
    expect(page.locator("svg.svg-layer")).to_contain_text(re.compile("(Nodule|Mass) 1"), timeout=PATIENCE_MS)
    page.locator("[data-cy=yes-hydrate-btn]").click()
    page.wait_for_function("services.measurementService.getMeasurements().length")
    page.locator("[data-cy=cine-player-close]").click()
    page.get_by_text("Pulmonode outlines").dblclick()
    page.locator("[data-cy=yes-hydrate-btn]").click()
    page.wait_for_function(SHOWS_CT)
    page.locator("[data-cy=trackedMeasurements-btn]").click()
    rows = page.locator("[data-cy=data-row]")
    (report,) = of_kind(delivered.objects, ResultType.SR)
    labels = [named(group, "Comment")[0].TextValue for group in named(report, "Measurement Group")[::2]]
    assert {label.startswith("Possible nodule") for label in labels} == {False, True}
    expect(rows).to_contain_text(labels, timeout=PATIENCE_MS)

    listed = page.evaluate("services.measurementService.getMeasurements().map(each => each.points)")
    np.testing.assert_allclose(listed, [[*long, *short] for (_, long), (_, short) in axes], atol=0.01)
    distances = np.linalg.norm(np.mean(listed, axis=1) - delivered.reference[:, None, :3], axis=2)
    for index in sorted(distances.argmin(axis=1).tolist(), reverse=True):
        rows.nth(index).click()
        seen = page.wait_for_function(COLOUR_UNDER_AXES, arg=index, polling=250).json_value()
        assert np.corrcoef(seen, colour(index + 1))[0, 1] > 0.95
    assert faults == []
    if path := os.environ.get("PULMONODE_SCREENSHOT"):
        page.screenshot(path=path)


def test_ohif_lists_an_opacity_where_there_is_no_nodule(delivered, viewer):
    made = study([]).with_opacity()
    delivered.pacs.store([*made.images, *made.results({ResultType.SR})])
    page, faults = viewer(made.findings.study_uid)
    page.get_by_text("Pulmonode measurements").dblclick()
    expect(page.locator("svg.svg-layer")).to_contain_text(
        "Opacity A: RLL, consolidation", timeout=PATIENCE_MS
    )
    assert faults == []


@pytest.mark.parametrize(
    "verdict", [ACCEPT | {"size": {"long_mm": 14, "short_mm": 12}}, REJECT], ids=["one", "none"]
)
def test_ohif_shows_a_signed_result_in_place_of_the_cads(delivered, viewer, verdict):
    made, result_types = study(), {ResultType.SR, ResultType.SEG}
    result = made.results(result_types)
    verified = signed(made, review(REJECT, verdict, REJECT)).results(result_types, Predecessor.of(result))
    delivered.pacs.store([*made.images, *result, *verified])
    page, faults = viewer(made.findings.study_uid)
    page.get_by_text("Pulmonode measurements").dblclick()
    if verdict is REJECT:
        words = "No nodules found. Reviewed and signed by Test Reader"
        expect(page.locator("[data-cy=viewport-pane]")).to_contain_text(words, timeout=PATIENCE_MS)
    else:
        expect(page.locator("svg.svg-layer")).to_contain_text("solid, 13.0 mm", timeout=PATIENCE_MS)
    page.get_by_text("Pulmonode outlines").first.dblclick()
    page.wait_for_function(SEGMENT_LABELS, polling=250)
    assert page.evaluate(SEGMENT_LABELS) == ["No nodule outlined" if verdict is REJECT else "Nodule 1"]
    assert faults == []


def test_ohif_opens_a_withdrawn_result_at_its_notice(delivered, viewer):
    made, result_types = study(THREE[:1]), {ResultType.SR, ResultType.SC}
    result = made.results(result_types)
    notice = withdrawal_notice(made.images[0], Predecessor.of(result), result_types)
    delivered.pacs.store([*made.images, *result, *notice])
    page, faults = viewer(made.findings.study_uid)
    page.get_by_text("Pulmonode summary").dblclick()
    page.wait_for_function(SHOWS_INSTANCE, arg=of_kind(notice, ResultType.SC)[0].SOPInstanceUID, polling=250)
    page.get_by_text("Pulmonode measurements").dblclick()
    pane = page.locator("[data-cy=viewport-pane]")
    expect(pane).to_contain_text("Conclusion: Result withdrawn.", timeout=PATIENCE_MS)
    assert faults == []
