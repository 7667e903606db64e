"""Logins, invitations, tokens and the audit trail."""

from dicom_node.admin import accounts, lockout
from dicom_node.ledger.accounts import Role
from tests.cheap import series
from tests.web import PASSWORD, Web


def log_in(client, name, password=PASSWORD):
    return client.post("/api/session", json={"name": name, "password": password})


def accept(web, link, name="admin", password=PASSWORD):
    form = {"secret": link.partition("#")[2], "name": name, "password": password}
    return web.stranger().post("/api/invitation/accept", json=form)


def works(client):
    return client.get("/api/status").status_code == 200


def test_there_is_no_default_password_and_only_the_newest_first_link_works_once(web, rig):
    assert web.get("/api/users") == []
    older, link = (accounts.first_run_link(rig.node.ledger, rig.settings) for _ in range(2))
    assert [accept(web, each).status_code for each in (older, "#", "#guess")] == [409] * 3
    assert "12 characters" in accept(web, link, password="short").json()["detail"]
    assert accept(web, link).json()["role"] == "administrator"
    assert accept(web, link, "second").status_code == 409
    assert accounts.first_run_link(rig.node.ledger, rig.settings) is None


def test_the_first_link_dies_once_an_administrator_has_come_another_way(web, rig):
    link = accounts.first_run_link(rig.node.ledger, rig.settings)
    web.with_session("admin")
    assert accept(web, link, "intruder").status_code == 409


def test_an_invitation_is_for_its_own_user_and_expires(web, rig):
    web.with_session("admin")
    first, late = (web.post("/api/users", name=name, role="read-only").json()["link"] for name in "ab")
    assert log_in(web.stranger(), "a", "").status_code == 403
    session = accept(web, first, "admin", "another long password").json()
    assert (session["name"], session["role"]) == ("a", "read-only")
    assert log_in(web.stranger(), "admin").status_code == 200
    rig.clock.now += accounts.INVITATION_SECONDS
    assert accept(web, late).status_code == 409


def test_a_name_in_any_case_and_a_password_from_any_keyboard_log_in(web):
    accept(web, web.post("/api/users", name="Admin", role="monitor").json()["link"], password="é" * 12)
    assert log_in(web.stranger(), " aDMIN ", "e\u0301" * 12).json()["name"] == "Admin"
    for name, status in ("ADMIN", 409), ("token:x", 422), ("(command line)", 422), ("", 422):
        assert web.admin.post("/api/users", json={"name": name, "role": "monitor"}).status_code == status


def test_the_ledger_holds_no_secret_and_an_error_quotes_none(web, rig):
    user = web.with_session("admin")
    log_in(web.stranger(), "typed in the wrong field")
    link = web.post("/api/users/1/invitation").json()["link"]
    stored = b"".join(path.read_bytes() for path in rig.node.data_directory.root.glob("ledger*"))
    secrets = PASSWORD, "wrong field", user.cookies["pulmonode-8104"], web.admin.headers["Authorization"][7:]
    assert not [each for each in (*secrets, link.partition("#")[2]) if each.encode() in stored]
    assert b"$argon2id$" in stored
    assert PASSWORD not in web.stranger().post("/api/session", json={"password": PASSWORD}).text
    for body in b'{"name": "\\ud800", "password": "\\ud800"}', b'{"\\ud800": 1}', b"[" * 10**5, b"\xff":
        answer = web.stranger().post(
            "/api/session", content=body, headers={"Content-Type": "application/json"}
        )
        assert answer.status_code in (400, 422)


def test_failed_logins_are_limited_without_shutting_the_owner_out(web, rig):
    web.with_session("admin")
    guesser = web.stranger("192.0.2.66")
    for name in "admin", "nobody":
        assert [log_in(guesser, name, "guess").status_code for _ in range(6)] == [403] * 5 + [429]
    rig.restart()
    web = Web(rig)
    refused = log_in(web.stranger("192.0.2.66"), "ADMIN")
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "900")
    assert log_in(web.stranger(), "admin").status_code == 200
    rig.clock.now += lockout.WINDOW_SECONDS
    assert log_in(web.stranger("192.0.2.66"), "admin").status_code == 200


