"""What the pages say, and that all of it is on them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.worker.results.spheres import MIDDLE, REASON, SIXTY, THREE, study
from worker.cad.detection.detect import Mark
from worker.cad.nodule import Outline
from worker.protocol.identity import Predecessor, ResultType
from worker.results.html.meshes import scene
from worker.results.pictures import summary
from worker.results.pictures.canvas import AMBER, PAPER, Canvas
from worker.results.pictures.overview import FrontalView, overview
from worker.results.pictures.stages import stage_pictures


@pytest.fixture
def read(monkeypatch):
    """The text drawn on each page, having checked that none runs off the page or over other text."""
    drawn, text = {}, Canvas.text

    def record(canvas, x, y, words, style, align=0, halo=0):
        end = text(canvas, x, y, words, style, align, halo)
        if canvas.image.size == (summary.WIDTH, summary.HEIGHT) and words.strip():
            box = end - style.width(words.rstrip()), y - 0.75 * style.size, end, y + 0.2 * style.size
            drawn.setdefault(canvas, []).append((words.strip(), box))
        return end

    def pages(made, predecessor=None):
        drawn.clear()
        assert len(made.results({ResultType.SC}, predecessor)) == len(drawn)
        for lines in drawn.values():
            assert all(box[0] >= summary.LEFT - 1 and box[2] <= summary.RIGHT + 8 for _, box in lines)
            for (one, a), (other, b) in itertools.combinations(lines, 2):
                assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1], (one, other)
        return [" ".join(words for words, _ in lines) for lines in drawn.values()]

    monkeypatch.setattr(Canvas, "text", record)
    return pages


def test_page_one_has_the_outcome_advice_and_table_and_each_nodule_a_page(read):
    first, *others = read(study().partly())
    for words in (
        "Partly analysed: 3 nodules found",
        REASON,
        "CT at 3 months.",
        "2 Right upper zone Solid 11.0 × 9.9",
    ):
        assert words in first
    for number, page in enumerate(others, 1):
        for words in (
            f"Nodule {number}",
            "Partly analysed",
            "not the risk of cancer",
            f"Page {number + 1} of 4",
        ):
            assert words in page


def test_past_ten_nodules_the_pages_say_how_many_more(read):
    pages = read(study(SIXTY))
    assert len(pages) == 11
    assert "60 nodules found" in pages[0]
    assert "50 more" in pages[0]


def test_every_page_says_what_it_replaces(read):
    made = study(THREE[:1])
    earlier = Predecessor.of(made.failed().results({ResultType.SR}))
    pages = read(made, earlier)
    assert "(Not analysed)" in pages[0]
    assert all(f"Replaces the result of {earlier.issued:%Y-%m-%d %H:%M:%S}" in page for page in pages)


@pytest.mark.parametrize("analysed", [True, False])
def test_long_text_goes_on_to_another_page_and_none_is_lost(read, analysed):
    def lengthen(image):
        image.PatientName = "Wolfeschlegelsteinhausenbergerdorff^" + "W" * 28
        image.PatientID = image.SeriesDescription = "W" * 64

    made = study(THREE[:1], edit=lengthen)
    reasons = tuple(
        f"Series {n} is left out, for a reason that takes many words to tell, r{n}r." for n in range(40)
    )
    pages = read((made.partly() if analysed else made.failed()).with_findings(reasons=reasons))
    assert "Continued on the next page." in pages[0]
    assert all(f"r{n}r." in " ".join(pages) for n in range(40))
    assert ("CT at 3 months." in " ".join(pages)) == analysed


def test_the_outcomes_differ_at_a_glance_even_on_a_grey_monitor():
    clear = study([])
    banners = [
        made.results({ResultType.SC})[0].pixel_array[115:233, 40:1240]
        for made in (clear, clear.failed(), clear.partly())
    ]
    brightness = [np.median(banner @ (0.3, 0.59, 0.11)) for banner in banners]
    assert min(np.diff(brightness)) > 45


def test_the_overview_shows_where_images_are_missing():
    made = study([], places=[*range(-16, 2), *range(9, 17)])
    pixels = np.asarray(overview(made.scan, made.lungs, (), 400))
    top, bottom = np.flatnonzero((pixels == AMBER).all(axis=(1, 2)))
    above, below = FrontalView.of(made.lungs, 400).to_screen(MIDDLE + np.outer((8.5, 1.5), (0, 0, 2.5)))[:, 1]
    assert (top, bottom) == pytest.approx((above, below), abs=1)
    assert (pixels[top + 1 : bottom, :100] == PAPER).all()


@pytest.mark.parametrize("seed", range(6))
def test_any_outline_can_be_drawn(seed):
    """Single voxels, scattered ones and plates, on thick slices with fine pixels."""
    random = np.random.default_rng(seed)
    made = study(
        [(MIDDLE + np.array([20, 0, 0]), 8)],
        spacing=(0.25, 0.25),
        shape=(64, 200),
        step=(0, 0, 5),
        places=range(-3, 4),
    )
    mask = random.random(random.integers(1, (4, 30, 30)) if seed else (1, 1, 1)) < random.choice([0.01, 0.9])
    mask[0, 0, 0] = True
    (nodule,) = made.findings.nodules
    corner = (nodule.measurements.slice_index, *random.integers(0, (34, 170)).tolist())
    made = made.with_findings(nodules=(replace(nodule, outline=Outline(corner, mask)),))
    page = made.results()[-2].pixel_array
    assert (page[602:994, 444:836].astype(int) @ (1, 0, -1) > 50).any()  # the 3D view has some of its orange
    assert scene(made.scan.volume, made.lungs, made.findings.nodules)["nodules"][0]["faces"]


@pytest.mark.parametrize("spheres", [THREE, []], ids=["three", "none"])
def test_there_is_a_picture_of_each_stage_that_ran(spheres):
    made = study(spheres)
    marks = [Mark(tuple(center), diameter, 0.9) for center, diameter in spheres]
    pictures = stage_pictures(made.findings, made.scan, made.lungs, marks)
    assert [name[2:] for name in pictures] == [
        "scan",
        "lungs",
        "candidates",
        *["outlines"] * bool(spheres),
        "result",
    ]
    assert all(np.asarray(picture)[110:].std() > 10 for picture in pictures.values())
    assert list(stage_pictures(made.failed().findings, made.scan, None, [])) == ["1-scan"]
