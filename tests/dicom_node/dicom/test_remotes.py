"""Orthanc and DCMTK as senders and destinations, over both protocols, with and without TLS."""

import io
import subprocess
import sys
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from kombu.exceptions import OperationalError
from pydicom import dcmread, uid
from pynetdicom import build_context, evt
from pynetdicom.dimse_primitives import C_ECHO
from pynetdicom.sop_class import Verification

from dicom_node.config.settings import DestinationSettings, Settings
from dicom_node.deliver.outbox import connect
from dicom_node.demo import hospital
from dicom_node.dicom.association import application_entity
from dicom_node.dicom.hooks import tune_connection
from dicom_node.dicom.remote import Answer, Unreachable
from dicom_node.schedule.broker import TaskPublisher
from tests.cheap import series
from tests.peers import (
    TOKEN,
    Orthanc,
    Program,
    Redis,
    Relay,
    Service,
    Worker,
    certificates,
    dcmtk,
    encoded,
    free_port,
    save,
    wait_until,
)
from worker.protocol.broker import BrokerConfig
from worker.protocol.identity import ResultType
from worker.protocol.tls import Tls
from worker.results.findings import Findings
from worker.results.notice import build_notice

CHECK = [sys.executable, "-m", "dicom_node", "check"]


def remote(**destination):
    return connect(DestinationSettings(**{"name": "pacs"} | destination), Settings())


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_orthanc_sends_and_receives_over_both_protocols(tmp_path, secure):
    files = certificates(tmp_path / "tls")
    tls = {"tls": files} if secure else {}
    login = {"username": "pulmonode", "password": "the password"}
    configuration = {"AuthenticationEnabled": True, "RegisteredUsers": {"pulmonode": "the password"}}
    if secure:
        configuration |= {
            "HttpsCACertificates": files["authority"],
            "DicomTlsEnabled": True,
            "DicomTlsCertificate": files["certificate"],
            "DicomTlsPrivateKey": files["key"],
            "DicomTlsTrustedCertificates": files["authority"],
        }
    pacs = Orthanc(tmp_path / "pacs", client={"auth": tuple(login.values())}, **configuration)
    https = Relay(pacs.http_port, Tls(**files).server())  # Debian's Orthanc dies on its first HTTPS request
    url = f"https://127.0.0.1:{https.port}/dicom-web" if secure else pacs.dicomweb_url
    redis = Redis(tmp_path / "redis", "redis-password", tls.get("tls"))
    broker = {"url": redis.url} | tls
    destinations = [
        pacs.destination("dimse", objects=["sr"], wait_for_study=True, **tls),
        {"name": "web", "url": url, "objects": ["sr", "pr"], "wait_for_study": True} | login | tls,
    ]
    web = {"tls": {key: files[key] for key in ("certificate", "key")}} if secure else {}
    node = Service(
        tmp_path / "node",
        dicom=tls,
        web=web,
        broker=broker,
        destinations=destinations,
        worker={"processes": 0},
    )
    with pacs, https, redis, node, Worker(tmp_path / "worker", node.url, broker, "tests.cheap", **tls):
        modality = {"AET": "PULMONODE", "Host": "127.0.0.1", "Port": node.dicom_port, "UseDicomTls": secure}
        server = {"Url": f"{node.url}/dicom-web/", "Username": "tester", "Password": TOKEN}
        pacs.http.put("/modalities/node", json=modality).raise_for_status()
        pacs.http.put("/dicom-web/servers/node", json=server).raise_for_status()
        for route in "/modalities/node/store", "/dicom-web/servers/node/stow":
            before = set(pacs.http.get("/studies").json())
            pacs.store(series(spacing_mm=5))
            study = list(set(pacs.http.get("/studies").json()) - before)
            pacs.http.post(route, json={"Resources": study}).raise_for_status()

        studies = node.wait_for("done", 2)
        assert [(each["caller"], each["outcome"]) for each in studies] == [
            ("PACS", "analysed"),
            ("tester", "analysed"),
        ]
        assert [row["state"] for row in node.rows("SELECT state FROM deliveries")] == ["sent"] * 6
        assert [len(pacs.datasets(Modality=each)) for each in ("SR", "PR")] == [2, 2]
        assert not any(remote(**each).has_study("1.2.3") for each in destinations)

        for folder in "node", "worker":
            checked = subprocess.run(CHECK, cwd=tmp_path / folder, capture_output=True, text=True)
            assert (checked.returncode, "redis-password" in checked.stdout) == (0, False), checked.stdout
        with pytest.raises(Unreachable, match="credentials"):
            remote(**destinations[1] | {"password": "wrong"}).echo()
        if secure:
            foreign = {"tls": files | {"authority": certificates(tmp_path / "foreign")["authority"]}}
            for each in destinations:
                with pytest.raises(Unreachable):
                    remote(**each | foreign).echo()
            with pytest.raises(OperationalError, match="certificate"):
                TaskPublisher(BrokerConfig(redis.url, Tls(**foreign["tls"])), 1).publish(0)


