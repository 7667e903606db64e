"""Finding the prior: in a real Orthanc, among the studies held, and with a PACS that fails."""

import socket

import pytest
from pydicom import dcmread

from dicom_node.deliver import outbox
from dicom_node.schedule import actions
from dicom_node.schedule.arrivals import AS_PRIOR
from tests.cheap import series
from tests.needs import real_data
from tests.peers import Orthanc, Service, free_port, storescu
from tests.rig import destination
from worker.priors.selection import PriorCandidates
from worker.protocol.findings import PriorStatus

DAY = 86400


def earlier(day, **attributes):
    return series(**{"StudyDate": f"2025{day}", "StudyDescription": "CT chest"} | attributes)


def offered(rig, **attributes):
    """What the job of a new study is offered."""
    rig.working = False
    rig.send(series(**attributes))
    rig.wait(1)
    return PriorCandidates.from_json(rig.claim().priors)


def uids(priors):
    return [stack.series_uid for stack in priors.stacks]


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs"), DicomAlwaysAllowGet=True) as pacs:
        yield pacs


@pytest.fixture(params=["dimse", "dicomweb"])
def asking(request, make_rig, orthanc):
    """A node that asks Orthanc for priors, and delivers to a list."""
    web = {"name": "pacs", "url": orthanc.dicomweb_url}
    rig = make_rig(
        destinations=[(web if request.param == "dicomweb" else orthanc.destination()) | {"objects": ["sr"]}]
    )
    rig.node.priors.remotes = {"pacs": outbox.connect(rig.settings.destinations[0], rig.settings)}
    return rig


@pytest.fixture
def patient(request):
    return {"PatientID": f"Jö {abs(hash(request.node.name))}", "SpecificCharacterSet": "ISO_IR 100"}


def test_only_the_best_series_of_each_earlier_chest_is_fetched(asking, orthanc, patient):
    wanted, baseline = earlier("0601", **patient), earlier("0101", **patient)
    study = wanted[0].StudyInstanceUID
    for images in (
        wanted,
        earlier("0601", study_uid=study, spacing_mm=1, SeriesDescription="Coronal", **patient),
        earlier("0601", study_uid=study, spacing_mm=5, **patient),
        baseline,
        earlier("0901", StudyDescription="CT abdomen", **patient),
        earlier("1001", Modality="MR", **patient),
        earlier("1101", **patient | {"PatientID": patient["PatientID"].upper()}),
        earlier("1201", PatientSex="M", **patient),
        series(StudyDate="20270101", **patient),
    ):
        orthanc.store(images)
    priors = offered(asking, PatientSex="F", **patient)
    assert (uids(priors), priors.reason) == ([wanted[0].SeriesInstanceUID, baseline[0].SeriesInstanceUID], "")
    assert "differs in sex" in priors.passed_over[0]
    assert "2025-09-01, as the description names another region" in priors.passed_over[1]
    asking.wait(600)
    assert [row["image_count"] for row in asking.rows("SELECT image_count FROM studies")] == [len(wanted)] * 3
    assert (asking.study["state"], asking.study["reason"]) == ("ignored", AS_PRIOR)
    assert len(asking.jobs) == 1


@pytest.mark.parametrize("description", ["CT SKULL BASE TO MID THIGH", "CT C/A/P"])
def test_a_study_whose_range_includes_the_chest_is_a_prior(asking, orthanc, patient, description):
    orthanc.store(prior := earlier("0601", StudyDescription=description, **patient))
    assert uids(offered(asking, **patient)) == [prior[0].SeriesInstanceUID]