def test_many_names_from_one_address_and_one_name_from_many_are_limited_too(rig):
    with rig.node.ledger.write() as db:
        for number in range(50):
            assert bool(lockout.wait_seconds(db, "new", "192.0.2.66")) == (number >= 30)
            assert not lockout.wait_seconds(db, "admin", "new")
            lockout.count_failure(db, f"name {number}", "192.0.2.66")
            lockout.count_failure(db, "admin", f"address {number}")
        assert lockout.wait_seconds(db, "admin", "new")


def test_a_form_on_another_site_cannot_log_a_browser_in(web):
    web.with_session("admin")
    body = f'{{"name": "admin", "password": "{PASSWORD}"}}'
    for headers in {}, {"Content-Type": "text/plain"}:
        assert web.stranger().post("/api/session", content=body, headers=headers).status_code == 415


def test_a_session_ends_by_logging_out_by_a_new_password_and_with_time(web, rig):
    first, second, third = web.with_session("admin"), web.stranger(), web.stranger()
    log_in(second, "admin")
    third.headers["X-CSRF-Token"] = log_in(third, "admin").json()["csrf_token"]
    copied = web.stranger()
    copied.cookies.update(third.cookies)
    third.delete("/api/session").raise_for_status()
    assert [works(each) for each in (first, second, copied)] == [True, True, False]

    change = {"password": "wrong", "new_password": "another long password"}
    assert first.post("/api/session/password", json=change).status_code == 403
    first.post("/api/session/password", json=change | {"password": PASSWORD}).raise_for_status()
    assert [works(first), works(second), log_in(second, "admin").status_code] == [True, False, 403]
    rig.clock.now += accounts.SESSION_SECONDS
    assert not works(first)


def test_behind_https_the_cookie_is_secure_and_links_use_the_public_address(make_rig):
    web = Web(make_rig(web={"public_url": "https://cad.example.org"}))
    link = web.post("/api/users", name="admin", role="administrator").json()["link"]
    assert link.startswith("https://cad.example.org/welcome#")
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(accept(web, link).headers["Set-Cookie"].split("; "))


def test_a_change_of_role_and_a_revoked_token_count_at_once_and_one_administrator_stays(web):
    first, _ = web.with_session("first"), web.with_session("second")
    web.admin.patch("/api/users/1", json={"role": "read-only"}).raise_for_status()
    assert first.post("/api/queue/pause").status_code == 403
    assert web.admin.delete("/api/users/2").status_code == 409
    assert web.admin.patch("/api/users/2", json={"role": "monitor"}).status_code == 409
    script = web.with_token(Role.MONITOR)
    assert works(script)
    assert web.get("/api/tokens")[1]["used_at"]
    web.admin.delete("/api/tokens/2").raise_for_status()
    assert not works(script)


def test_the_trail_has_each_look_once_each_action_that_happened_and_outlives_the_study(web, rig):
    rig.send(series())
    rig.wait(10)
    user, study_uid = web.with_session("admin"), rig.study["uid"]
    for _ in range(3):  # two tabs that refresh themselves
        for path in "/studies/1", "/studies?search=private":
            user.get(path).raise_for_status()
    assert user.post("/api/studies/1/cancel").status_code == 409
    user.get("/api/studies/1/findings.json").raise_for_status()
    rig.clock.now += 301
    user.get("/api/studies/1").raise_for_status()
    user.delete("/api/studies/1").raise_for_status()
    entries = web.get("/api/audit", actor="admin")["entries"][::-1]
    assert [(each["action"], each["study_uid"], each["detail"]) for each in entries] == [
        ("accept-invitation", None, ""),
        ("view-study", study_uid, ""),
        ("list-studies", None, "search private"),
        ("download", study_uid, "findings.json"),
        ("view-study", study_uid, ""),
        ("delete", study_uid, ""),
    ]
    assert {each["address"] for each in entries} == {"192.0.2.1"}
    assert len(web.get("/api/audit", study_uid=study_uid)["entries"]) == 4
