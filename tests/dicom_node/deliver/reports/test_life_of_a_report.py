"""What an HL7 listener and a FHIR server end up with, as a study is answered, withdrawn and corrected."""

import pytest

from dicom_node.deliver.reports import mllp_client
from dicom_node.dicom.receiver import Sender
from dicom_node.schedule import actions
from tests.cheap import changed, series
from tests.inboxes import acknowledgement, outcome
from tests.rig import destination
from tests.web import Web


@pytest.fixture(autouse=True)
def no_listening(monkeypatch):
    monkeypatch.setattr(mllp_client, "LISTEN_SECONDS", 0.001)


@pytest.fixture
def rig(sending_to, ris, record):
    return sending_to(ris.destination(), record.destination(), destination())


def said(ris):
    """The patient, the report's number and the status of each message."""
    split = [{line[:3]: line.split("|") for line in each.split("\r")} for each in ris.texts]
    numbers = list(dict.fromkeys(each["OBR"][3] for each in split))
    return [(e["PID"][3].partition("^")[0], numbers.index(e["OBR"][3]) + 1, e["OBR"][25]) for e in split]


def shown(record):
    reports = record.held("DiagnosticReport")
    return [(each.get("subject", {}).get("reference"), each["status"]) for each in reports]


def test_a_result_arrives_once_as_preliminary_and_the_study_is_done(rig, ris, record):
    rig.send(series())
    rig.wait(300)
    assert said(ris) == [("PRIVATE-ID-1", 1, "P")]
    assert (shown(record), len(record.bundles)) == ([("Patient/1", "preliminary")], 1)
    assert (rig.study["state"], len(rig.pacs.reports), rig.health) == ("done", 1, ("healthy",))


def test_a_notice_says_that_it_is_no_negative_result_and_the_analysis_updates_it(rig, ris, record):
    rig.working = False
    rig.send(series())
    rig.wait(2000)
    assert "not a negative result" in ris.texts[0]
    assert "not a negative result" in record.held("DiagnosticReport")[0]["conclusion"]
    rig.working = True
    rig.wait(10)
    assert said(ris) == [("PRIVATE-ID-1", 1, "P")] * 2
    (report,) = record.held("DiagnosticReport")
    assert "No pulmonary nodule" in report["conclusion"]


def test_a_withdrawal_ends_the_report_and_the_next_result_is_a_new_one(rig, ris, record):
    rig.send(series())
    rig.wait(10)
    rig.act(actions.withdraw, "someone", results=True)
    rig.wait(10)
    assert shown(record) == [("Patient/1", "entered-in-error")]
    assert "Result withdrawn" in ris.messages[-1]["OBX"][0].to_er7()
    rig.act(actions.analyse_again, "someone")
    rig.wait(10)
    assert [each[1:] for each in said(ris)] == [(1, "P"), (1, "X"), (2, "P")]
    assert shown(record) == [("Patient/1", "entered-in-error"), ("Patient/1", "preliminary")]
    assert rig.study["state"] == "done"


def test_a_report_that_never_arrived_is_not_taken_back(rig, ris, record):
    ris.answer = lambda control_id: acknowledgement("AE", control_id)
    record.patients = {}
    rig.send(series())
    rig.wait(10)
    rig.act(actions.withdraw, "someone", results=True)
    rig.wait(100)
    assert (len(ris.texts), record.bundles, rig.alarms) == (1, [], {})


def test_a_corrected_patient_s_report_is_ended_and_nothing_more_names_the_wrong_one(rig, ris, record):
    record.patients["Patient/2"] = ("RIGHT-ID", {})
    rig.send(images := series())
    rig.wait(10)
    rig.send(changed(images, PatientID="RIGHT-ID", PatientName="Right^Name"))
    rig.wait(200)
    assert said(ris) == [("PRIVATE-ID-1", 1, "P"), ("RIGHT-ID", 1, "X"), ("RIGHT-ID", 2, "P")]
    assert shown(record) == [(None, "entered-in-error"), ("Patient/2", "preliminary")]
    assert "PRIVATE" not in str([record.bundles[1:], ris.texts[1:]]).upper()
    assert "record, ris" in rig.alarms["patient-changed"]


@pytest.mark.parametrize("details", [{"PatientID": "RIGHT-ID"}, {"PatientName": "Married^Test"}])
def test_a_prior_that_comes_back_under_another_id_raises_the_alarm_for_its_report(rig, ris, details):
    rig.send(images := series())
    rig.wait(10)
    rig.send(changed(images, **details), caller=Sender("PACS", prior=True))
    rig.wait(10)
    assert len(ris.texts) == 1
    assert ("report in record, ris" in rig.alarms.get("patient-changed", "")) == ("PatientID" in details)


def test_what_waits_does_not_leave_while_the_patient_is_in_doubt(rig, ris, record):
    ris.answer = lambda control_id: acknowledgement("AR", control_id)
    known, record.patients = record.patients, {}
    rig.send(series())
    rig.wait(10)
    rig.send(series(rig.study["uid"], to_mm=5, PatientID="OTHER-ID"))
    ris.texts.clear()
    record.patients = known
    rig.wait(1000)
    assert (ris.texts, record.bundles, rig.study["state"]) == ([], [], "conflict")


