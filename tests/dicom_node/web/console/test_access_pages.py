"""Access, the audit trail and logging in, in Chromium at the width of a desktop and of a phone.

The console is behind nginx, over HTTPS.
"""

from datetime import datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from playwright.sync_api import expect

from dicom_node.admin import accounts
from dicom_node.admin.accounts import Role
from tests.browser import chromium
from tests.cheap import series
from tests.console import SCREENS, click, photograph, visit
from tests.front import Nginx, OpenIdProvider, served
from tests.peers import certificates
from tests.web import PASSWORD, Web

ZONE = "Pacific/Kiritimati"


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    tls = certificates(tmp_path_factory.mktemp("tls"))
    with (
        Nginx(tmp_path_factory.mktemp("nginx"), tls) as nginx,
        OpenIdProvider(tmp_path_factory.mktemp("provider"), tls, nginx.url) as provider,
        chromium() as browser,
    ):
        yield SimpleNamespace(nginx=nginx, provider=provider, browser=browser)


@pytest.fixture
def web(make_rig, front):
    behind = {"port": front.nginx.node_port, "public_url": front.nginx.url, "proxies": ["127.0.0.1"]}
    web = Web(make_rig(web=behind, sign_on=front.provider.sign_on))
    with served(web):
        yield web


@pytest.fixture(params=SCREENS)
def window(request):
    """The certificate is from the tests' own authority, which Chromium does not know."""
    options = {"timezone_id": ZONE, "permissions": ["clipboard-read"], "ignore_https_errors": True}
    return options | SCREENS[request.param]


@pytest.fixture
def page(front, web, window):
    with visit(front.browser, front.nginx.url, **window) as page:
        yield page


@pytest.fixture
def roaming_page(front, web, window):
    """One that may leave the console, for the provider."""
    with front.browser.new_context(base_url=front.nginx.url, **window) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def log_in(page, name, wanted):
    page.goto(wanted)
    page.get_by_text("Use a local account").click()
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    click(page, "Log in")
    page.wait_for_url(wanted)


def choose_password(page, password, button):
    page.get_by_label("New password").fill(password)
    page.get_by_label("The same again").fill(password)
    click(page, button)


def copied_secret(page):
    click(page.locator("#secret"), "Copy")
    secret = page.evaluate("navigator.clipboard.readText()")
    click(page, "Done")
    return secret


def test_first_links_names_and_passwords_get_plain_and_true_messages(page, web):
    before_restart, link = (accounts.first_run_link(web.rig.node.ledger, web.rig.settings) for _ in range(2))
    page.goto(before_restart)
    expect(page.get_by_role("alert")).to_contain_text("Take the newest")
    expect(page.get_by_label("New password")).to_be_hidden()
    photograph(page, "old-link")
    page.goto(link)
    page.get_by_label("Name").fill("Rossi, Maria")
    photograph(page, "welcome")
    choose_password(page, PASSWORD, "Set password and log in")

    page.get_by_role("link", name="Rossi, Maria").click()
    page.get_by_label("Present password").fill("not the password")
    choose_password(page, "another long password", "Change password")
    expect(page.get_by_role("alert")).to_have_text("The present password is wrong.")
    photograph(page, "account")
    page.get_by_label("Present password").fill(PASSWORD)
    click(page, "Change password")
    expect(page.get_by_role("status")).to_contain_text("Your password is changed")

    page.goto("/access")
    page.get_by_role("region", name="Users").get_by_label("Name", exact=True).fill("प्रिया")
    click(page, "Add user")
    page.goto(copied_secret(page))
    expect(page.get_by_label("Name")).to_have_value("प्रिया")


