"""The DICOM port, against DCMTK and pynetdicom."""

import io
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import psutil
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context, evt

from tests.cheap import series
from tests.malformed import nested, slice_with
from tests.peers import Service, certificates, dcmtk, save, storescu, wait_until
from worker.intake.pixels import hounsfield_frames

A_ASSOCIATE_AC, A_ASSOCIATE_RJ = 2, 3


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    callers = [{"ae_title": title, "address": "127.0.0.1"} for title in ("STORESCU", "ECHOSCU", "CT1")]
    callers.append({"ae_title": "*", "address": "127.0.0.2/32"})
    settings = {"dicom": {"callers": callers}, "limits": {"object_mb": 100, "associations": 40}}
    with Service(tmp_path_factory.mktemp("node"), worker={"processes": 0}, **settings) as node:
        yield node


@contextmanager
def association(node, title="CT1", source="127.0.0.1", syntax=uid.ExplicitVRLittleEndian):
    contexts = [build_context(uid.CTImageStorage, syntax)]
    made = AE(title).associate("127.0.0.1", node.dicom_port, contexts, "PULMONODE", bind_address=(source, 0))
    try:
        yield made
    finally:
        made.release()


def association_request(node):
    """The bytes of an A-ASSOCIATE-RQ from CT1."""
    sent = []
    handlers = [(evt.EVT_DATA_SENT, lambda event: sent.append(event.data))]
    contexts = [build_context(uid.CTImageStorage)]
    AE("CT1").associate("127.0.0.1", node.dicom_port, contexts, "PULMONODE", evt_handlers=handlers).release()
    return sent[0]


def echo(node, *options):
    command = [dcmtk("echoscu"), *map(str, options), "127.0.0.1", str(node.dicom_port)]
    return subprocess.run(command, capture_output=True, text=True)


def study(node, images):
    return node.rows("SELECT * FROM studies WHERE uid = ?", images[0].StudyInstanceUID)[0]


def stored(node, image):
    (row,) = node.rows("SELECT file FROM images WHERE uid = ?", image.SOPInstanceUID)
    return dcmread(node.data_dir / "spool" / row["file"])


def test_only_listed_callers_that_call_our_title_get_in(node):
    assert echo(node, "-aec", "PULMONODE").returncode == 0
    assert "Called AE Title Not Recognized" in echo(node, "-aec", "OTHER").stderr
    assert "Calling AE Title Not Recognized" in echo(node, "-aec", "PULMONODE", "-aet", "STRANGER").stderr
    for title, source, welcome in ("CT1", "127.0.0.3", False), ("ANYONE", "127.0.0.2", True):
        with association(node, title, source) as made:
            assert made.is_established == welcome
    callers = {row["caller"] for row in node.rows("SELECT caller FROM refusals")}
    assert {"ECHOSCU at 127.0.0.1", "STRANGER at 127.0.0.1", "127.0.0.3"} <= callers


@pytest.mark.parametrize(
    ("convert", "propose", "syntax"),
    [
        (["dcmconv", "+ti"], "-xi", uid.ImplicitVRLittleEndian),
        (["dcmconv", "+td"], "-xd", uid.DeflatedExplicitVRLittleEndian),
        (["dcmconv", "+tb"], "-xb", uid.ExplicitVRBigEndian),
        (["dcmcjpeg"], "-xs", uid.JPEGLosslessSV1),
        (["dcmcjpls"], "-xt", uid.JPEGLSLossless),
        (["dcmcrle"], "-xr", uid.RLELossless),
    ],
)
def test_dcmtk_can_send_each_syntax(node, tmp_path, convert, propose, syntax):
    (image,) = series(to_mm=0)
    source, converted = save([image], tmp_path) / "0000.dcm", tmp_path / "converted"
    subprocess.run([dcmtk(convert[0]), *convert[1:], source, converted], check=True)
    storescu(node.dicom_port, converted, "-R", propose)
    assert stored(node, image).file_meta.TransferSyntaxUID == syntax
    ((_, hu),) = hounsfield_frames(stored(node, image), [1])
    assert (hu == image.pixel_array).all()


def test_a_syntax_that_cannot_be_decoded_is_not_negotiated(node):
    with association(node, syntax=uid.MPEG2MPML) as made:
        assert [context.status for context in made.rejected_contexts] == ["Transfer Syntax(es) Not Supported"]


def test_thirty_senders_with_one_association_for_each_image_give_one_job(node, tmp_path):
    images = series()
    files = sorted(save(images, tmp_path).iterdir())
    random.Random(0).shuffle(files)
    with ThreadPoolExecutor(30) as senders:
        list(senders.map(lambda file: storescu(node.dicom_port, file, "-R"), files))
    jobs = "SELECT stacks FROM jobs WHERE study_id = ? AND state = 'queued'"
    wait_until(
        lambda: [row["stacks"].count("sop_uid") for row in node.rows(jobs, study(node, images)["id"])] == [89]
    )
    assert study(node, images)["image_count"] == 89


def test_the_dicom_priority_makes_a_study_urgent(node):
    for priority, urgent in (0, 0), (1, 1), (2, 0):
        images = series(to_mm=0)
        with association(node) as made:
            assert made.send_c_store(images[0], priority=priority).Status == 0
        assert study(node, images)["priority"] == urgent


