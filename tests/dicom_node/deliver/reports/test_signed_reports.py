from dicom_node.schedule import actions
from tests import marked
from tests.cheap import changed
from tests.dicom_node.deliver.reports.test_life_of_a_report import no_listening, said, shown  # noqa: F401
from tests.inboxes import acknowledgement
from tests.web import Web


def analysed(sending_to, monkeypatch, *destinations):
    monkeypatch.setattr("worker.runtime.signing.segment_lungs", marked.lungs)
    rig = sending_to(*destinations, analyse=marked.analyse)
    rig.send(images := marked.series(PatientID="PRIVATE-ID-1", PatientBirthDate=""))
    rig.wait(marked.SETTLE_SECONDS)
    return rig, images, marked.Reader(Web(rig), "ana")


def statuses(record):
    return [each["status"] for each in record.held("Observation")]


def test_one_report_goes_from_preliminary_to_final_to_corrected(sending_to, monkeypatch, ris, record):
    rig, _, ana = analysed(sending_to, monkeypatch, ris.destination(), record.destination())
    assert statuses(record) == ["preliminary"] * 2
    ana.sign("rejected", "accepted")
    rig.wait(5)
    assert (shown(record), statuses(record)) == ([("Patient/1", "final")], ["entered-in-error", "final"])
    assert "Verified by ana" in ris.texts[-1] and ris.texts[-1].count("RDE1302") == 1
    ana.sign("accepted", "accepted")
    rig.wait(5)
    assert (shown(record), statuses(record)) == ([("Patient/1", "corrected")], ["corrected"] * 2)
    rig.act(actions.analyse_again, "someone")
    rig.wait(marked.SETTLE_SECONDS)
    rig.act(actions.withdraw, "someone", results=True)
    rig.wait(5)
    assert [each[1:] for each in said(ris)] == [(1, "P"), (1, "F"), (1, "C"), (1, "X")]
    assert statuses(record) == ["entered-in-error"] * 2


def test_a_destination_for_verified_results_gets_no_other(sending_to, monkeypatch, ris):
    rig, images, ana = analysed(sending_to, monkeypatch, ris.destination(verified_only=True))
    assert (ris.texts, rig.study["state"]) == ([], "unsigned")
    ris.answer = lambda control_id: acknowledgement("AE", control_id)
    ana.sign("accepted", "accepted")
    rig.wait(5)
    ris.answer = lambda control_id: acknowledgement("AA", control_id)
    ana.sign("accepted", "rejected")
    rig.wait(5)
    assert [each[2] for each in said(ris)] == ["F", "F"]  # what it refused needs no correcting
    rig.send(changed(images, PatientID="RIGHT-ID"))
    rig.wait(marked.SETTLE_SECONDS)
    assert (said(ris)[2:], rig.study["state"]) == ([("RIGHT-ID", 1, "X")], "unsigned")