@pytest.mark.parametrize("names", [("Chest", "Abdomen"), ("Lung 2.5", "Portal venous"), ("Axial", "Axial")])
def test_the_chest_is_offered_beside_a_longer_abdomen(asking, orthanc, patient, names):
    both = patient | {"StudyDescription": "CT chest abdomen pelvis", "BodyPartExamined": "CHEST"}
    chest = earlier("0601", SeriesDescription=names[0], **both)
    study = chest[0].StudyInstanceUID
    orthanc.store(chest)
    orthanc.store(
        earlier("0601", study_uid=study, from_mm=-300, to_mm=40, SeriesDescription=names[1], **both)
    )
    found = uids(offered(asking, **patient))
    # Where the labels do not tell, both are offered, alone and joined, and the pixels decide.
    assert chest[0].SeriesInstanceUID in found
    assert len(set(found)) == (2 if names[0] == "Axial" else 1)


def test_last_years_scan_is_offered_beside_one_from_ten_minutes_ago(asking, orthanc, patient):
    orthanc.store(recent := earlier("", StudyDate="20260105", StudyTime="095000", **patient))
    orthanc.store(last_year := earlier("0105", **patient))
    priors = offered(asking, StudyTime="100000", **patient)
    assert uids(priors) == [recent[0].SeriesInstanceUID, last_year[0].SeriesInstanceUID]


def test_the_pacs_is_asked_for_ct_alone(rig):
    queries = []
    rig.pacs.find = lambda level, keys: queries.append(keys) or []
    offered(rig)
    assert [keys["ModalitiesInStudy"] for keys in queries] == ["CT"]


def test_no_prior_is_said_only_when_the_pacs_has_answered(asking, patient):
    assert offered(asking, **patient).otherwise is PriorStatus.NONE


def test_another_patient_under_the_same_id_is_not_fetched(asking, orthanc, patient):
    orthanc.store(earlier("0601", PatientBirthDate="19400101", **patient))
    priors = offered(asking, PatientBirthDate="19700101", **patient)
    assert (priors.stacks, priors.otherwise) == ((), PriorStatus.NOT_COMPARED)
    assert "birth date" in priors.reason
    assert len(asking.rows("SELECT 1 FROM studies")) == 1


@pytest.mark.parametrize("patient_id", ["", "*", "J?*"])
def test_an_id_that_would_match_others_is_not_searched_for(rig, patient_id):
    rig.pacs.find = None
    assert "no patient ID" in offered(rig, PatientID=patient_id).reason


def test_a_fetched_prior_is_analysed_if_it_is_later_sent_in_its_own_right(asking, orthanc, patient):
    orthanc.store(prior := earlier("0601", **patient))
    assert offered(asking, **patient).stacks
    asking.working = True
    asking.send(prior)
    asking.wait(10)
    assert prior[0].StudyInstanceUID in {each.StudyInstanceUID for each in asking.pacs.objects}


def test_fetching_a_study_that_retention_removed_sends_no_new_result(asking, orthanc, patient):
    asking.send(prior := earlier("0601", **patient))
    asking.wait(8 * DAY)
    thinner = earlier("0601", study_uid=prior[0].StudyInstanceUID, spacing_mm=1.25, **patient)
    orthanc.store(prior + thinner)
    assert uids(offered(asking, **patient)) == [thinner[0].SeriesInstanceUID]
    asking.wait(20)
    assert len(asking.files) > len(thinner)
    assert len(asking.pacs.objects) == 1
    asking.act(actions.cancel, "admin")
    asking.wait(5)
    assert asking.rows("SELECT files_removed_at FROM studies")[0]["files_removed_at"]


def test_a_dead_pacs_is_never_taken_for_no_prior(rig):
    rig.pacs.up = False
    priors = offered(rig)
    assert (priors.otherwise, "switched off" in priors.reason) == (PriorStatus.NOT_AVAILABLE, True)