def test_each_answer_names_its_request(node):
    answers = []
    with association(node) as made:
        made.bind(evt.EVT_DIMSE_RECV, lambda event: answers.append(event.message.command_set))
        sent = list(zip([0, 0x3939, 0xFFFF, 7], ["9", "9.99", "1." + "9" * 62, "1.2.3"], strict=True))
        for message_id, instance in sent:
            made.send_c_store(series(to_mm=0, SOPInstanceUID=instance)[0], message_id)
    assert [(each.MessageIDBeingRespondedTo, each.AffectedSOPInstanceUID) for each in answers] == sent
    for (_, instance), answer in zip(sent, answers, strict=True):
        kept = stored(node, SimpleNamespace(SOPInstanceUID=instance))
        assert (answer.Status, answer.AffectedSOPClassUID) == (0, uid.CTImageStorage)
        assert (kept.file_meta.MediaStorageSOPInstanceUID, kept.SOPClassUID) == (instance, uid.CTImageStorage)


def test_a_large_object_goes_to_disk_and_one_over_the_limit_is_refused(node, tmp_path):
    large, too_large = (series(to_mm=0, PixelData=random.randbytes(1 << 20) * mb)[0] for mb in (90, 110))
    save([large, too_large], tmp_path)
    process = psutil.Process(node.process.pid)
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor() as sender:
        sending = sender.submit(storescu, node.dicom_port, tmp_path, "-R", "-d", "--no-halt", check=False)
        while not wait([sending], 0.02).done:
            peak = max(peak, process.memory_info().rss)
    assert peak - before < 60 << 20
    assert "larger than the limit of 100 MB" in sending.result().stderr + sending.result().stdout
    assert stored(node, large).PixelData == large.PixelData
    wait_until(lambda: not list(node.data_dir.glob("spool/incoming/*")))  # results pass through it too


def test_a_deeply_nested_header_is_refused_and_the_association_goes_on(node):
    with association(node, syntax=uid.ImplicitVRLittleEndian) as made:
        deep, shallow = (made.send_c_store(dcmread(io.BytesIO(slice_with(nested(n))))) for n in (1000, 32))
    assert (deep.Status, "nested deeper" in deep.ErrorComment, shallow.Status) == (0xC000, True, 0)


def test_a_pdu_that_claims_gigabytes_ends_the_connection_at_once(node):
    with socket.create_connection(("127.0.0.1", node.dicom_port), timeout=5) as connection:
        connection.sendall(b"\x01\x00\xff\xff\xff\xff")
        assert connection.recv(1) == b""
    assert echo(node, "-aec", "PULMONODE").returncode == 0


def test_nothing_in_the_data_folder_is_open_to_others_or_names_a_patient(node):
    with association(node) as made:
        made.send_c_store(series(to_mm=0)[0])
    paths = [node.data_dir, *node.data_dir.rglob("*")]
    assert not [path for path in paths if path.stat().st_mode & 0o077 or "PRIVATE" in path.name.upper()]
    assert "PRIVATE-ID" not in node.log
    assert "Privatename" not in node.log


def test_associations_over_the_limit_are_rejected_until_one_ends(tmp_path):
    with Service(tmp_path, worker={"processes": 0}, limits={"associations": 2}) as node:
        wait_until(lambda: echo(node, "-aec", "PULMONODE").returncode == 0)
        with association(node) as first, association(node) as second:
            assert first.is_established
            assert second.is_established
            assert "Local Limit Exceeded" in echo(node, "-aec", "PULMONODE").stderr
        wait_until(lambda: echo(node, "-aec", "PULMONODE").returncode == 0)


def test_a_caller_that_hangs_leaves_room_for_the_others_and_raises_an_alarm(node):
    alarms = "SELECT text FROM alarms WHERE kind = 'caller-at-limit' AND cleared_at IS NULL"
    with ExitStack() as stack:
        request = association_request(node)
        answers = []
        for _ in range(32):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", node.dicom_port), 30))
            connection.sendall(request)
            answers.append(connection.recv(1 << 16)[0])
            if answers[-1] == A_ASSOCIATE_AC:
                connection.sendall(b"\x04\x00\x00\x08\x00\x00 the start of an image")
        assert answers == [A_ASSOCIATE_AC] * 30 + [A_ASSOCIATE_RJ] * 2
        assert echo(node, "-aec", "PULMONODE").returncode == 0
        (alarm,) = wait_until(lambda: node.rows(alarms))
        assert "CT1 at 127.0.0.1 holds 30 associations" in alarm["text"]
    wait_until(lambda: not node.rows(alarms))


def test_with_tls_a_caller_needs_a_certificate_from_our_authority(tmp_path):
    ours, foreign = certificates(tmp_path / "ours"), certificates(tmp_path / "foreign")
    trust = "-aec", "PULMONODE", "+cf", ours["authority"]
    with (
        Service(tmp_path / "node", worker={"processes": 0}, dicom={"tls": ours}) as node,
        socket.create_connection(("127.0.0.1", node.dicom_port)),  # a silent caller holds up no other
    ):
        images = series(to_mm=5)
        storescu(
            node.dicom_port, save(images, tmp_path / "ct"), *trust, "+tls", ours["key"], ours["certificate"]
        )
        assert study(node, images)["image_count"] == 3
        for options in ["+tls", foreign["key"], foreign["certificate"], *trust], ["+tla", *trust], trust[:2]:
            assert echo(node, *options).returncode != 0
