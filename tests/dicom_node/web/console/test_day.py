"""An administrator's day in Chromium, with the real node, worker and Orthanc."""

import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from dicom_node.config.data_directory import DataDirectory
from dicom_node.demo import phantom
from dicom_node.ledger.database import Ledger
from tests import console, crowd
from tests.browser import chromium
from tests.cheap import series
from tests.console import click
from tests.peers import Orthanc, Service, save, storescu, wait_until

PASSWORD = "a long enough password"
HISTORY = 400
WIDTHS = 390, 768, 1360
HTML = '"></a></title><b>bold</b><img><script>alert(1)</script>'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """After the first run, with a day or two of studies behind it."""
    folder = tmp_path_factory.mktemp("site")
    pacs = Orthanc(folder / "pacs")
    node = Service(folder / "node", destinations=[pacs.destination()], storage={"min_free_mb": 16})
    node.data_dir.mkdir()
    with closing(Ledger(DataDirectory(node.data_dir).ledger)) as ledger:
        crowd.fill(ledger, HISTORY, days=1.5)
    with pacs, node, chromium() as browser:
        site = SimpleNamespace(node=node, pacs=pacs, browser=browser, folder=folder)
        site.chest = phantom.thorax(matrix=192, slices=112)
        site.link = wait_until(lambda: re.search(r"http\S+/welcome#\S+", node.log))[0]
        with visit(site) as page:
            page.goto(site.link)
            page.get_by_label("Name").fill("admin")
            photograph(page, "welcome")
            choose_password(page)
            site.cookies = page.context.storage_state()
        yield site


def visit(site, **context):
    return console.visit(site.browser, site.node.url, **context)


@pytest.fixture
def page(site):
    with visit(site, storage_state=site.cookies) as page:
        yield page


def photograph(page, name):
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 860})
        console.photograph(page, f"day-{name}")


def choose_password(page):
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    click(page, "Set password and log in")
    expect(page.locator(".verdict")).to_be_visible()


def send(site, images):
    storescu(site.node.dicom_port, save(images, site.folder / images[0].SeriesInstanceUID), "-R")
    return images[0].StudyInstanceUID


def test_logging_in_leads_to_the_page_that_was_wanted_and_the_first_link_works_once(site):
    with visit(site) as page:
        page.goto(site.link)
        expect(page.get_by_role("alert").filter(has_text="link")).to_contain_text("has been used")
        page.goto("/studies?search=prufling")
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill("not the password")
        click(page, "Log in")
        expect(page.locator("form [role=alert]")).to_have_text("The name or the password is wrong.")
        photograph(page, "login")
        page.get_by_label("Password").fill(PASSWORD)
        click(page, "Log in")
        expect(page.locator("a.name").first).to_contain_text("Prüfling")
        click(page, "Log out")
        page.wait_for_url("/login")

        page.goto("/login?next=//127.0.0.1:1/")
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        click(page, "Log in")
        page.wait_for_url(lambda url: "/login" not in url)
        assert page.url.startswith(site.node.url)


