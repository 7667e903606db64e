import base64
import json
from dataclasses import replace

import pytest

from dicom_node.admin import check
from dicom_node.config.settings import Settings
from dicom_node.deliver.reports.radelement import elements
from dicom_node.dicom.remote import Answer, Unreachable
from dicom_node.ledger.messages import ReportStatus
from tests.dicom_node.deliver.reports.samples import client, findings, report
from tests.inboxes import outcome
from tests.peers import certificates, free_port
from worker.protocol.tls import Tls


def values(observation):
    return {
        each["code"]["coding"][0]["code"]: each.get("valueQuantity") or each["valueCodeableConcept"]
        for each in observation["component"]
    }


def is_empty_anywhere(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value in (None, "", [], {}) or any(map(is_empty_anywhere, inner))


def test_the_report_has_an_observation_for_each_nodule(record):
    sent = report(ReportStatus.FINAL)
    assert client(record.destination()).send(sent).answer is Answer.STORED
    (held,), observations = record.held("DiagnosticReport"), record.held("Observation")
    assert [each["reference"] for each in held["result"]] == [f"Observation/{e['id']}" for e in observations]
    assert base64.b64decode(held["presentedForm"][0]["data"]).decode() == sent.text
    assert held["resultsInterpreter"][0]["display"] == "Müller & Co, Zoë"
    assert (held["issued"], held["basedOn"][0]["identifier"]["value"]) == ("2026-01-06T09:00:00+01:00", "A17")
    for each, nodule in zip(observations, sent.nodules, strict=True):
        assert (each["status"], each["subject"]) == ("final", {"reference": "Patient/1"})
        assert each["code"]["coding"][0]["code"] == "RDES195"
        assert each["identifier"][0]["value"] == f"urn:oid:{nodule['tracking_uid']}"
        assert values(each)["RDE1705"]["value"] == nodule["volume_mm3"]
    assert [values(each)["RDE1302"]["value"] for each in observations] == [15.2, 10.5, 7.6]


@pytest.mark.parametrize("status", ReportStatus)
def test_each_status_is_valid_even_of_a_bare_header(record, status):
    sent = report(status, accession="")
    client(record.destination()).send(replace(sent, study=replace(sent.study, study_date="")))
    assert {each["status"] for each in record.resources.values()} == {
        "entered-in-error" if status.takes_back else status
    }
    assert not is_empty_anywhere(record.bundles)


def test_a_nodule_that_a_later_version_lacks_is_marked_as_an_error(record):
    remote, first, signed = client(record.destination()), report(), report(ReportStatus.FINAL)
    remote.send(first)
    kept = [each | {"number": number} for number, each in enumerate(first.nodules[1:], 1)]
    remote.send(replace(signed, findings=signed.findings | {"nodules": kept}, earlier_nodules=first.nodules))
    assert [(each["status"], "component" in each) for each in record.held("Observation")] == [
        ("entered-in-error", False),
        ("final", True),
        ("final", True),
    ]


@pytest.mark.parametrize("patient_id", ["7,PRIVATE-ID-1", "7&_id=1", "a|b\\$c #%2C+", "患者 7"])
def test_a_patient_id_is_never_a_search_of_its_own(record, patient_id):
    remote, sent = client(record.destination()), report(patient_id=patient_id)
    record.patients["Patient/2"] = ("7", {})
    assert remote.send(sent).answer is Answer.FAILED
    record.patients["Patient/3"] = (patient_id, {})
    assert remote.send(sent).answer is Answer.STORED
    assert {each["subject"]["reference"] for each in record.resources.values()} == {"Patient/3"}


@pytest.mark.parametrize(
    ("patients", "words"),
    [
        ([("AB1", {"birthDate": "1950"}), ("ab1", {}), ("AB1", {"active": False})], ""),
        ([("ab1", {})], "no active patient"),
        ([("AB1", {}), ("AB1", {})], "several patients"),
        ([("AB1", {"birthDate": "1950-03-02"})], "another birth date"),
    ],
)
def test_a_report_needs_one_sure_patient_and_a_withdrawal_none(record, patients, words):
    record.patients = {f"Patient/{number}": each for number, each in enumerate(patients)}
    remote, details = client(record.destination()), {"patient_id": "AB1", "birth_date": "19500203"}
    assert words in remote.send(report(**details)).detail
    subjects = {each["subject"]["reference"] for each in record.resources.values()}
    assert subjects == (set() if words else {"Patient/0"})
    assert remote.send(report(ReportStatus.WITHDRAWN, **details)).answer is Answer.STORED


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ((200, {"resourceType": "Bundle", "entry": [{"response": {"status": "201"}}]}), Answer.UNANSWERED),
        ((202, None), Answer.UNANSWERED),
        ((504, None), Answer.UNANSWERED),
        (None, Answer.UNANSWERED),
        ((429, None), Answer.BUSY),
        ((412, outcome("multiple-matches", "Privatename twice")), Answer.FAILED),
        ((413, None), Answer.REFUSED),
    ],
)
def test_only_a_word_on_every_resource_counts_as_stored(record, reply, answer):
    record.answer = lambda *given: reply
    receipt = client(record.destination()).send(report())
    assert receipt.answer is answer and receipt.detail and "Privatename" not in receipt.detail


