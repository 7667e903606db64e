"""STOW-RS, QIDO-RS and WADO-RS, against dicomweb-client."""

import json
import random
import socket
from contextlib import ExitStack, suppress

import httpx
import pytest
from dicomweb_client import DICOMwebClient
from pydicom import uid
from pydicom.encaps import generate_frames

from tests.cheap import series
from tests.peers import TOKEN, WORKER_TOKEN, Service, encoded, save, storescu, wait_until
from worker.protocol import multipart

SENDER_TOKEN = "token-that-may-only-send"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    clients = [{"name": "tester", "token": TOKEN, "read": True}, {"name": "router", "token": SENDER_TOKEN}]
    settings = {
        "web": {"clients": clients},
        "limits": {"request_mb": 4, "associations": 4},
        "worker": {"processes": 0},
    }
    with Service(tmp_path_factory.mktemp("node"), **settings) as node:
        yield node


@pytest.fixture(scope="module")
def client(node):
    return DICOMwebClient(f"{node.url}/dicom-web", headers={"Authorization": f"Bearer {TOKEN}"})


@pytest.fixture(scope="module")
def held(client):
    """One study of two series, the second compressed."""
    patient = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller^Jörg", "PatientID": "Q[1]"}
    plain = series(to_mm=10, StudyDate="20240229", **patient)
    packed = series(plain[0].StudyInstanceUID, to_mm=0, number=3, StudyDate="20240229", **patient)
    packed[0].compress(uid.RLELossless)
    client.store_instances(plain + packed)
    return plain + packed


def stow(node, parts, path="/dicom-web/studies", **arguments):
    content_type, body = multipart.join((multipart.DICOM, [part]) for part in parts)
    return node.http.post(path, content=body, headers={"Content-Type": content_type}, **arguments)


def test_one_series_by_stow_twice_and_by_c_store_once_is_one_job(node, client, tmp_path):
    images = series()
    for _ in range(2):
        assert len(client.store_instances(images).ReferencedSOPSequence) == 89
    storescu(node.dicom_port, save(images, tmp_path))
    sql = "SELECT image_count FROM jobs JOIN studies ON studies.id = study_id WHERE uid = ?"
    assert wait_until(lambda: node.rows(sql, images[0].StudyInstanceUID)) == [{"image_count": 89}]


def test_what_was_stored_can_be_retrieved(client, held):
    study, first, packed = held[0].StudyInstanceUID, held[0], held[-1]
    assert {each.SOPInstanceUID for each in client.retrieve_study(study)} == {
        each.SOPInstanceUID for each in held
    }
    assert client.retrieve_series(study, first.SeriesInstanceUID) == held[:-1]
    assert len(client.retrieve_series_metadata(study, first.SeriesInstanceUID)) == 5
    for image, frame in (first, first.PixelData), (packed, next(generate_frames(packed.PixelData))):
        named = study, image.SeriesInstanceUID, image.SOPInstanceUID
        assert client.retrieve_instance(*named).PixelData == image.PixelData
        assert client.retrieve_instance_frames(*named, frame_numbers=[1]) == [frame]


def test_a_compression_that_we_do_not_hold_is_not_acceptable(node, held):
    accept = f'multipart/related; type="application/dicom"; transfer-syntax={uid.JPEG2000}'
    response = node.http.get(f"/dicom-web/studies/{held[0].StudyInstanceUID}", headers={"Accept": accept})
    assert response.status_code == 406


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({"PatientID": "Q[1]"}, True),
        ({"00100020": "Q*"}, True),
        ({"PatientID": "Q1"}, False),
        ({"PatientID": "' OR 1=1 --"}, False),
        ({"PatientName": "MÜLLER^J?rg"}, True),
        ({"StudyDate": "20240201-20240229", "ModalitiesInStudy": "CT"}, True),
        ({"StudyDate": "-20240228"}, False),
        ({"PatientID": "Q*", "ModalitiesInStudy": "MR"}, False),
    ],
)
def test_studies_can_be_searched(client, held, keys, found):
    studies = client.search_for_studies(search_filters=keys)
    assert [each["0020000D"]["Value"] for each in studies] == [[held[0].StudyInstanceUID]] * found


def test_series_and_instances_can_be_searched_by_the_page(node, client, held):
    study = held[0].StudyInstanceUID
    assert sorted(each["00201209"]["Value"] for each in client.search_for_series(study)) == [[1], [5]]
    page = client.search_for_instances(study, held[0].SeriesInstanceUID, offset=1, limit=2)
    assert [each["00080018"]["Value"][0] for each in page] == [each.SOPInstanceUID for each in held[1:3]]
    assert node.http.get("/dicom-web/studies", params={"PatientWeight": "70"}).status_code == 400
    assert {"actor": "tester", "action": "search"} in node.rows("SELECT actor, action FROM audit")


