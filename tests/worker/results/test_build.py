"""Every object, for every outcome, as validators and other toolkits see it."""

import json
import re
import subprocess
import sys

import highdicom
import numpy as np
import pytest
import SimpleITK
from PIL import Image

from tests.needs import program
from tests.peers import ROOT
from tests.worker.results.spheres import MIDDLE, REASON, SIXTY, THREE, errors, named, of_kind, study, walk
from worker import __version__
from worker.guidelines import advise
from worker.protocol.identity import DEFAULT_RESULT_TYPES, ResultType
from worker.protocol.options import Guideline
from worker.results.findings_json import findings_json
from worker.results.text.lesions import colour

MASS = (MIDDLE + np.array([34, 0, 0]), 36)
OUTCOMES = {
    "No nodules found": (lambda: study([]), "sr pr sc pdf"),
    "1 nodule found": (lambda: study(THREE[:1]), "seg sr pr ko sc sc pdf"),
    "1 mass and 2 nodules found": (lambda: study([MASS, *THREE[1:]]), "seg sr pr ko sc sc sc sc pdf"),
    "60 nodules found": (lambda: study(SIXTY), "seg sr pr ko" + " sc" * 11 + " pdf"),
    "Partly analysed": (lambda: study([]).partly(), "sr pr sc pdf"),
    "Partly analysed: 1 nodule found": (lambda: study(THREE[:1]).partly(), "seg sr pr ko sc sc pdf"),
    "1 opacity found": (lambda: study([]).with_opacity(), "sr pr ko sc sc pdf"),
    "Partly analysed: 1 opacity, 1 likely nodule and 1 possible nodule found": (
        lambda: study(THREE[:2]).with_opacity().with_nodule(2, confidence=0.3).partly(),
        "seg sr pr ko sc sc sc sc pdf",
    ),
    "Not analysed": (lambda: study([]).failed(), "sr sc pdf"),
}