def test_a_withdrawal_that_fails_is_not_overtaken_by_the_next_report(rig, ris):
    rig.send(series())
    rig.wait(10)
    ris.answer = lambda control_id: acknowledgement("AR", control_id)
    rig.act(actions.withdraw, "someone", results=True)
    rig.act(actions.analyse_again, "someone")
    rig.wait(60)
    assert {each[2] for each in said(ris)[1:]} == {"X"}
    ris.answer = lambda control_id: acknowledgement("AA", control_id)
    rig.wait(60)
    assert [each[1:] for each in said(ris)[-2:]] == [(1, "X"), (2, "P")]
    assert len({each for each in ris.texts if "|W" in each}) == 1


def test_after_a_lost_answer_and_a_restart_the_same_message_goes_again(rig, ris, record):
    ris.answer, record.answer = lambda control_id: "", lambda *answer: None
    rig.send(series())
    rig.wait(10)
    assert rig.study["state"] == "delivering"
    rig.restart(100)
    ris.answer, record.answer = lambda control_id: acknowledgement("AA", control_id), lambda *answer: answer
    rig.wait(100)
    assert len(ris.texts) > 1 and len(set(ris.texts)) == 1
    assert len(record.bundles) > 1 and len(record.resources) == 1
    assert rig.study["state"] == "done"


def test_a_listener_that_never_acknowledges_is_not_flooded_and_raises_the_alarm(sending_to, ris):
    ris.answer = lambda control_id: ""
    rig = sending_to(ris.destination())
    rig.send(series())
    for _ in range(12):
        rig.wait(300)
    assert 5 < len(ris.texts) < 15
    assert "destination-down" in rig.alarms


def test_a_report_that_may_have_arrived_is_taken_back(rig, ris, record):
    ris.answer, record.answer = lambda control_id: "", lambda *answer: None
    rig.send(series())
    rig.wait(10)
    ris.answer, record.answer = lambda control_id: acknowledgement("AA", control_id), lambda *answer: answer
    rig.act(actions.withdraw, "someone", results=True)
    rig.wait(100)
    assert (said(ris)[-1][1:], shown(record)) == ((1, "X"), [("Patient/1", "entered-in-error")])


def test_a_refusal_waits_for_resend_and_quotes_nothing_of_the_receiver_s(rig, ris):
    ris.answer = lambda control_id: acknowledgement("AE", control_id, "ERR|||101|E||||Privatename lacks one")
    rig.send(series())
    rig.wait(300)
    assert (len(ris.texts), rig.study["state"], set(rig.alarms)) == (1, "undelivered", {"result-refused"})
    timeline = str(rig.rows("SELECT text FROM events"))
    assert "requires a field that is empty (AE, error 101)" in timeline and "Privatename" not in timeline
    ris.answer = lambda control_id: acknowledgement("AA", control_id)
    rig.act(actions.resend, "someone", "ris", results=True)
    rig.wait(10)
    assert (len(set(ris.texts)), len(rig.pacs.reports), rig.study["state"], rig.alarms) == (1, 1, "done", {})


def test_a_patient_who_is_registered_late_gets_the_report_then(rig, record):
    known, record.patients = record.patients, {}
    rig.send(series())
    rig.wait(600)
    (error,) = rig.rows("SELECT error FROM deliveries WHERE destination = 'record'")
    assert "no active patient with this ID" in error["error"] and "PRIVATE" not in error["error"]
    assert set(rig.alarms) == {"result-delayed"}
    record.patients = known
    rig.wait(1000)
    assert (shown(record), rig.study["state"], rig.alarms) == ([("Patient/1", "preliminary")], "done", {})


@pytest.mark.parametrize(
    ("details", "to_the_ris"),
    [({"PatientID": ""}, 0), ({"IssuerOfPatientID": "ELSEWHERE"}, 1), ({"PatientBirthDate": "19500101"}, 1)],
)
def test_a_report_that_could_be_someone_else_s_reaches_no_record(rig, ris, record, details, to_the_ris):
    rig.send(series(**details))
    rig.wait(60)
    assert (len(ris.texts), record.resources) == (to_the_ris, {})
    assert rig.study["state"] != "done" and rig.alarms


def test_a_server_s_fault_is_no_success(sending_to, record):
    rig = sending_to(record.destination(issuer="here"))
    record.answer = lambda *answer: (200, outcome("exception", "Nothing was stored."))
    rig.send(series(IssuerOfPatientID="HERE"))
    rig.wait(10)
    assert rig.study["state"] == "delivering"
    record.answer = lambda *answer: answer
    rig.wait(60)
    assert rig.study["state"] == "done"


def test_messages_are_no_dicom_objects_and_go_with_their_study(rig):
    rig.send(series())
    rig.wait(10)
    web = Web(rig)
    assert web.admin.get("/api/studies/1/results.zip").status_code == 200
    assert ">HL7<" in web.admin.get("/studies/1").text
    assert [each["address"][:4] for each in web.get("/api/status")["destinations"]] == [
        "PACS",
        "http",
        "HL7 ",
    ]
    assert [each.name for each in rig.settings.archives] == ["pacs"]
    web.post("/api/studies/1/withdraw")
    rig.wait(10)
    assert web.admin.get("/studies/1").text.count("the withdrawn result was entered in error") == 2
    rig.delete()
    assert not rig.rows("SELECT * FROM messages")
