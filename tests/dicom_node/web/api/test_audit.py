"""The audit trail: true entries, its search, and its export."""

import io
from datetime import UTC, datetime, timedelta

import openpyxl

from dicom_node.admin import audit_trail
from dicom_node.admin.accounts import Role
from tests.cheap import series


def receive(rig, name, patient_id, accession=""):
    images = series(PatientName=name, PatientID=patient_id, AccessionNumber=accession)
    rig.send(images)
    rig.wait(10)
    return images[0].StudyInstanceUID


def trail(web, **filters):
    """The action and detail of each entry, oldest first."""
    return [(each["action"], each["detail"]) for each in web.get("/api/audit", **filters)["entries"][::-1]]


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
        ("list-studies", None, "search (deleted)"),
        ("download", study_uid, "findings.json"),
        ("view-study", study_uid, ""),
        ("delete", study_uid, ""),
    ]
    assert {each["address"] for each in entries} == {"192.0.2.1"}
    assert len(web.get("/api/audit", study_uid=study_uid)["entries"]) == 4


def test_an_open_tab_is_one_entry_but_its_header_hides_no_first_look(web, rig):
    receive(rig, "Rossi^Maria", "P1")
    user = web.with_session("user")
    for _ in range(4):
        user.get("/studies/1", headers={"X-Refresh": "1"}).raise_for_status()
        rig.clock.now += 3600
    assert trail(web, actor="user")[1:] == [("view-study", "")]


def test_a_download_that_fails_is_not_entered_as_done(web, rig):
    uid = receive(rig, "Rossi^Maria", "P1")
    user = web.with_session("user")
    assert user.get(f"/dicom-web/studies/{uid}", headers={"Accept": "text/html"}).status_code == 406
    user.get("/api/studies/1/images.zip").raise_for_status()
    assert user.get("/api/studies/1/objects/99/object.dcm").status_code == 404
    assert trail(web, study_uid=uid) == [
        ("failed-retrieve", ""),
        ("download", "images.zip"),
        ("failed-download", "object.dcm"),
    ]


def test_refusals_are_entered_once_and_with_their_study(web, rig):
    uid = receive(rig, "Rossi^Maria", "P1")
    monitor, stranger = web.with_session("monitor", Role.MONITOR), web.stranger("192.0.2.9")
    for number in range(7):
        assert monitor.delete("/api/studies/1").status_code == 403
        assert monitor.get(f"/dicom-web/studies/{uid}").status_code == 403
        assert (
            stranger.get(f"/api/studies/{number}", headers={"Authorization": "Bearer old"}).status_code == 401
        )
        stranger.post("/api/session", json={"name": "monitor", "password": "mistyped"})
    assert [action for action, _ in trail(web, patient="rossi", actor="monitor")] == ["refused"] * 2
    assert [action for action, _ in trail(web, actor="monitor")][3:] == ["failed-login"] * 5 + [
        "blocked-login"
    ]
    assert trail(web, actor="(unknown)") == [("refused", "a token that is wrong or has ended")]


def test_a_patient_is_found_by_name_id_or_accession_with_the_searches_for_them(web, rig):
    uid = receive(rig, "Müller^Anna", "P-100", "ACC7")
    receive(rig, "Rossi^Maria", "P-200")
    user = web.with_session("user")
    for path in "/studies/1", "/studies/2", "/dicom-web/studies?PatientName=Müller*", "/studies?search=rossi":
        user.get(path).raise_for_status()
    assert trail(web, patient="muller", actor="user") == [
        ("view-study", ""),
        ("search", "PatientName=Müller*"),
    ]
    for words in "anna müller", "p-100", "ACC7", "#1", uid:
        (entry,) = web.get("/api/audit", patient=words, actor="user")["entries"]
        assert (entry["patient_name"], entry["patient_id"], entry["study_id"]) == ("Müller^Anna", "P-100", 1)
    assert trail(web, patient="nobody", actor="user") == trail(web, patient="*'", actor="nobody") == []


def test_days_are_those_of_the_zone_that_is_asked_for(web, rig):
    day = datetime.fromtimestamp(rig.clock.now, UTC).date() + timedelta(days=2)
    rig.clock.now = datetime(day.year, day.month, day.day, 23, 30, tzinfo=UTC).timestamp()
    web.with_session("user")
    for zone, found_on in ("UTC", day), ("Asia/Tokyo", day + timedelta(days=1)):
        days = [day + timedelta(days=shift) for shift in (-1, 0, 1)]
        found = [each for each in days if trail(web, actor="user", since=each, until=each, zone=zone)]
        assert found == [found_on]


def test_delete_takes_the_patient_out_of_past_searches_with_their_last_study(web, rig):
    first = receive(rig, "O'Hanlon^Siobhán", "PID-4471", "ACC-9902")
    receive(rig, "O'Hanlon^Siobhán", "PID-4471", "ACC-9903")
    receive(rig, "Rossi^Maria", "P2")
    user = web.with_session("user")
    asked = ["/studies?search=ohanl siobhan&state=done", "/dicom-web/studies?PatientID=PID-4471"]
    asked += ["/audit?patient=ACC-9902", "/studies?search=rossi"]
    for path in asked:
        user.get(path).raise_for_status()

    def searches():
        return [detail for _, detail in trail(web, actor="user") if detail]

    user.delete("/api/studies/1").raise_for_status()
    assert searches()[:3] == ["search ohanl siobhan, state done", "PatientID=PID-4471", "patient (deleted)"]
    user.delete("/api/studies/2").raise_for_status()
    user.get(asked[0], headers={"X-Refresh": "1"})  # a tab that is still open
    assert searches() == [
        "search (deleted) (deleted), state done",
        "PatientID=(deleted)",
        "patient (deleted)",
        "search rossi",
    ]
    stored = b"".join(path.read_bytes() for path in rig.node.data_directory.root.glob("ledger*")).lower()
    assert not [word for word in (b"hanl", b"siobh", b"pid-4471", b"acc-990") if word in stored]
    assert trail(web, patient=first, actor="user") == [("delete", "")]


def test_the_export_has_every_page_and_header_text_stays_text(web, rig, monkeypatch):
    name, patient_id, accession = '=HYPERLINK("x")', "007", "<r>1E5</r>"
    receive(rig, name, patient_id, accession)
    user = web.with_session("user")
    for path in "/studies/1", "/api/studies/1/images.zip":
        user.get(path).raise_for_status()
    answer = user.get("/api/audit.xlsx", params={"patient": "#1", "limit": 1, "zone": "Asia/Kolkata"})
    head, *rows = openpyxl.load_workbook(io.BytesIO(answer.content)).active.iter_rows()
    assert head[0].value == "When (Asia/Kolkata)"
    assert [[cell.value for cell in row[1:9]] for row in rows] == [
        ["+0530", "user", "192.0.2.1", *what, name, patient_id, accession]
        for what in (("download", "images.zip"), ("view-study", None))
    ]
    assert {cell.data_type for cell in rows[0][1:]} == {"s"}
    in_utc = rows[0][0].value.replace(tzinfo=UTC) - timedelta(hours=5.5)
    assert abs(in_utc.timestamp() - rig.clock.now) <= 1
    assert trail(web, actor="user")[-1] == ("export-audit", "patient #1")

    monkeypatch.setattr(audit_trail, "MAX_EXPORTED_ENTRIES", 2)
    assert "Export fewer days" in user.get("/audit.xlsx").text