def test_a_login_page_is_no_fhir_server(record):
    record.answer = lambda *given: (200, "<html>Please log in</html>")
    with pytest.raises(Unreachable, match="no FHIR service"):
        client(record.destination()).send(report())


def test_check_names_what_is_wrong_and_stores_nothing(record, ris, tmp_path):
    files = certificates(tmp_path)
    record.tls, record.authorization = Tls(**files).server(), "Bearer right"
    right = record.destination("https", tls=files, token="right")

    def said(*destinations):
        lines, named = [], [each | {"name": f"d{n}"} for n, each in enumerate(destinations)]
        ports = {"dicom": {"port": free_port()}, "web": {"port": free_port()}}
        given = {"data_dir": tmp_path, "worker": {"processes": 0}, "destinations": named} | ports
        check.run(Settings.model_validate(given), lines.append)
        assert not [each for each in lines if "priors from" in each]
        return [each for each in lines if "destination d" in each]

    expected = [
        (right, "ok", "answers FHIR transactions"),
        (right | {"token": "wrong"}, "FAIL", "refuses our credentials"),
        (right | {"url": right["url"] + "/Patient"}, "FAIL", "check that url is its base"),
        (right | {"tls": {}}, "FAIL", "certificate is not trusted"),
        (ris.destination(), "ok", "takes connections"),
        (ris.destination(port=free_port()), "FAIL", "port is closed"),
    ]
    for line, (_, verdict, words) in zip(said(*(each[0] for each in expected)), expected, strict=True):
        assert line.startswith(verdict) and words in line
    record.version = "3.0.2"
    assert "speaks FHIR 3.0.2" in said(right)[0]
    assert not record.resources and not ris.texts


def stable(*days_and_changes):
    history = [
        {"interval_days": days, "change_since": change, "same_models": True}
        for days, change in days_and_changes
    ]
    return {"change": "stable", "history": history}


@pytest.mark.parametrize(
    ("changes", "element", "expected"),
    [
        ({"certainty": "possible"}, "RDE1717", "RDE1717.3"),
        ({"texture": "non-solid", "calcified": False}, "RDE1301", "RDE1301.1"),
        ({"texture": "solid", "calcified": True}, "RDE1301", "RDE1301.4"),
        ({"lobe": "RLL"}, "RDE1304", "RDE1304.8"),
        ({"lobe": None, "side": "left"}, "RDE1304", "RDE1304.1"),
        ({"form": ["cavity"]}, "RDE1305", None),
        ({"change": "new"}, "RDE1706", ""),
        ({"change": None}, "RDE1706", None),  # the prior does not show its place, which is not "no priors"
        (stable((800, "stable"), (90, "stable")), "RDE1706", "RDE1706.4"),
        (stable((730, "stable")), "RDE1706", "RDE1706.3"),
        (stable((800, "stable"), (400, "indeterminate"), (90, "stable")), "RDE1706", "RDE1706.1"),
        (stable((None, "stable")), "RDE1706", ""),
    ],
)
def test_an_element_says_no_more_than_is_known(changes, element, expected):
    found = {each.code: value for each, value in elements(findings()["nodules"][0] | changes, findings())}
    assert (found[element].code if element in found else None) == expected


def test_a_result_of_the_first_release_can_be_sent(record):
    keys = ("number", "kind", "center_mm", "side", "texture", "calcified", "mean_diameter_mm", "volume_mm3")
    old = {key: findings()[key] for key in ("status", "headline", "reasons", "notes", "software_version")}
    old["nodules"] = [{key: each[key] for key in keys} for each in findings()["nodules"]]
    assert client(record.destination()).send(replace(report(), findings=old)).answer is Answer.STORED
    assert old["headline"] in json.dumps(record.held("DiagnosticReport"))
