"""The overview and the Connections page tell what is wrong at once, and what to do about it."""

import socket
import subprocess
import threading

from playwright.sync_api import expect

from dicom_node.admin import check
from dicom_node.admin.accounts import Role
from dicom_node.admin.words import sentence
from dicom_node.dicom import dimse_client, reachability
from dicom_node.receive.scp import Scp
from tests.cheap import series
from tests.console import click, photograph, refresh
from tests.peers import Orthanc, Relay, certificates, dcmtk, free_port
from tests.rig import destination
from worker.protocol.tls import Tls


def test_a_stopped_pacs_and_a_failing_webhook_are_red_at_once_and_no_longer_than_is_true(clinic, page):
    clinic.configure(webhook={"url": f"http://127.0.0.1:{free_port()}/hook"})
    page.goto("/")
    pacs, webhook = page.locator("[data-key=destination-pacs]"), page.locator("[data-key=webhook]")
    expect(page.locator("h1")).to_have_text("Healthy")
    expect(webhook).to_contain_text("not tried")
    clinic.rig.connect(port=free_port())
    click(page, "Echo")
    expect(page.locator("h1")).to_have_text("Not working")
    expect(pacs.locator(".dot.bad + div")).to_contain_text("port is closed; check that it is running")
    photograph(page, "overview-dead-pacs")

    clinic.rig.node.outboxes["pacs"].remote = clinic.rig.pacs
    clinic.wait(2)  # with nothing waiting, and no button pressed
    refresh(page)
    expect(page.locator("h1")).to_have_text("Healthy")
    click(page, "Test")
    expect(page.locator("h1")).to_have_text("Needs attention")
    expect(webhook.locator(".dot.bad + div")).to_contain_text("port is closed")


