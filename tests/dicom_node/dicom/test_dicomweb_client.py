"""Stand-ins that answer as the cloud archives' conformance statements say."""

import base64
from pathlib import Path
from urllib.parse import parse_qsl

import httpx
import pytest

from dicom_node.config.settings import OAuthSettings
from dicom_node.dicom.oauth import ClientCredentials
from dicom_node.dicom.remote import Answer, Unreachable

FILE = Path(__file__)
ASKED = {"PatientID": "P1", "StudyInstanceUID": "", "ModalitiesInStudy": ""}


def studies(count):
    return [{"0020000D": {"vr": "UI", "Value": [f"1.2.{number}"]}} for number in range(count)]


def failed(reason, sequence="00081198"):
    return {sequence: {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [reason]}}]}}


@pytest.mark.parametrize(
    ("given", "answer"),
    [
        ((409, failed(0xB00F)), Answer.FAILED),
        ((409, failed(0xB00E)), Answer.STORED),
        ((409, failed(0x0111)), Answer.STORED),
        ((409, failed(0x0110)), Answer.FAILED),
        ((409, failed(0xA778)), Answer.REFUSED),
        ((202, [failed(0xA700, "0008119A")]), Answer.BUSY),
        ((200, {"00081198": {"vr": "SQ", "Value": [{}]}}), Answer.FAILED),
        ((200, {"00081198": {"vr": "SQ"}}), Answer.STORED),
        ((202, {"00081199": {"vr": "SQ", "Value": [{"00081196": {"Value": [0xB007]}}]}}), Answer.STORED),
        ((413, ""), Answer.REFUSED),
        ((429, ""), Answer.BUSY),
        ((500, ""), Answer.FAILED),
        ((504, ""), Answer.UNANSWERED),
        (None, Answer.UNANSWERED),
    ],
)
def test_a_stow_response_is_read_by_its_meaning(remote, web_server, given, answer):
    receipts = remote(url=web_server(lambda request: given)).store([FILE])
    assert [receipt.answer for receipt in receipts] == [answer]


@pytest.mark.parametrize(("count", "page_size"), [(0, 100), (3, 100), (100, 100), (230, 100), (60, 25)])
def test_a_search_reads_every_page(remote, web_server, count, page_size):
    def archive(request):
        offset = int(request.query.get("offset", 0))
        return 200, studies(count)[offset : offset + page_size]

    found = remote(url=web_server(archive)).find("STUDY", ASKED)
    assert [each.StudyInstanceUID for each in found] == [f"1.2.{number}" for number in range(count)]


@pytest.mark.parametrize("status_with_offset", [200, 400])
def test_an_archive_that_cannot_page_is_believed_unless_its_page_is_full(
    remote, web_server, status_with_offset
):
    def holding(count):
        url = web_server(
            lambda request: (status_with_offset if "offset" in request.query else 200, studies(count))
        )
        return remote(url=url).find("STUDY", ASKED)

    assert (len(holding(7)), len(holding(150))) == (7, 150)
    with pytest.raises(Unreachable, match="only the first 100"):
        holding(100)


def test_a_search_asks_for_ct_and_does_without_where_that_is_not_understood(remote, web_server):
    asked = []

    def archive(request):
        asked.append(request.query.get("ModalitiesInStudy"))
        return (400, "") if asked[-1] else (200, [] if "offset" in request.query else studies(2))

    assert len(remote(url=web_server(archive)).find("STUDY", ASKED | {"ModalitiesInStudy": "CT"})) == 2
    assert asked == ["CT", None, None]


@pytest.mark.parametrize("search_status", [403, 404, 405, 501])
def test_an_archive_that_lets_us_only_store_passes_the_echo(remote, web_server, search_status):
    url = web_server(lambda request: (search_status if request.method == "GET" else 400, ""))
    assert remote(url=url).echo().endswith("answers STOW-RS, but not QIDO-RS")


class TokenServer:
    def __init__(self):
        self.requests = []
        self.valid = set()

    def __call__(self, request):
        form = dict(parse_qsl(request.body.decode()))
        self.requests.append(form)
        basic = f"Basic {base64.b64encode(b'us:s%2Bcret').decode()}"
        if request.headers["Authorization"] != basic and form.get("client_secret") != "s+cret":
            return 401, {"error": "invalid_client", "error_description": f"not {form.get('client_secret')}"}
        self.valid.add(f"Bearer token-{len(self.requests)}")
        return 200, {
            "access_token": f"token-{len(self.requests)}",
            "token_type": "Bearer",
            "expires_in": "3599",
        }


@pytest.fixture
def cloud(web_server):
    tokens = TokenServer()
    tokens.archive = web_server(
        lambda request: (200 if request.headers["Authorization"] in tokens.valid else 401, [])
    )
    tokens.oauth = {
        "token_url": web_server(tokens),
        "client_id": "us",
        "client_secret": "s+cret",
        "scope": "a b",
    }
    return tokens


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_one_token_serves_until_it_is_refused_and_then_nothing_is_lost(remote, cloud, method):
    archive = remote(url=cloud.archive, oauth=cloud.oauth | {"auth_method": method})
    assert archive.echo().endswith("answers QIDO-RS")
    assert not archive.find("STUDY", ASKED)
    (form,) = cloud.requests
    assert (form["grant_type"], form["scope"], "audience" in form) == ("client_credentials", "a b", False)
    cloud.valid.clear()
    assert [receipt.answer for receipt in archive.store([FILE, FILE])] == [Answer.STORED] * 2
    assert len(cloud.requests) == 2


def test_a_token_is_renewed_before_it_expires(cloud):
    now, counts = 0, []
    auth = ClientCredentials(OAuthSettings(**cloud.oauth), None, lambda: now)
    with httpx.Client(auth=auth, verify=False, trust_env=False) as client:
        for now in 0, 3500, 3560, 3600:  # noqa: B007
            client.get(cloud.archive).raise_for_status()
            counts.append(len(cloud.requests))
    assert counts == [1, 1, 2, 2]


def test_a_failure_to_get_a_token_names_the_token_server_and_never_the_secret(remote, cloud, web_server):
    for change, said in (
        (
            {"client_secret": "hunter2", "auth_method": "client_secret_post"},
            r"credentials \(invalid_client\)",
        ),
        ({"token_url": web_server(lambda request: (200, "a login page"))}, "gives no token"),
        ({"token_url": web_server(lambda request: (503, ""))}, "HTTP 503"),
    ):
        with pytest.raises(Unreachable, match=f"^the token server .*{said}") as failure:
            list(remote(url=cloud.archive, oauth=cloud.oauth | change).store([FILE]))
        assert "hunter2" not in str(failure.value)
