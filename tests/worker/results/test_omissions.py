"""Hard sources and failing parts never cost the finished analysis."""

import pytest
from pydicom import uid

from tests.worker.results.spheres import THREE, errors, named, of_kind, study
from worker.protocol.identity import ResultType
from worker.results.html.report import report_html


def broken(*_):
    raise ValueError("broken")


@pytest.mark.parametrize(
    ("part", "left", "said"),
    [
        ("build.segmentation", "sr pr ko sc sc pdf", "The segmentation"),
        ("build.presentation_state", "seg sr ko sc sc pdf", "The presentation state"),
        ("build.key_images", "seg sr pr sc sc pdf", "The key images"),
        ("build.measurement_groups", "seg sr pr ko sc sc pdf", "The report's drawn measurements"),
        ("build.encapsulated_pdf", "seg sr pr ko sc sc", "The PDF"),
        ("build.structured_reports", "seg pr ko sc sc pdf", None),
        ("pictures.summary.lesion_pages", "seg sr pr ko sc pdf", "The summary's pictures"),
        ("pictures.illustrations.overview", "seg sr pr ko sc pdf", None),
    ],
)
def test_when_one_part_fails_the_rest_leaves_and_says_so(part, left, said, monkeypatch, tmp_path):
    monkeypatch.setattr(f"worker.results.{part}", broken)
    objects = study(THREE[:1]).results()
    assert " ".join(ResultType.of(each.SOPClassUID) for each in objects) == left
    for report in of_kind(objects, ResultType.SR):
        assert errors(report, tmp_path) == []
        findings = named(report, "Findings")[0].TextValue
        assert "Nodule 1: solid nodule in the left upper lobe" in findings
        assert (f"{said} could not be built" in findings) == bool(said)


def test_a_result_with_no_object_at_all_is_an_error(monkeypatch):
    monkeypatch.setattr("worker.results.build.structured_reports", broken)
    with pytest.raises(ValueError, match="broken"):
        study(THREE[:1]).results({ResultType.SR})


def test_the_web_page_keeps_its_words_without_pictures(monkeypatch):
    monkeypatch.setattr("worker.results.pictures.illustrations.overview", broken)
    monkeypatch.setattr("worker.results.html.report.scene", broken)
    made = study(THREE[:1])
    page = report_html(made.findings, made.scan, made.images[0], made.lungs)
    for words in "16.0 × 14.4", "The pictures could not be drawn", "The 3D view could not be built":
        assert words in page


@pytest.mark.parametrize(
    "other", [uid.generate_uid, lambda: "not a uid", lambda: ""], ids=["own", "invalid", "none"]
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_slices_that_disagree_on_their_frame_of_reference_still_get_a_segmentation(other, tmp_path):
    made = study(THREE[:1])
    shared = made.images[0].FrameOfReferenceUID
    for source in made.scan.sources[::2]:
        source.dataset.FrameOfReferenceUID = other()
    (outlines,) = made.results({ResultType.SEG})
    assert errors(outlines, tmp_path) == []
    assert (outlines.FrameOfReferenceUID == shared) == (other() == "")


@pytest.mark.parametrize(("syntax", "flag"), [(uid.JPEGExtended12Bit, "01"), (uid.JPEGLosslessSV1, "00")])
def test_the_transfer_syntax_decides_whether_the_segmentation_says_lossy(syntax, flag, tmp_path):
    made = study(THREE[:1])
    for source in made.scan.sources:
        source.dataset.file_meta.TransferSyntaxUID, source.dataset.LossyImageCompression = syntax, "00"
    (outlines,) = made.results({ResultType.SEG})
    assert outlines.LossyImageCompression == flag
    assert errors(outlines, tmp_path) == []