def test_a_role_changes_only_when_confirmed_and_a_token_ends_with_its_owner(page, web):
    web.with_session("admin")
    web.with_session("nurse", Role.READ_ONLY)
    web.with_session("Bianchi, Ugo").post("/api/tokens", json={"name": "RIS", "role": "administrator"})
    log_in(page, "admin", "/access")
    page.get_by_role("region", name="API tokens").get_by_label("Name").fill("Prometheus")
    click(page, "Make token")
    assert (
        web.stranger().get("/metrics", headers={"Authorization": f"Bearer {copied_secret(page)}"}).is_success
    )
    expect(page.locator("#tokens tr", has_text="Prometheus")).to_contain_text("admin")
    expect(page.locator("#tokens tr", has_text="RIS")).to_contain_text("Bianchi, Ugo")
    photograph(page, "access")

    page.get_by_role("link", name="Edit nurse").click()
    page.get_by_label("Role").press("ArrowUp")
    click(page, "Save")
    photograph(page, "role")
    click(page, "Go back")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.get_by_label("Role")).to_have_value("read-only")
    assert web.get("/api/users")[2]["role"] == "read-only"
    page.get_by_label("Role").select_option("reader")
    page.get_by_label("Name on signed reports").fill("Verdi, Anna")
    click(page, "Save")
    click(page, "Save user")
    expect(page.locator("#users tr", has_text="Verdi, Anna")).to_contain_text("Reader")

    click(page.locator("#users tr", has_text="Bianchi"), "Remove")
    expect(page.locator("#confirm")).to_contain_text("stops working: RIS.")
    click(page, "Remove user")
    expect(page.locator("#tokens")).not_to_contain_text("RIS")


def test_the_audit_screen_finds_a_patient_in_a_week_and_exports_them(page, web):
    for name, patient_id in ("O'Brien^<b>Siobhán</b>", "007"), ("Rossi^Maria", "P2"):
        web.rig.send(series(PatientName=name, PatientID=patient_id))
    nurse = web.with_session("nurse", Role.READ_ONLY)
    nurse.get("/studies/1")
    web.rig.clock.now += timedelta(days=10).total_seconds()
    doctor = web.with_session("doctor", Role.READ_ONLY)
    for path in "/studies/1", "/studies/2", "/studies?search=brien", "/api/studies/1/results.zip":
        doctor.get(path)
    doctor.delete("/api/studies/1")
    web.with_session("admin")

    log_in(page, "admin", "/audit")
    today = datetime.fromtimestamp(web.rig.clock.now, ZoneInfo(ZONE)).date()
    page.get_by_label("Patient").fill("brien")
    page.get_by_label("From").fill(str(today - timedelta(days=6)))
    page.get_by_label("Until").fill(str(today))
    click(page, "Search")
    rows = ["Refused", "Failed download", "search brien", "O'Brien, <b>Siobhán</b>"]
    page.wait_for_url("**/audit?patient=*")
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.locator("tbody tr")).to_contain_text(rows)
    photograph(page, "audit")

    with page.expect_download() as download:
        click(page, "Export")
    with download.value.path().open("rb") as file:
        head, *exported = openpyxl.load_workbook(file).active.values
    assert head[0] == f"When ({ZONE})"
    assert [row[7] for row in exported if row[2] == "doctor"] == ["007", "007", None, "007"]
    assert {row[0].date() for row in exported} == {today}


def test_a_link_from_the_pacs_leads_through_the_provider_to_its_page(roaming_page, web, front):
    page = roaming_page
    web.rig.send(series(AccessionNumber="ACC 17/4"))
    front.provider.enrol("mrossi", "radiologists", family_name="Rossi", given_name="Maria")
    wanted = "/studies?search=ACC+17%2F4"
    page.goto(wanted)
    photograph(page, "login")
    page.get_by_role("link", name="Log in with your hospital account").click()
    page.get_by_label("Hospital account").fill("mrossi")
    page.keyboard.press("Enter")
    expect(page).to_have_url(wanted)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="mrossi").click()
    expect(page.locator("main")).to_contain_text("You sign as Rossi, Maria.")
    expect(page.get_by_label("Present password")).to_have_count(0)

    click(page, "Log out")
    page.get_by_role("link", name="Log in with your hospital account").click()
    page.get_by_label("Hospital account").press("Enter")  # asked again, and gives up
    expect(page.get_by_role("alert")).to_contain_text("has not logged you in")
    photograph(page, "login-refused")
