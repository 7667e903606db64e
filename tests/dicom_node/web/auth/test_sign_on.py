"""Single sign-on against a real OpenID provider."""

import html
import re
import ssl
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from pydantic import ValidationError

from dicom_node.admin import check
from dicom_node.admin.provider import groups_in, role_of
from dicom_node.config.settings import Settings
from dicom_node.config.sign_on import GroupSettings
from dicom_node.ledger.accounts import UNSEEN_OWNER_SECONDS
from tests.front import GROUPS, OpenIdProvider
from tests.peers import certificates, free_port
from tests.web import PASSWORD, Web

NODE = "https://testserver"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def provider(tmp_path_factory, tls):
    with OpenIdProvider(tmp_path_factory.mktemp("provider"), tls, NODE) as provider:
        yield provider


@pytest.fixture
def make_web(make_rig, provider):
    return lambda **changes: Web(make_rig(web={"public_url": NODE}, sign_on=provider.sign_on | changes))


@pytest.fixture
def web(make_web):
    return make_web()


class Browser:
    """Follows redirects between the node and the provider, and keeps the cookies of both."""

    def __init__(self, web):
        self.node = web.stranger()
        trust = ssl.create_default_context(cafile=web.rig.settings.sign_on.tls.authority)
        self._provider = httpx.Client(verify=trust, trust_env=False, headers={"Connection": "close"})
        self.was_asked = False

    def begin(self, page="/"):
        return self.node.get("/sign-on", params={"next": page}).headers["Location"]

    def at_provider(self, url, account):
        """The URL by which the provider sends the browser back."""
        self.was_asked = False
        while not url.startswith(NODE):
            answer = self._provider.get(url)
            if answer.status_code == 200:
                self.was_asked = True
                answer = self._provider.get(url, params={"account": account})
            url = str(answer.next_request.url)
        return url

    def sign_on(self, account, page="/"):
        answer = self.node.get(self.at_provider(self.begin(page), account))
        if token := re.search(r'csrf-token" content="(\w+)', self.node.get("/account").text):
            self.node.headers["X-CSRF-Token"] = token[1]
        return answer

    @property
    def is_in(self):
        return self.node.get("/api/status").status_code == 200


def failure(answer):
    return html.unescape(re.search(r'role="alert">(.+?)</p>', answer.text)[1])


def users(web):
    return [(each["name"], each["full_name"], each["role"]) for each in web.get("/api/users")]


def test_a_reader_arrives_at_the_page_that_was_asked_for_which_the_provider_never_sees(web, provider):
    provider.enrol("u1", "radiologists", preferred_username="mrossi", family_name="Rossi", given_name="Maria")
    browser, page = Browser(web), "/studies?search=ACC%2F17&state=done"
    url = browser.begin(page)
    assert "ACC" not in url
    assert parse_qs(urlsplit(url).query)["code_challenge_method"] == ["S256"]
    assert browser.node.get(browser.at_provider(url, "u1")).headers["Location"] == page
    assert browser.is_in
    assert users(web) == [("mrossi", "Rossi, Maria", "reader")]
    (entry,) = web.get("/api/audit", actor="mrossi")["entries"]
    assert (entry["action"], entry["detail"]) == ("log-in", "through the provider, as reader")


def test_groups_in_the_id_token_count_too(make_rig, tls, tmp_path):
    with OpenIdProvider(tmp_path / "provider", tls, NODE, claims_in_id_token=True) as provider:
        provider.enrol("chief", "pacs-team", "radiologists", name="Wang Fang")
        web = Web(make_rig(web={"public_url": NODE}, sign_on=provider.sign_on))
        Browser(web).sign_on("chief")
    assert users(web) == [("chief", "Wang Fang", "reader-and-administrator")]


def test_no_login_leads_to_another_site(web, provider):
    provider.enrol("nurse", "wards")
    browser = Browser(web)
    for page in "//example.org", "/\\example.org", "https://example.org", "/\t/example.org", "/" + "x" * 5000:
        assert browser.sign_on("nurse", page).headers["Location"] == "/home"
        assert 'data-then="/home"' in browser.node.get("/login", params={"next": page}).text


def test_an_answer_counts_once_and_only_in_the_browser_and_attempt_that_asked(web, provider):
    provider.enrol("nurse", "wards")
    browser, other = Browser(web), Browser(web)
    first, second, third = (browser.at_provider(browser.begin(f"/{tab}"), "nurse") for tab in "abc")
    assert "another browser" in failure(other.node.get(first))
    code = parse_qs(urlsplit(third).query)["code"][0]
    assert "invalid_grant" in failure(browser.node.get(httpx.URL(second).copy_set_param("code", code)))
    assert not browser.is_in and not other.is_in
    assert browser.node.get(first).headers["Location"] == "/a"
    assert browser.node.get(first).status_code == 400


def test_an_id_token_made_for_another_attempt_is_refused(web, provider):
    provider.enrol("nurse", "wards")
    browser = Browser(web)
    url = str(httpx.URL(browser.begin()).copy_set_param("nonce", "another"))
    assert "nonce" in failure(browser.node.get(browser.at_provider(url, "nurse")))
    assert not browser.is_in


