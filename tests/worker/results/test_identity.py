"""One current result: knowing our own objects, replacing them and taking them back."""

from dataclasses import replace

import pytest

from tests.worker.results.spheres import THREE, errors, named, of_kind, study
from worker.protocol.identity import Predecessor, ResultType, is_ours, series_uid
from worker.results.notice import rejection_note, withdrawal_notice


@pytest.fixture(scope="module")
def history():
    """A notice, then a partial result, then the whole."""
    made = study(THREE[:1])
    results = [made.failed().results()]
    for later in made.partly(), made:
        stored = Predecessor.of(results[-1]).to_json()
        assert "Sphere" not in stored
        results.append(later.results(predecessor=Predecessor.from_json(stored)))
    return made, results


def referenced(sequence):
    return {
        (series.SeriesInstanceUID, each.ReferencedSOPInstanceUID)
        for series in sequence[0].ReferencedSeriesSequence
        for each in series.ReferencedSOPSequence
    }


def test_later_results_join_the_same_series(history, tmp_path):
    everything = [each for result in history[1] for each in result]
    assert len({each.SOPInstanceUID for each in everything}) == len(everything)
    assert len({each.SeriesInstanceUID for each in everything}) == len(ResultType)
    for kind in ResultType:
        objects = of_kind(everything, kind)
        numbers = [each.InstanceNumber for each in objects]
        assert len(numbers) == len(set(numbers))
        assert (
            len({(o.SeriesInstanceUID, o.SeriesNumber, o.SeriesDescription, o.SeriesTime) for o in objects})
            == 1
        )
    assert not any(errors(each, tmp_path) for each in history[1][-1])


def in_viewer_order(results, result_type):
    objects = of_kind([each for result in results for each in result], result_type)
    return sorted(objects, key=lambda each: each.InstanceNumber)


@pytest.mark.parametrize("result_types", [set(ResultType), {ResultType.SC}], ids=["all", "sc"])
def test_a_series_opens_at_the_current_result_or_the_notice_of_withdrawal(result_types):
    made = study(THREE[:1])
    steps = [
        lambda before: made.partly().results(result_types, before),
        lambda before: made.results(result_types, before),
        lambda before: withdrawal_notice(made.images[0], before, result_types),
        lambda before: made.results(result_types, before),
    ]
    results = []
    for step in steps:
        results.append(step(Predecessor.of(results[-1]) if results else None))
        for result_type in ResultType.SC, ResultType.PDF:
            current = of_kind(results[-1], result_type)
            assert in_viewer_order(results, result_type)[: len(current)] == current
        for result_type in ResultType.SR, ResultType.SEG:
            if current := of_kind(results[-1], result_type):
                assert in_viewer_order(results, result_type)[-1] is current[0]


def test_a_notice_of_withdrawal_is_valid_and_does_not_repeat_the_result(history, tmp_path):
    made, results = history
    notice = withdrawal_notice(made.images[0], Predecessor.of(results[-1]), set(ResultType))
    reports = in_viewer_order([*results, notice], ResultType.SR)
    for report in reports[0], reports[-1]:
        assert named(report, "Conclusion")[0].TextValue.startswith("Result withdrawn. This is not a negative")
        assert not any("1 nodule" in each.TextValue for each in named(report, "Comment"))
    assert not any(errors(each, tmp_path) for each in notice)


def test_a_rejection_note_names_only_what_it_is_given(history):
    result = Predecessor.of(history[1][1])
    note = rejection_note(history[1][1][0], replace(result, objects=result.objects[1:2]))
    only = result.objects[1]
    assert referenced(note.CurrentRequestedProcedureEvidenceSequence) == {
        (only.series_uid, only.sop_instance_uid)
    }
    assert len(note.ContentSequence[1:]) == 1


def test_the_report_names_what_it_replaces(history):
    first, second, third = (of_kind(result, ResultType.SR)[0] for result in history[1])
    assert "PredecessorDocumentsSequence" not in first
    assert referenced(third.PredecessorDocumentsSequence) == {
        (second.SeriesInstanceUID, second.SOPInstanceUID)
    }
    assert any(
        each.TextValue.startswith("Replaces the result of") and "(Not analysed)" in each.TextValue
        for each in named(second, "Comment")
    )


@pytest.mark.parametrize(("withdrawn", "title"), [(False, "113001"), (True, "113037")])
def test_a_rejection_note_lists_our_objects_and_never_the_images(history, withdrawn, title, tmp_path):
    result = history[1][1]
    note = rejection_note(result[0], Predecessor.of(result), withdrawn)
    assert errors(note, tmp_path) == []
    assert note.ConceptNameCodeSequence[0].CodeValue == title
    assert (note.StudyInstanceUID, note.PatientID) == (result[0].StudyInstanceUID, "S1")
    listed = [each.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for each in note.ContentSequence[1:]]
    assert listed == [each.SOPInstanceUID for each in result]
    evidence = referenced(note.CurrentRequestedProcedureEvidenceSequence)
    assert evidence == {(each.SeriesInstanceUID, each.SOPInstanceUID) for each in result}
    assert note.SeriesInstanceUID not in {series for series, _ in evidence}
    assert is_ours(note)


def test_our_objects_are_known_after_a_pacs_changes_their_uids_or_their_maker(history):
    made = history[0]
    renamed, renumbered = (made.failed().results({ResultType.SC})[0] for _ in range(2))
    del renamed.ManufacturerModelName
    renumbered.SeriesInstanceUID = "1.2.3"
    assert is_ours(renamed)
    assert is_ours(renumbered)
    assert not is_ours(made.images[0])


def test_what_the_first_release_stored_still_holds():
    assert series_uid("1.2.3", ResultType.SR) == "2.25.27582930985222620083315251006303762184"
    stored = """{
        "headline": "Not analysed", "issued": "2027-01-02T10:00:00", "series_started": "2027-01-02T09:00:00",
        "last_instance_number": 7,
        "objects": [{"series_uid": "1", "sop_class_uid": "2", "sop_instance_uid": "3"}]
    }"""
    report, page = study(THREE[:1]).results({ResultType.SR, ResultType.SC}, Predecessor.from_json(stored))[:2]
    assert (report.InstanceNumber, report.SeriesTime) == (8, "090000")
    assert page.InstanceNumber < 1
