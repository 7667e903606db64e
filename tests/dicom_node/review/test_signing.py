"""From a signature to a verified result, and what may follow one."""

import pytest

from dicom_node.ledger import jobs
from dicom_node.schedule import actions
from dicom_node.spool.backup import backup
from tests import cheap, marked
from tests.marked import SETTLE_SECONDS, Reader
from tests.rig import Rig, destination
from tests.web import Web

DAY = 86400
TABLES = "records", "reviews", "signatures", "measured_nodules", "readings"


def flags(pacs):
    return [each.VerificationFlag for each in pacs.reports]


@pytest.fixture
def signed(site):
    site.ana.sign("accepted", "rejected")
    site.rig.wait(1)
    site.ana.look()
    return site


def test_what_was_shown_is_signed_audited_and_replaces_the_cads_result_everywhere(make_site):
    site = make_site(destinations=[destination(), destination("archive", rejection_notes=True)])
    rig, turnaround = site.rig, site.rig.study["delivery_seconds"]
    site.ana.open()
    site.ana.save("accepted")
    assert site.ana.post("sign").json()["detail"] == "Mark 2 has no verdict."
    shown = site.ana.save("accepted", "rejected").json()["draft"]["findings"]
    seen = dict(site.ana.seen)
    assert site.ana.post("sign").json()["state"] == "signing"
    assert site.ana.save("rejected", "rejected").status_code == 409
    rig.wait(1)
    assert site.ana.http.post(f"{site.ana.url}/sign", json=seen).status_code == 409  # a second click

    assert [flags(each) for each in rig.remotes.values()] == [["UNVERIFIED", "VERIFIED"]] * 2
    assert rig.remotes["archive"].objects[-1].Modality == "KO"
    assert rig.findings[-1]["nodules"] == shown["nodules"]
    assert [rig.study[key] for key in ("state", "nodule_count", "delivery_seconds")] == [
        "done",
        1,
        turnaround,
    ]
    sheet = site.ana.look()
    assert (sheet["state"], [each["account"] for each in sheet["signatures"]]) == ("signed", ["ana"])
    entries = site.web.get("/api/audit", actor="ana")["entries"]
    assert [each["study_uid"] for each in entries if each["action"] == "sign"] == [rig.study["uid"]]


def test_a_signing_goes_before_every_analysis(site):
    site.rig.working = False
    site.rig.send(cheap.series(), urgent=True)
    site.rig.wait(5)
    site.ana.sign("accepted", "accepted")
    assert [bool(site.rig.claim().signing) for _ in range(2)] == [True, False]


def test_an_amendment_needs_a_new_signature_and_can_be_discarded(signed):
    ana, rig = signed.ana, signed.rig
    ana.save("rejected", "rejected")
    assert "not signed" in ana.look()["notice"]
    sheet = ana.post("discard").json()
    assert (sheet["state"], sheet["review"]["marks"]["1"]["verdict"]) == ("signed", "accepted")
    assert ana.post("discard").status_code == 409

    ana.http.post(f"{ana.url}/close")
    Reader(signed.web, "ben").sign("accepted", "accepted")
    rig.wait(1)
    assert [each["account"] for each in ana.look()["signatures"]] == ["ana", "ben"]
    assert (flags(rig.pacs), rig.study["nodule_count"]) == (["UNVERIFIED", "VERIFIED", "VERIFIED"], 2)


@pytest.mark.parametrize("decision", ["sign", "discard"])
def test_a_later_analysis_waits_for_a_reader_with_an_alarm(signed, decision):
    ana, rig = signed.ana, signed.rig
    rig.send(signed.images)
    rig.wait(SETTLE_SECONDS)
    assert not rig.alarms
    rig.act(actions.analyse_again, "admin")
    rig.wait(SETTLE_SECONDS)
    assert (list(rig.alarms), flags(rig.pacs)) == (["reader-needed"], ["UNVERIFIED", "VERIFIED"])
    assert (rig.study["nodule_count"], signed.web.get("/api/worklist")["total"]) == (1, 1)
    assert ana.save("accepted").status_code == 409  # the page still shows the earlier result

    assert "newer analysis" in ana.open()["notice"]
    ana.save("accepted", "accepted")
    ana.post(decision).raise_for_status()
    rig.wait(1)
    assert (rig.alarms, ana.look()["state"], signed.web.get("/api/worklist")["total"]) == ({}, "signed", 0)
    assert rig.study["nodule_count"] == {"sign": 2, "discard": 1}[decision]


def test_an_analysis_that_is_asked_for_during_the_signing_follows_it(site):
    site.ana.sign("accepted", "rejected")
    site.rig.act(actions.analyse_again, "admin")
    site.rig.wait(SETTLE_SECONDS)
    assert (list(site.rig.alarms), flags(site.rig.pacs)) == (["reader-needed"], ["UNVERIFIED", "VERIFIED"])


@pytest.mark.parametrize(
    ("attributes", "why"), [({"PatientID": "OTHER"}, "in doubt"), ({"SeriesNumber": 7}, "More images")]
)
def test_signing_is_refused_once_the_study_has_changed_under_the_review(site, attributes, why):
    site.ana.open()
    site.ana.save("accepted", "accepted")
    site.rig.send(marked.series(site.rig.study["uid"], **attributes)[:2])
    refused = site.ana.post("sign")
    assert (refused.status_code, why in refused.json()["detail"]) == (409, True)
    assert not site.rig.rows("SELECT * FROM signatures")