def test_each_fault_of_a_destination_is_named_in_the_words_of_check(clinic, page, tmp_path, monkeypatch):
    monkeypatch.setattr(reachability, "PROBE_SECONDS", 1)
    files = certificates(tmp_path / "tls")
    with (
        Orthanc(tmp_path / "pacs", DicomAlwaysAllowStore=False) as pacs,
        Relay(pacs.dicom_port, Tls(**files).server()) as secure,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        faults = {
            "closed": ({"port": free_port()}, "port is closed"),
            "hung": ({"port": silent.getsockname()[1]}, "it does not answer"),
            "web port": ({"port": pacs.http_port}, "what answers is not DICOM"),
            "untrusted": ({"port": secure.port, "tls": {}}, "its certificate is not trusted"),
            "plain": ({"port": pacs.dicom_port, "tls": {}}, "the port does not speak TLS"),
        }
        listed = [destination(name, **settings) for name, (settings, _) in faults.items()]
        clinic.configure(destinations=[*listed, pacs.destination(objects=["sr"])], priors={"ask": []})
        clinic.rig.connect()
        clinic.rig.send(series(spacing_mm=5, PatientID="1"))
        clinic.wait(130)
        page.goto("/connections")
        monkeypatch.setattr(dimse_client, "CONNECT_SECONDS", 1)
        for name, (_, cause) in faults.items():
            clinic.rig.connect(name)
            click(row := page.locator(f"[data-key='destination-{name}']"), "Echo")
            expect(row.locator(".dot.bad + div .cause")).to_contain_text(cause, ignore_case=True)
        only = {"destinations": clinic.rig.settings.destinations[2:4]}
        settings = clinic.rig.settings.model_copy(update=only)
        monkeypatch.setattr(check, "_models", lambda settings: "not tried")
        check.run(settings, (lines := []).append)
        for name in "web port", "untrusted":
            (said,) = (
                line.split(": ", 2)[2] for line in lines if line.startswith(f"FAIL  destination {name}")
            )
            expect(page.locator(f"[data-key='destination-{name}'] .cause")).to_have_text(sentence(said))

        click(unlisting := page.locator("[data-key=destination-pacs]"), "Echo")
        expect(page.locator("#toast.bad")).to_contain_text("It answers, but did not store the last object")
        expect(unlisting.locator(".dot.bad + div")).to_contain_text("check that it lists our AE title")
        photograph(page, "connections-faults")


def test_a_rejected_scanner_is_shown_with_the_setting_to_add(clinic, page):
    dicom = {
        "port": free_port(),
        "callers": [{"ae_title": each, "address": "127.0.0.1"} for each in ("CT1", "CT2")],
    }
    clinic.configure(dicom=dicom)
    scp = Scp(clinic.rig.settings, clinic.rig.node.reception)
    threading.Thread(target=scp.serve, daemon=True).start()
    for title in "CT1", "<b>CT3":
        command = [dcmtk("echoscu"), "-aet", title, "-aec", "PULMONODE", "127.0.0.1", str(dicom["port"])]
        subprocess.run(command, capture_output=True)
    scp.stop(5)
    page.goto("/")
    expect(page.locator(".verdict")).to_contain_text(
        "Needs attention The node has turned away <b>CT3 at 127.0.0.1."
    )
    photograph(page, "overview-rejected")
    page.locator(".alarms").get_by_role("link", name="Connections").click()
    expect(page.locator("#callers li")).to_contain_text(
        ["turned away", "CT1 · last contact", "CT2 · no contact yet"]
    )
    expect(page.locator("#own code")).to_contain_text(
        ["PULMONODE", "127.0.0.1", str(dicom["port"]), "/dicom-web"]
    )
    click(page, "Copy the setting")
    assert page.evaluate("navigator.clipboard.readText()") == (
        '[[dicom.callers]]\nae_title = "<b>CT3"\naddress = "127.0.0.1"'
    )
    photograph(page, "connections")
    page.goto("/")
    click(page, "Dismiss")
    expect(page.locator("h1")).to_have_text("Healthy")


def test_a_removed_destination_is_red_while_results_wait_for_it_and_a_moved_one_is_untried(clinic, page):
    clinic.rig.pacs.up = False
    clinic.rig.send(series())
    clinic.wait(10)
    clinic.configure(destinations=[destination("archive")])
    page.goto("/connections")
    expect(page.locator("[data-key=destination-pacs] .dot.bad + div")).to_contain_text(
        "no longer in the config"
    )
    expect(page.locator("[data-key=destination-archive] .dot.good")).to_be_visible()
    clinic.configure(seconds=0, destinations=[destination("archive", port=2)])
    refresh(page)
    expect(page.locator("[data-key=destination-archive]")).to_contain_text(
        "not tried yet C-STORE · PACS at 127.0.0.1:2"
    )
    expect(page.locator("#destinations .dot.good")).to_have_count(0)


def test_a_monitor_is_led_to_no_page_that_is_closed_and_a_bad_address_is_explained(clinic, page):
    clinic.rig.pacs.up = False
    clinic.rig.send(series("1.2.3", to_mm=0) + series("1.2.3", to_mm=0, PatientID="OTHER"))
    clinic.rig.send(series())
    clinic.wait(10)
    for path, heading, text in [
        ("/studies/seventeen", "Something is wrong with this address", "There is no such page."),
        ("/studies?since=yesterday", "Something is wrong with this address", "not a day such as 2027-01-31"),
        ("/studies?patient=x", "Something is wrong with this address", "no filter “patient”"),
        ("/nowhere", "Not found", "There is no such page."),
    ]:
        page.goto(path)
        expect(page.locator("h1")).to_have_text(heading)
        expect(page.locator("main p")).to_contain_text(text)
    expect(page.get_by_role("link", name="Studies")).to_be_visible()

    clinic.log_in(page, Role.MONITOR)
    for path in "/connections", "/":
        page.goto(path)
        links = page.locator("a[href^='/']").evaluate_all("(links) => links.map((link) => link.href)")
        assert {page.request.get(link).status for link in set(links)} == {200}
    expect(page.locator(".alarms")).to_contain_text("Two patients in one study")
    photograph(page, "overview-monitor")
    page.goto("/studies")
    expect(page.locator("main")).to_contain_text("Your role does not open this page.")
    photograph(page, "error")
