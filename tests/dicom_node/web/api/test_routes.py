"""Walks the route table, so that a new route is closed unless it is listed here as open."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from dicom_node.admin.accounts import Role
from tests.cheap import series
from tests.peers import ROOT

OPEN = {
    ("GET", "/healthz"),
    ("GET", "/readyz"),
    ("GET", "/login"),
    ("GET", "/welcome"),
    ("GET", "/sign-on"),
    ("GET", "/sign-on/return"),
    ("POST", "/api/session"),
    ("POST", "/api/invitation"),
    ("POST", "/api/invitation/accept"),
}
STATIC = {"/static", "/static/fonts"}
OWN_SESSION = {("DELETE", "/api/session"), ("POST", "/api/session/password")}
PRIVATE = re.compile("Privatename|PRIVATE-ID|OTHER-ID")


@pytest.fixture
def routes(web, rig):
    """Each method and path, with a URL that names things that exist. A study's alarm quotes patient IDs."""
    images = series()
    rig.send(images + series(to_mm=5)[:1])
    rig.send(series(rig.study["uid"], to_mm=5, PatientID="OTHER-ID"))
    rig.wait(10)
    assert "OTHER-ID" in rig.alarms["patient-conflict"]
    web.with_session("someone")
    first = images[0]
    values = {"study_uid": first.StudyInstanceUID, "series_uid": first.SeriesInstanceUID}
    values |= {"sop_uid": first.SOPInstanceUID, "name": "pacs"}
    table = list(iter_route_contexts(web.app.routes))
    assert {route.path for route in table if not route.methods} == STATIC
    found = {
        (method, route.path): re.sub(r"{(\w+)}", lambda name: values.get(name[1], "1"), route.path)
        for route in table
        for method in route.methods or ()
    }
    assert set(found) > OPEN
    assert len(found) > 60
    return found


def test_without_credentials_every_route_but_the_open_ones_refuses(web, routes):
    for headers in {}, {"Authorization": "Bearer pnt_wrong"}, {"Cookie": "pulmonode-8104=wrong"}:
        for route, url in routes.items():
            answer = web.stranger().request(route[0], url, headers=headers, json={})
            assert not PRIVATE.search(answer.text), route
            if route in OPEN:
                continue
            if url.startswith(("/api", "/dicom-web", "/work/", "/metrics")):
                assert answer.status_code == 401, route
            else:
                assert (answer.status_code, answer.headers["Location"][:6]) == (303, "/login"), route


def test_a_monitor_sees_no_patient_data_where_an_administrator_does(web, routes):
    monitor = web.with_token(Role.MONITOR)
    urls = [url for (method, _), url in routes.items() if method == "GET"]
    assert not [url for url in urls if PRIVATE.search(monitor.get(url).text)]
    assert len([url for url in urls if PRIVATE.search(web.admin.get(url).text)]) >= 15


@pytest.mark.parametrize("role", [Role.READ_ONLY, Role.MONITOR])
def test_only_an_administrator_changes_anything(web, routes, role):
    for caller in web.with_token(role), web.with_session("limited", role):
        for (method, path), url in routes.items():
            changes = method != "GET" and (method, path) not in OPEN | OWN_SESSION
            if changes or path.removeprefix("/api").startswith(("/users", "/tokens", "/audit", "/access")):
                assert caller.request(method, url, json={}).status_code == 403, path


def test_a_session_changes_nothing_without_its_own_csrf_token(web, routes):
    victim, other = web.with_session("victim"), web.with_session("other")
    for token in "", other.headers["X-CSRF-Token"]:
        for (method, path), url in routes.items():
            if method != "GET" and (method, path) not in OPEN:
                answer = victim.request(method, url, json={}, headers={"X-CSRF-Token": token})
                assert (answer.status_code, "CSRF" in answer.text) == (403, True), path


def test_no_answer_is_stored_or_framed_by_a_browser_and_no_number_breaks_a_route(web, routes):
    allowed_all = web.with_session("chief", Role.READER_AND_ADMINISTRATOR)
    for (method, path), url in routes.items():
        headers = web.admin.get(url).headers
        assert headers["Cache-Control"] == "no-store"
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        if "_id}" in path:
            for number, status in ("999", 404), ("9" * 30, 422), ("x", 422):
                body = {"role": "monitor"} if method == "PATCH" else None
                answer = allowed_all.request(method, re.sub(r"{\w+}", number, path), json=body)
                lacks_input = answer.status_code == 422 and "Field required" in answer.text
                assert answer.status_code == status or lacks_input, path


def test_the_manual_and_the_schema_name_every_route_of_the_api(web, routes):
    served = {f"{method} {path}" for method, path in routes if path.startswith("/api")}
    manual = (ROOT / "docs/api.md").read_text()
    assert set(re.findall(r"^\| `([A-Z]+ /api[^`]*)`", manual, re.MULTILINE)) == served
    paths = web.get("/api/openapi.json")["paths"]
    described = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert described == served - {"GET /api/openapi.json"}
