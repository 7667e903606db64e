"""What the outbox does with each answer, and what it says meanwhile."""

import pytest
from pynetdicom import AE, evt

from dicom_node.dicom.remote import Answer, Receipt, Unreachable
from dicom_node.schedule import actions
from tests.cheap import series
from tests.rig import destination
from worker.protocol.identity import ResultType


class FailingPacs:
    """A storage SCP that answers with `status` once it has `room` objects. Orthanc cannot be told to."""

    def __init__(self):
        self.objects, self.status, self.room = {}, 0, 0

    def store(self, event):
        if self.status and len(self.objects) >= self.room:
            return self.status
        self.objects[event.request.AffectedSOPInstanceUID] = event.dataset
        return 0


@pytest.fixture
def failing(make_rig):
    """Makes a rig whose `pacs` is a `FailingPacs`, reached by C-STORE."""
    pacs, entity = FailingPacs(), AE("PACS")
    for kind in ResultType:
        entity.add_supported_context(kind.sop_class_uid)
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, pacs.store)])

    def make(*objects):
        rig = make_rig(
            destinations=[destination(port=server.server_address[1], objects=objects)], priors={"ask": []}
        )
        rig.connect()
        rig.pacs = pacs
        return rig

    yield make
    server.shutdown()


def send_whole(rig, **attributes):
    """A small study, which waits for nothing."""
    rig.send(images := series(**{"spacing_mm": 5} | attributes))
    rig.node.reception.end_transfer([images[0].StudyInstanceUID])
    return images[0].StudyInstanceUID


def named_by(note):
    (study,) = note.CurrentRequestedProcedureEvidenceSequence
    return {
        each.ReferencedSOPInstanceUID
        for one in study.ReferencedSeriesSequence
        for each in one.ReferencedSOPSequence
    }


def notes(rig):
    return [named_by(each) for each in rig.pacs.objects if each.Modality == "KO"]


@pytest.mark.parametrize(("failing_seconds", "retry_seconds"), [(22, 32), (1200, 950)])
def test_a_pacs_that_fails_after_two_objects_gets_the_rest_later(failing, failing_seconds, retry_seconds):
    rig = failing("sr", "sc", "pdf")
    rig.pacs.status, rig.pacs.room = 0x0110, 2
    send_whole(rig, spacing_mm=10)
    rig.wait(failing_seconds)
    assert (len(rig.pacs.objects), rig.study["state"], list(rig.alarms)) == (
        2,
        "delivering",
        ["result-delayed"],
    )
    assert rig.health[:2] == ("attention", "pacs has failed to store 1 object.")
    rig.pacs.status = 0
    rig.wait(retry_seconds)
    assert (len(rig.pacs.objects), rig.study["state"], rig.health) == (3, "done", ("healthy",))


@pytest.mark.parametrize(
    ("receipt", "state", "alarm"),
    [
        (Receipt.for_status(0x0110), "delivering", "result-delayed"),
        (Receipt.for_failure_reason(0xB00F), "delivering", "result-delayed"),
        (Receipt.for_status(0xA700), "delivering", "result-delayed"),
        (Receipt(Answer.UNANSWERED, "it aborts"), "delivering", "result-delayed"),
        (Receipt.for_status(0xA778), "undelivered", "result-refused"),
        (Receipt.for_status(0x0122), "undelivered", "result-refused"),
    ],
    ids=["0110", "B00F", "A700", "abort", "A778", "0122"],
)
def test_studies_that_fail_delay_no_other_and_its_success_clears_nothing(rig, receipt, state, alarm):
    rig.pacs.answer = lambda dataset: receipt if dataset.PatientID == "BAD" else Receipt(Answer.STORED)
    for _ in range(10):
        send_whole(rig, PatientID="BAD", to_mm=25, RequestedProcedurePriority="STAT")
    rig.wait(100)
    good = send_whole(rig)
    rig.wait(0.5)
    assert [each.StudyInstanceUID for each in rig.pacs.objects] == [good]
    rig.node.watch()
    assert rig.rows("SELECT DISTINCT state FROM studies WHERE patient_id = 'BAD'") == [{"state": state}]
    assert (alarm in rig.alarms, rig.health[0]) == (True, "attention")


@pytest.mark.parametrize("code", [0x0111, 0xB00E])
def test_an_answer_that_it_is_already_there_ends_the_delivery(rig, code):
    rig.pacs.answer = lambda dataset: Receipt.for_failure_reason(code)
    send_whole(rig)
    rig.wait(1)
    assert rig.study["state"] == "done"


