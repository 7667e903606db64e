"""A result belongs to one patient: corrections, second patients, and every button that could send one."""

import pytest

from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.remote import Answer, Receipt
from dicom_node.schedule import actions, identity
from tests.cheap import changed, series
from tests.peers import free_port
from tests.rig import destination
from tests.web import Web
from worker.intake.patient import Identity

WEEK_AND_A_DAY = 8 * 86400
CORRECTIONS = [
    ({}, {"PatientID": "RIGHT"}),
    ({}, {"PatientName": "Right^Name"}),
    ({"AccessionNumber": "A1"}, {"AccessionNumber": "A2"}),
    ({"PatientID": ""}, {"PatientID": "RIGHT"}),
    ({"PatientBirthDate": "19400101"}, {"PatientBirthDate": "19700101"}),
]
SECOND_PATIENT = {
    "IssuerOfPatientID": "ELSEWHERE",
    "PatientName": "Other^Person",
    "PatientSex": "M",
    "PatientBirthDate": "19700101",
}
FIRST_PATIENT = {"IssuerOfPatientID": "HERE", "PatientSex": "F", "PatientBirthDate": "19400101"}


def chest(*arguments, **attributes):
    """Few slices, which get the long wait."""
    return series(*arguments, **{"spacing_mm": 5} | attributes)


def found(web, search):
    return [each["id"] for each in web.get("/api/studies", search=search)["studies"]]


def patients(objects):
    return [each.PatientID for each in objects]


@pytest.mark.parametrize(("first", "correction"), CORRECTIONS, ids=str)
def test_a_study_corrected_during_an_outage_leaves_only_under_the_new_details(
    orthanc_rig, real_pacs, first, correction
):
    rig, images = orthanc_rig(), chest(**first)
    rig.connect(port=free_port())
    rig.send(images)
    rig.wait(125)
    assert rig.study["state"] == "delivering"
    rig.send(changed(images, **correction))
    rig.connect()
    rig.wait(160)
    ((keyword, value),) = correction.items()
    assert {str(each.get(keyword)) for each in real_pacs.datasets()} == {value}
    assert (rig.study["state"], rig.health) == ("done", ("healthy",))


def test_a_correction_after_delivery_raises_an_alarm_and_both_patients_can_be_found(orthanc_rig, real_pacs):
    rig, images = orthanc_rig(), chest()
    web = Web(rig)
    rig.send(images)
    rig.wait(125)
    rig.send(changed(images, PatientID="RIGHT", PatientName="Right^Name"))
    rig.wait(125)
    assert "may have reached pacs" in rig.alarms["patient-changed"]
    assert real_pacs.datasets(PatientID="RIGHT")
    web.post("/api/studies/1/analyse")
    rig.wait(5)
    assert len(real_pacs.datasets(PatientID="PRIVATE-ID-1")) == 1
    study = web.get("/api/studies/1")
    assert (study["patient_id"], study["state"], rig.health[0]) == ("RIGHT", "done", "attention")
    assert [each["state"] for each in study["results"]] == ["current", "replaced", "misidentified"]
    assert [found(web, each) for each in ("RIGHT", "private-id-1", "privatename")] == [[1]] * 3
    web.post(f"/api/alarms/{study['alarms'][0]['id']}/dismiss")
    assert rig.health == ("healthy",)


@pytest.mark.parametrize("rejection_notes", [False, True])
def test_no_button_sends_anything_of_a_study_with_two_patients(orthanc_rig, real_pacs, rejection_notes):
    rig = orthanc_rig(rejection_notes=rejection_notes)
    web = Web(rig)
    rig.connect(port=free_port())
    rig.send(chest())
    rig.wait(125)
    rig.send(chest(rig.study["uid"], to_mm=0, number=3, PatientID="OTHER"))
    assert "OTHER, PRIVATE-ID-1" in rig.alarms["patient-conflict"]
    rig.connect()
    assert web.admin.get("/api/studies/1/results.zip").status_code == 409
    assert not [page for page in ("/studies", "/studies/1") if "outcome clear" in web.admin.get(page).text]
    offered = web.get(f"/dicom-web/studies/{rig.study['uid']}/series")
    assert {each["00080060"]["Value"][0] for each in offered} == {"CT"}
    buttons = "resend", "analyse", "cancel", "resend", "analyse", "front", "withdraw", "analyse"
    answers = []
    for button in buttons:
        answers.append(web.admin.post(f"/api/studies/1/{button}").status_code)
        rig.wait(35)
    assert answers == [409, 409, 204, 409, 409, 204, 204, 409]
    assert real_pacs.datasets() == []
    assert "Analyse again" not in web.admin.get("/studies/1").text


