"""Each kind of alarm, from its real cause to its end, as the verdict and the webhook tell it.

A story brings the trouble about, yields, and then does what the alarm advises. A new kind needs one.
"""

import threading
from types import SimpleNamespace

import pytest
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from dicom_node.dicom.remote import Answer, Receipt
from dicom_node.ledger.alarms import Alarm, Ending
from dicom_node.receive.scp import Scp
from dicom_node.schedule import actions
from tests import cheap, marked
from tests.cheap import changed
from tests.hook import Hook
from tests.peers import Redis, free_port, wait_until
from tests.rig import WORKER, destination
from tests.web import Web

LONG_SECONDS = 130
STORIES = {}


def story(kind, ending=Ending.OVER):
    def register(function):
        STORIES[function.__name__] = kind, ending, function
        return function

    return register


@pytest.fixture(scope="module")
def hook():
    with Hook() as hook:
        yield hook


@pytest.fixture
def site(make_rig, hook, monkeypatch, tmp_path):
    def start(**settings):
        site.rig = make_rig(webhook=hook.settings, **settings)
        return site.rig

    monkeypatch.setattr("worker.runtime.signing.segment_lungs", marked.lungs)
    site = SimpleNamespace(start=start, patch=monkeypatch.setattr, folder=tmp_path)
    return site


def chest(study_uid=None, **attributes):
    return cheap.series(study_uid, **{"spacing_mm": 5} | attributes)


def send(rig, images, seconds=LONG_SECONDS):
    rig.send(images)
    rig.wait(seconds)
    return images


def dismiss(rig, kind):
    (alarm,) = rig.rows("SELECT id FROM alarms WHERE kind = ?", kind)
    Web(rig).post(f"/api/alarms/{alarm['id']}/dismiss")


def two_patients(rig):
    images = chest()
    send(rig, images[:-1] + changed(images[-1:], PatientID="PRIVATE-ID-2"))
    return images


@story(Alarm.PATIENT_CONFLICT)
def two_patients_are_corrected(site):
    images = two_patients(rig := site.start())
    yield
    send(rig, images)


@story(Alarm.PATIENT_CONFLICT, Ending.STUDY_CANCELLED)
def two_patients_are_cancelled(site):
    two_patients(rig := site.start())
    yield
    rig.act(actions.cancel, "admin")


@story(Alarm.PATIENT_CONFLICT, Ending.STUDY_DELETED)
def two_patients_are_deleted(site):
    two_patients(rig := site.start())
    yield
    rig.delete()


@story(Alarm.PATIENT_CHANGED, Ending.DISMISSED)
def the_patient_is_corrected_after_the_result(site):
    send(rig := site.start(), changed(send(rig, chest()), PatientID="PRIVATE-ID-2"))
    yield
    dismiss(rig, Alarm.PATIENT_CHANGED)


@story(Alarm.PRIOR_CHANGED, Ending.DISMISSED)
def a_prior_is_another_patients(site):
    prior = send(rig := site.start(), chest(StudyDate="20250101"))
    send(rig, chest())
    send(rig, changed(prior, PatientID="PRIVATE-ID-2"))
    yield
    dismiss(rig, Alarm.PRIOR_CHANGED)


@story(Alarm.IMAGE_CONFLICT, Ending.DISMISSED)
def an_image_comes_again_with_other_pixels(site):
    send(rig := site.start(), changed(send(rig, chest())[:1], PixelData=bytes(1024)))
    yield
    dismiss(rig, Alarm.IMAGE_CONFLICT)


def fail(rig):
    rig.working = False
    rig.wait(5)
    rig.node.leases.fail(rig.claim().lease, "cannot read Privatename")
    rig.working = True
    rig.wait(LONG_SECONDS)


@story(Alarm.STUDY_FAILED)
def every_attempt_fails(site):
    (rig := site.start(jobs={"attempts": 1})).send(chest())
    fail(rig)
    yield
    rig.act(actions.analyse_again, "admin")
    rig.wait(LONG_SECONDS)


@story(Alarm.STUDY_DELETED)
def the_rest_of_a_deleted_study_arrives(site):
    images = chest()
    (rig := site.start()).send(images[:30])
    rig.delete()
    send(rig, images[30:])
    yield
    send(rig, images)


def sign(site, **settings):
    rig = site.start(analyse=marked.analyse, priors={"compare": False}, **settings)
    site.images = send(rig, marked.series(PatientName=cheap.PATIENT_NAME), marked.SETTLE_SECONDS)
    site.ana = marked.Reader(Web(rig), "ana")
    site.ana.sign("accepted", "rejected")
    return rig


@story(Alarm.SIGNING_FAILED)
def the_signed_result_cannot_be_written(site):
    fail(rig := sign(site, jobs={"attempts": 1}))
    yield
    site.ana.sign("accepted", "rejected")
    rig.wait(1)


@story(Alarm.SIGNATURE_VOID)
def the_patient_is_corrected_after_the_signature(site):
    (rig := sign(site)).wait(1)
    send(rig, changed(site.images, PatientID="PRIVATE-ID-2"), marked.SETTLE_SECONDS)
    yield
    site.ana.sign("accepted", "rejected")
    rig.wait(1)


@story(Alarm.READER_NEEDED)
def a_signed_study_is_analysed_again(site):
    (rig := sign(site)).wait(1)
    rig.act(actions.analyse_again, "admin")
    rig.wait(marked.SETTLE_SECONDS)
    yield
    site.ana.open()
    site.ana.post("discard").raise_for_status()


