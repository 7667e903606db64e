"""The coded content of the objects."""

from dataclasses import replace

import numpy as np
import pytest
from highdicom.sr import CodedConcept
from pydicom.sr.codedict import codes as standard

from tests.worker.results.reader import Images
from tests.worker.results.spheres import OPACITY, THREE, errors, followed, named, of_kind, study
from worker.cad.nodule import Change, Form, Lobe
from worker.protocol.identity import ResultType
from worker.protocol.options import Guideline
from worker.results.dicom import codes
from worker.results.findings_json import findings_json


def coded(document, name):
    return [each.ConceptCodeSequence[0].CodeValue for each in named(document, name)]


def test_every_dicom_and_snomed_code_means_what_pydicoms_tables_say():
    tables = {}
    for scheme in standard.DCM, standard.SCT:
        for code in scheme.concepts.values():
            tables.setdefault((code.scheme_designator, code.value), set()).add(code.meaning.lower())
    values = (each.values() if isinstance(each, dict) else [each] for each in vars(codes).values())
    ours = [each for group in values for each in group if isinstance(each, CodedConcept)]
    checked = [each for each in ours if each.scheme_designator in ("DCM", "SCT")]
    assert len(checked) > 40
    wrong = [
        each.meaning
        for each in checked
        if each.meaning.lower() not in tables[each.scheme_designator, each.value]
    ]
    assert wrong == []


def test_a_lobe_is_coded_only_when_sure_and_both_are_named_when_not():
    made = study().with_nodule(2, lobes=(Lobe.RML, Lobe.RLL)).with_nodule(3, lobes=())
    outlines, report = made.results({ResultType.SR, ResultType.SEG})
    sites = [standard.SCT.UpperLobeOfLung.value, standard.SCT.Lung.value, standard.SCT.Lung.value]
    assert coded(report, "Finding Site")[::2] == sites
    assert [each.AnatomicRegionSequence[0].CodeValue for each in outlines.SegmentSequence] == sites
    both = [standard.SCT.MiddleLobeOfRightLung.value, standard.SCT.LowerLobeOfLung.value]
    assert coded(report, codes.POSSIBLE_LOBE.meaning) == both
    places = [(n["lobe"], n["lobes"], n["location"]) for n in findings_json(made.findings)["nodules"]]
    assert places == [
        ("LUL", ["LUL"], "Left upper lobe"),
        (None, ["RML", "RLL"], "Right middle or lower lobe"),
        (None, [], "Right lung"),
    ]


@pytest.mark.parametrize(("category", "code"), [("0", "RID50135"), ("2", "RID50137"), ("4B", "RID50140")])
def test_the_lung_rads_category_is_coded(category, code):
    made = study(THREE[:1])
    advice = replace(made.findings.advice, guideline=Guideline.LUNG_RADS, category=category)
    assert coded(*made.with_findings(advice=advice).results({ResultType.SR}), "Lung-RADS assessment") == [
        code
    ]


def test_certainty_form_change_and_weights_are_in_every_object_that_can_hold_them(tmp_path):
    made = followed(study(THREE[:2]), Change.INDETERMINATE).with_findings(model_digest="0123456789abcdef")
    made = made.with_nodule(1, confidence=0.9999, form=tuple(Form)).with_nodule(2, confidence=0.2)
    objects = made.results()
    for each in objects:
        assert errors(each, tmp_path) == []
        assert "models 0123456789abcdef" in each.SoftwareVersions
    outlines, report, state = objects[:3]
    assert [each.MeasuredValueSequence[0].NumericValue for each in named(report, "Certainty of Finding")] == [
        99,
        20,
    ]
    assert coded(report, "Likely or possible") == ["LIKELY", "POSSIBLE"]
    assert coded(report, "Change since the prior") == ["INDETERMINATE"] * 2
    assert len(coded(report, "Feature of form")) == len(Form)
    assert [each.SegmentLabel for each in outlines.SegmentSequence] == ["Nodule 1", "Possible nodule 2"]
    likely, possible = state.GraphicAnnotationSequence[1:]
    assert "LineStyleSequence" not in likely.GraphicObjectSequence[0]
    assert possible.GraphicObjectSequence[0].LineStyleSequence[0].LineDashingStyle == "DASHED"
    assert possible.TextObjectSequence[0].UnformattedTextValue.startswith("Possible nodule 2: RUL")


def test_an_opacity_is_in_its_place_with_its_side_and_volume():
    made = study([]).with_opacity()
    objects, images = made.results(), Images(made.images)
    (report,) = of_kind(objects, ResultType.SR)
    assert coded(report, "Laterality") == [standard.SCT.Right.value]
    assert named(report, "Volume")[0].MeasuredValueSequence[0].NumericValue == 14100
    ((long_axis, _),) = images.axes(report)
    assert long_axis[0] == pytest.approx(30, abs=3)
    assert np.linalg.norm(long_axis[1].mean(axis=0) - OPACITY) < 4
    (boxes,) = images.rings(*of_kind(objects, ResultType.PR))
    assert 11 <= len(boxes) <= 13
    assert np.linalg.norm(np.mean([center for center, _ in boxes], axis=0) - OPACITY) < 2
    (written,) = findings_json(made.findings, made.scan)["opacities"]
    expected = {
        "center_mm": list(OPACITY),
        "side": "right",
        "volume_ml": 14.1,
        "kind": "consolidation",
        "lobe": "RLL",
    }
    assert {key: written[key] for key in expected} == expected