@pytest.mark.parametrize(
    "differences", [SECOND_PATIENT, *(dict([each]) for each in SECOND_PATIENT.items())], ids=str
)
def test_one_patient_id_for_two_people_is_a_conflict_and_both_can_be_found(rig, differences):
    web = Web(rig)
    rig.send(chest(to_mm=20, **FIRST_PATIENT))
    rig.send(chest(rig.study["uid"], to_mm=20, number=3, **FIRST_PATIENT | differences))
    rig.wait(200)
    assert (rig.study["state"], rig.pacs.objects, list(rig.alarms)) == ("conflict", [], ["patient-conflict"])
    assert found(web, "privatename") == found(web, differences.get("PatientName", "test")) == [1]
    assert all(value in rig.study["reason"] for value in differences.values())
    assert web.admin.get("/studies/1").text.count("5 images</small>") == 2


@pytest.mark.parametrize(
    ("name", "others", "contradicts", "corrects"),
    [
        ("O'BRIEN^JÖRG^^", {}, False, False),
        ("OBrien Jorg", {"issuer": "HERE", "sex": "M", "birth_date": "19400101"}, False, False),
        ("", {"patient_id": "", "accession": ""}, False, False),
        ("O'Brien^Jörg^Adam", {}, False, True),
        ("O'Brien^Jörg", {"accession": "A2"}, False, True),
        ("O'Brien^Anna", {}, True, True),
        ("O'Brien^Jörg", {"patient_id": "p1"}, True, True),
    ],
)
def test_spelling_and_missing_values_are_told_from_another_patient(name, others, contradicts, corrects):
    details = {"patient_id": "P1", "issuer": "", "birth_date": "", "sex": "", "accession": "A1"}
    first, second = (
        Identity(patient_name="O'Brien^Jörg", **details),
        Identity(patient_name=name, **details | others),
    )
    assert (second.contradicts(first), first.contradicts(second)) == (contradicts, contradicts)
    assert second.corrects(first) == corrects


def test_half_a_correction_is_a_conflict_until_the_rest_has_come(rig):
    images = chest()
    corrected = changed(images, PatientID="RIGHT")
    rig.send(images)
    rig.wait(2)
    rig.send(corrected[:20])
    assert (rig.study["state"], rig.alarms) == ("conflict", {})
    rig.wait(200)
    assert (rig.pacs.objects, list(rig.alarms)) == ([], ["patient-conflict"])
    rig.send(corrected[20:])
    rig.wait(125)
    assert (patients(rig.pacs.objects), rig.study["state"], rig.alarms) == (["RIGHT"], "done", {})


def test_a_stale_copy_does_not_bring_the_old_patient_back(rig):
    images = chest()
    rig.send(images + changed(images, PatientID="RIGHT") + images)
    rig.wait(200)
    assert (rig.study["state"], rig.pacs.objects) == ("conflict", [])
    rig.delete()
    rig.send(images)
    rig.wait(125)
    assert patients(rig.pacs.objects) == ["PRIVATE-ID-1"]


def test_a_result_goes_on_unchanged_once_a_stray_series_has_been_corrected(rig):
    rig.pacs.up = False
    rig.send(chest())
    rig.wait(125)
    stray = chest(rig.study["uid"], to_mm=0, number=3, PatientID="OTHER")
    rig.send(stray)
    rig.pacs.up = True
    rig.wait(100)
    assert rig.pacs.objects == []
    rig.send(changed(stray, PatientID="PRIVATE-ID-1"))
    rig.wait(35)
    assert (patients(rig.pacs.objects), rig.jobs, rig.health) == (["PRIVATE-ID-1"], ["done"], ("healthy",))


def test_a_correction_between_two_objects_stops_the_second(make_rig):
    rig, images = make_rig(destinations=[destination(objects=["sr", "pr"])]), chest()

    def correct_meanwhile(dataset):
        rig.send(changed(images[:1], PatientID="RIGHT"))
        return Receipt(Answer.STORED)

    rig.pacs.answer = correct_meanwhile
    rig.send(images)
    rig.wait(130)
    assert [each.Modality for each in rig.pacs.objects] == ["SR"]
    assert "may already be in pacs" in rig.alarms["patient-conflict"]


