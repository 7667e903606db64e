"""A reader's work: saved, held against other readers, and listed."""

import numpy as np
import pytest

from dicom_node.admin.accounts import Role
from dicom_node.review.rules import HOLD_SECONDS
from dicom_node.schedule import actions
from tests import cheap, marked
from tests.marked import SETTLE_SECONDS, Reader
from tests.web import Web

DAY = 86400


def test_the_draft_follows_the_work_and_both_survive_a_restart(site):
    sheet = site.ana.open()
    assert (sheet["state"], sheet["yours"], sheet["obstacle"], sheet["waiting"]) == ("unread", True, "", "")
    saved = site.ana.save("rejected").json()
    assert [len(each["draft"]["findings"]["nodules"]) for each in (sheet, saved)] == [2, 1]

    site.rig.restart(down_seconds=HOLD_SECONDS)
    sheet = Reader(Web(site.rig), "ben").open()
    assert (sheet["state"], sheet["yours"], sheet["draft"]) == ("open", True, saved["draft"])
    assert sheet["review"]["marks"]["1"]["verdict"] == "rejected"


def test_two_readers_cannot_overwrite_each_other(site):
    ana, ben = site.ana, Reader(site.web, "ben")
    ana.open()
    sheet = ben.open()
    assert (sheet["yours"], sheet["held_by"]) == (False, "ana")
    assert site.web.get("/api/worklist")["studies"][0]["held_by"] == "ana"
    for refused in ben.save("rejected"), ben.post("sign"):
        assert (refused.status_code, refused.json()["detail"][:8]) == (409, "ana has ")

    ana.save("accepted").raise_for_status()
    site.rig.wait(HOLD_SECONDS)
    assert "another page" in ben.save("rejected").json()["detail"]
    ana.open()
    assert ben.open(take_over=True)["review"]["marks"]["1"]["verdict"] == "accepted"
    assert ana.save("rejected").json()["detail"].startswith("ben has ")
    ana.http.post(f"{ana.url}/close")
    assert ana.look()["held_by"] == "ben"
    ben.http.post(f"{ben.url}/close")
    assert ana.open()["yours"]
    assert ("ben", "from ana") in {(e["actor"], e["detail"]) for e in site.web.get("/api/audit")["entries"]}


def test_work_that_does_not_fit_is_refused_and_changes_nothing(site):
    before = site.ana.open()
    for review in {"marks": {"7": {}}}, {"added": {"r1": {}}}, {"verdicts": []}, {"other_finding": "a\nb"}:
        assert site.ana.save(**review).status_code == 422, review
    assert site.ana.look() == before


def test_the_page_gets_the_pixels_of_its_own_result_and_each_look_is_audited_once(site):
    sheet = site.ana.open()
    slices, *plane = sheet["geometry"]["current"]["shape"]
    voxels = np.frombuffer(site.ana.slices(slices - 2, 8).content, "<i2").reshape(-1, *plane)
    assert np.array_equal(voxels, [each.pixel_array.astype(int) - 1024 for each in site.images[-2:]])
    site.ana.slices(3).raise_for_status()
    wrong = {"first": slices}, {"count": 33}, {"result_id": 99}, {"scan": "prior"}
    assert [site.ana.slices(**each).status_code for each in wrong] == [422, 422, 409, 409]
    entries = site.web.get("/api/audit", actor="ana", study_uid=site.rig.study["uid"])["entries"]
    assert [each["action"] for each in entries] == ["view-images", "view-review"]


@pytest.mark.parametrize("role", [Role.ADMINISTRATOR, Role.READ_ONLY])
def test_others_may_look_but_only_a_reader_changes_or_signs(site, role):
    other = site.web.with_session("other", role)
    assert other.get(site.ana.url).json()["yours"] is False
    for action in "open", "close", "measure", "sign", "discard":
        assert other.post(f"{site.ana.url}/{action}", json={}).status_code == 403


def test_the_worklist_puts_urgent_orders_first_then_the_findings_then_the_longest_wait(make_site):
    site = make_site(marked.series(SeriesDescription="MARKS 0", PatientName="Clear^First"))
    site.rig.wait(3 * DAY)
    site.rig.send(marked.series(PatientName="Mar-ked^Second"))
    site.rig.wait(SETTLE_SECONDS)
    site.rig.send(marked.series(PatientName="Märked^Third"))
    site.rig.send(marked.series(SeriesDescription="MARKS 0", PatientName="Urgent^Fourth"), urgent=True)
    site.rig.wait(SETTLE_SECONDS)

    def listed(**filters):
        page = site.web.get("/api/worklist", **filters)
        return [each["id"] for each in page["studies"]], page["total"], page["next_offset"]

    assert listed() == ([4, 2, 3, 1], 4, None)
    assert listed(offset=1, limit=2) == ([2, 3], 4, 3)
    assert listed(search="MAR-KED") == ([2, 3], 2, None)
    assert site.web.get("/api/audit")["entries"][0]["detail"] == "search MAR-KED"
    assert listed(days=1) == ([4, 2, 3], 3, None)
    Reader(site.web, "ben").sign()
    site.rig.act(actions.withdraw, "admin", results=True)
    assert listed() == ([2, 3], 2, None)


def test_a_look_up_is_exact_and_gives_every_study_that_shares_an_accession_number(site):
    site.rig.send(cheap.series(to_mm=0, AccessionNumber="A1") + cheap.series(to_mm=0, AccessionNumber="A12"))

    def found(**query):
        return [each["id"] for each in site.web.get("/api/worklist/lookup", **query)["studies"]]

    uid = site.images[0].StudyInstanceUID
    assert (found(accession=" A1 "), found(accession="A%"), found(study_uid=uid)) == ([2, 1], [], [1])
    assert found(study_uid=uid, accession="A12") == []
    assert site.web.admin.get("/api/worklist/lookup?accession=").status_code == 422


def test_a_study_that_was_not_analysed_says_so_and_offers_nothing_to_sign(make_site):
    site = make_site(cheap.series(to_mm=5))
    sheet, listed = site.ana.open(), site.web.get("/api/worklist")
    assert (listed["total"], listed["not_analysed"]) == (0, 1)
    assert (sheet["draft"], sheet["waiting"]) == (None, "")
    assert sheet["obstacle"].startswith("The study was not analysed")