def test_a_study_held_here_serves_while_the_pacs_is_down_and_only_its_job_may_read_it(rig):
    rig.send(prior := earlier("0601"))
    rig.send(earlier("0701", PatientID="ANOTHER"))
    rig.wait(10)
    rig.pacs.up, rig.working = False, False
    rig.send(now := series())
    rig.wait(1)
    job = rig.claim()
    priors = PriorCandidates.from_json(job.priors)
    assert uids(priors) == [prior[0].SeriesInstanceUID]
    assert priors.reason.startswith("There may be a later prior")
    assert rig.node.leases.studies_of(job.lease) == {each[0].StudyInstanceUID for each in (prior, now)}


def test_the_last_attempt_goes_without_the_prior(rig):
    rig.send(earlier("0601"))
    rig.wait(10)
    rig.working = False
    rig.send(series())
    had_prior = []
    for _ in range(3):
        rig.wait(10)
        job = rig.claim()
        had_prior.append(bool(PriorCandidates.from_json(job.priors).stacks))
        rig.node.leases.fail(job.lease, "out of memory")
    assert had_prior == [True, True, False]


def test_a_search_that_never_ends_holds_the_job_for_the_wait_and_no_longer(rig):
    rig.node.priors.step, rig.working = lambda: False, False
    rig.send(series())
    rig.wait(55)
    assert rig.claim() is None
    rig.wait(10)
    assert PriorCandidates.from_json(rig.claim().priors) == PriorCandidates(
        reason="The search for it took more than 60 s."
    )


def test_a_pacs_that_never_answers_delays_the_result_by_the_wait(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {
            "destinations": [destination(port=silent.getsockname()[1])],
            "priors": {"wait_seconds": 1},
        }
        with Service(tmp_path, **settings) as node:
            storescu(node.dicom_port, real_data("scans/LIDC-IDRI-0003"))
            node.wait_for("delivering")
            (result,) = node.rows(
                "SELECT json_extract(findings, '$.comparison.headline') AS said FROM results"
            )
    assert result["said"] == "Prior not available"


@pytest.mark.parametrize("way", ["C-GET", "C-MOVE", "WADO-RS"])
def test_a_real_scan_is_compared_with_its_prior_in_orthanc(tmp_path, way):
    folder = real_data("scans/LIDC-IDRI-0003")
    prior = [dcmread(path) for path in folder.rglob("*.dcm")]
    for number, image in enumerate(prior):
        image.StudyInstanceUID, image.SeriesInstanceUID, image.StudyDate = "2.25.1", "2.25.2", "19990101"
        image.SOPInstanceUID = f"2.25.3{number}"
        image.ImagePositionPatient[2] += 150
    port = free_port()
    us = {
        "AET": "PULMONODE",
        "Host": "127.0.0.1",
        "Port": port,
        "AllowGet": way == "C-GET",
        "AllowMove": way == "C-MOVE",
    }
    with Orthanc(tmp_path / "pacs", DicomModalities={"us": us}) as pacs:
        pacs.store(prior)
        to = {"name": "pacs", "url": pacs.dicomweb_url} if way == "WADO-RS" else pacs.destination()
        with Service(tmp_path / "node", destinations=[to], dicom={"port": port}) as node:
            storescu(port, folder)
            (study,) = node.wait_for("done")
            assert [row["study_id"] for row in node.rows("SELECT study_id FROM jobs")] == [study["id"]]
            assert node.rows("SELECT state, review_at FROM studies WHERE uid = '2.25.1'") == [
                {"state": "ignored", "review_at": None}
            ]
            token = (node.data_dir / "run/command.token").read_text().strip()
            page = node.http.get(f"/studies/{study['id']}", headers={"Authorization": f"Bearer {token}"}).text
            assert all(text in page for text in ("Compared with 1999-01-01", "Stable", "A prior is at hand"))
        (report,) = pacs.datasets(Modality="SR")
    assert report.StudyInstanceUID == study["uid"]
    assert study["patient_id"] not in node.log
    assert f"Compared with 1999-01-01. {study['nodule_count']} stable" in "".join(
        str(element.value) for element in report.iterall() if element.keyword == "TextValue"
    )
