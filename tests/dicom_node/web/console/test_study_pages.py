"""Lists and actions: each says what is so and what will happen, and lands once, on what was meant."""

from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from dicom_node.admin.accounts import Role
from tests import marked
from tests.cheap import changed, series
from tests.console import button, click, photograph, refresh
from tests.inboxes import FhirServer, Hl7Listener
from tests.peers import save
from tests.rig import destination


def receive(clinic, images=None, seconds=10, **attributes):
    """Send a study, let time pass, and return the path of its page."""
    clinic.rig.send(images or series(spacing_mm=5, **attributes))
    clinic.wait(seconds)
    return f"/studies/{clinic.rig.study['id']}"


def answer(page, action, warning, yes):
    click(page, action)
    expect(page.locator("#confirm[open] p")).to_contain_text(warning)
    click(page.locator("#confirm"), yes)


def act_and_wait(clinic, page, said, seconds=10):
    """Let time pass once the action that was just clicked has been taken."""
    expect(page.locator("#toast")).to_contain_text(said)
    clinic.wait(seconds)
    refresh(page)


def test_the_page_says_what_each_destination_holds(clinic, page):
    clinic.configure(destinations=[destination(), destination("archive", rejection_notes=True)])
    page.goto(receive(clinic, seconds=130))
    held = page.locator("#holdings li")
    expect(held).to_have_text(["pacs · It has the result.", "archive · It has the result."])
    clinic.rig.pacs.up = False
    click(page, "Resend")
    act_and_wait(clinic, page, "queued")
    expect(held.first).to_contain_text(
        "It has the result. The copy that was resent has not arrived. It is switched"
    )
    photograph(page, "study-resent")

    answer(page, "Withdraw", "It stays visible in pacs, behind a notice of withdrawal", "Withdraw result")
    act_and_wait(clinic, page, "withdrawn")
    expect(held).to_contain_text(["the notice of withdrawal has not arrived", "accepted a rejection note"])
    clinic.rig.pacs.up = True
    clinic.wait(40)
    refresh(page)
    expect(held.first).to_contain_text(
        "still has the withdrawn result, behind a notice of withdrawal. Remove both"
    )
    photograph(page, "study-withdrawn")

    answer(
        page, "Analyse again", "The last result was withdrawn, and the new one may say the same.", "Go back"
    )
    clinic.wait(130)
    assert clinic.rig.study["state"] == "withdrawn"

    clinic.configure(destinations=[])
    page.goto(receive(clinic, seconds=130))
    expect(held).to_have_text(["No destination is configured, so the result is only here."])


def test_analysing_again_says_what_will_happen(clinic, page, tmp_path):
    page.goto(receive(clinic, series(to_mm=5, Modality="MR", SOPClassUID="1.2.840.10008.5.1.4.1.1.4")))
    click(page, "Analyse again")
    expect(page.locator("#toast.bad")).to_contain_text("There is nothing to analyse. The study is not CT")
    assert clinic.rig.study["state"] == "ignored"

    images = series(spacing_mm=5)
    page.goto(receive(clinic, images + series(images[0].StudyInstanceUID, to_mm=0, PatientID="OTHER")))
    expect(page.locator("#state")).to_contain_text("The patient is in doubt")
    expect(button(page, "Analyse again")).to_have_count(0)
    photograph(page, "study-conflict")

    page.goto(receive(clinic, images := series(spacing_mm=5), seconds=0))
    answer(page, "Cancel", "Nothing more is analysed", "Cancel study")
    expect(page.locator("#state .pill")).to_have_text("Cancelled")
    page.goto("/upload")
    page.get_by_label("Choose files").set_input_files(sorted(save(images[:3], tmp_path).iterdir()))
    expect(page.locator("#report li")).to_contain_text("It was cancelled, so it is not analysed.")
    photograph(page, "upload-cancelled")
    page.get_by_role("link", name="Open study").click()
    click(page, "Analyse again")
    expect(page.locator("#confirm p")).to_have_text(
        "This takes up a study that was cancelled. Series 2 will be analysed. The result goes to pacs."
    )
    photograph(page, "confirm")
    click(page.locator("#confirm"), "Analyse")
    act_and_wait(clinic, page, "asked for", 130)
    expect(page.locator("#holdings li")).to_have_text(["pacs · It has the result."])


def test_a_signature_and_the_destinations_that_wait_for_it_are_shown(clinic, page, monkeypatch):
    monkeypatch.setattr("worker.runtime.signing.segment_lungs", marked.lungs)
    clinic.rig.analyse, held = marked.analyse, page.locator("#holdings li")
    with Hl7Listener().serving() as ris, FhirServer().serving() as record:
        others = ris.destination(verified_only=True), record.destination()
        clinic.configure(destinations=[destination(), *others], priors={"compare": False})
        images = marked.series(PatientID="PRIVATE-ID-1", IssuerOfPatientID="", PatientBirthDate="")
        page.goto(path := receive(clinic, images, marked.SETTLE_SECONDS))
        expect(page.locator("#state .pill")).to_have_text("Unsigned")
        expect(page.locator("#signature")).to_contain_text("Not verified")
        expect(held).to_contain_text(
            ["It has the result.", "gets nothing until a reader signs", "It has the result."]
        )
        assert clinic.web.admin.post(f"/api{path}/resend", json={"destination": "ris"}).status_code == 409
        photograph(page, "study-unsigned")

        study_id = clinic.rig.study["id"]
        marked.Reader(clinic.web, f"Ana {study_id}", study_id).sign("accepted", "rejected")
        clinic.wait(1)
        refresh(page)
        expect(page.locator("#signature")).to_contain_text(f"Verified by Ana {study_id}")
        expect(page.locator("#signature")).to_contain_text("The reader rejected 1 mark.")
        expect(page.locator("#result tbody tr")).to_contain_text(["Confirmed"])
        expect(held).to_contain_text(["It has the signed result."] * 3)
        answer(page, "Analyse again", "The signed result stands. The new one is not sent", "Analyse")
        act_and_wait(clinic, page, "asked for", marked.SETTLE_SECONDS)
        expect(page.locator("#proposed")).to_contain_text("has not been sent, and waits for a reader")
        photograph(page, "study-signed")
        page.goto("/studies")
        expect(page.locator("tbody tr")).to_contain_text("1 finding Verified")
        page.goto("/connections")
        expect(page.locator("#destinations li")).to_contain_text(["C-STORE", "FHIR", "verified results only"])
        photograph(page, "connections-reports")

        clinic.log_in(page, Role.READER)
        page.get_by_role("link", name="Pulmonode").click()
        expect(page.locator("nav [aria-current]").first).to_have_text("Worklist")
        page.goto(path)
        expect(page.locator("main .heading .actions > *")).to_have_text(["Review"])
        assert page.request.get(page.get_by_role("link", name="Review").get_attribute("href")).ok