def test_a_study_is_watched_from_its_arrival_to_the_pacs_without_a_reload(site, page):
    page.goto("/")
    expect(page.locator("h1")).to_have_text("Healthy")
    click(page, "Pause queue")
    expect(page.locator(".verdict")).to_contain_text("The queue is paused.")
    page.evaluate("window.sameDocument = true")
    done = int(page.locator("[data-state=done] b").inner_text())
    images = phantom.datasets(site.chest, seed=1, PatientName="Phantom^Watched")
    send(site, phantom.datasets(site.chest, seed=1, series=2, PatientName="Phantom^Watched")[::4])
    study_uid = send(site, images)
    expect(page.locator("[data-state=queued] b")).to_have_text("1")
    click(page, "Resume queue")
    expect(page.locator("[data-state=done] b")).to_have_text(str(done + 1))
    expect(page.locator("h1")).to_have_text("Healthy")
    assert page.evaluate("window.sameDocument")
    assert page.locator(".chart circle.median").count() >= 23
    assert len(site.pacs.datasets(StudyInstanceUID=study_uid, Modality="SR")) == 1
    page.reload()  # without the message that the queue runs again
    photograph(page, "overview")

    page.get_by_role("link", name="Studies", exact=True).click()
    page.wait_for_url("/studies")
    photograph(page, "studies")
    page.get_by_role("link", name="Phantom, Watched").click()
    expect(page.locator("#result h2")).to_contain_text("nodule")
    expect(page.locator("#series tr")).to_contain_text(["Chosen", "Not used"])
    expect(page.locator("#timeline")).to_contain_text("SR stored by pacs.")
    for picture in page.locator(".pictures img").all():
        picture.scroll_into_view_if_needed()
        assert picture.evaluate("async (image) => (await image.decode(), image.naturalWidth)") > 500
    photograph(page, "study")
    with page.expect_download() as download:
        page.get_by_role("link", name="findings.json").click()
    assert study_uid in download.value.path().read_text()

    click(page, "Withdraw")
    expect(page.locator("#confirm")).to_contain_text("It stays visible in pacs")
    click(page, "Withdraw result")
    expect(page.locator("#state .pill")).to_have_text("Withdrawn")
    expect(page.locator("#result")).to_be_hidden()


def test_a_study_stuck_on_a_dead_pacs_is_found_and_resent(site, page):
    page.goto("/")
    site.pacs.kill()
    study_uid = send(site, phantom.datasets(site.chest, seed=2, PatientName="Phantom^Stuck"))
    expect(page.locator(".verdict")).to_contain_text("Results cannot go to pacs.")
    expect(page.locator("h1")).to_have_text("Not working")
    click(page, "Echo")
    expect(page.locator("#toast.bad")).to_contain_text("PACS at 127.0.0.1")
    photograph(page, "overview-dead-pacs")
    page.locator("[data-state=delivering]").click()
    page.get_by_role("link", name="Phantom, Stuck").click()
    expect(page.locator("#holdings")).to_contain_text("It does not have the result.")
    photograph(page, "study-stuck")

    site.pacs.start()
    click(page, "Resend")
    expect(page.locator("#state .pill")).to_have_text("Done")
    (report,) = site.pacs.datasets(StudyInstanceUID=study_uid, Modality="SR")

    # The node would have retried by itself. Once the PACS has lost the result, only the button can help.
    for each in site.pacs.http.post("/tools/lookup", content=study_uid).json():
        site.pacs.http.delete(each["Path"]).raise_for_status()
    assert site.pacs.datasets(StudyInstanceUID=study_uid) == []
    click(page, "Resend")
    (again,) = wait_until(lambda: site.pacs.datasets(StudyInstanceUID=study_uid, Modality="SR"))
    assert again.SOPInstanceUID == report.SOPInstanceUID

    page.get_by_role("link", name="Audit trail").click()
    expect(page.locator("tbody")).to_contain_text("Resend")
    photograph(page, "audit")