def answer_with(rig, status):
    rig.pacs.answer = lambda dataset: Receipt.for_status(status)


@story(Alarm.RESULT_DELAYED)
def the_pacs_fails_to_store_for_a_while(site):
    answer_with(rig := site.start(), 0x0110)
    send(rig, chest(), 180)
    yield
    answer_with(rig, 0)
    rig.wait(40)


@story(Alarm.RESULT_REFUSED)
def the_pacs_refuses_a_result(site):
    answer_with(rig := site.start(), 0xA778)
    send(rig, chest())
    yield
    rig.pacs.answer = lambda dataset: Receipt(Answer.STORED)
    rig.act(actions.resend, "admin", results=True)
    rig.wait(2)


@story(Alarm.STUDY_MISSING)
def the_pacs_gets_the_study_late(site):
    send(rig := site.start(destinations=[destination(wait_for_study=True)]), chest(), 4200)
    yield
    rig.pacs.studies.add(rig.study["uid"])
    rig.wait(40)


def lose_the_pacs(rig):
    rig.pacs.up = False
    send(rig, chest())
    rig.restart()
    rig.wait(1)


@story(Alarm.DESTINATION_DOWN)
def the_pacs_is_down(site):
    lose_the_pacs(rig := site.start())
    yield
    rig.pacs.up = True
    rig.wait(40)


@story(Alarm.DESTINATION_DOWN, Ending.DESTINATION_REMOVED)
def a_dead_pacs_is_taken_out_of_the_configuration(site):
    lose_the_pacs(rig := site.start())
    yield
    rig.act(actions.cancel, "admin")
    rig.settings = rig.settings.model_copy(update={"destinations": ()})
    rig.restart()
    rig.wait(1)


def dispatch(rig, seconds):
    rig.wait(seconds)
    rig.node.dispatcher.step()


@story(Alarm.QUEUE_STALLED)
def no_worker_takes_a_study(site):
    with Redis(site.folder / "redis") as redis:
        (rig := site.start(broker={"url": redis.url})).working = False
        rig.send(chest())
        dispatch(rig, 50)
        rig.restart()
        dispatch(rig, 1)
        yield
        rig.working = True
        dispatch(rig, 1)


@story(Alarm.BROKER_DOWN)
def redis_is_down(site):
    redis = Redis(site.folder / "redis")
    dispatch(rig := site.start(broker={"url": redis.url}), 20)
    rig.restart()
    dispatch(rig, 1)
    yield
    with redis:
        dispatch(rig, 20)


@story(Alarm.MODELS_DIFFER)
def workers_have_different_weights(site):
    announce = site.start().node.leases.announce
    for name in "ab":
        announce(WORKER.model_copy(update={"name": name, "model_digest": name * 16}))
    yield
    announce(WORKER.model_copy(update={"name": "b", "model_digest": "a" * 16}))


def listen(site, **settings):
    """Start the DICOM listener, and return it with a function that asks it for an association."""
    rig = site.start(dicom={"port": free_port()}, **settings)
    scp = Scp(rig.settings, rig.node.reception)
    threading.Thread(target=scp.serve, daemon=True).start()
    scanner = AE("CT1")
    scanner.add_requested_context(Verification)
    return scp, lambda called: scanner.associate("127.0.0.1", rig.settings.dicom.port, ae_title=called)


@story(Alarm.CALLER_REJECTED)
def a_scanner_calls_the_wrong_title(site):
    scp, call = listen(site)
    call("PULMONOD")
    wait_until(lambda: site.rig.alarms)
    yield
    call("PULMONODE").release()
    scp.stop(5)


@story(Alarm.CALLER_AT_LIMIT)
def a_scanner_holds_every_association(site):
    scp, call = listen(site, limits={"associations": 1})
    held = call("PULMONODE")
    assert call("PULMONODE").is_rejected
    wait_until(lambda: site.rig.alarms)
    yield
    held.release()
    wait_until(lambda: not site.rig.alarms)
    scp.stop(5)


def leave_free(site, megabytes):
    site.patch(site.rig.node.spool, "free_bytes", lambda: int(megabytes * 2**20))
    site.rig.wait(1)


@story(Alarm.DISK_FILLING)
def the_disk_fills(site):
    site.start()
    leave_free(site, 2)
    yield
    leave_free(site, 5)


@story(Alarm.DISK_FULL)
def the_disk_is_full(site):
    site.start()
    leave_free(site, 0.5)
    yield
    leave_free(site, 2)


def test_every_kind_of_alarm_and_every_ending_has_a_story():
    kinds, endings, _ = zip(*STORIES.values(), strict=True)
    assert (set(kinds), set(endings)) == (set(Alarm), set(Ending))


@pytest.mark.parametrize("name", STORIES)
def test_an_alarm_is_told_once_and_so_is_its_true_end(site, hook, name):
    kind, ending, tell = STORIES[name]

    def news():
        return [each for each in hook.news_from(site.rig) if each["alarm"]["kind"] == kind]

    next(steps := tell(site))
    (raised,) = news()
    assert (raised["event"], raised["alarm"]["ending"], kind in site.rig.alarms) == ("raised", None, True)
    assert raised["alarm"]["advice"] in raised["text"]
    assert site.rig.health[0] != "healthy"

    next(steps, None)
    (ended,) = news()
    assert (ended["event"], ended["alarm"]["id"]) == ("cleared", raised["alarm"]["id"])
    assert (ended["alarm"]["ending"], "Over:" in ended["text"]) == (ending, ending is Ending.OVER)
    assert kind not in site.rig.alarms