def test_a_refusal_is_not_retried_and_its_alarm_stays_until_a_resend_has_arrived(failing):
    rig = failing("sr", "pr")
    rig.pacs.status, rig.pacs.room = 0xA778, 1
    send_whole(rig)
    rig.wait(100)
    assert rig.rows("SELECT state, tries FROM deliveries") == [
        {"state": "sent", "tries": 1},
        {"state": "refused", "tries": 1},
    ]
    assert (rig.study["state"], list(rig.alarms)) == ("undelivered", ["result-refused"])
    rig.pacs.status = 0x0110
    rig.act(actions.resend, "admin", results=True)
    rig.wait(2)
    assert list(rig.alarms) == ["result-refused"]
    rig.pacs.status = 0
    rig.wait(10)
    assert (len(rig.pacs.objects), rig.health) == (2, ("healthy",))


def test_a_cancelled_result_that_is_resent_to_one_destination_is_not_done(make_rig):
    rig = make_rig(destinations=[destination(), destination("other")])
    rig.remotes["other"].up = False
    send_whole(rig)
    rig.wait(1)
    rig.act(actions.cancel, "admin")
    rig.act(actions.resend, "admin", "pacs", results=True)
    rig.wait(1)
    assert (rig.study["state"], list(rig.alarms)) == ("undelivered", ["result-refused"])


@pytest.fixture
def rejecting(make_rig):
    return make_rig(destinations=[destination(objects=["sr", "pr"], rejection_notes=True)])


def replace_result(rig):
    rig.act(actions.analyse_again, "admin")
    rig.wait(1)
    rig.pacs.up, rig.pacs.answer = True, lambda dataset: Receipt(Answer.STORED)
    rig.wait(35)
    assert (rig.study["state"], rig.health) == ("done", ("healthy",))


def test_a_result_replaced_during_an_outage_needs_no_rejection_note(rejecting):
    rejecting.pacs.up = False
    send_whole(rejecting)
    rejecting.wait(20)
    replace_result(rejecting)
    assert notes(rejecting) == []


@pytest.mark.parametrize(("answer", "count"), [(Answer.FAILED, 1), (Answer.BUSY, 1), (Answer.UNANSWERED, 2)])
def test_a_note_names_what_arrived_and_what_may_have_gets_a_note_of_its_own(rejecting, answer, count):
    rig = rejecting
    rig.pacs.answer = lambda dataset: Receipt(Answer.STORED if dataset.Modality == "SR" else answer, "no")
    send_whole(rig)
    rig.wait(5)
    first = [{row["uid"]} for row in rig.rows("SELECT uid FROM objects ORDER BY id")]
    replace_result(rig)
    assert notes(rig) == first[:count]


def test_a_note_is_dropped_if_the_try_that_was_under_way_turns_out_to_have_sent_nothing(rejecting):
    rig = rejecting

    def withdraw_while_connecting(files):
        del rig.pacs.store
        rig.act(actions.withdraw, "admin", results=True)
        raise Unreachable("it timed out")

    send_whole(rig)
    rig.pacs.store = withdraw_while_connecting
    rig.wait(10)
    assert (rig.pacs.objects, rig.study["state"], rig.health) == ([], "withdrawn", ("healthy",))


def test_without_rejection_notes_the_current_word_is_always_the_first_to_open(orthanc_rig, real_pacs):
    rig = orthanc_rig(objects=["sr", "sc"])

    def first_summary():
        summaries = real_pacs.datasets(Modality="OT")
        assert len({each.InstanceNumber for each in summaries}) == len(summaries)
        first = min(summaries, key=lambda each: each.InstanceNumber)
        return first.ContributingEquipmentSequence[0].ContributionDescription

    send_whole(rig, spacing_mm=10)
    rig.wait(1)
    headline = first_summary()
    rig.act(actions.withdraw, "admin", results=True)
    rig.wait(1)
    assert ("withdrawn" in first_summary(), rig.study["state"]) == (True, "withdrawn")
    rig.act(actions.analyse_again, "admin")
    rig.wait(1)
    assert first_summary() == headline


def test_a_withdrawal_that_a_destination_refuses_raises_an_alarm(rig):
    send_whole(rig)
    rig.wait(1)
    rig.pacs.answer = lambda dataset: Receipt.for_status(0xA775)
    rig.act(actions.withdraw, "admin", results=True)
    rig.wait(2)
    assert list(rig.alarms) == ["result-refused"]