def test_a_pacs_that_takes_only_implicit_vr_and_no_segmentation_gets_the_rest(tmp_path):
    (tmp_path / "storescp.cfg").write_text(
        "[[TransferSyntaxes]]\n[Implicit]\nTransferSyntax1 = LittleEndianImplicit\n"
        "[[PresentationContexts]]\n[Reports]\nPresentationContext1 = ComprehensiveSRStorage\\Implicit\n"
        "[[Profiles]]\n[Default]\nPresentationContexts = Reports\n"
    )
    port = free_port()
    name = {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": "Yamada^Tarou=山田^太郎"}
    source = dcmread(io.BytesIO(encoded(series(to_mm=0, **name)[0])), stop_before_pixels=True)
    (report,) = build_notice(
        Findings.not_analysed(source.StudyInstanceUID, "A reason."), source, [ResultType.SR]
    )
    objects = [*series(to_mm=0, SOPClassUID=uid.SegmentationStorage), report]
    files = sorted(save(objects, tmp_path / "results").iterdir())
    pacs = remote(ae_title="PACS", host="127.0.0.1", port=port)
    with Program(tmp_path, [dcmtk("storescp"), "-xf", "storescp.cfg", "Default", port], [port]):
        assert [receipt.answer for receipt in pacs.store(files)] == [Answer.UNWANTED, Answer.STORED]
        assert [receipt.answer for receipt in pacs.store(files[:1])] == [Answer.UNWANTED]
    (received,) = map(dcmread, tmp_path.glob("SR*"))
    assert received.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
    assert received.PatientName == name["PatientName"]
    assert received.ContentSequence == dcmread(files[1]).ContentSequence


@pytest.mark.parametrize(
    ("status", "content_type", "body", "answer"),
    [
        (200, "application/dicom+json", b"{}", Answer.STORED),
        (
            202,
            "application/dicom+json",
            b'{"00081198": {"Value": [{"00081197": {"Value": [42752]}}]}}',
            Answer.BUSY,
        ),
        (202, "application/dicom+json", b'{"00081198": {"Value": [{}]}}', Answer.FAILED),
        (
            202,
            "application/dicom+xml",
            b'<DicomAttribute tag="00081198"><Item/></DicomAttribute>',
            Answer.FAILED,
        ),
        (409, "text/plain", b"no", Answer.FAILED),
        (503, "text/html", b"busy", Answer.BUSY),
        (200, "text/html", b"Please log in", None),
        (302, "text/plain", b"", None),
    ],
)
def test_only_a_real_stow_answer_counts_as_delivered(tmp_path, status, content_type, body, answer):
    class Answering(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status if self.headers["Authorization"] == "Bearer secret" else 401)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        threading.Thread(target=server.handle_request).start()
        receipts = remote(url=f"http://127.0.0.1:{server.server_port}", token="secret").store(
            [Path(__file__)]
        )
        with nullcontext() if answer else pytest.raises(Unreachable, match="no DICOMweb service"):
            assert [receipt.answer for receipt in receipts] == [answer]


def test_an_answer_waits_for_its_caller_however_late_that_looks(tmp_path):
    with hospital.pacs(tmp_path) as pacs:
        association = application_entity("US").associate(
            pacs.host,
            pacs.port,
            [build_context(Verification)],
            evt_handlers=[(evt.EVT_CONN_OPEN, tune_connection)],
        )
        request = C_ECHO()
        request.MessageID, request.AffectedSOPClassUID = 1, Verification
        association.dimse.send_msg(request, association.accepted_contexts[0].context_id)
        wait_until(lambda: association.dimse.peek_msg()[1], 5)
        assert association.dimse.get_msg(block=False) == (None, None)  # as the service thread asks
        assert association.dimse.get_msg(block=True)[1].Status == 0
        association.release()
