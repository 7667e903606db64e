import pytest

from dicom_node.schedule import actions
from dicom_node.schedule.leases import LeaseGone
from tests.cheap import series


@pytest.fixture
def queued(rig):
    rig.working = False
    rig.images = series()
    rig.send(rig.images)
    rig.wait(1)
    return rig


def test_a_job_may_last_as_long_as_its_lease_is_renewed(queued):
    job = queued.claim()
    for _ in range(20):
        queued.wait(25)
        queued.node.leases.renew(job.lease, "Measuring")
        assert queued.claim() is None
    queued.finish(job)
    queued.wait(1)
    assert len(queued.pacs.objects) == 1


def test_a_lease_is_not_renewed_past_the_time_limit(queued):
    job = queued.claim()
    with pytest.raises(LeaseGone):
        for _ in range(27):
            queued.wait(25)
            queued.node.leases.renew(job.lease, "Measuring")


def test_a_lapsed_job_is_offered_again_and_a_late_result_is_refused(queued):
    late = queued.claim()
    queued.wait(35)
    second = queued.claim()
    files = queued.files
    with pytest.raises(LeaseGone):
        queued.finish(late)
    assert queued.files == files
    queued.finish(second)
    with pytest.raises(LeaseGone):
        queued.finish(second)
    queued.wait(1)
    assert len(queued.pacs.objects) == 1


def test_a_lease_outlasts_the_nodes_own_absence(queued):
    job = queued.claim()
    queued.restart(down_seconds=300)
    queued.wait(10)
    queued.finish(job)
    assert queued.jobs == ["done"]


def test_after_the_cap_the_pacs_is_told(queued):
    for _ in range(3):
        assert queued.claim()
        queued.wait(40)
    assert (queued.claim(), queued.jobs, queued.study["state"]) == (None, ["failed"], "done")
    assert [each["status"] for each in queued.findings] == ["not-analysed"]
    assert "3 of 3" in queued.alarms["study-failed"]


def test_a_shutdown_is_not_held_against_the_job(queued):
    for _ in range(5):
        assert queued.claim()
        queued.node.leases.worker_ended("test-worker", blameless=True)
    assert queued.jobs == ["queued"]


def test_with_no_worker_by_the_deadline_a_notice_leaves_and_the_analysis_still_follows(queued):
    queued.wait(1790)
    assert not queued.pacs.objects
    queued.wait(3000)
    assert len(queued.pacs.objects) == 1
    queued.working = True
    queued.wait(1)
    assert [each["status"] for each in queued.findings] == ["not-analysed", "analysed"]
    assert "PredecessorDocumentsSequence" in queued.pacs.objects[1]


def test_a_superseded_job_loses_its_lease(queued):
    job = queued.claim()
    queued.send(series(job.study_uid, spacing_mm=1.25, number=3))
    queued.wait(1)
    assert queued.jobs == ["superseded", "queued"]
    with pytest.raises(LeaseGone):
        queued.node.leases.renew(job.lease, "Measuring")


def test_a_failure_on_a_better_series_leaves_the_findings_in_place(rig):
    images = series()
    rig.send(images)
    rig.wait(6)
    rig.working = False
    rig.send(series(images[0].StudyInstanceUID, spacing_mm=1.25, number=3))
    for _ in range(3):
        rig.wait(10)
        rig.node.leases.fail(rig.claim().lease, "out of memory")
    rig.wait(200)
    assert ([each["status"] for each in rig.findings], list(rig.alarms)) == (["analysed"], ["study-failed"])


def test_urgent_studies_go_first(make_rig):
    rig = make_rig(rules={"urgent_callers": ["TRAUMA"]})
    rig.working = False
    routine, by_caller, by_priority, promoted = (series(spacing_mm=5) for _ in range(4))
    by_order = series(spacing_mm=5, RequestedProcedurePriority="STAT")
    rig.send(routine)
    rig.wait(1)
    rig.send(by_caller, caller="TRAUMA")
    rig.wait(1)
    rig.send(by_priority, urgent=True)
    rig.wait(1)
    rig.send(by_order + promoted)
    rig.wait(1)
    rig.act(actions.move_to_front, "admin")
    order = [promoted, by_caller, by_priority, by_order, routine]
    assert [rig.claim().study_uid for _ in order] == [images[0].StudyInstanceUID for images in order]


def test_an_alarm_is_raised_within_a_minute_when_no_worker_takes_the_queue(queued):
    queued.node.task_publisher.publish = lambda wanted: None
    for seconds, stalled in (0, False), (30, False), (25, True):
        queued.wait(seconds)
        queued.node.dispatcher.step()
        assert ("queue-stalled" in queued.alarms) == stalled
    queued.claim()
    queued.node.dispatcher.step()
    assert not queued.alarms
