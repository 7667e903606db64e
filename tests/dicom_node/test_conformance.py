"""Holds docs/conformance.md against what a running node negotiates."""

import re

import pytest
from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, build_context

from dicom_node.dicom import batch
from dicom_node.dicom.refusal import StoreStatus
from dicom_node.web import bodies, server
from dicom_node.web.dicomweb import qido
from tests.peers import ROOT, Service
from worker.intake import limits
from worker.protocol import dicom_file, zip_archive
from worker.protocol.identity import ResultType

STATEMENT = (ROOT / "docs/conformance.md").read_text()


def section(heading):
    return STATEMENT.partition(f"# {heading}\n")[2].partition("\n#")[0]


def uids(heading):
    return re.findall(r"\| (1\.2\.840[\d.]+) \|", section(heading))


@pytest.fixture(scope="module")
def negotiate(tmp_path_factory):
    def negotiate(contexts):
        association = AE().associate("127.0.0.1", node.dicom_port, contexts, "PULMONODE")
        association.release()
        return association

    with Service(tmp_path_factory.mktemp("node"), worker={"processes": 0}) as node:
        yield negotiate


def test_the_transfer_syntaxes_and_their_order(negotiate):
    stated = uids("Transfer syntaxes accepted")
    singly = negotiate([build_context(uid.CTImageStorage, each) for each in uid.AllTransferSyntaxes])
    assert {each.transfer_syntax[0] for each in singly.accepted_contexts} == set(stated)
    tails = negotiate(
        [build_context(uid.CTImageStorage, stated[start:][::-1]) for start in range(len(stated))]
    )
    assert [each.transfer_syntax[0] for each in tails.accepted_contexts] == stated


def test_the_sop_classes(negotiate):
    stated, denied = uids("SOP classes accepted"), [*uids("SOP classes not accepted"), "1.3.12.2.1107.5.9.1"]
    association = negotiate([build_context(each) for each in stated + denied])
    assert [each.abstract_syntax for each in association.accepted_contexts] == stated
    assert f"UID is {association.acceptor.implementation_class_uid}," in STATEMENT
    assert association.acceptor.maximum_length == 1 << 20
    others = AllStoragePresentationContexts
    for half in others[::2], others[1::2]:
        assert not negotiate([build_context(each.abstract_syntax) for each in half]).rejected_contexts
    assert uids("SOP classes sent") == [kind.sop_class_uid for kind in ResultType]


def test_the_statuses_limits_and_matching_keys():
    statuses = re.findall(r"^\| (\w{4}) \|", section("Status codes"), re.MULTILINE)
    assert statuses == [f"{each:04X}" for each in StoreStatus]
    assert [int(each.replace(",", "")) for each in re.findall(r"\| ([\d,]+) \|", section("Limits"))] == [
        dicom_file.MAX_HEADER_BYTES >> 20,
        dicom_file.MAX_DEPTH,
        dicom_file.MAX_ITEMS,
        dicom_file.MAX_ELEMENTS,
        dicom_file.MAX_TOP_LEVEL_ELEMENTS,
        dicom_file.MAX_VALUES,
        dicom_file.MAX_INFLATED_BYTES >> 20,
        zip_archive.MAX_MEMBERS,
        zip_archive.MAX_DIRECTORY_BYTES >> 20,
        zip_archive.MAX_RATIO,
        batch.MAX_OBJECTS,
        bodies.DEFAULT_LIMIT_BYTES >> 20,
        bodies.SMALL_BODY_SECONDS,
        *{bodies.SILENCE_SECONDS, server.UNREAD_RESPONSE_SECONDS},
        server.REQUEST_HEAD_SECONDS,
        server.MAX_REQUEST_HEAD_BYTES >> 10,
        server.MAX_CONNECTIONS,
        limits.MAX_FRAMES,
        limits.MAX_MATRIX,
        2 * limits.MAX_VOXELS >> 20,
    ]
    assert all(key in section("DICOMweb") for key in qido.INSTANCE_KEYS)
