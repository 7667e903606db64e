import fcntl
import os
import shutil

import pytest

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.ledger import images, snapshot
from dicom_node.spool.backup import backup
from tests.cheap import series


@pytest.fixture
def target(rig, tmp_path):
    rig.send(series(to_mm=5))
    mask = os.umask(0o022)
    yield tmp_path / "backups" / "monday"
    os.umask(mask)


def test_a_missing_file_fails_the_backup_and_is_named(rig, target):
    (lost := rig.files[1]).unlink()
    with pytest.raises(UserError, match="missing") as failure:
        backup(DataDirectory(rig.settings.data_dir), target)
    assert [line.strip() for line in str(failure.value).splitlines()[1:-1]] == [f"{lost} (study 1)"]
    assert not list(target.parent.iterdir())


def test_files_that_retention_removes_meanwhile_are_no_loss_and_no_longer_named(rig, target, monkeypatch):
    def copy_then_expire(source, copy, copy_file=shutil.copy2):
        copy_file(source, copy)
        with rig.node.ledger.write() as db:
            rig.node.spool.remove(images.archive_headers(db, 1))

    monkeypatch.setattr(shutil, "copy2", copy_then_expire)
    assert backup(DataDirectory(rig.settings.data_dir), target) == 0
    assert (snapshot.spool_files(target / "ledger.sqlite"), list(target.rglob("*.dcm"))) == ({}, [])


def test_what_a_killed_backup_left_does_not_block_the_next(rig, target):
    left = target.with_name("monday.partial")
    (left / "spool").mkdir(parents=True)
    for name in "ledger.sqlite", "ledger.sqlite-journal", "spool/half.dcm":
        (left / name).write_bytes(b"half")
    assert backup(DataDirectory(rig.settings.data_dir), target) == len(list(target.rglob("*.dcm"))) == 3
    assert (list(target.parent.iterdir()), target.stat().st_mode & 0o077) == ([target], 0)


def test_a_running_backup_and_a_strangers_folder_are_left_alone(rig, target):
    other = target.with_name("monday.partial")
    other.mkdir(parents=True)
    (other / "thesis.txt").touch()
    with pytest.raises(UserError, match="in the way"):
        backup(DataDirectory(rig.settings.data_dir), target)
    fcntl.flock(lock := os.open(other, os.O_RDONLY), fcntl.LOCK_EX)
    with pytest.raises(UserError, match="Another backup"):
        backup(DataDirectory(rig.settings.data_dir), target)
    os.close(lock)
    assert (other / "thesis.txt").exists()