def test_details_that_were_corrected_back_are_confirmed_by_an_administrator(clinic, page):
    images = series(spacing_mm=10)
    for copies in images, changed(images, PatientID="OTHER"), images:
        path = receive(clinic, copies, seconds=130)
    page.goto(path)
    photograph(page, "study-corrected-back")
    answer(page, "These details are right", "ID PRIVATE-ID-1", "Confirm the patient")
    act_and_wait(clinic, page, "confirmed", 130)
    expect(page.locator("#state .pill")).to_have_text("Done")
    expect(page.locator("#holdings")).to_contain_text("since been corrected. Remove that there by hand.")


def test_a_second_click_or_a_queue_that_reorders_moves_no_other_patient(clinic, page):
    clinic.rig.working = False
    paths = {name: receive(clinic, seconds=1, PatientName=name) for name in "ABCD"}
    page.goto("/queue")
    names = page.get_by_label("Waiting for a worker").locator("a.name")

    def front(name):
        return button(
            page.locator("tr", has=page.get_by_role("link", name=name, exact=True)), "Move to front"
        )

    def click_twice(control, shown):
        """The second click comes just after the page has changed, as it does from a slow hand."""
        control.hover()
        for count in 1, 2:
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            shown()

    click_twice(front("C"), lambda: expect(names).to_have_text(list("CABD")))
    click_twice(button(page, "Pause queue"), lambda: expect(button(page, "Resume queue")).to_be_visible())
    photograph(page, "queue")
    done = "SELECT action FROM audit WHERE action IN ('move-to-front', 'pause', 'resume') AND at = ?"
    assert [row["action"] for row in clinic.rig.rows(done, clinic.rig.clock.now)] == [
        "move-to-front",
        "pause",
    ]

    front("D").hover()
    box = front("D").bounding_box()
    front("A").focus()
    clinic.web.post(f"/api{paths['D']}/front")  # by someone else, just as the click comes down
    said = page.evaluate(
        """async ({ x, y }) => {
            await (await import("/static/live.js")).refresh();
            const target = document.elementFromPoint(x + 5, y + 5);
            target.click();
            return [target.textContent, target.getAttribute("aria-busy")];
        }""",
        box,
    )
    assert said == ["Move to front", None]
    expect(names).to_have_text(list("DCAB"))
    expect(front("A")).to_be_focused()
    expect(front("A")).to_be_enabled()
    page.keyboard.press("Enter")
    expect(names).to_have_text(list("ADCB"))
    expect(names.first).to_be_focused()  # its button has gone, and the focus stays with the patient


def test_the_keyboard_keeps_its_place(clinic, page):
    page.goto(receive(clinic, seconds=0))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("main").get_by_role("link", name="Studies")).to_be_focused()
    button(page, "Cancel").press("Enter")
    page.keyboard.press("Enter")  # on "Go back"
    expect(button(page, "Cancel")).to_be_focused()
    expect(button(page, "Cancel")).not_to_have_attribute("aria-busy", "true")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#state .pill")).to_have_text("Cancelled")
    expect(page.locator("main .actions:focus")).to_have_count(1)

    page.goto("/studies")
    page.get_by_label("State").press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label("State")).to_have_value("queued")
    expect(page.get_by_label("State")).to_be_focused()


def test_a_study_is_found_by_the_day_and_the_name_that_its_reader_knows(clinic, page):
    clinic.wait(max(11 * 3600 - clinic.rig.clock.now % 86400, 0))  # it is tomorrow where the browser is
    receive(clinic, PatientName="Other^Patient", seconds=130)
    receive(clinic, PatientName="O'Brien-Smith^Siobhan", AccessionNumber="ACC-2041", seconds=20)
    day = datetime.fromtimestamp(clinic.rig.clock.now, ZoneInfo("Pacific/Kiritimati"))
    assert day.day != datetime.fromtimestamp(clinic.rig.clock.now, ZoneInfo("UTC")).day
    page.goto("/studies")
    photograph(page, "studies")
    page.get_by_label("Search").fill("obrien")
    for field in "Arrived from", "Until":
        page.get_by_label(field).fill(f"{day:%Y-%m-%d}")
    click(page, "Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    for shown in f"{day.day} Jan", "Accession ACC-2041", "Holding", "leaves in 100 s":
        expect(page.locator("tbody tr")).to_contain_text(shown)
    page.locator("a.name").click()
    expect(page.locator("#state")).to_contain_text("It leaves in 100 s, unless more images come.")
