"""What the pages say, and that all of it is on them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.worker.results.spheres import MIDDLE, REASON, SIXTY, THREE, followed, study
from worker.cad.detection.detect import Mark
from worker.cad.nodule import Change, Form, Lobe, OpacityKind, Outline, SolidPart, Texture
from worker.guidelines.advice import Alternative
from worker.protocol.identity import Predecessor, ResultType
from worker.results.html.meshes import scene
from worker.results.pictures import page as layout
from worker.results.pictures.canvas import AMBER, PAPER, Canvas
from worker.results.pictures.illustrations import illustrate
from worker.results.pictures.overview import FrontalView, overview
from worker.results.pictures.stages import stage_pictures
from worker.results.pictures.views import SOLID_PART_COLOUR
from worker.results.text.lesions import OPACITY_COLOUR, colour


@pytest.fixture
def read(monkeypatch):
    """The text drawn on each page, having checked that none runs off the page or over other text."""
    drawn, text = {}, Canvas.text

    def record(canvas, x, y, words, style, align=0, halo=0):
        end = text(canvas, x, y, words, style, align, halo)
        if canvas.image.size == (layout.WIDTH, layout.HEIGHT) and words.strip():
            box = end - style.width(words.rstrip()), y - 0.75 * style.size, end, y + 0.2 * style.size
            drawn.setdefault(canvas, []).append((words.strip(), box))
        return end

    def pages(made, predecessor=None):
        drawn.clear()
        assert len(made.results({ResultType.SC}, predecessor)) == len(drawn)
        for lines in drawn.values():
            assert all(box[0] >= layout.LEFT - 1 and box[2] <= layout.RIGHT + 8 for _, box in lines)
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
        "2 Right upper lobe Solid 11.0 × 9.9",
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


def test_possible_marks_are_named_and_drawn_apart(read):
    likely = study(THREE[:2])
    made = likely.with_nodule(2, confidence=0.499, lobes=(Lobe.RML, Lobe.RUL))
    first, _, last = read(made)
    for words in (
        "1 likely nodule and 1 possible nodule found",
        "Likely, 90 %",
        "Possible, 49 %",
        "RUL or RML",
    ):
        assert words in first
    assert "Possible nodule 2 Right upper or middle lobe" in last

    def outline_pixels(each):
        views = illustrate(each.findings, each.scan, each.lungs).views[2]
        return (np.asarray(views["coronal"]) == colour(2)).all(axis=2).sum()

    assert 0 < outline_pixels(made) < 0.75 * outline_pixels(likely)


def test_marks_under_4_mm_share_a_line_and_get_no_page_unless_they_grow(read):
    made = study([THREE[0], (THREE[1][0], 4.1), (THREE[2][0], 4.1)]).with_nodule(3, confidence=0.1)
    first, _ = read(made)
    assert "2 under 4 mm: no. 2 (likely, RUL, image 12), no. 3 (possible, RUL, image 23)" in first
    grown = followed(made, Change.GROWING).findings
    assert [each.number for each in grown.pictured_nodules] == [1, 2, 3]


def test_many_small_marks_are_all_numbered_on_their_line(read):
    (page,) = read(study([(center, 4.1) for center, _ in SIXTY[:6]]).with_nodule(6, confidence=0.1))
    assert "6 under 4 mm, detailed in the structured report: likely no. 1, 2, 3, 4, 5; possible no. 6" in page


def test_a_large_mark_and_the_one_that_sets_the_advice_have_a_page_however_late_they_come():
    findings = study([*SIXTY[:12], (SIXTY[-1][0], 9)]).findings
    findings = replace(findings, advice=replace(findings.advice, driver=12))
    assert [each.number for each in findings.pictured_nodules] == [*range(1, 9), 12, 13]


@pytest.mark.parametrize("kind", OpacityKind)
def test_an_opacity_has_a_line_and_a_page_and_never_the_green_banner(read, kind):
    made = study([]).with_opacity(kind)
    first, page = read(made)
    assert "1 opacity found" in first
    assert all("bout 14 ml" in each and "Right" in each for each in (first, page))
    banner, green = (each.results({ResultType.SC})[0].pixel_array[120, 600] for each in (made, study([])))
    assert (banner.argmax(), green.argmax()) == (2, 1)


def test_a_clear_result_says_what_was_not_searched(read):
    (page,) = read(study([]))
    assert "What was not searched The mediastinum" in page


def test_masses_and_opacities_are_shown_in_both_windows_and_on_their_side():
    made = study([(MIDDLE + np.array([34, 0, 0]), 36)]).with_opacity()
    views = illustrate(made.findings, made.scan, made.lungs).views
    for lesion in 1, "A":
        lung, soft = (
            np.asarray(views[lesion][name].convert("L")) for name in ("axial", "axial, soft tissue")
        )
        assert ((lung == 85) & (soft == 0)).mean() > 0.1  # lung of -850 HU
        assert ((lung == 212) & (soft == 38)).mean() > 0.1  # chest wall of -100 HU
    pixels = np.asarray(views["A"]["axial"], int)
    rows, columns = np.nonzero(np.abs(pixels - OPACITY_COLOUR).sum(axis=2) < 90)
    assert (columns.mean(), rows.mean()) == pytest.approx((196 - 34 * 392 / 144, 196 + 18 * 392 / 144), abs=8)


def test_a_part_solid_nodule_shows_both_outlines_and_its_form_and_options(read):
    made, (core,) = study(THREE[:1]), study([(THREE[0][0], 8)]).findings.nodules
    solid_part = SolidPart(core.outline, core.measurements.long_axis, core.measurements.short_axis, 268)
    made = made.with_nodule(
        1, texture=Texture.PART_SOLID, solid_part=solid_part, solid_part_mm=8, form=(Form.SPICULATION,)
    )
    advice = made.findings.advice
    nodules = (replace(advice.nodules[0], options=(Alternative("4X", "If spiculated: 4X."),)),)
    advice = replace(
        advice, nodules=nodules, reason="It is the site's.", if_rejected=Alternative(None, "If not: none.")
    )
    first, page = read(made.with_findings(advice=advice))
    assert all(words in first for words in ("It is the site's.", "If not: none."))
    assert all(words in page for words in ("Solid part 8.0 × 7.2 mm", "spiculated", "If spiculated: 4X."))
    views = illustrate(made.findings, made.scan, made.lungs).views[1]
    for name in "axial", "coronal", "sagittal":
        pixels = np.asarray(views[name])[:350]
        inner, outer = (
            np.ptp(np.nonzero((pixels == ink).all(axis=2))[1]) for ink in (SOLID_PART_COLOUR, colour(1))
        )
        assert 0.3 < inner / outer < 0.7


def test_the_growth_curve_rises_through_each_earlier_size(read):
    made = followed(study(THREE[:1]), Change.INDETERMINATE)
    first, page, _ = read(made)
    assert "1 indeterminate" in first
    assert "Change indeterminate since 2023-03-05" in page
    (pair,) = illustrate(made.findings, made.scan, made.lungs).pairs
    curve = (np.asarray(pair.views["growth curve"])[40:] == colour(1)).all(axis=2)
    heights = [192 - np.flatnonzero(curve[:, x]).mean() for x in (34, 193, 246)]
    assert np.divide(heights, heights[-1]) == pytest.approx([0.5, 0.9, 1], abs=0.02)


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
    pixels = np.asarray(overview(made.scan, made.lungs, None, 400))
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
