"""What the node knows of those who call it and of its destinations, tried with DCMTK and Orthanc."""

import subprocess
import threading
import tomllib
from contextlib import contextmanager

import pytest

from dicom_node.admin import check, connections, health
from dicom_node.ledger.callers import MAX_CALLERS, Rejection
from dicom_node.receive.callers import MAX_ALARMS
from dicom_node.receive.scp import Scp
from tests.cheap import series
from tests.peers import TOKEN, Orthanc, certificates, dcmtk, encoded, free_port, wait_until
from tests.rig import destination
from tests.web import Web

CT1 = {"ae_title": "CT1", "address": "127.0.0.1"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("tls"))


@contextmanager
def listening(rig):
    """Yields a function that calls the rig with DCMTK, and returns the caller of which there is news."""
    scp = Scp(rig.settings, rig.node.reception)
    threading.Thread(target=scp.serve, daemon=True).start()

    def call(*options, program="echoscu"):
        rig.wait(20)
        before, port = callers(rig), str(rig.settings.dicom.port)
        command = [dcmtk(program), "-aet", "CT1", "-aec", "PULMONODE", *options, "127.0.0.1", port]
        subprocess.run(command, capture_output=True)
        (changed,) = wait_until(lambda: [each for each in callers(rig) if each not in before])
        return changed

    try:
        yield call
    finally:
        scp.stop(0)


def callers(rig):
    return connections.connections(rig.node).callers


def reconfigure(rig, **sections):
    rig.settings = rig.settings.model_validate(rig.settings.model_dump(exclude_unset=True) | sections)
    rig.restart()


@pytest.mark.parametrize("address", ["127.0.0.1", "192.0.2.0/24"], ids=["its title", "its address"])
def test_the_setting_that_is_shown_lets_an_unlisted_scanner_in(make_rig, address):
    dicom = {"port": free_port(), "callers": [CT1 | {"address": address}]}
    rig, title = make_rig(dicom=dicom), 'CT "NEW"'
    with listening(rig) as call:
        scanner = call("-aet", title)
    assert (scanner.name, scanner.turned_away, scanner.accepted_at) == (title, True, None)
    assert rig.health[:2] == ("attention", f"The node has turned away {title} at 127.0.0.1.")
    assert [(each.name, each.address) for each in callers(rig)[1:]] == [("CT1", address)]

    reconfigure(rig, dicom=dicom | tomllib.loads(scanner.setting)["dicom"])
    assert [(each.turned_away, each.setting) for each in callers(rig)] == [(False, "")]
    with listening(rig) as call:
        assert call("-aet", title).accepted_at
    assert rig.health == ("healthy",)


def test_each_other_rejection_has_its_cause_and_ends_with_the_next_good_call(make_rig, files):
    rig = make_rig(dicom={"port": free_port()})
    with listening(rig) as call:
        assert call("-aec", "PACS").refusal == "it calls another AE title (PACS); set it to call PULMONODE"
        assert call("+tla", "-ic").refusal.startswith("it calls with TLS")
        assert len(health.status(rig.node).alarms) == 2
        assert not call().turned_away
        assert (rig.health, len(callers(rig))) == (("healthy",), 1)
        assert "services or transfer syntaxes" in call("-W", "-k", "PatientID", program="findscu").refusal
        assert rig.health == ("healthy",)

    rig = make_rig(dicom={"port": free_port(), "tls": files})
    with listening(rig) as call:
        assert call().refusal == "it calls without TLS; switch TLS on there"
        assert call("+tla", "-ic").refusal.startswith("the TLS handshake fails")
        assert call("+tls", files["key"], files["certificate"], "+cf", files["authority"]).accepted_at
        assert rig.health == ("healthy",)


