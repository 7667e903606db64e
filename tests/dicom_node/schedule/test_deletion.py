"""What Delete removes, what it remembers, and when records expire by themselves."""

import pytest
from pydicom.uid import MRImageStorage

from dicom_node.schedule import actions
from tests import crowd
from tests.cheap import series
from tests.web import Web

DAY = 86400


def traces(rig):
    """The files of the data folder that hold the test patient's name or ID."""
    files = (path for path in rig.settings.data_dir.rglob("*") if path.is_file())
    return [path.name for path in files if b"private" in path.read_bytes().lower()]


def test_a_deleted_study_leaves_no_row_no_file_and_no_name(rig):
    crowd.fill(rig.node.ledger, 60, days=1)
    rig.send(series(spacing_mm=5))
    rig.wait(125)
    assert "ledger.sqlite-wal" in traces(rig)
    Web(rig).admin.delete(f"/api/studies/{rig.study['id']}").raise_for_status()
    assert (rig.files, traces(rig)) == ([], [])
    for table in "identities", "series", "images", "jobs", "results", "events":
        assert not rig.rows(f"SELECT 1 FROM {table} WHERE study_id = 61")


def test_names_that_a_long_reader_kept_in_the_log_go_when_it_has_finished(rig):
    rig.send(series(to_mm=5))
    with rig.node.ledger.read() as backup:
        backup.one("SELECT * FROM studies")
        rig.delete()
    rig.wait(1)
    assert traces(rig) == []


@pytest.mark.parametrize("stall_seconds", [0, 3600])
def test_the_rest_of_a_study_deleted_while_it_arrives_sends_nothing_until_all_is_sent_again(
    orthanc_rig, real_pacs, stall_seconds
):
    rig, images = orthanc_rig(), series(spacing_mm=5)
    rig.send(images[:10])
    rig.delete()
    rig.wait(stall_seconds)
    rig.send(images[10:] + series(images[0].StudyInstanceUID, spacing_mm=5, number=3))
    rig.wait(300)
    assert (real_pacs.datasets(), rig.study["state"], list(rig.alarms)) == ([], "ignored", ["study-deleted"])
    rig.send(images)
    rig.wait(125)
    assert (len(real_pacs.datasets()), rig.study["outcome"], rig.alarms) == (1, "analysed", {})


def test_the_scan_that_follows_a_deleted_scout_waits_for_an_administrator(rig):
    rig.send(scout := series(to_mm=0, number=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    rig.delete()
    rig.wait(200)
    rig.send(series(scout[0].StudyInstanceUID, spacing_mm=5))
    rig.wait(200)
    assert rig.pacs.objects == []
    rig.act(actions.analyse_again, "admin")
    rig.wait(1)
    assert (len(rig.pacs.objects), rig.alarms) == (1, {})


def test_a_conflict_can_be_deleted_and_sent_again_at_once_under_new_uids(rig):
    rig.send(series(to_mm=5))
    uid = rig.study["uid"]
    rig.send(series(uid, to_mm=5, PatientID="OTHER"))
    rig.delete()
    rig.send(series(uid, spacing_mm=5))
    rig.wait(125)
    assert rig.study["state"] == "done"


def test_records_and_audit_entries_expire_but_nothing_that_is_owed(make_rig):
    rig = make_rig(storage={"min_free_mb": 1, "record_days": 200, "audit_days": 300})
    rig.send(series(to_mm=5, Modality="MR", SOPClassUID=MRImageStorage))
    rig.send(series(spacing_mm=5))
    rig.wait(125)
    Web(rig).get("/api/studies/2")
    rig.pacs.up = False
    rig.send(series(spacing_mm=5, PatientName="Owed^Result", PatientID="OWED"))
    rig.wait(125)
    remaining = []
    for days in 89, 2, 110, 100:
        rig.clock.now += days * DAY
        rig.wait(1)
        remaining.append(
            (
                [row["id"] for row in rig.rows("SELECT id FROM studies ORDER BY id")],
                len(rig.rows("SELECT * FROM audit")),
            )
        )
    assert remaining == [([1, 2, 3], 1), ([2, 3], 1), ([3], 1), ([3], 0)]
    assert traces(rig) == []