def test_each_part_is_answered_for(node):
    good, cut = series(to_mm=2.5)
    response = stow(node, [encoded(good), encoded(cut)[:-10], b"junk"])
    failed = response.json()["00081198"]["Value"]
    assert (response.status_code, len(response.json()["00081199"]["Value"])) == (202, 1)
    assert [each["00081197"]["Value"] for each in failed] == [[0xC000]] * 2
    assert failed[0]["00081155"]["Value"] == [cut.SOPInstanceUID]
    assert stow(node, [encoded(cut)], "/dicom-web/studies/1.2.3").status_code == 409


@pytest.mark.parametrize(
    ("content_type", "body", "status"),
    [
        ("application/json", b"{}", 415),
        ("multipart/related", b"", 415),
        ("multipart/related; boundary=b", b"--b--\r\n", 400),
        ("multipart/related; boundary=b", b"--b\r\n\r\nhalf a part", 400),
        ("multipart/related; boundary=b", b"--b\r\n\0\0\0", 400),
    ],
)
def test_a_malformed_request_is_refused(node, content_type, body, status):
    response = node.http.post("/dicom-web/studies", content=body, headers={"Content-Type": content_type})
    assert response.status_code == status


@pytest.mark.parametrize(("path", "token"), [("/dicom-web/studies", TOKEN), ("/work/claim", "none")])
def test_a_request_over_the_limit_is_refused_before_its_body_is_sent(node, path, token):
    with socket.create_connection(("127.0.0.1", node.web_port), timeout=10) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        body = "Content-Type: multipart/related; boundary=b\r\nContent-Length: 5000000\r\n\r\n"
        connection.sendall((head + body).encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_request_is_cut_off_at_the_limit(node):
    with suppress(httpx.TransportError):
        assert stow(node, [bytes(5 << 20)]).status_code == 413
    wait_until(lambda: not list(node.data_dir.glob("spool/incoming/*")))


def test_a_client_whose_uploads_hang_leaves_room_for_the_others(node):
    head = f"POST /dicom-web/studies HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {SENDER_TOKEN}\r\n"
    head += "Content-Type: application/dicom\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
    with ExitStack() as stack:
        for status in b"100", b"100", b"100", b"503":
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", node.web_port), 30))
            connection.sendall(head.encode())
            assert connection.recv(12)[9:] == status
        assert stow(node, map(encoded, series(to_mm=0))).status_code == 200
    wait_until(lambda: stow(node, [b"junk"], auth=("", SENDER_TOKEN)).status_code == 409)


def test_each_credential_opens_only_its_own_doors(node, held):
    presence = {"name": "visitor", "slots": 1}
    study = f"/dicom-web/studies/{held[0].StudyInstanceUID}"

    def statuses(token):
        with httpx.Client(base_url=node.url, auth=token and ("anyone", token), trust_env=False) as http:
            answers = http.post("/dicom-web/studies"), http.get("/dicom-web/studies"), http.get(study)
            return [each.status_code for each in (*answers, http.post("/work/presence", json=presence))]

    assert statuses(None) == statuses("wrong") == [401] * 4
    assert statuses(SENDER_TOKEN) == [415, 403, 403, 403]
    assert statuses(WORKER_TOKEN) == [403, 403, 403, 204]
    assert statuses(TOKEN) == [415, 200, 200, 403]
    assert httpx.get(f"{node.url}/healthz", trust_env=False).status_code == 200


def test_a_lease_opens_one_study_until_it_ends(node, client, held):
    client.store_instances(series(spacing_mm=5))

    def post(path, token, **body):
        return node.http.post(path, json=body, headers={"Authorization": f"Bearer {token}"})

    def retrieve(study_uid):
        return node.http.get(f"/dicom-web/studies/{study_uid}", auth=("", job["lease"])).status_code

    assert post("/work/claim", WORKER_TOKEN, name="old", slots=1, version="0.0.1").status_code == 409
    job = json.loads(wait_until(lambda: post("/work/claim", WORKER_TOKEN, name="w", slots=1).content))
    assert (retrieve(job["study_uid"]), retrieve(held[0].StudyInstanceUID)) == (200, 403)
    assert post("/work/failure", job["lease"], error="gave up").status_code == 204
    assert retrieve(job["study_uid"]) == 410


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_any_frame_of_a_multi_frame_object_can_be_retrieved(client, syntax):
    frames = [random.Random(seed).randbytes(1024) for seed in range(3)]
    (image,) = series(to_mm=0, NumberOfFrames=3, PixelData=b"".join(frames))
    if syntax.is_encapsulated:
        image.compress(syntax)
        frames = list(generate_frames(image.PixelData, number_of_frames=3))
    image.file_meta.TransferSyntaxUID = syntax
    client.store_instances([image])
    named = image.StudyInstanceUID, image.SeriesInstanceUID, image.SOPInstanceUID
    assert client.retrieve_instance_frames(*named, frame_numbers=[3, 1]) == [frames[2], frames[0]]
