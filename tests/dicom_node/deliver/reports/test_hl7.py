import re
import socket
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dicom_node.config.settings import DestinationSettings
from dicom_node.deliver.reports import mllp_client
from dicom_node.deliver.reports.oru import oru_r01
from dicom_node.dicom.reachability import Cause, ConnectionFailure
from dicom_node.dicom.remote import Answer
from dicom_node.ledger.messages import ReportStatus
from tests.dicom_node.deliver.reports.samples import client, report
from tests.inboxes import acknowledgement
from tests.peers import certificates, free_port
from worker.protocol.tls import Tls

ESCAPES = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "X22": '"'}
OURS = "b" * 20
BRIEF = report(ReportStatus.WITHDRAWN)


def unescaped(text):
    return re.sub(r"\\(\w+)\\", lambda found: ESCAPES[found[1]], text)


def test_an_independent_parser_reads_the_report_and_each_nodule(ris):
    sent = report(ReportStatus.FINAL, birth_date="19500203", patient_name="Yamada^Tarou^M^Dr^Jr=山田^太郎")
    to = ris.destination(receiving_application="RIS", issuer="HERE")
    assert client(to).send(sent).answer is Answer.STORED
    (got,) = ris.messages
    header, patient, order, (text, study, *elements) = got["MSH"], got["PID"], got["OBR"], got["OBX"]
    assert (header.receiving_application.value, header.character_set.value) == ("RIS", "UNICODE UTF-8")
    assert (
        patient.to_er7()
        == "PID|1||PRIVATE-ID-1^^^HERE^MR||Yamada^Tarou^M^Jr^Dr^^^A~山田^太郎^^^^^^I||19500203|F"
    )
    assert [getattr(order, f"obr_{n}").value for n in (7, 18, 22)] == [
        "20260105101500",
        "A17",
        "20260106090000+0100",
    ]
    assert [unescaped(each.to_er7()) for each in order.obr_32.ndl_1.children] == ["Müller & Co", "Zoë"]
    lines = text.to_er7().split("|")[5].split("~")
    assert unescaped(" ".join(lines)) == sent.text.replace("\n", " ")
    assert sent.findings["report_text"]["impression"] in sent.text and "Verified by Müller" in sent.text
    assert (text.abnormal_flags.value, study.observation_value.value) == ("A", "2.25.1")
    values = {(each.obx_4.value, each.obx_3.ce_1.value): each.obx_5.value for each in elements}
    assert [float(values[n, "RDE1302"]) for n in "123"] == [15.2, 10.5, 7.6]
    assert values["1", "RDE1706"] == "RDE1706.5^larger since prior^RADELEMENT"


@pytest.mark.parametrize(
    ("status", "codes"), [*zip(ReportStatus, ["PP", "FF", "CC", "XW", "XW"], strict=True)]
)
def test_each_status_makes_a_valid_message_even_of_a_bare_header(ris, status, codes):
    sent = report(status, patient_name="", sex="", accession="")
    sent = replace(sent, study=replace(sent.study, study_date="", study_time="noon"))
    client(ris.destination()).send(replace(sent, findings=sent.findings | {"nodules": [], "opacities": []}))
    (got,) = ris.messages
    assert got["OBR"].result_status.value + got["OBX"][0].observation_result_status.value == codes
    assert not got["OBX"][0].abnormal_flags


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from('|^~\\&"\r\n\x0b\x1c xÜ山ع') | st.characters(codec="utf-8"), min_size=1))
@example('""')
@example("A\rOBX|9|TX|||No nodules")
def test_header_text_stays_text(text):
    to = DestinationSettings(name="ris", protocol="hl7", host="127.0.0.1", port=1)
    written = str(
        oru_r01(replace(BRIEF, patient=replace(BRIEF.patient, patient_id=text, accession=text)), to)
    )
    segments = [each.split("|") for each in written.rstrip("\r").split("\r")]
    assert [each[0] for each in segments] == ["MSH", "PID", "PV1", "ORC", "OBR", "OBX", "OBX"]
    assert not re.search("[\n\x0b\x1c]", written)
    for value in segments[1][3].removesuffix("^^^^MR"), segments[4][18]:
        assert not re.search("[~^&]", value) and value != '""'
        assert unescaped(value) == re.sub("[\x00-\x1f\x7f]", " ", text)


@pytest.mark.parametrize(
    ("reply", "answer", "words"),
    [
        (acknowledgement("CA", OURS), Answer.STORED, ""),
        (acknowledgement("AA", OURS + "|Grüße").replace("\rMSA", "\r\nMSA"), Answer.STORED, ""),
        (acknowledgement("AA", "another"), Answer.UNANSWERED, "does not acknowledge this message"),
        (acknowledgement("AA", ""), Answer.UNANSWERED, "does not acknowledge this message"),
        (acknowledgement("AE", "another"), Answer.UNANSWERED, "does not acknowledge this message"),
        (acknowledgement("AR", ""), Answer.FAILED, "rejects the message (AR)"),
        (acknowledgement("AE", OURS), Answer.REFUSED, "rejects the message (AE)"),
        (
            acknowledgement("AE", OURS, "ERR||PID^1^3|204^Unknown^HL70357|E"),
            Answer.FAILED,
            "know the patient",
        ),
        (acknowledgement("AR", OURS, "ERR|MSH^1^12^203&Version"), Answer.REFUSED, "version 2.5.1"),
        ("\x0bMSH|^~\\&|RIS\r\x1c\r", Answer.UNANSWERED, "does not acknowledge"),
        ("\x0bOK\x1c\r", Answer.UNANSWERED, "not HL7"),
        ("HTTP/1.1 400 Bad Request\r\n\r\n", Answer.UNANSWERED, "not HL7"),
        ("", Answer.UNANSWERED, "drops the connection"),
    ],
)
def test_only_an_acknowledgement_of_this_message_counts_as_stored(ris, reply, answer, words):
    ris.answer = lambda control_id: reply
    receipt = client(ris.destination()).send(BRIEF)
    assert receipt.answer is answer and words in receipt.detail


def test_a_listener_that_stays_silent_is_given_up_on(ris, monkeypatch):
    monkeypatch.setattr(mllp_client, "ACK_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        receipt = client(ris.destination(port=silent.getsockname()[1])).send(BRIEF)
    assert receipt.answer is Answer.UNANSWERED and "no acknowledgement" in receipt.detail


def test_each_fault_of_the_connection_is_named_and_counts_as_not_sent(ris, tmp_path):
    def cause(act, **destination):
        with pytest.raises(ConnectionFailure) as failure:
            act(client(ris.destination(**destination)))
        return failure.value.cause

    def send(remote):
        return remote.send(BRIEF)

    files = certificates(tmp_path)
    assert cause(send, port=free_port()) is Cause.PORT_CLOSED
    assert cause(send, tls=files) is Cause.TLS_TO_PLAIN_PORT
    ris.tls = Tls(**files).server()
    assert cause(send) is Cause.PLAIN_TO_TLS_PORT
    assert cause(send, tls={}) is Cause.UNTRUSTED_CERTIFICATE
    for act in send, lambda remote: remote.echo():
        assert cause(act, tls={"authority": files["authority"]}) is Cause.OUR_CERTIFICATE_REFUSED
    assert "takes connections" in client(ris.destination(tls=files)).echo()
    assert not ris.texts
    assert send(client(ris.destination(tls=files))).answer is Answer.STORED
