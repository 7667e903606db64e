import sqlite3

import pytest

from dicom_node.config.errors import UserError
from dicom_node.ledger import database as ledgers
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.states import JobState, move
from tests.cheap import series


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
        move(db, "jobs", 1, JobState.RUNNING, 1, "")
    assert rig.study["reason"] == ""


def test_a_reader_cannot_write(rig):
    with pytest.raises(sqlite3.OperationalError), rig.node.ledger.read() as db:
        db.run("DELETE FROM studies")
