"""Logins, invitations, names and tokens."""

from contextlib import closing

import pytest

from dicom_node.admin import accounts, lockout
from dicom_node.ledger import database
from dicom_node.ledger.accounts import Role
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
    assert "no administrator yet" in accept(web, older).json()["detail"]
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
    assert (
        first.post("/api/session/password", json=change).json()["detail"] == "The present password is wrong."
    )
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


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Rossi, Maria", "rossi,  maria"),
        ("प्रिया", "प्रिया"),
        ("E\u0301mile O’Brien", "ÉMILE o'brien"),
        ("علی\u200cرضا", "علیرضا"),
    ],
)
def test_a_name_in_any_script_is_taken_once_and_logs_in_however_it_is_typed(web, name, typed):
    web.with_session(name)
    assert log_in(web.stranger(), typed).status_code == 200
    assert web.admin.post("/api/users", json={"name": typed, "role": "monitor"}).status_code == 409


def test_no_name_holds_what_would_change_a_report_or_pass_for_another(web):
    for name in "a^b", "a=b", "a\\b", "a\nb", "a\u202eb", "a (2)", "a|b", "=1+1":
        for body in {"name": name}, {"name": "a", "full_name": name}:
            assert web.admin.post("/api/users", json=body | {"role": "reader"}).status_code == 422


def make_token(web, maker, name, role):
    secret = maker.post("/api/tokens", json={"name": name, "role": role}).json()["token"]
    script = web.stranger()
    script.headers["Authorization"] = f"Bearer {secret}"
    return script


def test_a_token_shows_its_owner_and_ends_with_their_rights(web):
    leaver, stayer = web.with_session("leaver"), web.with_session("stayer")
    scripts = [make_token(web, leaver, role, role) for role in ("administrator", "read-only", "monitor")]
    scripts += [
        make_token(web, scripts[0], "child", "administrator"),
        make_token(web, stayer, "x", "monitor"),
    ]
    owners = {each["name"]: each["owner"] for each in web.get("/api/tokens")}
    assert [owners[name] for name in ("monitor", "child", "x")] == ["leaver", "leaver", "stayer"]

    stayer.patch("/api/users/1", json={"role": "reader"}).raise_for_status()
    assert [works(each) for each in scripts] == [False, True, True, False, True]
    stayer.patch("/api/users/1", json={"role": "administrator"}).raise_for_status()
    assert not works(scripts[0])
    stayer.delete("/api/users/1").raise_for_status()
    assert [works(each) for each in scripts] == [False, False, False, False, True]
    entries = web.get("/api/audit", actor="stayer")["entries"]
    assert len([each for each in entries if each["action"] == "revoke-token"]) == 4


def test_the_last_administrator_keeps_their_tokens_when_they_cannot_be_removed(web):
    script = make_token(web, web.with_session("only"), "script", "administrator")
    assert script.delete("/api/users/1").status_code == 409
    assert works(script)


def test_a_token_from_before_tokens_had_owners_goes_to_whoever_made_it(tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(database, "MIGRATIONS", database.MIGRATIONS[:3])
        with closing(database.Ledger(tmp_path / "ledger")) as ledger, ledger.write() as db:
            db.insert("users", name="maria", role="administrator", created_at=db.now)
            for name, maker in ("hers", "maria"), ("orphan", "gone"):
                db.insert("tokens", name=name, role="monitor", secret_hash=name, created_at=db.now)
                made = {"action": "add-token", "detail": f"{name}, monitor"}
                db.insert("audit", at=db.now, actor=maker, address="", **made)
    with closing(database.Ledger(tmp_path / "ledger")) as ledger, ledger.read() as db:
        assert [(each.name, each.owner) for each in accounts.tokens(db)] == [
            ("hers", "maria"),
            ("orphan", None),
        ]
