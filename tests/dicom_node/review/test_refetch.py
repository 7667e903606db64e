"""Images that retention has removed come again from a real Orthanc."""

import pytest

from dicom_node.deliver import outbox
from tests import cheap, marked
from tests.marked import SETTLE_SECONDS, Reader
from tests.peers import Orthanc

DAY = 86400


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs"), DicomAlwaysAllowGet=True) as pacs:
        yield pacs


@pytest.fixture
def make_old(make_site, orthanc):
    """Makes a site whose study has lost its files, and that asks Orthanc for them and delivers to a list."""

    def make(web=False, images=None):
        pacs = {"name": "pacs", "url": orthanc.dicomweb_url} if web else orthanc.destination()
        site = make_site(images, destinations=[pacs | {"objects": ["sr"]}])
        settings = site.rig.settings
        site.rig.node.desk.refetcher.remotes = {"pacs": outbox.connect(settings.destinations[0], settings)}
        site.rig.wait(8 * DAY)
        assert not site.rig.files
        site.ana = Reader(site.web, "ben")  # the first session has lapsed
        return site

    return make


@pytest.mark.parametrize("web", [False, True], ids=["dimse", "dicomweb"])
def test_removed_images_come_again_with_no_new_result_and_stay_for_the_reader(make_old, orthanc, web):
    site = make_old(web)
    rig, ana = site.rig, site.ana
    orthanc.store(site.images)
    assert "being fetched" in ana.open()["waiting"]
    ana.save("accepted", "rejected")
    assert (ana.slices().status_code, ana.post("sign").status_code) == (409, 409)

    rig.wait(2 * 3600)
    assert (ana.look()["scan"]["ready"], ana.slices().status_code) == (True, 200)
    assert (rig.jobs, len(rig.pacs.reports), rig.study["state"]) == (["done"], 1, "done")
    ana.post("sign").raise_for_status()
    rig.wait(1)
    assert rig.pacs.reports[-1].VerificationFlag == "VERIFIED"
    rig.wait(8 * DAY)
    assert not rig.files


@pytest.mark.parametrize(
    ("in_pacs", "why"),
    [
        (lambda images: [], "does not have the study"),
        (lambda images: images[1:], "did not send all"),
        (lambda images: cheap.changed(images, PatientID="OTHER"), "under another patient"),
        (lambda images: cheap.changed(images, PatientName="Someone^Else"), "have been corrected"),
    ],
    ids=["absent", "incomplete", "other ID", "other name"],
)
def test_nothing_is_shown_or_signed_without_the_same_patients_images(make_old, orthanc, in_pacs, why):
    site = make_old()
    orthanc.store(in_pacs(site.images))
    site.ana.open()
    site.ana.save("accepted", "rejected")
    site.rig.wait(SETTLE_SECONDS)
    sheet = site.ana.look()
    assert (why in sheet["obstacle"], sheet["waiting"], sheet["scan"]["ready"]) == (True, "", False)
    assert (site.ana.slices().status_code, site.ana.post("sign").status_code) == (409, 409)
    assert len(site.rig.pacs.reports) == 1


def test_a_result_without_a_record_is_analysed_anew_for_the_reader_alone(make_old, orthanc):
    site = make_old()
    rig, ana = site.rig, site.ana
    with rig.node.ledger.write() as db:  # as release 0.1.0 left it
        db.run("DELETE FROM reviews")
        db.run("DELETE FROM records")
    orthanc.store(site.images)
    sheet = ana.open()
    assert (sheet["draft"], "being fetched" in sheet["waiting"]) == (None, True)
    rig.wait(SETTLE_SECONDS)
    assert "analysed anew" in ana.look()["notice"]
    assert (len(rig.pacs.reports), rig.alarms, rig.study["state"]) == (1, {}, "done")
    ana.sign("accepted", "rejected")
    rig.wait(1)
    assert [each.VerificationFlag for each in rig.pacs.reports] == ["UNVERIFIED", "VERIFIED"]


def test_an_administrator_can_have_the_images_fetched_but_not_past_a_delete(make_old, orthanc):
    site = make_old()
    rig, url = site.rig, "/api/studies/1/images/fetch"
    orthanc.store(site.images)
    assert site.web.post(url).json()["fetching"]
    rig.wait(1)
    assert site.web.get(url) == {"ready": True, "fetching": False, "problem": ""}

    rig.wait(8 * DAY)
    remote = rig.node.desk.refetcher.remotes["pacs"]
    retrieve = remote.retrieve
    remote.retrieve = lambda *arguments: (rig.delete(), retrieve(*arguments))
    site.web.post(url)
    rig.wait(1)
    assert (rig.rows("SELECT * FROM studies"), rig.files) == ([], [])


@pytest.mark.parametrize("prior_id", ["S1", "OTHER"])
def test_the_prior_comes_again_only_under_the_same_patient_and_signing_does_without(
    make_site, orthanc, prior_id
):
    site = make_site(destinations=[orthanc.destination(objects=["sr"])], priors={"ask": ["pacs"]})
    rig, later = site.rig, marked.series(StudyDate="20250304")
    rig.send(later)
    rig.wait(8 * DAY)
    rig.node.desk.refetcher.remotes = {"pacs": outbox.connect(rig.settings.destinations[0], rig.settings)}
    orthanc.store(later + cheap.changed(site.images, PatientID=prior_id))
    ben = Reader(site.web, "ben", study_id=2)
    ben.open()
    rig.wait(1)
    prior = ben.open()["prior"]
    if prior_id == "S1":
        assert (prior["ready"], ben.slices(scan="prior").status_code) == (True, 200)
    else:
        assert ("another patient" in prior["problem"], ben.slices(scan="prior").status_code) == (True, 409)
    ben.sign("accepted", "accepted")
    rig.wait(1)
    assert [each.VerificationFlag for each in rig.pacs.reports] == ["UNVERIFIED", "UNVERIFIED", "VERIFIED"]


def test_a_chest_that_was_joined_from_two_series_comes_again_whole(make_old, orthanc):
    upper = cheap.series(from_mm=110, number=3, SeriesDescription="MARKS 0")
    site = make_old(
        images=cheap.series(upper[0].StudyInstanceUID, to_mm=107.5, SeriesDescription="MARKS 0") + upper
    )
    orthanc.store(site.images)
    assert site.ana.open()["geometry"]["current"]["shape"][0] == len(site.images)
    site.rig.wait(1)
    assert (site.ana.look()["scan"]["ready"], site.ana.slices(30, 32).status_code) == (True, 200)
