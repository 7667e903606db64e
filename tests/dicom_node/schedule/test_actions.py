import re

import pytest

from dicom_node.ledger import jobs
from dicom_node.schedule import actions
from tests.cheap import series
from tests.rig import destination
from tests.web import Web

WEEK_AND_A_DAY = 8 * 86400


def test_analysing_again_sends_a_result_even_if_it_says_the_same(rig):
    rig.send(series())
    rig.wait(6)
    rig.act(actions.analyse_again, "admin")
    rig.wait(200)
    assert (len(rig.pacs.reports), rig.study["state"], rig.study["delivery_seconds"]) == (2, "done", 5)


def test_an_administrator_can_choose_another_series_and_overrule_the_sites_rules(make_rig):
    rig = make_rig(rules={"max_study_age_days": 1})
    thin = series()
    thick = series(thin[0].StudyInstanceUID, spacing_mm=5, number=3)
    rig.send(thin + thick)
    rig.wait(200)
    assert rig.study["state"] == "ignored"
    rig.act(actions.analyse_again, "admin")
    rig.wait(1)
    rig.act(actions.analyse_again, "admin", thick[0].SeriesInstanceUID)
    rig.wait(1)
    assert [each["series_uid"] for each in rig.findings] == [x[0].SeriesInstanceUID for x in (thin, thick)]
    assert rig.rows("SELECT reason FROM series WHERE chosen") == [{"reason": "Chosen by an administrator."}]


def test_a_cancelled_study_stays_so_until_it_is_asked_for(rig):
    images = series()
    rig.send(images[:60])
    rig.wait(1)
    rig.act(actions.cancel, "admin")
    rig.send(images[60:])
    rig.wait(2000)
    assert (rig.study["state"], rig.pacs.objects) == ("cancelled", [])
    rig.act(actions.analyse_again, "admin")
    rig.wait(1)
    assert (rig.study["state"], len(rig.pacs.objects)) == ("done", 1)


def test_a_paused_queue_stays_paused_across_a_restart(rig):
    with rig.node.ledger.write() as db:
        jobs.pause(db)
    rig.send(series())
    rig.restart()
    rig.wait(60)
    assert rig.jobs == ["queued"]
    with rig.node.ledger.write() as db:
        jobs.resume(db)
    rig.wait(1)
    assert rig.study["state"] == "done"


def test_resending_sends_the_same_object_without_a_new_analysis(rig):
    rig.send(series())
    rig.wait(6)
    rig.act(actions.resend, "admin", results=True)
    rig.wait(1)
    first, second = rig.pacs.objects
    assert (first, rig.jobs) == (second, ["done"])


@pytest.mark.parametrize("after_seconds", [0, WEEK_AND_A_DAY])
def test_a_withdrawn_result_is_rejected_and_does_not_come_back(make_rig, after_seconds):
    rig, images = make_rig(destinations=[destination(rejection_notes=True)]), series(IssuerOfPatientID="HERE")
    rig.send(images)
    rig.wait(6 + after_seconds)
    rig.act(actions.withdraw, "admin", results=True)
    rig.wait(1)
    rig.send(images)
    rig.wait(WEEK_AND_A_DAY)
    report, note = rig.pacs.objects
    assert note.ConceptNameCodeSequence[0].CodeMeaning == "Rejected for Patient Safety Reasons"
    assert (note.PatientID, note.StudyInstanceUID) == (report.PatientID, report.StudyInstanceUID)
    assert note.IssuerOfPatientID == "HERE"
    assert (rig.study["state"], rig.files) == ("withdrawn", [])


def test_what_needs_removed_files_says_so(rig):
    rig.send(series())
    rig.wait(WEEK_AND_A_DAY)
    for action, results in (actions.analyse_again, False), (actions.resend, True):
        with pytest.raises(actions.NotPossible, match="removed"):
            rig.act(action, "admin", results=results)


def test_a_choice_of_series_holds_and_the_page_names_the_series_of_the_result_shown(rig):
    web, thin = Web(rig), series(SeriesDescription="Thin")
    thick = series(thin[0].StudyInstanceUID, spacing_mm=5, number=3, SeriesDescription="Thick")
    rig.send(thin + thick)
    rig.wait(125)

    def shown():
        (chosen,) = rig.rows("SELECT description FROM series WHERE chosen")
        return chosen["description"], re.search(
            r"From series \d <bdi>(\w+)", web.admin.get("/studies/1").text
        )[1]

    rig.working = False
    rig.act(actions.analyse_again, "admin", thick[0].SeriesInstanceUID)
    rig.wait(1)
    assert shown() == ("Thick", "Thin")
    rig.act(actions.cancel, "admin")
    rig.wait(1)
    assert shown() == ("Thin", "Thin")
    rig.working = True
    for _ in range(2):
        rig.act(actions.analyse_again, "admin")
        rig.wait(1)
        assert shown() == ("Thick", "Thick")
    assert [each["series_uid"] for each in rig.findings[1:]] == [thick[0].SeriesInstanceUID] * 2
