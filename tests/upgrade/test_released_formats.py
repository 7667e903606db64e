"""A data folder that a release wrote opens whole, and what it still owed is delivered.

Each archive here is one released format. Add one for each new format, and never replace one.
"""

import json
import tarfile
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from dicom_node.web.app import create_app
from tests import rig
from tests.peers import Orthanc, Service, wait_until
from tests.web import PASSWORD


@pytest.fixture(params=["format-1"])
def said(request, tmp_path):
    """What the release's API said of the folder, which now lies in `tmp_path / "data"`."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "said.json").read_text())


def as_far_as(old, new):
    """`new` without the keys that `old` lacks, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_every_study_file_user_and_audit_entry_is_as_the_release_left_it(said, tmp_path, monkeypatch):
    spool = {path: path.read_bytes() for path in tmp_path.glob("data/spool/*/*")}
    monkeypatch.setattr(rig.Clock, "now", said["now"])
    node = rig.Rig(tmp_path).node
    client = TestClient(create_app(node), headers={"Authorization": said["authorization"]})

    def get(path):
        return client.get(path).raise_for_status()

    audit = get("/api/audit?limit=200").json()["entries"][-len(said["audit"]) :]
    assert as_far_as(said["audit"], audit) == said["audit"]
    assert len(get("/api/studies").json()["studies"]) == len(said["studies"]) == 14
    for study in said["studies"]:
        for alarm in study["alarms"]:
            del alarm["advice"]  # the running release's words, which are not stored
        assert as_far_as(study, get(f"/api/studies/{study['id']}").json()) == study
        assert study["patient_id"] in get(f"/studies/{study['id']}").text
        for kept in (each for result in study["results"] for each in result["objects"] if each["kept"]):
            assert (
                get(f"/api/studies/{study['id']}/objects/{kept['id']}/object.dcm").content in spool.values()
            )
    assert [each["patient_id"] for each in get("/api/studies?search=muller").json()["studies"]] == ["DONE"]
    assert client.post("/api/session", json={"name": "admin", "password": PASSWORD}).status_code == 200
    assert {path: path.read_bytes() for path in spool} == spool
    node.close()


def test_the_service_delivers_what_was_owed_and_nothing_that_was_stopped(said, tmp_path):
    latest = {each["patient_id"]: each for each in sorted(said["studies"], key=lambda each: each["id"])}
    owed = {"OWED", "HOLDING", "RUNNING", "QUEUED", "RECEIVING"}
    with (
        Orthanc(tmp_path / "pacs") as pacs,
        Service(tmp_path, destinations=[pacs.destination(objects=["sr", "seg"])]) as node,
    ):

        def study(patient):
            headers = {"Authorization": said["authorization"]}
            return node.http.get(f"/api/studies/{latest[patient]['id']}", headers=headers).json()

        for patient in sorted(owed):
            wait_until(lambda p=patient: study(p)["state"] == "done", 200, lambda: node.log)
        delivered = pacs.datasets()
        for patient in ("RUNNING", "QUEUED", "RECEIVING"):
            assert study(patient)["outcome"] == "analysed"
        assert study("QUEUED")["results"][0]["findings"]["comparison"]["status"] == "compared"

    # What the PACS had refused may be offered again.
    assert owed <= {each.PatientID for each in delivered} <= owed | {"UNDELIVERED"}
    for patient in ("OWED", "HOLDING"):
        assert {each.SOPInstanceUID for each in delivered if each.PatientID == patient} == {
            each["uid"] for each in latest[patient]["results"][0]["objects"]
        }
