from dicom_node.dicom.refusal import StoreStatus
from dicom_node.spool.files import MB
from tests.cheap import series

DAY = 86400


def test_files_go_after_their_time_and_the_record_stays(rig):
    rig.send(series())
    rig.wait(7 * DAY - 10)
    assert len(rig.files) == 90
    rig.wait(20)
    assert (rig.files, rig.study["outcome"]) == ([], "analysed")


def test_nothing_goes_before_its_result_is_delivered_even_on_a_full_disk(rig):
    rig.pacs.up = False
    rig.send(series())
    rig.node.spool.free_bytes = lambda: 0
    rig.wait(30 * DAY)
    assert len(rig.files) == 90
    rig.pacs.up = True
    rig.wait(31)
    assert not rig.files


def test_near_a_full_disk_images_are_refused_until_delivered_studies_have_made_room(rig):
    rig.send(series())
    rig.node.spool.free_bytes = lambda: 0 if len(rig.files) > 80 and rig.jobs in ([], ["done"]) else 100 * MB
    later = series()
    assert {refusal.status for refusal in rig.send(later)} == {StoreStatus.OUT_OF_RESOURCES}
    rig.wait(10)
    assert (len(rig.pacs.objects), set(rig.alarms)) == (1, {"disk-filling", "disk-full"})
    rig.wait(120)
    assert (rig.files, rig.alarms) == ([], {})
    assert not rig.send(later[:60])


def test_a_filling_disk_does_not_take_the_first_part_of_a_stalled_study(rig):
    rig.node.spool.free_bytes = lambda: 2 * MB
    images = series()
    rig.send(images[:54])
    rig.wait(3600)
    rig.send(images[54:])
    rig.wait(6)
    assert [each["status"] for each in rig.findings] == ["partly-analysed", "analysed"]


def test_the_sweep_removes_only_old_files_that_the_ledger_does_not_know(rig):
    rig.pacs.up = False
    rig.send(series())
    known, spool = rig.files, rig.node.spool
    spool.keep(spool.incoming(b"left by a crash long ago"))
    rig.wait(9 * DAY)
    recent = spool.path(spool.keep(spool.incoming(b"left by a crash just now")))
    rig.node.retention.sweep()
    assert len(rig.files) == len(known) + 1 + 1  # and the result
    assert {*known, recent} < set(rig.files)
