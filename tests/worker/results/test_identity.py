"""One current result: knowing our own objects, replacing them and taking them back."""

import pytest

from tests.worker.results.spheres import THREE, errors, named, of_kind, study
from worker.protocol.identity import Predecessor, ResultType, is_ours, series_uid
from worker.results.dicom.rejection_note import rejection_note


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


def test_later_results_follow_in_the_same_series(history, tmp_path):
    everything = [each for result in history[1] for each in result]
    assert len({each.SOPInstanceUID for each in everything}) == len(everything)
    assert len({each.SeriesInstanceUID for each in everything}) == len(ResultType)
    for kind in ResultType:
        objects = of_kind(everything, kind)
        numbers = [each.InstanceNumber for each in objects]
        assert numbers == sorted(set(numbers))
        assert (
            len({(o.SeriesInstanceUID, o.SeriesNumber, o.SeriesDescription, o.SeriesTime) for o in objects})
            == 1
        )
    assert not any(errors(each, tmp_path) for each in history[1][-1])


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
    (report,) = study([]).results({ResultType.SR}, Predecessor.from_json(stored))
    assert (report.InstanceNumber, report.SeriesTime) == (8, "090000")