def test_a_web_client_shows_with_its_refused_images_for_an_hour(make_rig):
    rig = make_rig(web={"clients": [{"name": "gateway", "token": TOKEN}]})
    rig.wait(1)
    assert [(each.name, each.accepted_at) for each in callers(rig)] == [("gateway", None)]
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/dicom"}
    Web(rig).stranger().post("/dicom-web/studies", content=encoded(series(to_mm=0)[0])[:-9], headers=headers)
    (client,) = callers(rig)
    assert (client.address, "cut short" in client.refusal) == ("192.0.2.1", True)
    assert rig.health == ("attention", "Images from gateway were refused in the last hour.")
    rig.wait(3600)
    assert (rig.health, callers(rig)[0].refusal) == (("healthy",), client.refusal)


def test_many_strangers_push_no_scanner_off_the_list_and_raise_few_alarms(rig):
    rig.node.reception.callers.accepted("CT1", "::ffff:192.0.2.7")
    for number in range(MAX_CALLERS + 5):
        rig.clock.now += 1
        rig.node.reception.callers.rejected(f"TRY{number}", "192.0.2.9", Rejection.NOT_LISTED)
    assert (len(callers(rig)), callers(rig)[0].address) == (MAX_CALLERS + 1, "192.0.2.7")
    assert health.status(rig.node).alarm_counts["caller-rejected"] == MAX_ALARMS


def test_an_orthanc_that_echoes_but_does_not_list_us_is_never_shown_as_well(make_rig, tmp_path, monkeypatch):
    with Orthanc(tmp_path / "pacs", DicomAlwaysAllowStore=False, DicomAlwaysAllowFind=False) as pacs:
        rig = make_rig(destinations=[pacs.destination(objects=["sr"])], worker={"processes": 0})
        rig.connect()
        web, step = Web(rig), "check that it lists our AE title"

        def echo():
            return web.post("/api/destinations/pacs/echo").json()

        def probed():
            rig.wait(1)
            rig.node.query_probe.step(rig.node.priors.remotes)
            return rig.health

        assert probed() == ("attention", "Priors cannot be sought in pacs.")  # before any study has come
        assert (echo()["ok"], step in echo()["detail"]) == (False, True)

        rig.send(series())
        rig.wait(7)
        assert rig.health[:2] == ("failing", "Results cannot go to pacs.")
        assert "did not store the last object" in echo()["detail"]
        web.post("/api/studies/1/cancel")
        rig.wait(40)
        (shown,) = web.get("/api/connections")["destinations"]
        assert (shown["state"], step in shown["error"], rig.health[0]) == ("not-storing", True, "attention")

        monkeypatch.setattr(check.terminal, "status", lambda settings: health.status(rig.node))
        assert not check.run(rig.settings, (lines := []).append)
        assert f"FAIL  results to pacs: {shown['error']}" in lines

        us = {"AET": "PULMONODE", "Host": "127.0.0.1", "Port": 11112}
        pacs.http.put("/modalities/pulmonode", json=us).raise_for_status()
        web.post("/api/studies/1/resend")
        rig.wait(60)
        assert (probed(), echo()["ok"], len(pacs.datasets())) == (("healthy",), True, 1)


def test_a_destination_with_a_new_address_or_none_keeps_no_old_colour(rig):
    def states():
        return {each.name: each.state for each in connections.connections(rig.node).destinations}

    rig.send(series())
    rig.wait(10)
    assert states() == {"pacs": "up"}
    reconfigure(rig, destinations=[destination(port=2)])
    (moved,) = connections.connections(rig.node).destinations
    assert (moved.state, moved.stored_at, moved.address) == ("untried", None, "PACS at 127.0.0.1:2")

    rig.pacs.up = False
    rig.send(series())
    rig.wait(10)
    reconfigure(rig, destinations=[])
    assert states() == {"pacs": "removed"}
    Web(rig).post("/api/studies/2/cancel")
    assert states() == {}


def test_a_port_that_is_open_to_all_is_shown_by_the_addresses_of_this_machine(make_rig, rig):
    own = connections.connections(rig.node).own
    assert (own.dicom_hosts, own.dicom_is_local) == (["127.0.0.1"], True)
    own = connections.connections(make_rig(dicom={"host": "0.0.0.0", "callers": [CT1]}).node).own
    assert own.dicom_hosts
    assert "0.0.0.0" not in own.dicom_hosts