def test_a_running_analysis_of_the_old_patient_is_stopped(rig):
    rig.working, images = False, chest()
    rig.send(images)
    rig.wait(1)
    rig.claim()
    rig.send(changed(images, PatientID="RIGHT"))
    rig.working = True
    rig.wait(125)
    assert (rig.jobs, patients(rig.pacs.objects)) == (["cancelled", "done"], ["RIGHT"])


@pytest.mark.parametrize("after_seconds", [0, WEEK_AND_A_DAY])
def test_the_result_under_the_old_patient_is_rejected_under_the_new(make_rig, after_seconds):
    rig, images = make_rig(destinations=[destination(rejection_notes=True)]), chest()
    rig.send(images)
    rig.wait(125 + after_seconds)
    rig.send(changed(images, PatientID="RIGHT"))
    rig.wait(125)
    wrong, note, *rest = rig.pacs.objects
    assert note.ConceptNameCodeSequence[0].CodeMeaning == "Rejected for Patient Safety Reasons"
    assert wrong.SOPInstanceUID in str(note)
    assert (note.PatientID, set(patients(rest))) == ("RIGHT", {"RIGHT"})


@pytest.mark.parametrize("action", [actions.cancel, actions.withdraw])
def test_a_correction_does_not_undo_what_an_administrator_stopped(rig, action):
    rig.pacs.up, images = False, chest()
    rig.send(images)
    rig.wait(125)
    rig.act(action, "admin", results=action is actions.withdraw)
    state, rig.pacs.up = rig.study["state"], True
    rig.send(changed(images, PatientID="RIGHT"))
    rig.wait(200)
    assert (rig.study["state"], rig.pacs.objects) == (state, [])
    with pytest.raises(actions.NotPossible):
        rig.act(actions.resend, "admin", results=True)
    rig.act(actions.analyse_again, "admin")
    rig.wait(5)
    assert set(patients(rig.pacs.objects)) == {"RIGHT"}


def test_a_finished_study_that_is_retrieved_with_other_details_is_quiet_but_cannot_be_resent(rig):
    rig.send(images := chest())
    rig.wait(125)
    rig.send(changed(images, PatientName="Married^Test"), caller=Sender("PACS", prior=True))
    rig.wait(200)
    assert (rig.study["patient_name"], len(rig.pacs.objects), rig.health) == ("Married^Test", 1, ("healthy",))
    with pytest.raises(actions.NotPossible, match="corrected since"):
        rig.act(actions.resend, "admin", results=True)


@pytest.mark.parametrize(
    ("correction", "alarmed"), [({"PatientID": "RIGHT"}, [2]), ({"AccessionNumber": "A2"}, [])]
)
def test_a_study_whose_prior_turns_out_to_be_another_patients_gets_an_alarm(rig, correction, alarmed):
    rig.send(prior := chest(StudyDate="20250101"))
    rig.wait(125)
    rig.send(chest())
    rig.wait(125)
    rig.send(changed(prior, **correction))
    rig.wait(2)
    assert [
        row["study_id"] for row in rig.rows("SELECT study_id FROM alarms WHERE kind = 'prior-changed'")
    ] == alarmed


def test_a_study_has_a_limit_on_different_patient_details(rig):
    images = chest(to_mm=255)
    for number, image in enumerate(images):
        image.PatientID = str(number)
    assert [refusal.reason[-45:] for refusal in rig.send(images)] == [
        "limit of 50 different sets of patient details"
    ] * 2


def test_a_correction_back_to_earlier_details_goes_on_once_an_administrator_confirms_them(rig):
    images = series()
    for sent in images, changed(images, PatientID="MISTAKE"), images[:-1]:
        rig.send(sent)
        rig.wait(40)
    assert not rig.act(identity.confirmable)
    rig.send(images)
    rig.wait(40)
    assert (rig.study["state"], len(rig.pacs.reports)) == ("conflict", 2)

    details = rig.act(identity.confirmable)
    assert not rig.act(identity.confirm, "admin", details.id + 1)
    assert rig.act(identity.confirm, "admin", details.id)
    rig.wait(40)
    assert [each.PatientID for each in rig.pacs.reports] == ["PRIVATE-ID-1", "MISTAKE", "PRIVATE-ID-1"]
    assert (rig.study["state"], list(rig.alarms)) == ("done", ["patient-changed"])
