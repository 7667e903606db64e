"""Each way in which a destination cannot be reached is told apart, over both protocols."""

import socket
import time
from contextlib import contextmanager

import httpx
import pytest
from pydicom import uid
from pynetdicom import AE, build_context
from pynetdicom.acse import ACSE

from dicom_node.dicom import dimse_client, http_peer, reachability
from dicom_node.dicom.reachability import Cause, ConnectionFailure
from dicom_node.dicom.remote import Answer, Unreachable
from tests.cheap import series
from tests.peers import Orthanc, Relay, certificates, free_port, save
from worker.protocol.identity import ResultType
from worker.protocol.tls import Tls


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    """It checks the title that is called, and takes nothing from a sender that it does not list."""
    with Orthanc(
        tmp_path_factory.mktemp("pacs"), DicomCheckCalledAet=True, DicomAlwaysAllowStore=False
    ) as pacs:
        yield pacs


@pytest.fixture
def cause(remote):
    def cause(protocol, port, host="127.0.0.1", tls=None, ae_title="PACS"):
        dimse = {"ae_title": ae_title, "host": host, "port": port}
        web = {"url": f"http{'s' * (tls is not None)}://{host}:{port}/dicom-web"}
        with pytest.raises(ConnectionFailure) as failure:
            remote(**dimse if protocol == "dimse" else web, tls=tls).echo()
        assert all(words in str(failure.value) for words in (str(port), *failure.value.cause.value))
        return failure.value.cause

    return cause


both = pytest.mark.parametrize("protocol", ["dimse", "web"])


def port_of(pacs, protocol):
    return pacs.dicom_port if protocol == "dimse" else pacs.http_port


@both
def test_a_closed_port_and_an_unknown_name(cause, protocol, monkeypatch):
    def unknown(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    assert cause(protocol, free_port()) is Cause.PORT_CLOSED
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert cause(protocol, 104, "pacs.invalid") is Cause.NAME_NOT_RESOLVED


@both
@pytest.mark.parametrize("tls", [None, {}], ids=["plain", "tls"])
def test_a_hang(cause, protocol, tls, monkeypatch):
    monkeypatch.setattr(reachability, "PROBE_SECONDS", 0.1)
    monkeypatch.setattr(dimse_client, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(http_peer.HttpPeer.client, "__defaults__", (httpx.Timeout(0.1),))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert cause(protocol, silent.getsockname()[1], tls=tls) is Cause.NO_ANSWER


def test_the_other_protocols_port_and_a_wrong_path(cause, pacs, remote):
    assert cause("dimse", pacs.http_port) is Cause.NOT_DICOM
    assert cause("web", pacs.dicom_port) is Cause.NOT_HTTP
    with pytest.raises(Unreachable, match="no DICOMweb service"):
        remote(url=f"{pacs.url}/elsewhere").echo()


@both
def test_tls_at_one_end_only(cause, protocol, pacs, files):
    assert cause(protocol, port_of(pacs, protocol), tls={}) is Cause.TLS_TO_PLAIN_PORT
    with Relay(port_of(pacs, protocol), Tls(**files).server()) as secure:
        assert cause(protocol, secure.port) is Cause.PLAIN_TO_TLS_PORT


@both
def test_certificates(cause, protocol, pacs, files):
    with Relay(port_of(pacs, protocol), Tls(**files).server()) as secure:
        assert cause(protocol, secure.port, tls={}) is Cause.UNTRUSTED_CERTIFICATE
        assert cause(protocol, secure.port, "localhost", files) is Cause.CERTIFICATE_FOR_OTHER_NAME
        assert (
            cause(protocol, secure.port, tls={"authority": files["authority"]})
            is Cause.OUR_CERTIFICATE_REFUSED
        )


@contextmanager
def scp(*sop_classes, **attributes):
    entity = AE("PACS")
    for name, value in attributes.items():
        setattr(entity, name, value)
    server = entity.start_server(
        ("127.0.0.1", 0), block=False, contexts=list(map(build_context, sop_classes))
    )
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()


def test_a_rejection_is_named_though_the_peer_hangs_up_before_it_is_read(cause, pacs, monkeypatch):
    send_request = ACSE.send_request
    monkeypatch.setattr(ACSE, "send_request", lambda acse: (send_request(acse), time.sleep(0.5)))
    assert cause("dimse", pacs.dicom_port, ae_title="OTHER") is Cause.CALLED_AE_TITLE_REJECTED


def test_a_rejected_ae_title(cause, pacs):
    assert cause("dimse", pacs.dicom_port, ae_title="OTHER") is Cause.CALLED_AE_TITLE_REJECTED
    with scp(uid.CTImageStorage, require_calling_aet=["CT1"]) as port:
        assert cause("dimse", port) is Cause.CALLING_AE_TITLE_REJECTED


def test_a_pacs_that_echoes_but_does_not_list_us_is_explained_at_the_first_object(remote, pacs, tmp_path):
    destination = remote(**pacs.destination())
    assert "answers C-ECHO" in destination.echo()
    (receipt,) = destination.store(list(save(series(to_mm=0), tmp_path).iterdir()))
    assert (receipt.answer, "lists our AE title" in receipt.detail) == (Answer.UNANSWERED, True)


def test_the_echo_passes_wherever_an_outcome_could_be_delivered(remote):
    with scp(ResultType.SR.sop_class_uid) as port:
        pacs = {"ae_title": "PACS", "host": "127.0.0.1", "port": port}
        assert "takes associations, but does not accept pr, sc, seg" in remote(**pacs).echo()
        for objects, strict in (["sr", "seg"], True), (["sc"], False):
            with pytest.raises(Unreachable, match="does not accept"):
                remote(**pacs, objects=objects).echo(strict)