def test_a_correction_of_the_patient_voids_the_signature_aloud(signed):
    signed.rig.send(cheap.changed(signed.images, PatientID="RIGHT"))
    signed.rig.wait(SETTLE_SECONDS)
    assert "signature-void" in signed.rig.alarms
    assert (signed.rig.pacs.reports[-1].PatientID, flags(signed.rig.pacs)[-1]) == ("RIGHT", "UNVERIFIED")
    assert signed.ana.look()["state"] == "unread"


def test_a_failed_signing_is_loud_loses_no_work_and_can_be_repeated(site):
    rig = site.rig
    rig.working = False
    before = site.ana.sign("accepted", "rejected")["review"]
    for _ in range(rig.settings.jobs.attempts):
        rig.node.leases.fail(rig.claim().lease, "no memory")
        rig.wait(10)
    sheet = site.ana.look()
    assert (sheet["state"], sheet["review"], sheet["signatures"]) == ("open", before, [])
    assert "no memory" in sheet["failure"]
    assert (list(rig.alarms), flags(rig.pacs)) == (["signing-failed"], ["UNVERIFIED"])
    assert site.web.get("/api/worklist")["studies"][0]["failure"] == sheet["failure"]

    rig.working = True
    site.ana.post("sign").raise_for_status()
    rig.wait(1)
    assert (rig.alarms, flags(rig.pacs)) == ({}, ["UNVERIFIED", "VERIFIED"])


def test_a_signing_that_waits_too_long_raises_the_alarm_and_still_goes_out(site):
    with site.rig.node.ledger.write() as db:
        jobs.pause(db)
    assert "paused" in site.ana.sign("accepted", "rejected")["waiting"]
    site.rig.wait(site.rig.settings.timing.deadline_seconds + 20)
    assert "signing-failed" in site.rig.alarms
    with site.rig.node.ledger.write() as db:
        jobs.resume(db)
    site.rig.wait(1)
    assert (site.rig.alarms, flags(site.rig.pacs)) == ({}, ["UNVERIFIED", "VERIFIED"])


def test_a_destination_for_verified_results_gets_nothing_before_and_the_study_says_so(make_site):
    site = make_site(destinations=[destination(), destination("portal", verified_only=True)])
    rig, portal = site.rig, site.rig.remotes["portal"]
    rig.act(actions.resend, "admin", results=True)
    rig.wait(DAY)
    assert (portal.objects, rig.study["state"], rig.health) == ([], "unsigned", ("healthy",))
    assert (turnaround := rig.study["delivery_seconds"]) < SETTLE_SECONDS

    portal.up = False
    Reader(site.web, "ben").sign("accepted", "rejected")
    rig.wait(100)
    assert (rig.study["state"], list(rig.alarms)) == ("delivering", ["destination-down"])
    portal.up = True
    rig.wait(60)
    assert (flags(portal), rig.study["state"], rig.study["delivery_seconds"]) == (
        ["VERIFIED"],
        "done",
        turnaround,
    )


def test_the_next_scans_job_gets_the_record_and_the_signed_marks(make_site):
    site = make_site(priors={"ask": []})
    site.ana.sign("accepted", "rejected")
    site.rig.wait(1)
    site.rig.working = False
    site.rig.send(marked.series(StudyDate="20250304"))
    site.rig.wait(SETTLE_SECONDS)
    job = site.rig.claim()
    assert list(job.prior_records) == [site.images[0].StudyInstanceUID]
    assert site.rig.findings[-1]["nodules"][0]["tracking_uid"] in job.priors


def test_a_backup_and_retention_keep_the_review_and_delete_leaves_nothing(signed, tmp_path):
    rig, before = signed.rig, signed.ana.look()
    backup(rig.node.data_directory, tmp_path / "copy" / "data")
    copy = Rig(tmp_path / "copy")
    assert Web(copy).get(signed.ana.url)["draft"] == before["draft"]
    copy.node.close()

    rig.wait(9 * DAY)
    after = signed.web.get(signed.ana.url)
    assert (rig.files, after["draft"], after["signatures"]) == ([], before["draft"], before["signatures"])

    Reader(signed.web, "ben").open()
    rig.delete()
    assert not [table for table in TABLES if rig.rows(f"SELECT * FROM {table}")]


def test_a_prior_that_has_become_another_patients_is_neither_shown_nor_signed_with(make_site):
    site = make_site(priors={"ask": []})
    site.rig.send(marked.series(StudyDate="20250304"))
    site.rig.wait(SETTLE_SECONDS)
    ben = Reader(site.web, "ben", study_id=2)
    ben.open()
    ben.save("accepted", "accepted")
    ben.slices(scan="prior").raise_for_status()
    site.rig.send(cheap.changed(site.images, PatientID="OTHER"))
    for refused in ben.slices(scan="prior"), ben.post("sign"):
        assert (refused.status_code, "another patient's" in refused.json()["detail"]) == (409, True)


def test_a_withdrawal_still_reaches_a_destination_that_does_not_take_the_next_result(make_site):
    site = make_site(destinations=[destination("portal", verified_only=True)])
    rig, portal = site.rig, site.rig.remotes["portal"]
    site.ana.sign("accepted", "accepted")
    rig.wait(1)
    portal.up = False
    rig.act(actions.withdraw, "admin", results=True)
    rig.act(actions.analyse_again, "admin")
    rig.wait(SETTLE_SECONDS)
    portal.up = True
    rig.wait(60)
    headlines = [each.ContributingEquipmentSequence[0].ContributionDescription for each in portal.reports]
    assert (["withdrawn" in each for each in headlines], rig.study["state"]) == ([False, True], "unsigned")
