import sqlite3
from contextlib import closing

import pytest

from dicom_node.config.errors import UserError
from dicom_node.ledger import database as ledgers
from dicom_node.ledger import deliveries
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.states import STUDY_MOVES, WORKFLOW, JobState, StudyEvent, StudyState
from dicom_node.ledger.transitions import IllegalMove, move_job, move_study
from dicom_node.schedule.arrivals import AS_PRIOR
from tests.cheap import series
from tests.rig import Clock


def add_migration(monkeypatch, folder, sql):
    (folder / "9999.sql").write_text(sql)
    monkeypatch.setattr(ledgers, "MIGRATIONS", [*ledgers.MIGRATIONS, folder / "9999.sql"])


def test_a_later_release_migrates_the_ledger_and_an_earlier_one_then_refuses_it(rig, tmp_path, monkeypatch):
    rig.send(series(to_mm=0))
    with monkeypatch.context() as later:
        add_migration(later, tmp_path, "ALTER TABLE studies ADD COLUMN added DEFAULT 7;")
        rig.restart()
        assert (rig.study["image_count"], rig.study["added"]) == (1, 7)
    with pytest.raises(UserError, match="later release"):
        Ledger(rig.node.ledger.path)


def test_a_migration_that_fails_leaves_nothing_behind(rig, tmp_path, monkeypatch):
    with monkeypatch.context() as later, pytest.raises(UserError):
        add_migration(later, tmp_path, "DROP TABLE switches; NOT SQL;")
        Ledger(rig.node.ledger.path)
    assert rig.rows("SELECT * FROM switches") == []


def test_a_file_that_is_no_ledger_is_said_in_a_line(tmp_path):
    (tmp_path / "ledger").write_text("not a database" * 100)
    with pytest.raises(UserError, match="Cannot open the ledger"):
        Ledger(tmp_path / "ledger")


def test_an_illegal_move_is_refused_with_its_whole_transaction(rig):
    rig.send(series())
    rig.wait(6)
    with pytest.raises(ValueError, match="from done to running"), rig.node.ledger.write() as db:
        db.update("studies", 1, reason="half done")
        move_job(db, 1, JobState.RUNNING, "")
    assert rig.study["reason"] == ""


def test_a_reader_cannot_write(rig):
    with pytest.raises(sqlite3.OperationalError), rig.node.ledger.read() as db:
        db.run("DELETE FROM studies")


def test_every_state_of_a_study_has_its_moves_and_a_way_back_into_the_workflow():
    assert set(STUDY_MOVES) == set(StudyState)
    assert all(WORKFLOW in moves.values() for moves in STUDY_MOVES.values())


def test_an_event_that_the_table_does_not_list_is_refused(rig):
    rig.send(series(to_mm=0))
    with (
        pytest.raises(IllegalMove, match="receiving, which does not allow SETTLE"),
        rig.node.ledger.write() as db,
    ):
        move_study(db, 1, StudyEvent.SETTLE)


def released_ledger(path, monkeypatch, studies):
    """A ledger with the schema of 0.1.0. Each study is given by the columns that differ from the usual."""
    with monkeypatch.context() as earlier:
        earlier.setattr(ledgers, "MIGRATIONS", ledgers.MIGRATIONS[:3])
        ledger = Ledger(path)
    texts = "patient_id", "patient_name", "accession", "description", "study_date", "study_time", "caller"
    usual = dict.fromkeys(texts, "") | {
        "state": "done",
        "first_image_at": Clock.now,
        "last_image_at": Clock.now,
    }
    with ledger.write() as db:
        for number, columns in enumerate(studies, 1):
            db.insert("studies", uid=f"1.{number}", **usual | columns)
            db.insert("series", study_id=number, uid="1.9", modality="CT", description="", caller="")
    return ledger


def test_what_0_1_0_kept_in_columns_of_a_study_is_migrated(tmp_path, monkeypatch):
    studies = [
        {"exempt": 1, "ordered": 1, "chosen_series": "1.9", "state": "queued"},
        {"exempt": 1},
        {"state": "ignored", "verdict": "ignored", "reason": AS_PRIOR},
        {"state": "cancelled", "verdict": "cancelled"},
        {},
    ]
    with closing(released_ledger(tmp_path / "ledger", monkeypatch, studies)) as old, old.write() as db:
        db.run("DELETE FROM studies WHERE id = 5")
    with closing(Ledger(tmp_path / "ledger")) as ledger, ledger.write() as db:

        def rows(sql):
            return list(map(tuple, db.all(sql)))

        assert rows("SELECT * FROM analysis_requests") == [(1, "open", "1.9"), (2, "closed", None)]
        assert rows("SELECT state, retrieved FROM studies JOIN series ON study_id = studies.id") == [
            ("queued", 0),
            ("done", 0),
            ("ignored", 1),
            ("cancelled", 0),
        ]
        assert rows("PRAGMA foreign_key_check") == []
        assert rows("SELECT seq FROM sqlite_sequence WHERE name LIKE '%studies'") == [(5,)]
        db.run("DELETE FROM studies")
        assert rows("SELECT * FROM series") == rows("SELECT * FROM analysis_requests") == []


def test_a_study_that_0_1_0_let_out_of_conflict_is_held_and_what_it_gave_up_on_is_sent(
    make_rig, tmp_path, monkeypatch
):
    (tmp_path / "data").mkdir()
    studies = [{"state": "delivering", "image_count": 1}, {"image_count": 1}, {"image_count": 1}]
    with (
        closing(released_ledger(tmp_path / "data/ledger.sqlite", monkeypatch, studies)) as old,
        old.write() as db,
    ):
        db.insert("events", study_id=1, at=1, kind="patient-conflict", text="")
        for number, (state, failures, error) in enumerate(
            [
                ("pending", 0, ""),
                ("refused", 5, "failure status 0110"),
                ("refused", 0, "SEG is not accepted"),
            ],
            1,
        ):
            result = {"state": "current", "status": "analysed", "findings": "{}", "identity": "{}"}
            db.insert("results", study_id=number, complete=True, created_at=1, released_at=1, **result)
            db.insert(
                "objects", result_id=number, kind="sr", uid="1", series_uid="1", sop_class="1", file="a"
            )
            outcome = {"state": state, "tries": 1, "failures": failures, "error": error}
            db.insert("deliveries", object_id=number, destination="pacs", created_at=1, next_at=1, **outcome)
    rig = make_rig(data_dir=tmp_path / "data")
    with rig.node.ledger.read() as db:
        assert [bool(deliveries.due_for_study(db, "pacs", number)) for number in (1, 2, 3)] == [
            False,
            True,
            False,
        ]
        assert deliveries.studies_with_refusals(db) == set()
    rig.node.outboxes.clear()
    rig.wait(6)
    assert [row["state"] for row in rig.rows("SELECT state FROM studies ORDER BY id")] == [
        "conflict",
        "delivering",
        "done",
    ]
    assert "patient-conflict" in rig.alarms
