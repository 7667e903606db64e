"""Finding studies, acting on them, and their files in both directions."""

import io
import zipfile
from datetime import date, timedelta

import pytest
from pydicom import dcmread

from dicom_node.dicom.remote import Answer, Receipt
from tests import crowd
from tests.cheap import series
from tests.peers import encoded
from tests.rig import destination
from tests.web import Web


def zipped(files, packing=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", packing) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def unzipped(answer):
    with zipfile.ZipFile(io.BytesIO(answer.raise_for_status().content)) as archive:
        return [archive.read(name) for name in archive.namelist()]


def test_a_study_is_found_as_people_type_it(web, rig):
    utf8 = {"SpecificCharacterSet": "ISO_IR 192", "to_mm": 0}
    rig.send(series(PatientName="Prüfling^Émile", PatientID="0004711", AccessionNumber="A_1", **utf8))
    rig.send(series(PatientName="Shiken^Ichi=試験^一", StudyDescription="Chest 100%", **utf8))
    rig.send(series(PatientName="", PatientID="", AccessionNumber="AB1", StudyDate="", **utf8))
    for search, numbers in {
        "PRUFLING": [1],
        " émile,  prüf* ": [1],
        "Prüfling^Émile": [1],
        "4711": [1],
        "a_1": [1],
        "試験": [2],
        "%": [2],
        "#2": [2],
        rig.study["uid"]: [3],
        "prufling ichi": [],
        "' OR 1=1 --": [],
        "\x00": [],
        "": [3, 2, 1],
    }.items():
        assert [each["id"] for each in web.get("/api/studies", search=search)["studies"]] == numbers, search


def test_a_name_is_found_however_its_marks_and_spaces_are_typed(web, rig):
    typed = {
        "O'Brien^Seán": ["obrien", "O’Brien", "o´brien sean", "o brien"],
        "OBRYAN^ANN": ["O'Bryan"],
        "Smith-Jones^Al": ["smithjones", "smith jones", "Smith–Jones"],
        "De La Cruz^Ana": ["delacruz", "de la cruz"],
        "Müller^Jo": ["mueller", "muller"],
        "KOEHLER^JO": ["Köhler", "koehler"],
        "Sørensen^Łukasz": ["sorensen lukasz", "soerensen"],
        "St. John^Jo": ["stjohn", "st. john"],
    }
    for number, (name, searches) in enumerate(typed.items(), 1):
        rig.send(
            series(to_mm=0, SpecificCharacterSet="ISO_IR 192", PatientName=name, PatientID=f"{number}7-11")
        )
        for search in [*searches, f"{number}711", f"{number}7-11"]:
            assert [each["id"] for each in web.get("/api/studies", search=search)["studies"]] == [number], (
                search
            )


def test_a_day_is_one_of_the_time_zone_that_is_given(web, rig):
    rig.send(series(to_mm=0))  # at 08:00 UTC on 15 January
    for zone, day in ("Pacific/Honolulu", 14), ("Asia/Calcutta", 15):
        days = {each: f"2027-01-{each}" for each in (14, 15, 16)}
        found = [
            n
            for n, text in days.items()
            if web.get("/api/studies", since=text, until=text, zone=zone)["studies"]
        ]
        assert found == [day]
    assert web.get("/api/studies", since="0001-01-01", until="9999-12-31")["studies"]
    assert web.admin.get("/api/studies?zone=Nowhere").status_code == 422


def test_filters_narrow_the_list_and_pages_miss_no_study(web, rig):
    crowd.fill(rig.node.ledger, 120, days=6)
    studies, before = [], ""
    while before is not None:
        page = web.get("/api/studies", limit=40, before=before, state="")
        studies, before = studies + page["studies"], page["next_before"]
    assert [each["id"] for each in studies] == list(range(120, 0, -1))
    partly = [each for each in studies if each["outcome"] == "partly-analysed"]
    assert web.get("/api/studies", outcome="partly-analysed", state="done")["studies"] == partly != []
    assert web.get("/api/studies", state="queued")["studies"] == []
    day = date.fromtimestamp(rig.clock.now) - timedelta(2)
    rows = rig.rows("SELECT id, first_image_at FROM studies ORDER BY id DESC")
    that_day = [row["id"] for row in rows if date.fromtimestamp(row["first_image_at"]) == day]
    assert [each["id"] for each in web.get("/api/studies", since=day, until=day)["studies"]] == that_day != []
    for query in "patient=x", "state=lost", "limit=0", "since=yesterday":
        answer = web.admin.get(f"/api/studies?{query}")
        assert (answer.status_code, answer.json()["detail"].split(":")[0]) == (422, query.split("=")[0])


def test_the_queue_is_listed_in_the_order_in_which_it_is_worked(web, rig):
    rig.working = False
    for urgent in False, False, True, False:
        rig.send(series(spacing_mm=5), urgent=urgent)
    rig.wait(2)
    web.post("/api/studies/4/front")
    web.post("/api/studies/2/cancel")
    web.post("/api/queue/pause")
    queue = web.get("/api/queue")
    assert (queue["paused"], [each["id"] for each in queue["queued"]], rig.claim()) == (True, [4, 3, 1], None)
    web.post("/api/queue/resume")
    assert [rig.claim().study_uid for _ in range(3)] == [each["uid"] for each in queue["queued"]]
    assert [each["worker"] for each in web.get("/api/queue")["analysing"]] == ["test-worker"] * 3
    assert "on test-worker" in web.admin.get("/queue").text


def test_another_series_is_analysed_and_its_result_withdrawn(make_rig):
    rig = make_rig(destinations=[destination(rejection_notes=True)])
    web, thin = Web(rig), series()
    thick = series(thin[0].StudyInstanceUID, spacing_mm=5, number=3)
    rig.send(thin + thick)
    rig.wait(10)
    chosen, other = web.get("/api/studies/1")["series"]
    assert (chosen["number"], other["number"], other["candidate"], bool(other["reason"])) == (
        2,
        3,
        True,
        True,
    )
    assert f"&#34;{other['uid']}&#34;" in web.admin.get("/studies/1").text
    assert web.admin.post("/api/studies/1/analyse", json={"series_uid": "1.2"}).status_code == 409
    web.post("/api/studies/1/analyse", series_uid=other["uid"])
    rig.wait(130)
    results = web.get("/api/studies/1")["results"]
    assert [(each["state"], each["findings"]["series_uid"]) for each in results] == [
        ("current", other["uid"]),
        ("replaced", chosen["uid"]),
    ]
    web.post("/api/studies/1/withdraw")
    rig.wait(2)
    assert [each.Modality for each in rig.pacs.objects].count("KO") == 2
    assert web.admin.get("/api/studies/1/results.zip").status_code == 404
    assert "withdrew the result" in web.admin.get("/studies/1").text


def test_a_refused_result_is_resent_to_the_one_destination_that_lacks_it(make_rig):
    rig = make_rig(destinations=[destination(), destination("far archive")])
    web, archive = Web(rig), rig.remotes["far archive"]
    archive.answer = lambda dataset: Receipt(Answer.UNWANTED, "no room for reports")
    rig.send(series())
    rig.wait(10)
    assert [each["state"] for each in web.get("/api/queue")["stuck"]] == ["undelivered"]
    assert "No room for reports." in web.admin.get("/studies/1").text
    archive.answer = rig.pacs.answer
    assert web.admin.post("/api/studies/1/resend", json={"destination": "other"}).status_code == 409
    web.post("/api/studies/1/resend", destination="far archive")
    rig.wait(1)
    assert (len(rig.pacs.objects), len(archive.objects), rig.study["state"], rig.alarms) == (1, 1, "done", {})
    assert web.post("/api/destinations/far%20archive/echo").json()["ok"]


def test_failed_attempts_show_with_their_errors_and_their_alarm_can_be_dismissed(web, rig):
    rig.working = False
    rig.send(series())
    for _ in range(3):
        rig.wait(10)
        rig.node.leases.fail(rig.claim().lease, "MemoryError: <too large>")
    rig.wait(10)
    study = web.get("/api/studies/1")
    assert [each["error"] for each in study["attempts"]] == ["MemoryError: <too large>"] * 3
    assert (study["outcome"], study["timeline"][0]["kind"]) == ("not-analysed", "first-image")
    assert "MemoryError: &lt;too large&gt;" in web.admin.get("/studies/1").text
    web.post(f"/api/alarms/{study['alarms'][0]['id']}/dismiss")
    assert rig.alarms == {}


def test_downloads_are_the_very_bytes_until_retention_has_removed_them(web, rig):
    images = series()
    rig.send(images + series(spacing_mm=5))
    rig.wait(130)
    assert unzipped(web.admin.get("/api/studies/1/images.zip")) == list(map(encoded, images))
    (report,) = unzipped(web.admin.get("/api/studies/1/results.zip"))
    assert dcmread(io.BytesIO(report)) == rig.pacs.objects[0]
    assert web.admin.get("/api/studies/1/objects/1/object.dcm").content == report
    assert web.admin.get("/api/studies/2/objects/1/object.dcm").status_code == 404
    assert web.admin.get("/api/studies/1/objects/1/picture.jpg").status_code == 404
    rig.wait(8 * 86400)
    for name in "images.zip", "results.zip", "objects/1/object.dcm":
        assert web.admin.get(f"/api/studies/1/{name}").status_code == 404
    assert web.get("/api/studies/1/findings.json") == rig.findings[0]
    assert "Retention has removed" in web.admin.get("/studies/1").text


def test_deleting_leaves_no_file(web, rig):
    rig.send(series())
    rig.wait(10)
    web.admin.delete("/api/studies/1").raise_for_status()
    assert (rig.files, web.get("/api/studies")["studies"]) == ([], [])
    assert "There is no number 1" in web.admin.get("/studies/1").text


def test_an_archive_is_analysed_like_a_study_from_a_scanner(web, rig):
    images = series()
    files = {f"../disc/{number}": encoded(image) for number, image in enumerate(images[1:])}
    answer = web.admin.post("/api/studies", content=zipped(files | {"viewer.exe": b"MZ"})).json()
    not_dicom = {"name": "viewer.exe", "reason": "It is not DICOM, or it is damaged."}
    assert answer == {"study_ids": [1], "taken": 88, "not_taken": [not_dicom], "notes": {"1": ""}}
    assert web.admin.post("/api/studies", content=encoded(images[0])).json()["study_ids"] == [1]
    rig.wait(10)
    assert rig.findings[0]["notes"] == ["89 slices."]
    assert web.admin.post("/api/studies", content=encoded(rig.pacs.objects[0])).json()["taken"] == 0
    assert len(rig.files) == 90


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b"", 422, "not DICOM"),
        (encoded(series(to_mm=0)[0])[:-100], 422, "cut short"),
        (zipped({"a": bytes(1000)})[:-30], 422, "archive is damaged"),
        (zipped({"a": bytes(9 << 20)}), 422, "more than the limit"),
        (zipped({"a": bytes(1000)}, zipfile.ZIP_BZIP2), 422, "unpack it first"),
        (bytes(5 << 20), 413, "over the limit"),
    ],
    ids=["empty", "truncated", "damaged archive", "inflates too far", "bzip2", "too large"],
)
def test_a_bad_upload_is_refused_with_its_cause_and_leaves_nothing(make_rig, body, status, said):
    rig = make_rig(limits={"object_mb": 4, "request_mb": 8})
    answer = Web(rig).admin.post("/api/studies", content=body)
    assert (answer.status_code, said in answer.json()["detail"], rig.files) == (status, True, [])
