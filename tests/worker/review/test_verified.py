"""The objects of a signed result."""

import re

import numpy as np
import pytest

from tests.worker.results import spheres
from tests.worker.results.spheres import errors, named, of_kind, walk
from tests.worker.review.made import ACCEPT, REJECT, SIGNATURE, review, signed
from worker.cad.nodule import Change
from worker.protocol.identity import Predecessor, ResultType
from worker.results.findings_json import findings_json
from worker.results.text import statements, table, wording

OF_THE_CAD = re.compile(
    r"confidence|certainty|possible|likely n|suspicion"
    r"|if confirmed|is (confirmed|rejected)|confirmation|unverified",
    re.IGNORECASE,
)
CORRECTED = ACCEPT | {"size": {"long_mm": 13.3, "short_mm": 9.1}, "suspicious": True}


@pytest.fixture(scope="module")
def cad():
    study = spheres.followed(spheres.study().with_opacity().with_nodule(3, confidence=0.2), Change.GROWING)
    return study, Predecessor.of(study.results())


def words(report):
    names = (
        each.ConceptNameCodeSequence[0].CodeMeaning
        for each in walk(report)
        if "ConceptNameCodeSequence" in each
    )
    return "\n".join([*names, *(each.get("TextValue", "") for each in walk(report))])


def test_a_signed_result_is_valid_names_its_reader_and_holds_only_what_was_confirmed(cad, tmp_path):
    study, predecessor = cad
    said = review(
        REJECT, ACCEPT, CORRECTED, marks={"A": ACCEPT}, guideline="lung-rads", other_finding="Goitre"
    )
    verified = signed(study, said)
    objects = verified.results(predecessor=predecessor)
    assert [errors(each, tmp_path) for each in objects] == [[]] * len(objects)

    (report,), (outlines,) = of_kind(objects, ResultType.SR), of_kind(objects, ResultType.SEG)
    assert (report.VerificationFlag, report.CompletionFlag, report.PreliminaryFlag) == (
        "VERIFIED",
        "COMPLETE",
        "FINAL",
    )
    (observer,) = report.VerifyingObserverSequence
    assert (observer.VerifyingObserverName.family_name, observer.VerificationDateTime) == (
        "Test Reader",
        "20240305093000+0000",
    )
    assert report.PredecessorDocumentsSequence
    assert [each.ConceptCodeSequence[0].CodeMeaning for each in named(report, "Lung-RADS assessment")] == [
        "Lung-RADS 4X",
        "Lung-RADS S",
    ]
    findings = verified.findings
    on_pages = [
        *(text for _, text in statements.study_statements(findings, predecessor)),
        *(text for each in findings.nodules for _, text in statements.nodule_statements(findings, each)),
        *table.columns(findings),
        wording.meaning(findings),
    ]
    assert OF_THE_CAD.findall("\n".join([words(report), *on_pages])) == []

    # The corrected size is the same everywhere.
    entry = findings_json(findings, study.scan)["nodules"][1]
    assert (entry["mark"], entry["long_axis_mm"], entry["short_axis_mm"]) == ("3", 13.3, 9.1)
    drawn, cited = named(report, "Long Axis")[2:4]
    assert {float(each.MeasuredValueSequence[0].NumericValue) for each in (drawn, cited)} == {13.3}
    ends = np.reshape(drawn.ContentSequence[0].GraphicData, (2, 2))
    assert 1.5 * np.linalg.norm(ends[1] - ends[0]) == pytest.approx(13.3, abs=0.01)
    assert [each.SegmentDescription.split(", ")[2] for each in outlines.SegmentSequence][1] == "11.2 mm"
    frames = [
        each.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 2
        for each in outlines.PerFrameFunctionalGroupsSequence
    ]
    volume_mm3 = outlines.pixel_array[frames].sum() * study.scan.volume.voxel_volume_mm3
    assert volume_mm3 == pytest.approx(entry["volume_mm3"], rel=0.15)


def test_rejecting_every_mark_replaces_each_object_that_showed_them(cad, tmp_path):
    study, predecessor = cad
    objects = signed(study, review(REJECT, REJECT, REJECT, marks={"A": REJECT})).results(
        predecessor=predecessor
    )
    assert {each.SeriesInstanceUID for each in objects} == {each.series_uid for each in predecessor.objects}
    assert [errors(each, tmp_path) for each in objects] == [[]] * len(objects)
    (outlines,) = of_kind(objects, ResultType.SEG)
    assert not outlines.pixel_array.any()
    assert outlines.InstanceNumber > predecessor.last_instance_number
    assert {each.VerificationFlag for each in of_kind(objects, ResultType.SR)} == {"VERIFIED"}


@pytest.mark.parametrize(
    ("reader", "name"),
    [
        ("Müller, Jörg", "Müller^Jörg"),
        ("山田 太郎", "山田 太郎^"),
        ("a\\b=c", "a b c^"),
        ("é" * 200, "é" * 31 + "^"),
    ],
)
def test_any_name_makes_a_valid_report_of_a_partly_analysed_study(reader, name, tmp_path):
    signature = SIGNATURE.model_copy(update={"reader": reader, "organisation": "Клиника" * 20})
    study = signed(spheres.study([]).partly(), review(), signature)
    (report,) = study.results([ResultType.SR])
    assert errors(report, tmp_path) == []
    assert str(report.VerifyingObserverSequence[0].VerifyingObserverName) == name
    assert named(report, "Conclusion")[0].TextValue.startswith(
        "Partly analysed. No mark was confirmed, but there"
    )


def test_a_result_of_the_cad_says_that_it_can_be_reviewed(cad):
    (report,) = cad[0].results([ResultType.SR])
    assert "review page" in words(report)
    assert any("review page" in text for _, text in statements.study_statements(cad[0].findings, None))