def run(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def saved(objects, kind, folder):
    of_kind(objects, kind)[0].save_as(folder / f"{kind}.dcm")
    return folder / f"{kind}.dcm"


@pytest.fixture(scope="module", params=OUTCOMES)
def outcome(request):
    made = OUTCOMES[request.param][0]()
    return request.param, made, made.results()


@pytest.fixture(scope="module")
def three():
    made = study([MASS, *THREE[1:]])
    return made, made.results()


def test_every_object_is_valid_and_in_the_study(outcome, tmp_path):
    headline, made, objects = outcome
    assert " ".join(ResultType.of(each.SOPClassUID) for each in objects) == OUTCOMES[headline][1]
    for each in objects:
        assert errors(each, tmp_path) == []
        assert each.StudyInstanceUID == made.images[0].StudyInstanceUID
        assert each.ContributingEquipmentSequence[0].SoftwareVersions == __version__
    assert not re.search("^[EW]:", run("dsrdump", saved(objects, ResultType.SR, tmp_path)), re.MULTILINE)
    if of_kind(objects, ResultType.PR):
        assert "Test passed" in run("dcmpschk", saved(objects, ResultType.PR, tmp_path))


def test_every_form_states_the_outcome_and_only_a_whole_analysis_says_no_nodules(outcome):
    headline, made, objects = outcome
    (report,) = of_kind(objects, ResultType.SR)
    assert named(report, "Conclusion")[0].TextValue.startswith(headline + ". ")
    assert [each.TextValue for each in named(report, "Reason")] == list(made.findings.reasons)
    assert (report.CompletionFlag, report.VerificationFlag) == (
        "PARTIAL" if made.findings.reasons else "COMPLETE",
        "UNVERIFIED",
    )
    for group in named(report, "Measurement Group")[::2]:
        assert ("partly analysed" in named(group, "Comment")[0].TextValue) == bool(made.findings.reasons)
    assert findings_json(made.findings)["headline"] == headline
    for each in objects:
        assert headline in str(each)
        assert "zone" not in str(each).replace("Timezone", "")
        assert ("no nodule" in str(each).lower()) == (headline == "No nodules found")


@pytest.mark.parametrize("guideline", Guideline)
@pytest.mark.parametrize("spheres", [[], THREE[:1]], ids=["none", "one"])
def test_each_guidelines_advice_on_part_of_a_study_is_valid_and_never_reads_as_clear(
    guideline, spheres, tmp_path
):
    made = study(spheres).partly()
    advice = advise(guideline, made.findings.nodules, partial=True, age_years=60, sex="F")
    (report,) = made.with_findings(advice=advice).results({ResultType.SR})
    assert errors(report, tmp_path) == []
    assert report.SpecificCharacterSet == "ISO_IR 100"
    assert advice.action in named(report, "Recommended Follow-up")[-1].TextValue
    assert "no nodules found" not in " ".join(each.get("TextValue", "") for each in walk(report)).lower()


def test_pdf_has_the_pages_of_the_summary(outcome, tmp_path):
    objects = outcome[2]
    (document,) = of_kind(objects, ResultType.PDF)
    (tmp_path / "it.pdf").write_bytes(document.EncapsulatedDocument[: document.EncapsulatedDocumentLength])
    run("pdftoppm", "-scale-to", "160", tmp_path / "it.pdf", tmp_path / "page")
    for path, capture in zip(sorted(tmp_path.glob("page*")), of_kind(objects, ResultType.SC), strict=True):
        expected = np.asarray(Image.fromarray(capture.pixel_array).reduce(8), int)
        assert np.abs(np.asarray(Image.open(path)) - expected).mean() < 8


@pytest.mark.parametrize("spheres", [THREE[:1], THREE], ids=["one", "three"])
def test_dcmqi_reads_the_report_with_its_segmentation(spheres, tmp_path):
    objects = study(spheres).results({ResultType.SR, ResultType.SEG})
    run(
        "tid1500reader",
        "--inputDICOM",
        saved(objects, ResultType.SR, tmp_path),
        "--outputMetadata",
        tmp_path / "sr.json",
    )
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    linked = [group for group in groups if "ReferencedSegment" in group]
    assert {group["segmentationSOPInstanceUID"] for group in linked} == {objects[0].SOPInstanceUID}
    for number, (group, (center, diameter)) in enumerate(zip(linked, spheres, strict=True), 1):
        assert group["ReferencedSegment"] == number
        assert float(group["measurementItems"][0]["value"]) == diameter
        assert group["Laterality"]["CodeMeaning"] == ("Left" if center[0] > MIDDLE[0] else "Right")

    run(
        "segimage2itkimage",
        "--inputDICOM",
        saved(objects, ResultType.SEG, tmp_path),
        "--outputDirectory",
        tmp_path,
    )
    centers = []
    for path in sorted(tmp_path.glob("*.nrrd")):
        image = SimpleITK.ReadImage(path)
        labels = SimpleITK.GetArrayFromImage(image)
        for label in np.unique(labels)[1:]:
            middle = np.argwhere(labels == label).mean(axis=0)[::-1]
            centers.append(image.TransformContinuousIndexToPhysicalPoint(middle.tolist()))
    np.testing.assert_allclose(centers, [center for center, _ in spheres], atol=0.5)


def test_report_holds_all_that_is_known_of_a_nodule(three):
    made, objects = three
    (report,) = of_kind(objects, ResultType.SR)
    groups = named(report, "Measurement Group")

    def value(item):
        if item.ValueType == "NUM":
            return float(item.MeasuredValueSequence[0].NumericValue)
        return item.ConceptCodeSequence[0].CodeMeaning if item.ValueType == "CODE" else item.TextValue

    expected = {
        "Finding": "Mass",
        "Laterality": "Left",
        "Finding Site": "Upper lobe of lung",
        "Algorithm Version": __version__,
        "Long Axis": 36,
        "Short Axis": 32.4,
        "Average diameter": 34.2,
        "Volume": 24429,
        "Mean Attenuation Coefficient": 100,
        "Solid component": 36,
        "Certainty of Finding": 90,
        "Predicted radiologists' suspicion (not a risk of cancer)": 3.6,
        "Predicted LIDC rating of spiculation": 2,
        "Texture": "solid pulmonary nodule",
        "Pathologic calcification": "No",
        "Likely or possible": "Likely",
        "Touches the pleura": "No",
        "Image number": "17",
        "Comment": "Mass 1: LUL, solid mass, 36 x 32 mm",
    }
    assert {name: value(*named(groups[0], name)) for name in expected} == expected
    assert "4.0 %, assuming no emphysema" in value(*named(groups[0], "Recommended Follow-up"))
    assert value(named(report, "Recommended Follow-up")[-1]) == "CT at 3 months. Rule: A rule. Set by mass 1."
    assert value(*named(groups[2], "Finding")) == "Nodule"
    assert named(report, "Device Observer UID")
    evidence = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert [len(series.ReferencedSOPSequence) for series in evidence] == [len(made.images), 1]


def test_highdicom_reads_them_back(three, tmp_path):
    report = highdicom.sr.srread(saved(three[1], ResultType.SR, tmp_path))
    segmentation = highdicom.seg.segread(saved(three[1], ResultType.SEG, tmp_path))
    groups = report.content.get_volumetric_roi_measurement_groups()
    assert [segmentation.get_segment_numbers(tracking_uid=each.tracking_uid) for each in groups] == [
        [1],
        [2],
        [3],
    ]
    labels = segmentation.get_volume(combine_segments=True).array
    assert np.bincount(labels.ravel())[1:].tolist() == [
        n.outline.mask.sum() for n in three[0].findings.nodules
    ]


def test_a_nodule_has_one_number_and_one_colour_everywhere(three):
    objects = three[1]
    segments = of_kind(objects, ResultType.SEG)[0].SegmentSequence
    layers = of_kind(objects, ResultType.PR)[0].GraphicLayerSequence[1:]
    first, *pages = (each.pixel_array for each in of_kind(objects, ResultType.SC))
    assert [each.SegmentLabel for each in segments] == ["Mass 1", "Nodule 2", "Nodule 3"]
    for number, (segment, layer, page) in enumerate(zip(segments, layers, pages, strict=True), 1):
        assert layer.GraphicLayer == segment.SegmentLabel.upper()
        assert layer.GraphicLayerRecommendedDisplayCIELabValue == segment.RecommendedDisplayCIELabValue
        rgb = highdicom.color.CIELabColor.from_dicom_value(segment.RecommendedDisplayCIELabValue).to_rgb()
        assert rgb == pytest.approx(colour(number), abs=1)
        assert [n for n in (1, 2, 3) if (page == colour(n)).all(axis=2).any()] == [number]
        assert (first == colour(number)).all(axis=2).any()


@pytest.mark.parametrize(
    "kinds", [DEFAULT_RESULT_TYPES, {ResultType.SR}, {ResultType.PDF}], ids=["default", "sr", "pdf"]
)
def test_only_the_kinds_asked_for_are_built_and_none_refers_to_a_missing_one(kinds):
    objects = study(THREE[:1]).results(kinds)
    assert {ResultType.of(each.SOPClassUID) for each in objects} == kinds
    assert any(named(each, "Referenced Segment") for each in objects) == (ResultType.SEG in kinds)


def test_findings_json(three):
    made = three[0].partly()
    written = json.loads(json.dumps(findings_json(made.findings, made.scan), allow_nan=False))
    assert (written["status"], written["reasons"]) == ("partly-analysed", [REASON])
    assert written["series_uid"] == made.images[0].SeriesInstanceUID
    assert (written["advice"]["guideline"], written["advice"]["driver"]) == ("fleischner", 1)
    expected = {
        "number": 2,
        "kind": "nodule",
        "center_mm": [-20, -34, -162],
        "confidence": 0.9,
        "certainty": "likely",
        "side": "right",
        "zone": "middle",
        "lobe": "RUL",
        "location": "Right upper lobe",
        "history": [],
        "texture": "solid",
        "long_axis_mm": 11,
        "short_axis_mm": 9.9,
        "volume_mm3": 697,
        "radiologist_suspicion": {"expected": 3.6, "degrees": [0.1, 0.1, 0.2, 0.3, 0.3]},
    }
    assert {key: written["nodules"][1][key] for key in expected} == expected
    assert written["nodules"][0]["kind"] == "mass"


def test_the_notice_loads_nothing_that_analyses_pixels():
    script = """
import sys, pydicom
from worker.protocol.identity import ResultType
from worker.results import notice
source = pydicom.Dataset()
source.StudyInstanceUID = "1.2.3"
assert len(notice.not_analysed_notice(source, "1.2.3", ["Why."], set(ResultType)).objects) == 3
print(*sorted({"cv2", "scipy", "skimage", "onnxruntime", "SimpleITK"} & set(sys.modules)), end="")
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True).stdout
        == b""
    )