def test_a_patient_name_made_of_html_stays_text_on_every_page(site, page):
    page.request.post("/api/queue/pause")  # without the CSRF header, so it must do nothing
    assert not page.request.get("/api/status").json()["paused"]
    page.goto("/queue")
    click(page, "Pause queue")
    texts = dict.fromkeys(("PatientName", "PatientID", "StudyDescription", "SeriesDescription"), HTML)
    images = series(**texts)
    images[-1].PatientID = "<b>other</b>"  # the alarm about the conflict quotes both
    send(site, images)
    for name in ("First", "Second"):
        send(site, series(PatientName=f"Waiting^{name}", StudyDescription="CT chest"))
    waiting = page.get_by_label("Waiting for a worker")
    expect(waiting.locator("a.name")).to_have_text(["Waiting, First", "Waiting, Second"])
    click(waiting, "Move to front")
    expect(waiting.locator("a.name")).to_have_text(["Waiting, Second", "Waiting, First"])
    expect(page.get_by_label("Stuck").locator("a.name")).to_have_text(HTML)  # drawn by the refresh
    photograph(page, "queue")

    page.goto("/")
    expect(page.locator(".alarms")).to_contain_text("Two patients in one study")
    assert "alert" not in page.locator("main").inner_text()
    photograph(page, "overview-alarm")
    page.goto("/studies")
    page.get_by_label("Search").fill(HTML)
    click(page, "Search")
    expect(page.locator("a.name")).to_have_text([HTML])
    expect(page.get_by_label("Search")).to_have_value(HTML)
    page.goto("/audit")
    expect(page.locator("tbody")).to_contain_text(f"search {HTML}")
    page.go_back()
    page.locator("a.name").click()
    expect(page.locator("h1")).to_have_text(HTML)
    expect(page.locator(".alarms")).to_contain_text("<b>other</b>")
    expect(page.locator("#series")).to_contain_text(HTML)
    assert page.locator("main :is(img, script, b)").count() == 0
    photograph(page, "study-conflict")

    click(page, "Delete")
    photograph(page, "confirm")
    click(page, "Go back")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert site.node.rows("SELECT 1 FROM studies WHERE state = 'conflict'")
    click(page, "Delete")
    click(page, "Delete study")
    page.wait_for_url("/studies")
    assert not site.node.rows("SELECT 1 FROM studies WHERE state = 'conflict'")
    page.goto("/queue")
    click(page, "Resume queue")
    expect(page.get_by_role("button", name="Pause queue")).to_be_visible()


def test_a_folder_is_uploaded_and_what_is_not_dicom_is_named(site, page):
    folder = site.folder / "disc"
    save(series(spacing_mm=10, PatientName="Uploaded^Study"), folder / "DICOM")
    (folder / "README.TXT").write_text("Insert the disc.")
    page.goto("/upload")
    page.get_by_label("Choose a folder").set_input_files(folder)
    expect(page.locator("#report h2")).to_have_text("23 images taken")
    expect(page.locator("#report li")).to_have_text(
        re.compile("1 file not taken. It is not DICOM.*README.TXT")
    )
    photograph(page, "upload")
    page.get_by_role("link", name="Open study").click()
    expect(page.locator("#result h2")).to_have_text("Not analysed")
    photograph(page, "study-not-analysed")
    click(page, "Analyse again")
    click(page.locator("#confirm"), "Analyse")
    expect(page.locator("#timeline")).to_contain_text("admin asked for a new analysis.")
    page.goto("/refusals")
    expect(page.locator("tbody")).to_contain_text("It is not DICOM")
    photograph(page, "refusals")


def test_an_invited_reader_sees_studies_and_no_way_to_change_them(site, page):
    page.goto("/access")
    page.get_by_label("API tokens").get_by_label("Name").fill("prometheus")
    click(page, "Make token")
    expect(page.get_by_label("Secret")).to_have_value(re.compile("^pnt_"))
    bearer = {"Authorization": f"Bearer {page.get_by_label('Secret').input_value()}"}
    assert "pulmonode_broker_up 1.0" in site.node.http.get("/metrics", headers=bearer).text
    click(page, "Done")
    page.get_by_label("Users").get_by_label("Name", exact=True).fill("reader")
    click(page, "Add user")
    expect(page.get_by_label("Secret")).to_have_value(re.compile("/welcome#"))
    link = page.get_by_label("Secret").input_value()
    click(page, "Done")
    expect(page.locator("#users")).to_contain_text("reader")
    photograph(page, "access")

    with visit(site, color_scheme="dark") as reader:
        reader.goto(link)
        expect(reader.get_by_label("Name")).to_have_value("reader")
        choose_password(reader)
        photograph(reader, "overview-dark")
        for path in ("/", "/queue", "/studies/1"):
            reader.goto(path)
            assert reader.locator("main button, a[href='/access']").count() == 0
        click(page.get_by_role("row", name="reader"), "Remove")
        click(page, "Remove user")
        expect(reader.locator("h1")).to_have_text("Log in")


def test_a_page_that_has_lost_the_node_says_so(site, page):
    page.goto("/")
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    assert page.title().startswith("No answer")
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()