def test_whoever_is_in_no_listed_group_stays_out(web, provider):
    provider.enrol("cook", "kitchen", "Radiologists")
    provider.enrol("guest")
    browser = Browser(web)
    assert "none of your groups" in failure(browser.sign_on("cook"))
    assert "no group of yours in its claim “groups”" in failure(Browser(web).sign_on("guest"))
    assert "access_denied" in failure(Browser(web).sign_on(""))
    assert (browser.is_in, users(web)) == (False, [])
    assert [each["action"] for each in web.get("/api/audit", actor="cook")["entries"]] == ["failed-login"]


def test_rights_and_tokens_follow_the_groups_at_each_login(web, provider):
    provider.enrol("ugo", "pacs-team")
    desk = Browser(web)
    desk.sign_on("ugo")
    made = (
        desk.node.post("/api/tokens", json={"name": each, "role": each})
        for each in ("administrator", "monitor")
    )
    tokens = [{"Authorization": f"Bearer {each.json()['token']}"} for each in made]

    def working():
        return [web.stranger().get("/api/status", headers=each).is_success for each in tokens]

    assert working() == [True, True]
    web.rig.clock.now += UNSEEN_OWNER_SECONDS
    assert working() == [False, False]
    provider.enrol("ugo", "wards")
    desk.sign_on("ugo")
    assert (working(), users(web)) == ([False, True], [("ugo", "", "read-only")])
    provider.enrol("ugo", "kitchen")
    assert Browser(web).sign_on("ugo").status_code == 403
    assert (working(), desk.is_in, users(web)) == ([False, False], False, [])


def test_a_name_from_the_provider_takes_over_no_account_and_gets_no_password(web, provider):
    web.with_session("admin")
    provider.enrol("u2", "wards", preferred_username="Admin", name="A^B=C\\D")
    provider.enrol("u3", "wards", preferred_username="token:x")
    for subject in "u2", "u3", "u2":
        Browser(web).sign_on(subject)
    assert users(web) == [
        ("admin", "", "administrator"),
        ("Admin (2)", "A B C D", "read-only"),
        ("token x", "", "read-only"),
    ]
    assert web.admin.post("/api/users/2/invitation").status_code == 409
    assert web.admin.patch("/api/users/2", json={"role": "reader"}).status_code == 409


def test_after_logging_out_the_next_person_at_that_browser_is_asked_who_they_are(web, provider):
    provider.enrol("maria", "radiologists")
    browser = Browser(web)
    asked = []
    for logs_out in False, True, False, False:
        browser.sign_on("maria")
        asked.append(browser.was_asked)
        if logs_out:
            browser.node.delete("/api/session").raise_for_status()
    assert asked == [True, False, True, False]


def test_each_fault_of_the_set_up_names_its_cause_and_a_local_account_still_works(make_web, provider):
    for changes, cause in (
        ({"issuer": f"https://127.0.0.1:{free_port()}"}, "The login provider"),
        ({"tls": None}, "certificate"),
        ({"issuer": f"{provider.issuer}/"}, f"calls itself {provider.issuer}."),
        ({"issuer": f"{provider.issuer}/realm"}, "HTTP 404"),
    ):
        web = make_web(**changes)
        answer = web.stranger().get("/sign-on")
        assert (answer.status_code, cause in failure(answer)) == (502, True), failure(answer)
    web.with_session("emergency")
    assert web.stranger().post("/api/session", json={"name": "emergency", "password": PASSWORD}).is_success
    provider.enrol("nurse", "wards")
    assert "client_secret" in failure(Browser(make_web(client_secret="stale")).sign_on("nurse"))


def test_the_command_check_tries_the_provider(provider, tmp_path):
    lines = []
    for changes in {}, {"tls": None}:
        ports = {"dicom": {"port": free_port()}, "web": {"port": free_port()}}
        sign_on = provider.sign_on | changes
        check.run(
            Settings(data_dir=tmp_path, worker={"processes": 0}, sign_on=sign_on, **ports), lines.append
        )
    good, bad = (line for line in lines if "sign-on:" in line)
    assert good.startswith("ok") and good.endswith("/sign-on/return")
    assert bad.startswith("FAIL") and "certificate" in bad


@pytest.mark.parametrize(
    ("sign_on", "web", "cause"),
    [
        ({"issuer": "http://login.example.org"}, {}, "https://"),
        ({"issuer": "https://login.example.org/.well-known/openid-configuration"}, {}, "part before"),
        ({"groups": {}}, {}, "at least one role"),
        ({}, {"public_url": "http://cad.example.org"}, "web.public_url"),
        ({}, {"proxies": ["0.0.0.0/0"]}, "any caller"),
    ],
)
def test_settings_that_would_be_unsafe_are_refused(sign_on, web, cause):
    sound = {"issuer": "https://login.example.org", "client_id": "a", "client_secret": "b", "groups": GROUPS}
    with pytest.raises(ValidationError, match=cause):
        Settings(sign_on=sound | sign_on, web=web)


def test_groups_are_read_from_a_list_a_single_name_or_a_path():
    assert groups_in({"realm_access": {"roles": ["a", 1]}}, "realm_access.roles") == {"a"}
    assert groups_in({"https://example.org/groups": "a b"}, "https://example.org/groups") == {"a b"}
    assert groups_in({"groups": {"a": True}}, "groups") == groups_in({"a": "b"}, "a.b") == set()
    assert role_of(frozenset({"wards", "radiologists"}), GroupSettings(**GROUPS)) == "reader"
